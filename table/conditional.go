package table

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tabled/tabled/internal/cell"
	"github.com/tabled/tabled/internal/store"
	"github.com/tabled/tabled/log"
)

// PutIf is [Writer.Put] under a condition; see [Writer.PatchIf].
func (w *Writer[V]) PutIf(ctx context.Context, view *View[V], key string, value V, condition Condition) (log.Position, error) {
	return w.PatchIf(ctx, view, Patch[V]{Set: map[string]V{key: value}}, map[string]Condition{key: condition})
}

// DeleteIf is [Writer.Delete] under a condition; see [Writer.PatchIf].
func (w *Writer[V]) DeleteIf(ctx context.Context, view *View[V], key string, condition Condition) (log.Position, error) {
	return w.PatchIf(ctx, view, Patch[V]{Delete: []string{key}}, map[string]Condition{key: condition})
}

// PatchIf stores a patch, atomically, only if every condition holds on the log
// just before it. This is linearizable across processes. view must be a view of
// the writer's log, and is where the conditions are checked.
//
// Conditions may name keys that the patch does not write, and need not name all
// that it does. All the keys must lie in one partition.
//
// A condition that fails gives a [*ConflictError]. A write that could never
// succeed gives [log.ErrRefused]: the log takes no conditions, the keys span
// partitions, one has two sources, or the view has a mapping or is a subset that
// may not hold them. Only after [log.ErrUnknownOutcome] may the patch have been
// stored.
func (w *Writer[V]) PatchIf(ctx context.Context, view *View[V], patch Patch[V], conditions map[string]Condition) (log.Position, error) {
	records, err := w.records(patch)
	if err != nil {
		return log.Position{}, err
	}
	keys := slices.Sorted(maps.Keys(conditions))
	for _, r := range records {
		keys = append(keys, string(r.Key))
	}
	if len(keys) == 0 {
		return w.write(ctx, nil)
	}
	g, err := w.newGuard(ctx, view, keys)
	if err != nil {
		return log.Position{}, err
	}
	return w.writeIf(ctx, g, records, conditions)
}

// Update changes a key by a function of its value, and tries again until no
// other write comes between the read and the write, or ctx ends. fn may thus run
// several times. It gets whether the key exists, and returns the new value and
// whether the key should exist; its error ends the update.
//
// Errors are as for [Writer.PatchIf]. An unknown outcome is never retried, since
// fn might then be applied twice.
func (w *Writer[V]) Update(ctx context.Context, view *View[V], key string, fn func(value V, exists bool) (V, bool, error)) (log.Position, error) {
	const maxBackoff = 100 * time.Millisecond
	for backoff := time.Millisecond; ; backoff = min(2*backoff, maxBackoff) {
		g, err := w.newGuard(ctx, view, []string{key})
		if err != nil {
			return log.Position{}, err
		}
		records, seen, err := w.modify(ctx, g, view, key, fn)
		if err != nil {
			return log.Position{}, err
		}
		position, err := w.writeIf(ctx, g, records, map[string]Condition{key: seen})
		if !errors.Is(err, ErrConflict) || errors.As(err, new(*VetoError)) {
			return position, err
		}
		select {
		case <-time.After(rand.N(backoff)):
		case <-ctx.Done():
			return log.Position{}, fmt.Errorf("%w: %w", context.Cause(ctx), err)
		}
	}
}

// modify returns the records that fn asks for, and what it saw.
func (w *Writer[V]) modify(ctx context.Context, g *guard, view *View[V], key string, fn func(V, bool) (V, bool, error)) ([]log.Record, Condition, error) {
	cells, err := g.cells(ctx, log.Position{}, []string{key})
	if err != nil {
		return nil, Condition{}, err
	}
	var value V
	seen := conditionOf(cells[0])
	if seen.exists {
		if value, err = view.value(key, cells[0]); err != nil {
			return nil, seen, err
		}
	}
	value, keep, err := fn(value, seen.exists)
	switch {
	case err != nil, !keep && !seen.exists:
		return nil, seen, err
	case !keep:
		return []log.Record{{Key: []byte(key)}}, seen, nil
	}
	record, err := w.record(key, value)
	return []log.Record{record}, seen, err
}

