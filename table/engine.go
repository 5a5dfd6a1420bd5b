package table

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tabled/tabled/internal/store"
	"github.com/tabled/tabled/log"
)

// engine is a view without its codec. One goroutine, in run, loads and follows
// the log. It alone commits, changes the condition and feeds the watchers.
type engine struct {
	log      log.Log
	opts     Options
	store    *store.Store
	progress progress
	watchers watchers

	condition atomic.Pointer[condition]
	changed   signal        // the condition or the position
	checkLog  chan struct{} // asks for an early look at the log's partitions

	// life ends when the view starts to close.
	life context.Context
	stop context.CancelCauseFunc
	// reported is closed after the last call of OnProgress.
	reported chan struct{}

	mu       sync.Mutex
	closers  []chan error
	finished bool
	closeErr error
}

// condition is what readers need to know of the engine. It is replaced whole.
type condition struct {
	generation *store.Generation // nil before the first load
	info       log.Info
	// ready means that reads are answered. It is never taken back.
	ready bool
	// stale is why the generation must be replaced, or nil.
	stale error
	// trouble is why the view is not following the log, or nil.
	trouble  error
	since    time.Time // of trouble
	ended    error     // why the engine stopped, or nil
	rebuilds int
}

// explain adds to err what keeps the view behind, if anything does.
func (c *condition) explain(err error) error {
	switch {
	case c.trouble != nil:
		return fmt.Errorf("%w: %w", err, c.trouble)
	case c.stale != nil:
		return fmt.Errorf("%w: it is being rebuilt: %s", err, c.stale.Error())
	}
	return err
}

func startEngine(ctx context.Context, lg log.Log, opts Options) (*engine, error) {
	if err := opts.validate(); err != nil {
		return nil, err
	}
	e := &engine{log: lg, opts: opts.withDefaults(), checkLog: make(chan struct{}, 1)}
	e.progress.subset = e.subset()
	var err error
	if e.store, err = store.Open(ctx, store.Options{Dir: opts.Dir, CacheBytes: e.opts.CacheBytes}); err != nil {
		return nil, err
	}
	e.condition.Store(&condition{})
	e.life, e.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	if e.reported = make(chan struct{}); opts.OnProgress != nil {
		go e.reportProgress()
	} else {
		close(e.reported)
	}
	go func() { e.finish(e.run(e.life)) }()
	return e, nil
}

// update changes the condition, and wakes those who wait.
func (e *engine) update(change func(*condition)) {
	c := *e.condition.Load()
	change(&c)
	e.condition.Store(&c)
	e.changed.fire()
}

// finish releases everything, once run has returned.
func (e *engine) finish(cause error) {
	e.stop(cause)
	cause = context.Cause(e.life)
	e.update(func(c *condition) { c.ended = cause })
	e.watchers.end(cause)
	<-e.reported

	var err error
	if g := e.condition.Load().generation; g != nil && g.Err() == nil && e.opts.Dir != "" {
		err = save(g)
	}
	err = errors.Join(err, e.store.Close())

	e.mu.Lock()
	defer e.mu.Unlock()
	e.finished, e.closeErr = true, err
	for _, closer := range e.closers {
		closer <- err
	}
}

// save makes a generation durable, with its latest checkpoints.
func save(g *store.Generation) error {
	state := *g.State()
	if err := g.Begin().Commit(&state); err != nil {
		return err
	}
	return g.Flush()
}

func (e *engine) close() <-chan error {
	e.stop(errClosed)
	result := make(chan error, 1)
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.finished {
		result <- e.closeErr
	} else {
		e.closers = append(e.closers, result)
	}
	return result
}

// signal wakes any number of waiters, and costs little when there are none.
type signal struct {
	mu      sync.Mutex
	waiting chan struct{}
}

// next returns a channel that the next fire closes.
func (s *signal) next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting == nil {
		s.waiting = make(chan struct{})
	}
	return s.waiting
}

func (s *signal) fire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting != nil {
		close(s.waiting)
		s.waiting = nil
	}
}

// nudge leaves a token in a channel of capacity one, unless one is there.
func nudge(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
