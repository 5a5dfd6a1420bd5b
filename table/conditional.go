package table

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tabled/tabled/internal/engine/write"
	"github.com/tabled/tabled/internal/logio/backoff"

	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/log"
)

// PutIf is [Writer.Put] under a condition; see [Writer.PatchIf].
func (w *Writer[V]) PutIf(ctx context.Context, view *View[V], key string, value V, condition Condition, options ...WriteOption) (log.Position, error) {
	return w.PatchIf(ctx, view, Patch[V]{Set: map[string]V{key: value}}, map[string]Condition{key: condition}, options...)
}

// DeleteIf is [Writer.Delete] under a condition; see [Writer.PatchIf].
func (w *Writer[V]) DeleteIf(ctx context.Context, view *View[V], key string, condition Condition, options ...WriteOption) (log.Position, error) {
	return w.PatchIf(ctx, view, Patch[V]{Delete: []string{key}}, map[string]Condition{key: condition}, options...)
}

// PatchIf stores a patch, atomically, only if every condition holds on the log
// just before it. This is linearizable across processes. view must be a view of
// the writer's log, and is where the conditions are checked.
//
// Conditions may name keys that the patch does not write, and need not name all
// that it does. All the keys must lie in one partition. An overdue row counts as absent.
//
// A condition that fails gives a [*ConflictError]. A write that could never
// succeed gives [log.ErrRefused]: the log takes no conditions, the keys span
// partitions, one has two sources, or the view has a mapping or is a subset that
// may not hold them. Only after [log.ErrUnknownOutcome] may the patch have been
// stored.
func (w *Writer[V]) PatchIf(ctx context.Context, view *View[V], patch Patch[V], conditions map[string]Condition, options ...WriteOption) (log.Position, error) {
	records, err := w.records(patch)
	if err != nil {
		return log.Position{}, err
	}
	keys := slices.Sorted(maps.Keys(conditions))
	for _, r := range records {
		keys = append(keys, string(r.Key))
	}
	if len(keys) == 0 {
		return w.Patch(ctx, patch, options...)
	}
	o, err := parseOptions[V](options, len(records))
	if err != nil {
		return log.Position{}, err
	}
	c, err := w.begin(ctx, view, keys)
	if err != nil {
		return log.Position{}, err
	}
	o.addTo(records, nil)
	result, err := c.Write(ctx, records, o.expires(), o.returning != nil, checkOf(conditions, view.engine.Now))
	return finishWrite(&o, firstKey(records), patch.Set[firstKey(records)], result, err)
}

// Update changes a key by a function of its value, and tries again until no
// other write comes between the read and the write, or ctx ends. fn may thus run
// several times. It gets whether the key exists, and returns the new value and
// whether the key should exist; its error ends the update.
//
// The row keeps its headers and its deadline, but for those that the options replace.
// [Returning] gives the value and the version that were written. The updates of one key
// in a process take turns, unless the writer has BeforeCommit listeners, so fn must not call Update.
//
// Errors are as for [Writer.PatchIf]. An unknown outcome is never retried, since
// fn might then be applied twice.
func (w *Writer[V]) Update(ctx context.Context, view *View[V], key string, fn func(value V, exists bool) (V, bool, error), options ...WriteOption) (log.Position, error) {
	o, err := parseOptions[V](options, 1)
	if err != nil {
		return log.Position{}, err
	}
	for retry := (backoff.Backoff{Min: time.Millisecond, Max: 100 * time.Millisecond}); ; {
		if position, again, err := w.updateInTurn(ctx, view, key, fn, &o, &retry); !again {
			return position, err
		}
	}
}

// endTurnKey holds, in a context, the function that ends an update's turn.
type endTurnKey struct{}

// updateInTurn makes one attempt, and backs off after a conflict. Turns only spare retries, and
// no listener runs in one, since it may update other keys. Those before a commit come between
// the read and the write, so they rule turns out.
func (w *Writer[V]) updateInTurn(ctx context.Context, view *View[V], key string, fn func(V, bool) (V, bool, error), o *writeOptions, retry *backoff.Backoff) (_ log.Position, again bool, _ error) {
	if len(w.listeners.before) == 0 {
		endTurn, err := w.engine.WaitForKey(ctx, key)
		if err != nil {
			return log.Position{}, false, err
		}
		defer endTurn()
		ctx = context.WithValue(ctx, endTurnKey{}, endTurn)
	}
	position, conflict, err := w.tryUpdate(ctx, view, key, fn, o)
	if !conflict {
		return position, false, err
	}
	if cause := backoff.Sleep(ctx, rand.N(retry.Next())); cause != nil {
		return log.Position{}, false, fmt.Errorf("%w: %w", cause, err)
	}
	return log.Position{}, true, nil
}

func (w *Writer[V]) tryUpdate(ctx context.Context, view *View[V], key string, fn func(V, bool) (V, bool, error), o *writeOptions) (_ log.Position, conflict bool, err error) {
	c, err := w.begin(ctx, view, []string{key})
	if err != nil {
		return log.Position{}, false, err
	}
	cells, err := c.Cells(ctx, log.Position{})
	if err != nil {
		return log.Position{}, false, err
	}
	var row Row[V]
	seen := conditionOf(cells[0], view.engine.Now)
	if seen.exists {
		if row, err = view.row(key, cells[0]); err != nil {
			return log.Position{}, false, err
		}
	}
	var patch Patch[V]
	switch value, keep, err := fn(row.Value, seen.exists); {
	case err != nil:
		return log.Position{}, false, err
	case keep:
		patch.Set = map[string]V{key: value}
	case seen.exists:
		patch.Delete = []string{key}
	}
	records, err := w.records(patch)
	if err != nil {
		return log.Position{}, false, err
	}
	o.addTo(records, row.Headers)
	result, err := c.Write(ctx, records, o.expires(), o.returning != nil, checkOf(map[string]Condition{key: seen}, view.engine.Now))
	position, err := finishWrite(o, key, patch.Set[key], result, err)
	return position, errors.Is(err, ErrConflict) && !errors.As(err, new(*VetoError)), err
}

func (w *Writer[V]) begin(ctx context.Context, view *View[V], keys []string) (*write.Conditional, error) {
	if view == nil {
		return nil, fmt.Errorf("%w: a conditional write needs a view of the log", log.ErrRefused)
	}
	return w.engine.Begin(ctx, view.engine, keys)
}

func checkOf(conditions map[string]Condition, now func() time.Time) write.Check {
	return func(key string, c cell.Cell) error {
		if want, named := conditions[key]; named {
			if found := conditionOf(c, now); found != want {
				return &ConflictError{Key: key, Want: want, Found: found}
			}
		}
		return nil
	}
}
