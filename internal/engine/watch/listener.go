package watch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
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

// Item is one call of a listener's function.
type Item struct {
	Call     func()
	CaughtUp bool
	// Ends is the error that the call reports, if the watch ends with that.
	Ends error
}

// Listen makes the calls that a watch yields, on a new goroutine, until the listener is
// stopped or the view's life ends. It returns once the listener has caught up.
func (h *Hub) Listen(ctx, viewLife context.Context, watch func(context.Context) iter.Seq[Item], panicked func()) (*Listener, error) {
	life, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	l := &Listener{cancel: cancel, done: make(chan struct{})}
	if err := h.track(l); err != nil {
		cancel(err)
		return nil, err
	}
	caughtUp := make(chan struct{})
	go func() {
		defer close(l.done)
		defer h.untrack(l)
		defer cancel(nil)
		returned := false
		defer func() {
			if cause := recover(); cause != nil {
				l.err = fmt.Errorf("the listener panicked: %v", cause)
				panicked()
			} else if !returned {
				l.err = errors.New("the listener's function ended its goroutine")
			}
		}()
		for item := range watch(life) {
			viewEnded := context.Cause(viewLife)
			if l.err = cmp.Or(viewEnded, item.Ends); viewEnded != nil {
				break
			} else if !l.call(item.Call) {
				l.err = context.Cause(life)
				break
			} else if item.CaughtUp {
				close(caughtUp)
			}
		}
		returned = true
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

func (h *Hub) track(l *Listener) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ended != nil {
		return h.ended
	}
	if h.listeners == nil {
		h.listeners = map[*Listener]bool{}
	}
	h.listeners[l] = true
	return nil
}

func (h *Hub) untrack(l *Listener) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.listeners, l)
}
