package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/tabled/tabled/internal/cell"
	"github.com/tabled/tabled/internal/store"
	"github.com/tabled/tabled/log"
)

// waitToWatch waits until a watch can start, from a position or from the rows.
func (e *engine) waitToWatch(ctx context.Context, from log.Position) error {
	if err := e.waitReady(ctx); err != nil || from.IsZero() {
		return err
	}
	// A plain wait would never end for a position that a truncation cut off.
	if err := e.refresh(ctx); err != nil {
		return err
	}
	if !e.condition.Load().generation.State().Position.Covers(e.subset().narrow(from)) {
		return errNotOnLog
	}
	return nil
}

var errNotOnLog = fmt.Errorf("%w: it is past the log's end, or of another log; watch again from the rows", log.ErrStale)

// tellMissed tells the state, in a snapshot, of each key that changed since the
// position that the watch resumes from.
func (w *watch[V]) tellMissed(ctx context.Context, snapshot *store.Snapshot) error {
	from, to := w.view.engine.subset().narrow(w.opts.From), snapshot.State.Position
	if !to.Covers(from) {
		return errNotOnLog
	}
	missed, err := w.view.engine.changedKeys(ctx, w.opts.Prefix, log.Start(to.LogID()).Merge(from), to)
	if err != nil {
		return err
	}
	keys := slices.SortedFunc(maps.Keys(missed), func(a, b string) int {
		x, y := missed[a], missed[b]
		return cmp.Or(cmp.Compare(x.Partition, y.Partition), x.Offset.Compare(y.Offset))
	})
	for _, key := range keys {
		c, err := snapshot.Get(store.Rows, key)
		if err != nil {
			return err
		}
		if id := missed[key]; to.Covers(id.Position()) {
			// Keys go in the order of their last records, so a resume from here gives
			// exactly the rest.
			from = from.With(id.Partition, id.Offset.Next(), from.Checkpoint(id.Partition))
		} else if c != nil && w.opts.From.Covers(cell.Cell(c).ID().Position()) {
			// Its only change is still to come. A key with no cell is not skipped
			// too: the view may have been loaded after its tombstone was removed.
			continue
		}
		if err := w.hold(key, nil, c, log.Start(to.LogID()).Merge(from)); err != nil {
			return err
		}
	}
	return w.endGroup()
}

// changedKeys reads the log between two positions, and returns the last record
// of each key there. Past a compacted region it reads on until it is exact,
// since a record may have been removed in favour of a later one.
func (e *engine) changedKeys(ctx context.Context, prefix string, from, to log.Position) (map[string]log.EventID, error) {
	var mu sync.Mutex
	changed, size := map[string]log.EventID{}, 0
	open := map[int]bool{}
	for partition := range to.Offsets() {
		open[partition] = true
	}
	if len(open) == 0 {
		return changed, nil
	}
	err := e.log.Read(ctx, from, slices.Sorted(maps.Keys(open)), func(b *log.Batch) error {
		mu.Lock()
		defer mu.Unlock()
		if !open[b.Partition] {
			return nil
		}
		// With nothing between the positions, the read only checks the first.
		idle := from.Offset(b.Partition) == to.Offset(b.Partition)
		for i := 0; i < len(b.Records) && !idle; i++ {
			r := &b.Records[i]
			key, err := e.opts.Mapping.keyOf(ctx, b.Partition, r)
			if err != nil {
				return err
			}
			past := r.Offset.Compare(to.Offset(b.Partition)) >= 0
			if key == nil || !strings.HasPrefix(string(key), prefix) {
				continue
			}
			if _, known := changed[string(key)]; !known {
				size += len(key) + updateOverhead
			} else if past {
				continue
			}
			changed[string(key)] = log.EventID{Partition: b.Partition, Offset: r.Offset}
		}
		if size > e.opts.MemoryBudget {
			return fmt.Errorf("%w: more keys have changed since than the memory budget holds; watch again from the rows", log.ErrStale)
		}
		if idle || b.Exact && b.Next.Compare(to.Offset(b.Partition)) >= 0 {
			if delete(open, b.Partition); len(open) == 0 {
				return errLoaded
			}
		}
		return nil
	})
	if !errors.Is(err, errLoaded) {
		return nil, err
	}
	return changed, nil
}
