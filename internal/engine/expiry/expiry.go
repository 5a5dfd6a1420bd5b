// Package expiry keeps a view's index by deadline, as a stage of its applier, and reads it.
//
// No clock has a say in what is stored. Readers hide overdue rows, and only a sweeper's
// tombstone removes one.
package expiry

import (
	"context"
	"iter"
	"sync"
	"time"

	"github.com/tabled/tabled/internal/engine/apply"
	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/internal/engine/store"
	"github.com/tabled/tabled/log"
)

type clockKey struct{}

// WithClock makes a view that is started under the context judge deadlines by another
// clock, for tests of clock jumps.
func WithClock(ctx context.Context, now func() time.Time) context.Context {
	return context.WithValue(ctx, clockKey{}, now)
}

// Clock returns the context's clock, or the system's.
func Clock(ctx context.Context) func() time.Time {
	if now, ok := ctx.Value(clockKey{}).(func() time.Time); ok {
		return now
	}
	return time.Now
}

// Stage returns the stage that keeps the index. A load builds it as it writes the rows.
func Stage() apply.Stage {
	return apply.Stage{Apply: func(_ context.Context, c *apply.Commit) error {
		if c.Before.Expiring+c.After.Expiring > 0 {
			for change := range c.Changes {
				c.Txn.MoveDeadline(change.Key, change.Old, change.New)
			}
		}
		return nil
	}}
}

// Entry is one row of the index. Its bytes are lent.
type Entry struct {
	// Place orders the entries, by deadline and then by key.
	Place    []byte
	Key      []byte
	Deadline int64
	Version  log.EventID
}

// Overdue yields the entries, from a place on, whose deadline is no later than a time.
// It reads no rows.
func Overdue(ctx context.Context, snapshot *store.Snapshot, from string, at time.Time) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		if snapshot.State.Expiring == 0 || at.UnixMilli() <= 0 {
			return
		}
		bounds := store.Bounds{From: from, To: string(store.AppendDeadlineKey(nil, at.UnixMilli()+1, ""))}
		for stored, err := range snapshot.Scan(ctx, store.Deadlines, bounds) {
			e := Entry{Place: stored.Key}
			if err == nil {
				e.Deadline, e.Key = store.SplitDeadlineKey(stored.Key)
				e.Version = cell.Cell(stored.Value).ID()
			}
			if !yield(e, err) {
				return
			}
		}
	}
}

// reuseFactor times as long as a count took is how long it is given again.
const reuseFactor = 20

// Counter counts overdue rows for a view's status. It is safe for concurrent use.
type Counter struct {
	mu     sync.Mutex
	until  time.Time
	rows   int64
	oldest time.Time
}

// Count returns how many rows are overdue, and the earliest of their deadlines.
func (c *Counter) Count(g *store.Generation, now time.Time) (rows int64, oldest time.Time) {
	if g.State().Expiring == 0 {
		return 0, oldest
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	began := time.Now()
	if began.Before(c.until) {
		return c.rows, c.oldest
	}
	snapshot, err := g.Snapshot()
	if err != nil {
		return c.rows, c.oldest // the status tells what is wrong with the view
	}
	defer snapshot.Close()
	for e, err := range Overdue(context.Background(), snapshot, "", now) {
		if err != nil {
			return c.rows, c.oldest
		}
		if rows++; rows == 1 {
			oldest = time.UnixMilli(e.Deadline)
		}
	}
	c.rows, c.oldest, c.until = rows, oldest, time.Now().Add(reuseFactor*time.Since(began))
	return rows, oldest
}
