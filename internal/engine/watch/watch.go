// Package watch turns a view's commits and rebuilds into the changes that watches and
// listeners see. Package table describes what they are promised.
package watch

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/tabled/tabled/internal/engine/apply"
	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/internal/engine/read"
	"github.com/tabled/tabled/internal/engine/route"
	"github.com/tabled/tabled/internal/engine/store"
	"github.com/tabled/tabled/log"
)

// Kind tells what a [Change] is.
type Kind int

// The kinds of change.
const (
	Existing Kind = iota
	CaughtUp
	Changed
)

// Change is one item of a watch. Its cells are lent for the call.
type Change struct {
	Kind     Kind
	Key      string
	Old, New cell.Cell
	Position log.Position
	More     bool
}

// Options are the WatchOptions of package table.
type Options struct {
	Prefix      string
	From        log.Position
	ChangesOnly bool
	BufferBytes int
}

const defaultBufferBytes = 64 << 20

// LagError ends a watch whose buffer is full.
type LagError struct{ Resume log.Position }

func (e *LagError) Error() string { return errLagging.Error() }

// errStopped means that the watch's caller wants no more.
var errStopped = errors.New("the watch was stopped")

// View is what a watch uses of its view.
type View struct {
	Hub          *Hub
	Reader       *read.Reader
	Log          log.Log
	Mapping      *apply.Mapping
	Subset       route.Subset
	MemoryBudget int
}

// watch turns a queue's notices into changes.
type watch struct {
	View
	opts  Options
	yield func(Change) bool

	seq      uint64       // of the last commit that was told
	position log.Position // after it
	// pending is a change that waits to learn whether it ends its group.
	pending    Change
	hasPending bool
}

// Run calls yield with each change, until that returns false or there is an error.
func Run(ctx context.Context, v View, opts Options, yield func(Change) bool) error {
	if err := (&watch{View: v, opts: opts, yield: yield}).run(ctx); !errors.Is(err, errStopped) {
		return err
	}
	return nil
}

func (w *watch) run(ctx context.Context) error {
	if w.opts.BufferBytes < 0 {
		return errors.New("the watch's buffer size must not be negative; zero gives the default")
	}
	if err := w.waitToStart(ctx); err != nil {
		return err
	}
	var snapshot *store.Snapshot
	q, err := w.Hub.join(cmp.Or(w.opts.BufferBytes, defaultBufferBytes), func() (err error) {
		snapshot, err = w.Reader.Snapshot()
		return err
	})
	if err != nil {
		return err
	}
	defer w.Hub.leave(q)

	for err = w.begin(ctx, snapshot); err == nil; {
		var n notice
		switch n, err = q.next(ctx); {
		case errors.Is(err, errLagging):
			return &LagError{Resume: w.position}
		case n.commit != nil:
			err = w.tellCommit(n.commit.Commit)
		case err == nil:
			err = w.tellRebuild(ctx, n)
		}
	}
	return err
}

// begin tells what the watch starts from, and closes the snapshot.
func (w *watch) begin(ctx context.Context, snapshot *store.Snapshot) (err error) {
	defer snapshot.Close()
	w.seq, w.position = snapshot.State.Seq, snapshot.State.Position
	switch {
	case !w.opts.From.IsZero():
		err = w.tellMissed(ctx, snapshot)
	case !w.opts.ChangesOnly:
		var stopped error
		err = w.Reader.EachRow(ctx, snapshot, store.Prefix(w.opts.Prefix), func(key string, c cell.Cell) bool {
			stopped = w.send(Change{Kind: Existing, Key: key, New: c, More: true})
			return stopped == nil
		})
		err = cmp.Or(err, stopped)
	}
	if err != nil {
		return err
	}
	return w.send(Change{Kind: CaughtUp, Position: w.position})
}

func (w *watch) tellCommit(c *apply.Commit) error {
	if c.After.Seq <= w.seq {
		return nil
	}
	if c.After.Keys.Conflict != "" {
		return read.CheckKeys(c.After)
	}
	// Idle partitions have fresher checkpoints here than in the last commit.
	w.seq, w.position = c.After.Seq, c.Before.Position
	// Trimmed rows stay together with all the batches that carry the new start.
	whole := c.Groups[0].Trimmed
	for i, g := range c.Groups {
		checkpoint := w.position.Checkpoint(g.Partition)
		for _, change := range g.Changes {
			if !strings.HasPrefix(change.Key, w.opts.Prefix) {
				continue
			}
			position := w.position
			if !g.Trimmed {
				position = position.With(g.Partition, change.Cause.Offset.Next(), checkpoint)
			}
			if err := w.hold(change.Key, change.Old, change.New, position); err != nil {
				return err
			}
		}
		if !g.Trimmed {
			w.position = w.position.With(g.Partition, g.Next, g.Checkpoint)
		}
		if g.Exact && (!whole || i == len(c.Groups)-1) {
			if err := w.endGroup(); err != nil {
				return err
			}
		}
	}
	return nil
}

// hold sends the pending change, now known not to end its group, and makes another
// pending. It keeps the cells.
func (w *watch) hold(key string, old, now cell.Cell, position log.Position) (err error) {
	if w.hasPending {
		err = w.send(w.pending)
	}
	w.pending, w.hasPending = Change{Changed, key, old, now, position, true}, true
	return err
}

// endGroup sends the pending change as the last before the watch's position.
func (w *watch) endGroup() error {
	if !w.hasPending {
		return nil
	}
	w.pending.Position, w.pending.More, w.hasPending = w.position, false, false
	return w.send(w.pending)
}

func (w *watch) send(change Change) error {
	if !w.yield(change) {
		return errStopped
	}
	return nil
}
