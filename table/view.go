package table

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/tabled/tabled/internal/engine/index"
	"github.com/tabled/tabled/internal/engine/store"

	"github.com/tabled/tabled/internal/engine"
	"github.com/tabled/tabled/internal/engine/read"

	"github.com/tabled/tabled/log"
)

// View is a table of the latest value of each key in a log. It is safe for
// concurrent use.
type View[V any] struct {
	engine     *engine.View
	codec      Codec[V]
	fromString func(string) V // the codec's shortcut, or nil
	// sharesValues means that readers may be given copies of one decoded value.
	sharesValues bool
	keySample    atomic.Pointer[keySample]
}

// Open returns a view that holds every write that was acknowledged before the
// call. ctx bounds the wait, not the view's life: close the view, and then the
// log, which the view does not own. A view ends when its log is closed, and its
// reads then fail.
func Open[V any](ctx context.Context, lg log.Log, codec Codec[V], opts Options) (*View[V], error) {
	v, err := Start(ctx, lg, codec, opts)
	if err != nil {
		return nil, err
	}
	// A log that was never reached is more likely mistyped than briefly down.
	err = v.engine.WaitConnected(ctx)
	if err == nil {
		err = v.Ready(ctx)
	}
	if err == nil {
		err = v.engine.WaitWhileFollowing(ctx, func(state *store.State) bool {
			return !slices.ContainsFunc(v.engine.Options.Indexes, func(x index.Index) bool { return x.Stored(state).Building })
		})
	}
	if err != nil {
		return nil, errors.Join(err, v.Close())
	}
	return v, nil
}

// Start is [Open] without the wait. Until [View.Ready] would return, reads fail
// with [ErrNotReady]. ctx bounds only the call, and the load goes on without it.
func Start[V any](ctx context.Context, lg log.Log, codec Codec[V], opts Options) (*View[V], error) {
	if lg == nil || codec == nil {
		return nil, errors.New("a view needs a log and a codec, such as table.Bytes()")
	}
	checked, err := opts.forEngine()
	if err != nil {
		return nil, err
	}
	e, err := engine.Start(ctx, lg, checked)
	if err != nil {
		return nil, err
	}
	return &View[V]{engine: e, codec: codec, fromString: shortcut(codec), sharesValues: sharesValues(codec)}, nil
}

// Ready waits until the view has caught up for the first time, or has failed
// to. It gives up when the log stays out of reach for 15 seconds, though the view
// goes on trying, and a later call may succeed. It waits out a mapping's passing
// fault, which the error names if ctx ends first.
func (v *View[V]) Ready(ctx context.Context) error {
	if err := v.engine.WaitReady(ctx); err != nil {
		return err
	}
	select {
	case <-v.engine.Reported:
	case <-ctx.Done():
	}
	return read.CheckKeys(v.engine.Health().Generation.State())
}

// Position returns how far the view has read. It covers every row that a read
// has returned before the call. It is zero until the view is ready.
func (v *View[V]) Position() log.Position {
	if h := v.engine.Health(); h.Ready {
		return h.Generation.State().Position
	}
	return log.Position{}
}

// WaitFor waits until the view has reached a position, such as that of a write.
// Reads after it see that write or a later one. Watches and listeners may not
// have been told of it yet.
//
// If ctx ends first, the error matches both [ErrBehind] and the context's. With
// a context that has already ended, WaitFor checks without waiting. A position
// of another log, or of an earlier topic of the same name, gives [log.ErrStale].
// A view that its mapping has stopped gives [ErrBehind] at once. Partitions
// outside [Options.Subset] are not waited for.
func (v *View[V]) WaitFor(ctx context.Context, position log.Position) error {
	return v.engine.WaitFor(ctx, position)
}

// Refresh waits until the view holds every write that was acknowledged before
// the call, by any process.
func (v *View[V]) Refresh(ctx context.Context) error { return v.engine.Refresh(ctx) }

// Close stops the view, saves its state and ends its watches. It is safe at any
// moment, more than once, and from a listener. It does not wait for a listener's
// function that is running.
func (v *View[V]) Close() error { return v.engine.Close() }

// CloseAsync starts [View.Close]. The channel gets its result, and need not be
// read.
func (v *View[V]) CloseAsync() <-chan error {
	v.engine.Stop()
	result := make(chan error, 1)
	go func() { result <- v.engine.Close() }()
	return result
}
