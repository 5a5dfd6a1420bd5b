package watch

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/tabled/tabled/internal/engine/apply"
	"github.com/tabled/tabled/internal/engine/store"
	"github.com/tabled/tabled/internal/logio"
	"github.com/tabled/tabled/log"
)

// waitToStart waits until the watch can start, from its position or from the rows.
func (w *watch) waitToStart(ctx context.Context) error {
	if err := w.Reader.WaitReady(ctx); err != nil || w.opts.From.IsZero() {
		return err
	}
	// A plain wait would never end for a position that a truncation cut off.
	return w.Reader.Refresh(ctx)
}

var errNotOnLog = fmt.Errorf("%w: it is past the log's end, or of another log; watch again from the rows", log.ErrStale)

// tellMissed tells the state, in a snapshot, of each key that changed since the
// position that the watch resumes from.
func (w *watch) tellMissed(ctx context.Context, snapshot *store.Snapshot) error {
	from, to := w.Subset.Narrow(w.opts.From), snapshot.State.Position
	if !to.Covers(from) {
		return errNotOnLog
	}
	missed, err := w.changedKeys(ctx, log.Start(to.LogID()).Merge(from), to)
	if err != nil {
		return err
	}
	keys := slices.SortedFunc(maps.Keys(missed), func(a, b string) int {
		x, y := missed[a], missed[b]
		return cmp.Or(cmp.Compare(x.Partition, y.Partition), x.Offset.Compare(y.Offset))
	})
	for _, key := range keys {
		c, err := snapshot.Cell(key)
		if err != nil {
			return err
		}
		if id := missed[key]; to.Covers(id.Position()) {
			// Keys go in the order of their last records, so a resume from here gives
			// exactly the rest.
			from = from.With(id.Partition, id.Offset.Next(), from.Checkpoint(id.Partition))
		} else if c != nil && w.opts.From.Covers(c.ID().Position()) {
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
func (w *watch) changedKeys(ctx context.Context, from, to log.Position) (map[string]log.EventID, error) {
	var mu sync.Mutex
	changed, size := map[string]log.EventID{}, 0
	open, unchecked := map[int]bool{}, map[int]bool{}
	for partition := range to.Offsets() {
		open[partition] = true
	}
	if len(open) == 0 {
		return changed, nil
	}
	err := logio.Read(ctx, w.Log, from, slices.Sorted(maps.Keys(open)), func(b *log.Batch) (bool, error) {
		mu.Lock()
		defer mu.Unlock()
		if !open[b.Partition] {
			return false, nil
		}
		if b.Trimmed && !w.Reader.Health().Info.Uncompacted {
			return false, fmt.Errorf("%w: the log has dropped its oldest records since, and their rows with them; watch again from the rows", log.ErrStale)
		}
		// With nothing between the positions, the read only checks the first.
		idle := from.Offset(b.Partition) == to.Offset(b.Partition)
		if !idle && b.Compacted && from.Offset(b.Partition) == (log.Offset{}) {
			unchecked[b.Partition] = true
		}
		for i := 0; i < len(b.Records) && !idle; i++ {
			r := &b.Records[i]
			key, err := w.Mapping.Key(ctx, b.Partition, r)
			if err != nil {
				return false, err
			}
			past := r.Offset.Compare(to.Offset(b.Partition)) >= 0
			if key == nil || !strings.HasPrefix(string(key), w.opts.Prefix) {
				continue
			}
			if _, known := changed[string(key)]; !known {
				size += len(key) + apply.RowOverhead
			} else if past {
				continue
			}
			changed[string(key)] = log.EventID{Partition: b.Partition, Offset: r.Offset}
		}
		if size > w.MemoryBudget {
			return false, fmt.Errorf("%w: more keys have changed since than the memory budget holds; watch again from the rows", log.ErrStale)
		}
		if idle || b.Exact && b.Next.Compare(to.Offset(b.Partition)) >= 0 {
			delete(open, b.Partition)
		}
		return len(open) == 0, nil
	})
	if err != nil || len(unchecked) == 0 {
		return changed, err
	}
	// A read from a partition's start is never stale, so it may have missed a key that was
	// deleted after to, and then purged. A read from to is stale in that case.
	return changed, logio.Read(ctx, w.Log, to, slices.Sorted(maps.Keys(unchecked)), func(b *log.Batch) (bool, error) {
		mu.Lock()
		defer mu.Unlock()
		delete(unchecked, b.Partition)
		return len(unchecked) == 0, nil
	})
}