func (w *Writer[V]) writeIf(ctx context.Context, g *guard, records []log.Record, conditions map[string]Condition) (log.Position, error) {
	if len(records) == 0 {
		if err := g.check(ctx, log.Position{}, conditions); err != nil {
			return log.Position{}, err
		}
		return g.end, nil
	}
	if err := g.info.Validate(g.partition, records); err != nil {
		return log.Position{}, err
	}
	commits := w.newCommits(ctx, map[int][]log.Record{g.partition: records})
	c := &commits[0]
	w.commit(ctx, commits, func() {
		// Most conflicts show here, before the log has to do anything.
		if err := g.check(ctx, log.Position{}, conditions); err != nil {
			c.settle(err)
			return
		}
		w.append(ctx, g.info, c, func(ctx context.Context, before log.Position) error { return g.check(ctx, before, conditions) })
	})
	return c.Position, c.Err
}

// guard checks the keys of one conditional write in a view.
type guard struct {
	engine    *engine
	info      *knownInfo
	keys      []string
	partition int
	end       log.Position // of the partition, which the view has reached
}

// newGuard finds the keys' partition, and brings the view up to the log's end.
func (w *Writer[V]) newGuard(ctx context.Context, view *View[V], keys []string) (*guard, error) {
	if view == nil {
		return nil, fmt.Errorf("%w: a conditional write needs a view of the log", log.ErrRefused)
	}
	if name := view.engine.opts.Mapping.name(); name != "" {
		return nil, fmt.Errorf("%w: the view's rows come from mapping %q, so they cannot vouch for the log's records; check conditions in a view without one",
			log.ErrRefused, name)
	}
	g := &guard{engine: view.engine, keys: keys}
	var whole log.Position
	err := g.engine.catchUp(ctx, w.log, func(end log.Position) (_ log.Position, err error) {
		whole = end
		if g.info, err = w.infoAt(ctx, end); err != nil {
			return end, err
		}
		g.partition = w.log.Route(keys[0], g.info.Partitions)
		for _, key := range keys {
			if w.log.Route(key, g.info.Partitions) != g.partition {
				return end, fmt.Errorf("%w: keys %.200q and %.200q lie in different partitions, and a conditional write needs one; use a table of one partition",
					log.ErrRefused, keys[0], key)
			}
		}
		if !g.engine.subset().holds(g.partition) {
			return end, fmt.Errorf("%w: %w", log.ErrRefused, &SubsetError{Key: keys[0], Partition: g.partition})
		}
		g.end = log.Start(end.LogID()).With(g.partition, end.Offset(g.partition), "")
		return g.end, nil
	})
	if err == nil {
		err = g.engine.waitFor(ctx, whole) // a key may have a source in another partition
	}
	return g, err
}

// infoAt describes a log that has a given end. Two writers that routed a key by
// different partition counts could both find it absent.
func (w *Writer[V]) infoAt(ctx context.Context, end log.Position) (*knownInfo, error) {
	if known := w.known.Load(); known != nil && (known.ID != end.LogID() || !hasPartitions(known.Info, end)) {
		w.known.Store(nil)
	}
	return w.info(ctx)
}

// cells reads keys once the view has reached a position, and never from a
// generation that is known to be stale.
func (g *guard) cells(ctx context.Context, position log.Position, keys []string) ([]cell.Cell, error) {
	snapshot, err := g.engine.snapshotAt(ctx, g.end.Merge(position))
	if err != nil {
		return nil, err
	}
	defer snapshot.Close()
	if snapshot.State.RoutingUnknown {
		return nil, fmt.Errorf("%w: keys of %q lie outside the partitions that they belong to, and a subset cannot see them all; check conditions in a view of every partition",
			log.ErrRefused, g.info.Name)
	}
	cells := make([]cell.Cell, len(keys))
	for i, key := range keys {
		if cells[i], err = snapshot.Get(store.Rows, key); err != nil {
			return nil, err
		}
	}
	return cells, nil
}

func (g *guard) check(ctx context.Context, before log.Position, conditions map[string]Condition) error {
	if id := before.LogID(); id != "" && id != g.end.LogID() {
		return fmt.Errorf("%w: %q was deleted and made again", log.ErrStale, g.info.Name)
	}
	cells, err := g.cells(ctx, before, g.keys)
	if err != nil {
		return err
	}
	for i, key := range g.keys {
		c := cells[i]
		if c.Contested() || c.Live() && c.ID().Partition != g.partition {
			return fmt.Errorf("%w: key %.200q has a source outside its partition, %d, so no condition can protect it; delete its other source first",
				log.ErrRefused, key, g.partition)
		}
		if want, named := conditions[key]; named && want != conditionOf(c) {
			return &ConflictError{Key: key, Want: want, Found: conditionOf(c)}
		}
	}
	return nil
}
