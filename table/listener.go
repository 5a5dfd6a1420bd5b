package table

import (
	"context"
	"errors"
	"fmt"
	"sync"
)

// Listener is a watch that runs on a goroutine of its own.
type Listener struct {
	cancel context.CancelCauseFunc
	done   chan struct{}
	err    error // set before done is closed

	mu      sync.Mutex
	halted  bool
	calling bool
}

// Listen calls fn with what [View.Watch] would yield, one call at a time, until
// the listener is stopped or the view is closed. It returns after fn has had the
// existing rows and [CaughtUp]; ctx bounds only that wait.
//
// fn runs outside every lock, and may call the view. If it is slow or panics,
// that ends this listener and harms nothing else. An error that ends the watch
// is passed to fn as well, unless the view itself has ended: [Listener.Done] and
// [Listener.Err] tell of that.
func (v *View[V]) Listen(ctx context.Context, opts WatchOptions, fn func(Change[V], error)) (*Listener, error) {
	life, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	l := &Listener{cancel: cancel, done: make(chan struct{})}
	if err := v.engine.watchers.track(l); err != nil {
		cancel(err)
		return nil, err
	}
	caughtUp := make(chan struct{})
	go func() {
		defer close(l.done)
		defer v.engine.watchers.untrack(l)
		defer cancel(nil)
		inCall := false
		defer func() {
			if cause := recover(); cause != nil {
				l.err = fmt.Errorf("the listener panicked: %v", cause)
				v.engine.opts.Logger.Error("a listener panicked and was removed", "table", v.engine.condition.Load().info.Name)
			} else if inCall {
				l.err = errors.New("the listener's function ended its goroutine")
			}
		}()
		for change, err := range v.Watch(life, opts) {
			if _, ofOneKey := errors.AsType[*KeyError](err); !ofOneKey {
				l.err = err
			}
			if v.engine.life.Err() != nil {
				l.err = context.Cause(v.engine.life)
				return
			}
			if !l.call(func() { inCall = true; fn(change, err); inCall = false }) {
				l.err = context.Cause(life)
				return
			}
			if change.Kind == CaughtUp {
				close(caughtUp)
			}
		}
	}()

	select {
	case <-caughtUp:
		return l, nil
	case <-l.done:
		select {
		case <-caughtUp:
			return l, nil
		default:
			return nil, l.err
		}
	case <-ctx.Done():
		l.Stop()
		return nil, context.Cause(ctx)
	}
}

// Stop removes the listener: no call of its function starts after Stop returns.
// It does not wait for one that is running, so the function itself may call it.
func (l *Listener) Stop() { l.halt(errStopped) }

// Done is closed when the listener has ended and its last call has returned.
func (l *Listener) Done() <-chan struct{} { return l.done }

// Err returns why the listener ended. It is nil while the listener runs, and
// after [Listener.Stop].
func (l *Listener) Err() error {
	select {
	case <-l.done:
		if !errors.Is(l.err, errStopped) {
			return l.err
		}
	default:
	}
	return nil
}

// call runs fn, unless the listener was halted.
func (l *Listener) call(fn func()) bool {
	if !l.setCalling(true) {
		return false
	}
	defer l.setCalling(false)
	fn()
	return true
}

func (l *Listener) setCalling(calling bool) (running bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calling = calling && !l.halted
	return !l.halted
}

func (l *Listener) halt(cause error) {
	l.mu.Lock()
	l.halted = true
	l.cancel(cause)
	calling := l.calling
	l.mu.Unlock()
	if !calling {
		<-l.done
	}
}

func (ws *watchers) track(l *Listener) error {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.ended != nil {
		return ws.ended
	}
	if ws.listeners == nil {
		ws.listeners = map[*Listener]bool{}
	}
	ws.listeners[l] = true
	return nil
}

func (ws *watchers) untrack(l *Listener) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	delete(ws.listeners, l)
}
