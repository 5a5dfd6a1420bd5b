package fleet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/daemon/api"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// writer writes straight to the log, unless there are conditions, which take a view to check.
type writer struct {
	catalog.Writer
	table *shardedTable
}

func (w writer) Patch(ctx context.Context, patch table.Patch[[]byte], conditions map[string]table.Condition, meta catalog.Metadata) (log.Position, error) {
	if len(conditions) == 0 {
		return w.Writer.Patch(ctx, patch, conditions, meta)
	}
	t := w.table
	if _, err := t.current(ctx); err != nil {
		return log.Position{}, err
	}
	// A misplaced key in any shard changes where this one may be.
	if err := (&reader{table: t}).Refresh(ctx); err != nil {
		return log.Position{}, err
	}
	route := t.layout.Load().routing()
	if route.mixed {
		return log.Position{}, fmt.Errorf("%w: no one partitioner explains the keys of %q, so no shard can check a condition; send it to a daemon that holds the whole table", log.ErrRefused, t.name)
	}
	body := api.PatchOf(patch, conditions)
	body.Metadata = api.MetadataOf(meta)
	// The holder refuses keys of other partitions.
	a, err := t.ask(ctx, route.layout, route.shardOf(slices.Min(slices.Collect(maps.Keys(conditions)))), request{Op: opPatch, Patch: &body}, 0)
	switch {
	case err != nil:
		return log.Position{}, err
	case a.Failure == nil:
		return a.Written, nil
	case errors.Is(a.Failure, table.ErrConflict):
		t.noteConflict(a.Head.Position)
	}
	return log.Position{}, a.Failure
}

func (t *shardedTable) noteConflict(position log.Position) {
	for {
		old, next := t.conflict.Load(), position
		if old != nil && old.LogID() == position.LogID() {
			next = position.Merge(*old)
		}
		if t.conflict.CompareAndSwap(old, &next) {
			return
		}
	}
}
