package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/tabled/tabled/internal/cell"
	"github.com/tabled/tabled/internal/store"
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
	// log has purged its tombstone.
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

const defaultWatchBuffer = 64 << 20

// errStopped means that the watch's loop wants no more.
var errStopped = errors.New("the watch was stopped")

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
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		w := &watch[V]{view: v, opts: opts, yield: yield}
		if err := w.run(ctx, cancel); !errors.Is(err, errStopped) {
			yield(Change[V]{}, err)
		}
	}
}

// watch turns a watcher's notices into changes.
type watch[V any] struct {
	view  *View[V]
	opts  WatchOptions
	yield func(Change[V], error) bool

	seq      uint64       // of the last commit that was told
	position log.Position // after it
	// pending is a change that waits to learn whether it ends its group.
	pending    *Change[V]
	pendingErr error
}

func (w *watch[V]) run(ctx context.Context, cancel context.CancelCauseFunc) error {
	e := w.view.engine
	defer context.AfterFunc(e.life, func() { cancel(context.Cause(e.life)) })()
	if w.opts.BufferBytes < 0 {
		return errors.New("the watch's buffer size must not be negative; zero gives the default")
	}
	if err := e.waitToWatch(ctx, w.opts.From); err != nil {
		return err
	}
	var snapshot *store.Snapshot
	queue, err := e.watchers.join(cmp.Or(w.opts.BufferBytes, defaultWatchBuffer), func() (err error) {
		snapshot, err = e.snapshot()
		return err
	})
	if err != nil {
		return err
	}
	defer e.watchers.leave(queue)
	err = w.begin(ctx, snapshot)
	for err == nil {
		var n notice
		if n, err = queue.next(ctx); errors.Is(err, errLagging) {
			return &LagError{Resume: w.position}
		} else if err == nil {
			err = w.tell(ctx, n)
		}
	}
	return err
}

// begin tells what the watch starts from, and closes the snapshot.
func (w *watch[V]) begin(ctx context.Context, snapshot *store.Snapshot) (err error) {
	defer snapshot.Close()
	w.seq, w.position = snapshot.State.Seq, snapshot.State.Position
	switch {
	case !w.opts.From.IsZero():
		err = w.tellMissed(ctx, snapshot)
	case !w.opts.ChangesOnly:
		var stopped error
		err = eachRow(ctx, snapshot, store.Prefix(w.opts.Prefix), func(key string, c cell.Cell) bool {
			row, err := w.view.row(key, c)
			stopped = w.send(Change[V]{Kind: Existing, Row: row, More: true}, err)
			return stopped == nil
		})
		err = cmp.Or(err, stopped)
	}
	if err != nil {
		return err
	}
	return w.send(Change[V]{Kind: CaughtUp, Position: w.position}, nil)
}

func (w *watch[V]) tell(ctx context.Context, n notice) error {
	defer n.release()
	if n.commit == nil {
		return w.tellDifference(ctx, n.old, n.new)
	}
	if n.commit.after.Seq <= w.seq {
		return nil
	}
	w.seq = n.commit.after.Seq
	// Idle partitions have fresher checkpoints here than in the last commit.
	w.position = n.commit.before.Position
	for _, b := range n.commit.batches {
		checkpoint := w.position.Checkpoint(b.partition)
		for _, c := range b.changes {
			if !strings.HasPrefix(c.key, w.opts.Prefix) {
				continue
			}
			if err := w.hold(c.key, c.old, c.new, w.position.With(b.partition, c.cause.Next(), checkpoint)); err != nil {
				return err
			}
		}
		w.position = w.position.With(b.partition, b.next, b.checkpoint)
		if b.exact {
			if err := w.endGroup(); err != nil {
				return err
			}
		}
	}
	return nil
}

// hold sends the pending change, now known not to end its group, and makes
// another pending.
func (w *watch[V]) hold(key string, old, now cell.Cell, position log.Position) error {
	if w.pending != nil {
		w.pending.More = true
		if err := w.send(*w.pending, w.pendingErr); err != nil {
			return err
		}
	}
	w.pending, w.pendingErr = &Change[V]{Kind: Delete, Row: Row[V]{Key: key}, Position: position}, nil
	if now != nil {
		w.pending.Row, w.pendingErr = w.view.row(key, now)
	}
	if now.Live() {
		w.pending.Kind = Put
	}
	if old.Live() {
		value, err := w.view.value(key, old)
		w.pending.Old, w.pending.HadOld = value, err == nil
	}
	return nil
}

// endGroup sends the pending change as the last before the watch's position.
func (w *watch[V]) endGroup() error {
	change := w.pending
	if w.pending = nil; change == nil {
		return nil
	}
	change.Position = w.position
	return w.send(*change, w.pendingErr)
}

func (w *watch[V]) send(change Change[V], err error) error {
	if !w.yield(change, err) {
		return errStopped
	}
	return nil
}

// tellDifference tells, as one group, how a rebuild changed the table.
func (w *watch[V]) tellDifference(ctx context.Context, old, next *store.Snapshot) error {
	bounds := store.Prefix(w.opts.Prefix)
	nextOld, stop := iter.Pull2(old.Scan(ctx, store.Rows, bounds))
	defer stop()
	before, oldErr, more := nextOld()
	// vanish tells of the old keys before key, or of all that are left.
	vanish := func(key []byte, all bool) error {
		for ; more && oldErr == nil && (all || string(before.Key) < string(key)); before, oldErr, more = nextOld() {
			if cell.Cell(before.Value).Live() {
				if err := w.hold(string(before.Key), before.Value, nil, w.position); err != nil {
					return err
				}
			}
		}
		return cannotCompare(oldErr)
	}
	for entry, err := range next.Scan(ctx, store.Rows, bounds) {
		if err = cmp.Or(cannotCompare(err), vanish(entry.Key, false)); err != nil {
			return err
		}
		var was cell.Cell
		if more && string(before.Key) == string(entry.Key) {
			was = before.Value
		}
		if !cell.SameRow(was, entry.Value) {
			if err := w.hold(string(entry.Key), was, entry.Value, w.position); err != nil {
				return err
			}
		}
		if was != nil {
			before, oldErr, more = nextOld()
		}
	}
	if err := vanish(nil, true); err != nil {
		return err
	}
	w.seq, w.position = next.State.Seq, next.State.Position
	return w.endGroup()
}

// cannotCompare explains damage that hides what a rebuild changed.
func cannotCompare(err error) error {
	if errors.Is(err, log.ErrCorrupt) {
		return fmt.Errorf("%w: what the rebuild changed is unknown, so watch again from the rows: %w", log.ErrStale, err)
	}
	return err
}
