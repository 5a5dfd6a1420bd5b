// Package follow keeps a view in step with its log. It decides when to load, tail,
// retry and rebuild, reads the log, and hands the batches to package apply.
//
// The decisions are one plain function, decide, of the state and the latest event.
// The rest of the package takes the steps that it asks for, and reports how they ended.
package follow

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/tabled/tabled/internal/engine/snapshot"

	"github.com/tabled/tabled/internal/engine/apply"
	"github.com/tabled/tabled/internal/engine/process"
	"github.com/tabled/tabled/internal/engine/read"
	"github.com/tabled/tabled/internal/engine/route"
	"github.com/tabled/tabled/internal/engine/store"
	"github.com/tabled/tabled/internal/engine/watch"
	"github.com/tabled/tabled/internal/logio/backoff"
	"github.com/tabled/tabled/log"
)

// Config is what a follower works with. It only calls these, and shares no state with them.
type Config struct {
	Log     log.Log
	Store   *store.Store
	Applier *apply.Applier
	Reader  *read.Reader
	Watches *watch.Hub
	Routing *route.Routing
	// Progress is told of every batch.
	Progress *Progress
	Logger   *slog.Logger
	// Seeds are tried in order, before a first load.
	Seeds []snapshot.Seed
	// Durable means that the store is on disk.
	Durable, StartOffline bool
	PartitionRefresh      time.Duration
	// QueueBytes bounds what is read ahead of the commits, and so one commit too.
	QueueBytes int
}

// follower belongs to the goroutine in Run.
type follower struct {
	Config
	state   state
	goal    apply.Goal
	loading *apply.Load // one that can be resumed, or nil
	skips   []apply.Skip
	search  search
}

// Run follows the log until ctx ends or the view fails, and returns why. A view that
// has been ready fails only when its log is closed.
func Run(ctx context.Context, cfg Config) error {
	f := &follower{Config: cfg, state: newState()}
	defer f.Applier.Stop()
	defer f.abandonLoad()
	for e := f.open(ctx); ctx.Err() == nil; e = f.take(ctx) {
		delay := f.handle(e)
		if f.state.step == stop {
			return f.state.Fault
		} else if f.state.step != load {
			f.abandonLoad()
		}
		if delay > 0 && backoff.Sleep(ctx, delay) != nil {
			break
		}
	}
	f.Reader.Publish(f.state.Health) // with the generation, for the caller to save
	return context.Cause(ctx)
}

// take takes the state's step, and returns the event that ended it.
func (f *follower) take(ctx context.Context) event {
	switch f.state.step {
	case load:
		return f.load(ctx)
	case tail:
		return f.tail(ctx)
	case seed:
		return f.seed(ctx)
	}
	return f.connect(ctx)
}

// handle decides on an event and tells readers. It returns the delay before the next step.
func (f *follower) handle(e event) time.Duration {
	e.at = time.Now()
	before := f.state
	after, do := decide(before, e)
	f.state = after
	switch name := after.Info.Name; {
	case e.kind == seeded && e.err != nil:
		f.Logger.Warn("cannot seed the view", "table", name, "cause", e.err)
	case before.Stale == nil && after.Stale != nil:
		f.Logger.Warn("rebuilding the view", "table", name, "cause", loggable(after.Stale))
	case before.Fault == nil && after.Fault != nil:
		f.Logger.Warn("the view is not following its log", "table", name, "cause", loggable(after.Fault))
	case before.Fault != nil && after.Fault == nil:
		f.Logger.Info("the view is following its log again", "table", name)
	}
	f.Reader.Publish(after.Health)
	if do.markStale {
		f.markStale()
	}
	if do.endWatches {
		f.Watches.Interrupt(after.Refusal)
	}
	return do.delay
}

// loggable returns a fault's text without any key of the view's making.
func loggable(fault error) string {
	if e, ok := errors.AsType[*process.Error](fault); ok {
		return e.WithoutKey()
	}
	return fault.Error()
}

func (f *follower) markStale() {
	g := f.state.Generation
	if g == nil || !f.Durable || g.State().Stale {
		return
	}
	c := apply.Begin(g)
	if c.After.Stale = true; c.Txn.Commit(c.After) == nil {
		_ = g.Flush() // a disk that fails will fail the rebuild too, which reports it
	}
}

// failure returns the event that an error stands for.
func (f *follower) failure(err error) event {
	if apply.AsMappingError(err) == nil && (errors.Is(err, log.ErrStale) || errors.As(err, new(*apply.RebuildError))) {
		return event{kind: diverged, err: err}
	}
	g := f.state.Generation
	return event{kind: failed, err: err, offline: f.StartOffline && g != nil && !g.State().Inexact}
}

func (f *follower) open(ctx context.Context) event {
	g, err := f.Store.Current()
	if f.state.Generation = g; g != nil {
		err = f.Applier.Resume(ctx, g)
	}
	return event{kind: opened, err: err}
}

func (f *follower) connect(ctx context.Context) event {
	// The end comes first, so that the partitions in info include all of its.
	asOf := time.Now()
	end, err := f.Log.End(ctx)
	if err != nil {
		return f.failure(err)
	}
	info, err := f.Log.Info(ctx)
	if err == nil && end.LogID() != info.ID {
		err = fmt.Errorf("%w: %q was replaced just now", log.ErrUnavailable, info.Name)
	}
	if err != nil {
		return f.failure(err)
	}
	f.noteInfo(info)
	f.goal = apply.Goal{End: end, AsOf: asOf}

	e := event{kind: connected, empty: true, seedable: len(f.Seeds) > 0}
	if g := f.state.Generation; g != nil {
		state := g.State()
		if e.empty = log.Start(info.ID).Covers(state.Position); state.Position.LogID() != info.ID {
			e.err, e.replaced = fmt.Errorf("the view is of another log, or of an earlier %q", info.Name), state.Name == info.Name
		}
	}
	if err = f.Routing.Subset.Check(info); err == nil {
		err = f.Routing.SampleOthers(ctx, end)
	}
	if err != nil {
		f.handle(e) // what is known of the generation holds all the same
		f.state.step = connect
		return f.failure(err)
	}
	return e
}

func (f *follower) noteInfo(info log.Info) {
	if f.state.Info.ID == "" {
		for _, w := range info.Warnings {
			f.Logger.Warn(w.Message, "table", info.Name, "code", w.Code)
		}
	}
	f.state.Info = info
	f.Reader.Publish(f.state.Health)
}

// passes reports whether a partition's reaching next shows that a fault is over. Other
// partitions may move while a mapping holds one up.
func passes(fault error, partition int, next log.Offset) bool {
	e := apply.AsMappingError(fault)
	return e == nil || partition == e.At.Partition && next.Compare(e.At.Offset) > 0
}
