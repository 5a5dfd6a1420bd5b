package lease

import (
	"context"
	"fmt"
	"sync"
	"time"
)

var errNotRenewed = fmt.Errorf("%w: it could not be renewed in time", ErrLost)

// timed is a context that ends at a time which can be put off. Once it has ended, or was
// due to, nothing brings it back.
type timed struct {
	context.Context
	cancel context.CancelCauseFunc

	mu    sync.Mutex
	until time.Time
	timer *time.Timer
}

func newTimed(parent context.Context, until time.Time) *timed {
	t := &timed{until: until}
	t.Context, t.cancel = context.WithCancelCause(parent)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.timer = time.AfterFunc(time.Until(until), func() { t.extend(time.Time{}) })
	context.AfterFunc(t.Context, func() { t.timer.Stop() })
	return t
}

// extend ends the context if it is due, and otherwise puts that off to a later time.
func (t *timed) extend(until time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	// The monotonic clock stands still while a machine sleeps, and the wall clock can be set back.
	if now := time.Now(); !now.Before(t.until) || now.UnixNano() >= t.until.UnixNano() {
		t.cancel(errNotRenewed)
	} else if until.After(t.until) {
		t.until = until
		t.timer.Reset(time.Until(until))
	}
}

func (t *timed) Err() error {
	t.extend(time.Time{})
	return t.Context.Err()
}

func (t *timed) Done() <-chan struct{} {
	t.extend(time.Time{})
	return t.Context.Done()
}
