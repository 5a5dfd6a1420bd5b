package follow

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/tabled/tabled/internal/engine/apply"
	"github.com/tabled/tabled/internal/engine/route"
	"github.com/tabled/tabled/internal/logio"
	"github.com/tabled/tabled/internal/logio/backoff"
	"github.com/tabled/tabled/log"
)

const (
	// flushEvery bounds how much a restart after a crash reads again.
	flushEvery = 5 * time.Second
	// reclaimEvery is how often the view looks for the space of deleted rows.
	reclaimEvery = time.Second
)

// tail commits batches as they come, until something ends that.
func (f *follower) tail(ctx context.Context) event {
	err := f.commitUntilChange(ctx)
	if damage := f.state.Generation.Err(); damage != nil {
		return event{kind: diverged, err: damage, intact: !errors.Is(damage, log.ErrCorrupt)}
	}
	if err == nil || f.findSkip(ctx, err) {
		return event{kind: changed}
	}
	return f.failure(err)
}

// commitUntilChange returns nil when the log's partitions or settings have changed.
func (f *follower) commitUntilChange(life context.Context) error {
	g, info := f.state.Generation, f.state.Info
	t, err := f.Applier.NewTail(life, g, info, f.goal)
	if err != nil {
		return err
	}
	from := g.State().Position
	f.Progress.reset(info, from, f.goal.End)

	var tasks sync.WaitGroup
	defer tasks.Wait()
	ctx, cancel := context.WithCancelCause(life)
	defer cancel(nil)
	batches, infos, skips := newQueue(f.QueueBytes), make(chan log.Info), f.pendingSkips(from)
	tasks.Go(func() {
		cancel(f.Log.Read(ctx, from, f.Routing.Subset.Of(info), func(read *log.Batch) error {
			b, err := t.Map(ctx, read)
			if err != nil {
				return err
			}
			for _, skip := range skips {
				b.Skip(skip)
			}
			return batches.put(ctx, b)
		}))
	})
	tasks.Go(func() { f.pollInfo(ctx, infos) })
	if f.Durable {
		// Pebble has no timer that makes commits durable. A failure shows in g.Failed.
		tasks.Go(func() { periodically(ctx, flushEvery, func() { _ = g.Flush() }) })
	}
	tasks.Go(func() { periodically(ctx, reclaimEvery, func() { _ = g.Reclaim(ctx) }) })
	if f.Routing.ReadsOthers() {
		tasks.Go(func() { f.keepReadingOthers(ctx, info) })
	}

	alarm := time.NewTimer(0)
	defer alarm.Stop()
	for current := false; err == nil; {
		stage, due := t.NextDue()
		if alarm.Stop(); stage != nil && current {
			alarm.Reset(time.Until(due))
		}
		select {
		case <-batches.filled:
			current, err = f.commit(life, t, batches.take(), current)
		case <-alarm.C:
			err = t.Run(ctx, stage)
			f.Reader.Wake()
		case now := <-infos:
			if f.noteInfo(now); now.ID != info.ID || now.Partitions != info.Partitions || now.Uncompacted != info.Uncompacted {
				return nil
			}
		case <-g.Failed():
			return g.Err()
		case <-ctx.Done():
			// What was read before the log failed is good, and is not read again.
			_, err = f.commit(life, t, batches.take(), current)
			return errors.Join(err, context.Cause(ctx))
		}
	}
	return err
}

// commit commits those of some batches that readers may see. It reports whether the
// tail is current, which it stays once it has reached its goal.
func (f *follower) commit(ctx context.Context, t *apply.Tail, batches []*apply.Batch, current bool) (_ bool, overflow error) {
	if ctx.Err() != nil {
		return current, context.Cause(ctx) // Close need not wait for a backlog
	}
	if f.state.Ready { // or else nobody is looking
		batches, overflow = t.Hold(batches)
	}
	if len(batches) == 0 {
		return current, overflow
	}
	moved, err := t.Commit(ctx, batches)
	if err != nil {
		return current, err
	}
	passed := false
	for _, b := range batches {
		f.Progress.advance(&b.Batch, b.Count)
		passed = passed || f.state.Fault != nil && passes(f.state.Fault, b.Partition, b.Next)
	}
	if !current && t.AtGoal() {
		if !f.state.Ready { // only now has the log accepted the stored position
			if err := f.Routing.CheckOthers(ctx, f.goal.End, f.state.Generation.State()); err != nil {
				return current, err
			}
		}
		current = true
		f.handle(event{kind: caughtUp})
	} else if moved && passed && t.Begun() {
		f.handle(event{kind: progressed})
	}
	f.Reader.Wake()
	return current, overflow
}

// pollInfo reports on the log at the refresh interval, and when a reader asks for it.
func (c *Config) pollInfo(ctx context.Context, infos chan<- log.Info) {
	for delay := c.PartitionRefresh; ; {
		select {
		case <-time.After(delay):
		case <-c.Reader.Recheck:
		case <-ctx.Done():
			return
		}
		info, err := c.Log.Info(ctx)
		if delay = c.PartitionRefresh; err != nil { // an outage is for the read to report
			delay = min(delay, maxRetryDelay)
			continue
		}
		select {
		case infos <- info:
		case <-ctx.Done():
			return
		}
	}
}

// keepReadingOthers lets a subset notice a producer whose keys all land elsewhere.
func (c *Config) keepReadingOthers(ctx context.Context, info log.Info) {
	for delay := route.MinTrust; backoff.Sleep(ctx, min(delay, c.PartitionRefresh)) == nil; {
		state := c.Reader.Health().Confirmed()
		if state == nil {
			continue
		}
		began := time.Now()
		// An outage is for the read to report.
		if end, err := c.Log.End(ctx); err == nil && c.Routing.CheckOthers(ctx, end, state) == nil && logio.Partitions(end) > info.Partitions {
			c.Reader.Recheck.Set()
		}
		delay = max(route.MinTrust, route.TrustFactor*time.Since(began))
	}
}

func periodically(ctx context.Context, interval time.Duration, fn func()) {
	for backoff.Sleep(ctx, interval) == nil {
		fn()
	}
}
