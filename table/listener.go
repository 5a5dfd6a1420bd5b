package table

import (
	"context"
	"errors"
	"iter"

	"github.com/tabled/tabled/internal/engine/watch"
)

// Listener is a watch that runs on a goroutine of its own.
type Listener watch.Listener

// Listen calls fn with what [View.Watch] would yield, one call at a time, until
// the listener is stopped or the view is closed. It returns after fn has had the
// existing rows and [CaughtUp]; ctx bounds only that wait.
//
// fn runs outside every lock, and may call the view. If it is slow or panics,
// that ends this listener and harms nothing else. An error that ends the watch
// is passed to fn as well, unless the view itself has ended: [Listener.Done] and
// [Listener.Err] tell of that.
func (v *View[V]) Listen(ctx context.Context, opts WatchOptions, fn func(Change[V], error)) (*Listener, error) {
	e := v.engine
	items := func(life context.Context) iter.Seq[watch.Item] {
		return func(yield func(watch.Item) bool) {
			for change, err := range v.Watch(life, opts) {
				item := watch.Item{Call: func() { fn(change, err) }, CaughtUp: change.Kind == CaughtUp}
				if _, ofOneKey := errors.AsType[*KeyError](err); !ofOneKey {
					item.Ends = err
				}
				if !yield(item) {
					return
				}
			}
		}
	}
	l, err := e.Watches.Listen(ctx, e.Life, items, func() {
		e.Options.Logger.Error("a listener panicked and was removed", "table", e.Health().Info.Name)
	})
	return (*Listener)(l), err
}

// Stop removes the listener: no call of its function starts after Stop returns.
// It does not wait for one that is running, so the function itself may call it.
func (l *Listener) Stop() { (*watch.Listener)(l).Stop() }

// Done is closed when the listener has ended and its last call has returned.
func (l *Listener) Done() <-chan struct{} { return (*watch.Listener)(l).Done() }

// Err returns why the listener ended. It is nil while the listener runs, and
// after [Listener.Stop].
func (l *Listener) Err() error { return (*watch.Listener)(l).Err() }
