package table

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tabled/tabled/internal/store"
	"github.com/tabled/tabled/log"
)

const (
	minRetryPause = 20 * time.Millisecond
	maxRetryPause = 2 * time.Second
	// Loads are costly, so one that keeps failing is retried more rarely.
	maxLoadPause = 30 * time.Second
	// firstLoadPatience is how long a view that is not ready yet bears an outage.
	firstLoadPatience = 15 * time.Second
	// maxOvertaken loads in a row may go stale before that is an error.
	maxOvertaken = 3
)

// These end a pass over the log without being faults.
var (
	errPartitionsChanged = errors.New("the log has new partitions")
	errLoaded            = errors.New("the load has reached the log's end")
)

// rebuildError means that the generation cannot be continued, though the log
// has not said so.
type rebuildError struct{ cause error }

func (e rebuildError) Error() string { return e.cause.Error() }
func (e rebuildError) Unwrap() error { return e.cause }

// runner holds what only the engine's goroutine needs.
type runner struct {
	*engine
	pause     time.Duration // before the last retry
	patience  time.Time     // when a first load gives up on the outage
	overtaken int           // loads since the view was last current

	initialized bool // the processors, for the view's generation
	schedules   []*schedule
}

// run keeps the view in step with the log. Once the view is ready, it returns
// only when the view or the log is closed.
func (e *engine) run(ctx context.Context) error {
	r := &runner{engine: e}
	r.resume()
	for {
		err := r.pass(ctx)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		var rebuild rebuildError
		switch {
		case errors.Is(err, errPartitionsChanged):
			continue
		case errors.As(err, &rebuild), errors.Is(err, log.ErrStale):
			r.markStale(err)
			if asMappingError(r.condition.Load().trouble) != nil {
				r.recovered() // the record may be gone; the load will tell
			}
			if r.overtaken < maxOvertaken {
				continue
			}
			if errors.Is(err, log.ErrStale) {
				err = fmt.Errorf("compaction overtook %d loads in a row; keep tombstones for longer than a load takes "+
					"(the tombstone retention; on Kafka delete.retention.ms, on Pulsar the topic's retention): %w", r.overtaken, err)
			}
		}
		if err := r.endure(ctx, err); err != nil {
			return err
		}
	}
}

// resume takes up the generation that an earlier run left.
func (r *runner) resume() {
	g, err := r.store.Current()
	switch {
	case g == nil:
	case g.Err() != nil:
		err = g.Err()
	case g.State().Fingerprint != r.opts.fingerprint():
		err = errors.New("the view's options have changed")
	case g.State().Stale:
		err = errors.New("an earlier run found the view stale, and did not finish rebuilding it")
	}
	r.update(func(c *condition) { c.generation = g })
	if err != nil {
		r.markStale(err)
	}
}

// pass loads the table if it must, and follows the log until an error.
func (r *runner) pass(ctx context.Context) error {
	// The end comes first, so that the partitions in info include all of its.
	asOf := time.Now()
	end, err := r.log.End(ctx)
	if err != nil {
		return err
	}
	info, err := r.log.Info(ctx)
	if err != nil {
		return err
	}
	if end.LogID() != info.ID {
		return fmt.Errorf("%w: %q was replaced just now", log.ErrUnavailable, info.Name)
	}
	r.noteInfo(info)
	goal := target{end, asOf}

	c := r.condition.Load()
	if c.generation != nil && c.generation.State().Position.LogID() != info.ID {
		r.markStale(fmt.Errorf("the view is of another log, or of an earlier %q", info.Name))
	}
	if err := r.subset().check(info); err != nil {
		return err
	}
	// Sorting pays from a few thousand records on, but only an empty table can
	// take sorted files.
	untouched := !c.ready && c.generation != nil && log.Start(info.ID).Covers(c.generation.State().Position)
	if c = r.condition.Load(); c.generation == nil || c.stale != nil || untouched {
		if err := r.load(ctx, info, goal); err != nil {
			return err
		}
	}
	return r.follow(ctx, info, goal)
}

