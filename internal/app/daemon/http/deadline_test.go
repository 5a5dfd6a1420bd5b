package http

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestALazyDeadlineEndsAsAnEagerOne(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		end  func(*lazyDeadline, context.CancelCauseFunc)
		want error
	}{
		"time":   {func(*lazyDeadline, context.CancelCauseFunc) { time.Sleep(time.Minute) }, context.DeadlineExceeded},
		"cancel": {func(l *lazyDeadline, _ context.CancelCauseFunc) { l.cancel() }, context.Canceled},
		"parent": {func(_ *lazyDeadline, cut context.CancelCauseFunc) { cut(errShutdown) }, errShutdown},
	} {
		for _, askedBefore := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				parent, cut := context.WithCancelCause(context.WithValue(t.Context(), callKey{}, &call{}))
				defer cut(nil)
				l := &lazyDeadline{Context: parent, deadline: time.Now().Add(time.Minute)}
				defer l.cancel()
				if askedBefore && l.Err() != nil {
					t.Fatalf("%s: it began with %v", name, l.Err())
				}
				c.end(l, cut)
				synctest.Wait()
				first := context.Cause(l)
				child, cancel := context.WithCancel(l)
				defer cancel()
				if !errors.Is(first, c.want) || !errors.Is(context.Cause(child), c.want) || callOf(l) == nil {
					t.Errorf("%s, asked before %t: the cause is %v, and a child's %v", name, askedBefore, first, context.Cause(child))
				}
			})
		}
	}
}
