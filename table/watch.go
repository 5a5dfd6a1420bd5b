package table

import (
	"context"
	"errors"
	"iter"

	"github.com/tabled/tabled/internal/engine/watch"

	"github.com/tabled/tabled/log"
)

// ChangeKind tells what a [Change] is.
type ChangeKind string

// The kinds of change.
const (
	// Existing is a row that the table had when the watch began.
	Existing ChangeKind = "existing"
	// CaughtUp comes once, after the existing rows or the changes that a resumed
	// watch missed. It has only a position.
	CaughtUp ChangeKind = "caught-up"
	// Put is a row that was added or replaced.
	Put ChangeKind = "put"
	// Delete is a row that was removed. It has no value, and no metadata if the
	// log has purged its tombstone or dropped its record.
	Delete ChangeKind = "delete"
)

// Change is one item of a watch.
type Change[V any] struct {
	Kind ChangeKind
	Row[V]
	// Old is the value that was replaced or removed, if HadOld. HadOld is false
	// for a new key, for an old value that cannot be decoded, and for the
	// changes that a resumed watch missed.
	Old    V
	HadOld bool
	// Expired reports a [Delete] by a sweeper. The row may be one that the watch never
	// gave, since it was overdue already when the watch began.
	Expired bool
	// Position is where to resume, as [WatchOptions.From], once this change is
	// handled. Existing rows have none.
	Position log.Position
	// More reports that the next change belongs with this one. The table as the
	// watch has told it is whole after each change where More is false.
	More bool
}

// WatchOptions configure a watch. The zero value gives every row, and then
// every change.
type WatchOptions struct {
	// Prefix is what the watched keys start with.
	Prefix string
	// From, unless zero, resumes from a position instead of giving the existing
	// rows: first comes the current state of each key that changed since. That
	// may be a delete of a key that the earlier watch never had.
	From log.Position
	// ChangesOnly leaves out the existing rows.
	ChangesOnly bool
	// BufferBytes bounds the changes that may wait for this watch. Past it the
	// watch ends with a [*LagError]. Zero means 64 MiB.
	BufferBytes int
}

// Watch yields the rows in key order, then [CaughtUp], then every change, with
// no gap and no repeat. Changes keep their order within a partition. It waits
// for the view to be ready. The loop's body may call the view, and does not hold
// it up.
//
// A [*KeyError] comes with its change, and the watch goes on if the loop does.
// Any other error is the last item: the context's, a [*LagError],
// [log.ErrClosed], or [log.ErrStale] if a delete could be missed, in which case
// watch again from the rows.
func (v *View[V]) Watch(ctx context.Context, opts WatchOptions) iter.Seq2[Change[V], error] {
	return func(yield func(Change[V], error) bool) {
		err := v.engine.Watch(ctx, watch.Options(opts), func(c watch.Change) bool { return yield(v.change(&c)) })
		if lag, ok := errors.AsType[*watch.LagError](err); ok {
			err = &LagError{lag.Resume}
		}
		if err != nil {
			yield(Change[V]{}, err)
		}
	}
}

// change decodes a change.
func (v *View[V]) change(c *watch.Change) (change Change[V], err error) {
	change = Change[V]{Kind: Delete, Row: Row[V]{Key: c.Key}, Position: c.Position, More: c.More, Expired: c.New.Expired()}
	switch {
	case c.Kind == watch.Existing:
		change.Kind = Existing
	case c.Kind == watch.CaughtUp:
		change.Kind = CaughtUp
	case c.New.Live():
		change.Kind = Put
	}
	if c.New != nil {
		change.Row, err = v.row(c.Key, c.New)
	}
	if c.Old.Live() {
		old, err := v.value(c.Key, c.Old)
		change.Old, change.HadOld = old, err == nil
	}
	return change, err
}
