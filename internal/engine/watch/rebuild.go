package watch

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/internal/engine/read"
	"github.com/tabled/tabled/internal/engine/store"
	"github.com/tabled/tabled/log"
)

// tellRebuild tells, as one group, how a rebuild changed the table.
func (w *watch) tellRebuild(ctx context.Context, n notice) error {
	defer n.release()
	old, next := n.old, n.new
	if next.State.Keys.Conflict != "" {
		return read.CheckKeys(next.State)
	}
	bounds := store.Prefix(w.opts.Prefix)
	nextOld, stop := iter.Pull2(old.Scan(ctx, store.Rows, bounds))
	defer stop()
	before, oldErr, more := nextOld()
	// vanish tells of the old keys before key, or of all that are left.
	vanish := func(key []byte, all bool) error {
		for ; more && oldErr == nil && (all || string(before.Key) < string(key)); before, oldErr, more = nextOld() {
			if cell.Cell(before.Value).Live() {
				tombstone, err := next.Get(store.Tombstones, string(before.Key))
				if err != nil {
					return cannotCompare(err)
				}
				if err := w.hold(string(before.Key), bytes.Clone(before.Value), tombstone, w.position); err != nil {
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
			if err := w.hold(string(entry.Key), bytes.Clone(was), bytes.Clone(entry.Value), w.position); err != nil {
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
