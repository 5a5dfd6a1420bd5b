package watch

import (
	"context"
	"errors"
	"iter"
	"sync/atomic"
	"testing"
)

// endingContext is cancelled just after its error has been asked for some number of times.
type endingContext struct {
	context.Context
	cancel func()
	left   atomic.Int64
}

func (c *endingContext) Err() error {
	err := c.Context.Err()
	if c.left.Add(-1) == 0 {
		c.cancel()
	}
	return err
}

func TestAListenerHasTheCauseWheneverItsViewEnds(t *testing.T) {
	closed := errors.New("closed")
	const existing = 3
	items := func(context.Context) iter.Seq[Item] {
		return func(yield func(Item) bool) {
			for n := 0; yield(Item{Call: func() {}, CaughtUp: n == existing}); {
				n++
			}
		}
	}
	for checks := range int64(4 * existing) {
		ctx, cancel := context.WithCancelCause(t.Context())
		life := &endingContext{Context: ctx, cancel: func() { cancel(closed) }}
		life.left.Store(checks + 1)
		l, err := new(Hub).Listen(t.Context(), life, items, func() { t.Error("the listener panicked") })
		if l != nil {
			<-l.Done()
			err = l.Err()
		}
		if !errors.Is(err, closed) {
			t.Errorf("with the view ended after %d checks, the error is %v, want %v", checks+1, err, closed)
		}
	}
}
