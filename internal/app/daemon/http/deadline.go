package http

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// lazyDeadline is [context.WithDeadline], put off until someone asks whether it
// has ended. Most reads never do, and so need no timer.
type lazyDeadline struct {
	context.Context // the parent
	deadline        time.Time

	once    sync.Once
	started atomic.Bool // timed is made from the parent
	timed   context.Context
	stop    context.CancelFunc
}

func (l *lazyDeadline) start() context.Context {
	l.once.Do(func() {
		l.timed, l.stop = context.WithDeadline(l.Context, l.deadline)
		l.started.Store(true)
	})
	return l.timed
}

func (l *lazyDeadline) Deadline() (time.Time, bool) { return l.start().Deadline() }
func (l *lazyDeadline) Done() <-chan struct{}       { return l.start().Done() }
func (l *lazyDeadline) Err() error                  { return l.start().Err() }

// Value is also how package context finds a cause, and a parent to join.
func (l *lazyDeadline) Value(key any) any {
	if l.started.Load() {
		return l.timed.Value(key)
	}
	return l.Context.Value(key)
}

func (l *lazyDeadline) cancel() {
	l.once.Do(func() { l.timed = noWait })
	if l.stop != nil {
		l.stop()
	}
}
