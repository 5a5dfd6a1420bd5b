package statestore

import (
	"context"
	"fmt"

	"github.com/tabled/tabled/log"
)

const maxNameBytes = 1024

// Component reads and writes the state of one component. It is safe for
// concurrent use. Each write is atomic, and returns the version that it made:
// one more than the last, even if no value changed. A version that comes with an
// error means nothing.
type Component struct {
	store *Store
	name  string
}

// Get returns the state, with every write that was acknowledged before the
// call, by any process.
func (c *Component) Get(ctx context.Context, scope Scope) (State, error) {
	b, err := c.backend(scope)
	if err != nil {
		return State{}, err
	}
	return b.get(ctx, c.name)
}

// Set makes values the whole state.
func (c *Component) Set(ctx context.Context, scope Scope, values map[string]string) (int64, error) {
	return c.write(ctx, &write{scope: scope, op: OpSet, values: values})
}

// Replace is [Component.Set] if the state still has a version, which may be
// [Unset]. Otherwise it fails with [table.ErrConflict].
func (c *Component) Replace(ctx context.Context, scope Scope, version int64, values map[string]string) (int64, error) {
	return c.write(ctx, &write{scope: scope, op: OpSet, values: values, want: &version})
}

// Clear sets the empty state, which has a version like any other.
func (c *Component) Clear(ctx context.Context, scope Scope) (int64, error) {
	return c.Set(ctx, scope, nil)
}

// Patch changes some keys of the latest state, so concurrent patches of other
// keys survive. A nil patch is an error. An empty one writes nothing, calls no
// listener, and returns the present version.
func (c *Component) Patch(ctx context.Context, scope Scope, patch Patch) (int64, error) {
	return c.write(ctx, &write{scope: scope, op: OpPatch, patch: patch})
}

// PatchIf is [Component.Patch] if the state still has a version, which may be
// [Unset]. Otherwise it fails with [table.ErrConflict].
func (c *Component) PatchIf(ctx context.Context, scope Scope, version int64, patch Patch) (int64, error) {
	return c.write(ctx, &write{scope: scope, op: OpPatch, patch: patch, want: &version})
}

// Remove makes the state [Unset]. If it is already, nothing is written and no
// listener is called. A provider that is no [Remover] gives
// [errors.ErrUnsupported].
func (c *Component) Remove(ctx context.Context, scope Scope) error {
	_, err := c.write(ctx, &write{scope: scope, op: OpRemove})
	return err
}

// RemoveIf is [Component.Remove] if the state still has a version.
func (c *Component) RemoveIf(ctx context.Context, scope Scope, version int64) error {
	_, err := c.write(ctx, &write{scope: scope, op: OpRemove, want: &version})
	return err
}

func (c *Component) backend(scope Scope) (backend, error) {
	if n := len(c.name); n == 0 || n > maxNameBytes {
		return nil, fmt.Errorf("%w: a component's name needs 1 to %d bytes, and this has %d", log.ErrRefused, maxNameBytes, n)
	}
	return c.store.backend(scope)
}

func (c *Component) write(ctx context.Context, w *write) (_ int64, err error) {
	w.component = c.name
	if w.backend, err = c.backend(w.scope); err != nil {
		return Unset, err
	}
	if w.op == OpPatch && w.patch == nil {
		return Unset, errNilPatch
	}
	if empty := w.op == OpPatch && len(w.patch) == 0; empty || w.op == OpRemove {
		version, err := w.backend.version(ctx, c.name)
		if err != nil {
			return Unset, err
		}
		if empty || version == Unset {
			return version, w.check(version)
		}
	}
	commit := c.store.commit(ctx, w)[0]
	return commit.Version, commit.Err
}
