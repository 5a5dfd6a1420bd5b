package statestore

import (
	"context"
	"errors"
	"fmt"
)

// Provider is a store of your own for one scope. It must be safe for concurrent
// use. It may keep the maps that it is given, and those that it returns are not
// changed. It may also be a [Patcher], a [Remover] and a [Lister]. Package
// providertest checks one.
//
// A write that may have been stored though it failed must give an error that
// matches [log.ErrUnknownOutcome]. A provider with a size limit of its own gives
// a [*TooLargeError].
type Provider interface {
	// Get returns a component's latest state, with version [Unset] if it has none.
	Get(ctx context.Context, component string) (State, error)
	// Replace atomically stores values if the state has a version, which may be
	// [Unset], and returns the next: 0 at first, and then one more each time.
	// Otherwise its error matches [table.ErrConflict], as a [*ConflictError] does.
	Replace(ctx context.Context, component string, version int64, values map[string]string) (int64, error)
}

// Patcher is a [Provider] that patches by itself. Any other is patched by a loop
// of Get and Replace. So is a Patcher when the patch has a condition to meet,
// which is a version or [Config.MaxBytes].
type Patcher interface {
	// Patch atomically applies a patch that is not empty, and returns the next
	// version.
	Patch(ctx context.Context, component string, patch Patch) (int64, error)
}

// Remover is a [Provider] that can remove a component's state.
type Remover interface {
	// Remove makes the state [Unset] if it has a version, and otherwise fails as
	// Replace does. A later write must not use any earlier version again.
	Remove(ctx context.Context, component string, version int64) error
}

// Lister is a [Provider] that can name its components.
type Lister interface {
	// Components returns those whose state is not [Unset], in any order.
	Components(ctx context.Context) ([]string, error)
}

type providerBackend struct {
	provider Provider
	maxBytes int
}

func (b *providerBackend) get(ctx context.Context, component string) (State, error) {
	state, err := b.provider.Get(ctx, component)
	if err != nil {
		return State{}, err
	}
	return State{state.Version, cloneValues(state.Values)}, nil
}

func (b *providerBackend) version(ctx context.Context, component string) (int64, error) {
	state, err := b.provider.Get(ctx, component)
	return state.Version, err
}

func (b *providerBackend) fits(component string, values map[string]string) error {
	size := 0
	for key, value := range values {
		size += len(key) + len(value)
	}
	if b.maxBytes > 0 && size > b.maxBytes {
		return &TooLargeError{Component: component, Size: size, Limit: b.maxBytes}
	}
	return nil
}

func (b *providerBackend) apply(ctx context.Context, w *write) (receipt, error) {
	if patcher, ok := b.provider.(Patcher); ok && w.op == OpPatch && w.want == nil && b.maxBytes == 0 {
		version, err := patcher.Patch(ctx, w.component, w.patch.copyTo(Patch{}))
		return receipt{version: version}, err
	}
	return retry(ctx, func() (receipt, bool, error) {
		state, err := b.provider.Get(ctx, w.component)
		if err == nil {
			err = w.check(state.Version)
		}
		if err != nil {
			return receipt{}, false, err
		}
		version, err := b.swap(ctx, w, state)
		return receipt{version: version}, w.want == nil && lostRace(err), err
	})
}

// swap applies a write if state is still the latest.
func (b *providerBackend) swap(ctx context.Context, w *write, state State) (int64, error) {
	var values map[string]string
	switch w.op {
	case OpSet:
		values = cloneValues(w.values)
	case OpPatch:
		values = w.patch.Apply(state.Values)
	case OpRemove:
		remover, ok := b.provider.(Remover)
		if !ok {
			return Unset, fmt.Errorf("%w: the provider cannot remove a state; clear it instead", errors.ErrUnsupported)
		}
		if state.Version == Unset {
			return Unset, nil
		}
		return Unset, remover.Remove(ctx, w.component, state.Version)
	}
	if err := b.fits(w.component, values); err != nil {
		return Unset, err
	}
	return b.provider.Replace(ctx, w.component, state.Version, values)
}

func (b *providerBackend) components(ctx context.Context) ([]string, error) {
	lister, ok := b.provider.(Lister)
	if !ok {
		return nil, fmt.Errorf("%w: the provider cannot list its components", errors.ErrUnsupported)
	}
	return lister.Components(ctx)
}

func (b *providerBackend) close() error { return nil }