func (r *runner) noteInfo(info log.Info) {
	if r.condition.Load().info.ID == "" {
		for _, w := range info.Warnings {
			r.opts.Logger.Warn(w.Message, "table", info.Name, "code", w.Code)
		}
	}
	r.update(func(c *condition) { c.info = info })
}

func (r *runner) markStale(cause error) {
	if c := r.condition.Load(); c.stale == nil {
		r.opts.Logger.Warn("rebuilding the view", "table", c.info.Name, "cause", cause)
		r.update(func(c *condition) { c.stale = cause })
		r.saveStale(c.generation)
	}
}

// saveStale keeps a later run that starts offline from answering with g.
func (r *runner) saveStale(g *store.Generation) {
	if g == nil || r.opts.Dir == "" || g.State().Stale {
		return
	}
	state := *g.State()
	state.Stale = true
	if g.Begin().Commit(&state) == nil {
		_ = g.Flush() // a disk that fails will fail the rebuild too, which reports it
	}
}

// endure notes a fault and pauses before a retry. It returns an error if the
// view must give up.
func (r *runner) endure(ctx context.Context, fault error) error {
	c := r.condition.Load()
	if c.trouble == nil {
		r.pause = 0
		r.opts.Logger.Warn("the view is not following its log", "table", c.info.Name, "cause", fault)
	}
	if c.trouble == nil || asMappingError(c.trouble) != nil {
		r.patience = time.Now().Add(firstLoadPatience)
	}
	outage, mapping := errors.Is(fault, log.ErrUnavailable), asMappingError(fault)
	offline := outage && r.opts.StartOffline && c.generation != nil && c.stale == nil && !c.generation.State().Inexact
	r.update(func(c *condition) {
		if c.trouble == nil {
			c.since = time.Now()
		}
		c.trouble, c.ready = fault, c.ready || offline
	})
	c = r.condition.Load()
	// A log that was never reached is more likely mistyped than briefly down.
	hopeless := !outage || c.info.ID == "" || !mapping.stalls() && time.Now().After(r.patience)
	if errors.Is(fault, log.ErrClosed) || !c.ready && hopeless {
		return fault
	}
	limit := maxRetryPause
	if c.stale != nil && !outage && !errors.Is(fault, log.ErrNotFound) {
		limit = maxLoadPause
	}
	r.pause = min(max(2*r.pause, minRetryPause), limit)
	if mapping.stops() {
		r.pause = maxLoadPause // only the record's removal is likely to help
	}
	select {
	case <-time.After(r.pause):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// recovered notes that the log is being read again.
func (r *runner) recovered() {
	if c := r.condition.Load(); c.trouble != nil {
		r.opts.Logger.Info("the view is following its log again", "table", c.info.Name)
		r.update(func(c *condition) { c.trouble, c.since = nil, time.Time{} })
	}
}

// target is the log's end at one time.
type target struct {
	end  log.Position
	asOf time.Time
}

// reachedBy reports whether a reader holds all of a partition up to the target.
// A log that was truncated since no longer has that end, and only time tells.
func (t target) reachedBy(partition int, m *mark) bool {
	return m.exact && (m.next.Compare(t.end.Offset(partition)) >= 0 || m.asOf.After(t.asOf))
}

// mark is where a reader stands in one partition.
type mark struct {
	next       log.Offset
	checkpoint string
	heard      bool // a batch has come
	exact      bool // false until the log has said otherwise
	asOf       time.Time
}

func (m *mark) advance(b *log.Batch) {
	m.next, m.checkpoint, m.heard, m.exact = b.Next, b.Checkpoint, true, b.Exact
	if b.Exact && b.AsOf.After(m.asOf) {
		m.asOf = b.AsOf
	}
}
