// Package read answers from a view's current generation, and waits for it to reach
// a position. All that it knows of the rest of the view is the [Health] that it is given.
package read

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/tabled/tabled/internal/engine/group"

	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/internal/engine/errs"
	"github.com/tabled/tabled/internal/engine/notify"
	"github.com/tabled/tabled/internal/engine/route"
	"github.com/tabled/tabled/internal/engine/store"
	"github.com/tabled/tabled/log"
)

// Health is what the follower tells readers. It is replaced whole.
type Health struct {
	Generation *store.Generation // nil before the first load
	Info       log.Info
	// Ready means that reads are answered. It is never taken back.
	Ready bool
	// Stale is why the generation must be replaced, or nil. Intact means that it is
	// still right as of its position.
	Stale  error
	Intact bool
	// Refusal, unless nil, is why reads fail: the rows are stale, and no load can
	// replace them.
	Refusal error
	// Fault is why the view is not following the log, or nil. Stopped means that a
	// retry is unlikely to help.
	Fault   error
	Stopped bool
	// Since is when the faults began. OutageSince is zero unless the log is out of reach.
	Since, OutageSince time.Time
	Rebuilds           int
	// Seed tells what became of the last seed that was tried.
	Seed string
	// Ended is why the view has ended, or nil.
	Ended error
}

// trusted reports whether the rows are right as of their position.
func (h *Health) trusted() bool {
	return h.Ready && (h.Stale == nil || h.Intact) && !errors.Is(h.Generation.Err(), log.ErrCorrupt)
}

// Confirmed returns the view's state if the log has accepted its position and nothing has
// failed since, or else nil.
func (h *Health) Confirmed() *store.State {
	if !h.Ready || h.Stale != nil || h.Fault != nil {
		return nil
	}
	return h.Generation.State()
}

// explain adds to err what keeps the view behind, if anything does.
func (h *Health) explain(err error) error {
	switch {
	case h.Fault != nil:
		return fmt.Errorf("%w: %w", err, h.Fault)
	case h.Stale != nil:
		return fmt.Errorf("%w: it is being rebuilt: %s", err, h.Stale.Error())
	}
	return err
}

// Reader reads one view. It is safe for concurrent use.
type Reader struct {
	log          log.Log
	routing      *route.Routing
	maxStaleness time.Duration
	// Now is the clock that deadlines are judged by.
	Now  func() time.Time
	ends group.Group[*endAnswer]

	health  atomic.Pointer[Health]
	changed notify.Signal // the health or the position
	// Recheck is set when a reader has seen that the log's partitions may have changed.
	Recheck notify.Flag
}

// New returns the reader of a view that is not ready.
func New(lg log.Log, routing *route.Routing, maxStaleness time.Duration, now func() time.Time) *Reader {
	r := &Reader{log: lg, routing: routing, maxStaleness: maxStaleness, Now: now, Recheck: notify.NewFlag()}
	r.health.Store(&Health{})
	return r
}

// Publish replaces the health, and wakes those who wait.
func (r *Reader) Publish(h Health) {
	r.health.Store(&h)
	r.changed.Fire()
}

// Wake tells those who wait that there has been a commit.
func (r *Reader) Wake() { r.changed.Fire() }

// Changed returns a channel that the next commit or change of health closes.
func (r *Reader) Changed() <-chan struct{} { return r.changed.Next() }

// Health returns the latest, which the caller must not change.
func (r *Reader) Health() *Health { return r.health.Load() }

// Generation returns the one that answers plain reads.
func (r *Reader) Generation() (*store.Generation, error) {
	h := r.health.Load()
	switch {
	case h.Ended != nil:
		return nil, h.Ended
	case !h.Ready:
		return nil, errs.ErrNotReady
	case h.Refusal != nil:
		return nil, h.Refusal
	}
	if state := h.Generation.State(); !state.SawKey || state.Keys.Conflict != "" {
		if err := CheckKeys(state); err != nil {
			return nil, err
		}
	}
	if r.maxStaleness > 0 {
		if asOf := h.Generation.State().AsOf; time.Since(asOf) > r.maxStaleness {
			return nil, h.explain(fmt.Errorf("%w: it was last current at %s, more than %v ago", errs.ErrBehind, asOf.Format(time.RFC3339), r.maxStaleness))
		}
	}
	return h.Generation, nil
}

// Row returns what is stored under a key. It returns an empty row for one that is overdue,
// and with an error.
func (r *Reader) Row(key string) (*store.Row, error) {
	for {
		g, err := r.Generation()
		if err != nil {
			return new(store.Row), err
		}
		row := g.Hot(key)
		if row == nil {
			if row, err = g.Row(key); errors.Is(err, log.ErrClosed) {
				continue // a rebuild has just replaced the generation
			} else if err != nil {
				return new(store.Row), err
			}
		}
		if row.Deadline != 0 && row.Deadline <= r.Now().UnixMilli() {
			row = new(store.Row)
		}
		if r.routing.Subset != nil && row.Cell == "" {
			err = r.routing.CheckAbsent(g.State(), key)
		}
		return row, err
	}
}

// Snapshot returns the table as it is now, for the caller to close.
func (r *Reader) Snapshot() (*store.Snapshot, error) {
	for {
		g, err := r.Generation()
		if err != nil {
			return nil, err
		}
		if snapshot, err := g.Snapshot(); !errors.Is(err, log.ErrClosed) {
			return snapshot, err
		}
	}
}

// Cell returns a key's cell for a writer, whatever would keep a reader from it.
func (r *Reader) Cell(key string) (cell.Cell, error) {
	for {
		h := r.health.Load()
		if h.Ended != nil {
			return nil, h.Ended
		}
		snapshot, err := h.Generation.Snapshot()
		if err == nil {
			defer snapshot.Close()
			return snapshot.Cell(key)
		} else if !errors.Is(err, log.ErrClosed) {
			return nil, err
		}
	}
}

// Moment returns a clock that stands at the present, for a read of several rows.
func (r *Reader) Moment() func() time.Time {
	now := r.Now()
	return func() time.Time { return now }
}

// EachRow lends fn the rows within bounds that are not overdue, until it returns false.
func (r *Reader) EachRow(ctx context.Context, snapshot *store.Snapshot, b store.Bounds, fn func(string, cell.Cell) bool) error {
	now := r.Moment()
	for entry, err := range snapshot.Scan(ctx, store.Rows, b) {
		if err != nil {
			return err
		}
		if c := cell.Cell(entry.Value); !c.OverdueAt(now) && !fn(string(entry.Key), c) {
			break
		}
	}
	return nil
}
