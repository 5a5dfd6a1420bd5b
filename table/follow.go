package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tabled/tabled/internal/store"
	"github.com/tabled/tabled/log"
)

const (
	// flushEvery bounds how much a restart after a crash reads again.
	flushEvery = 5 * time.Second
	// saveIdleEvery is how often an idle view saves its checkpoints.
	saveIdleEvery = 5 * time.Minute
)

// follower applies the log's batches to a generation as they come.
type follower struct {
	*runner
	generation *store.Generation
	goal       target
	indexes    indexSet
	partitions []int  // those that the view holds
	marks      []mark // by partition
	// held are each partition's batches since its last exact one. Readers must
	// not see them until the partition is exact again.
	held     [][]*delivery
	heldSize int
	caughtUp bool
	sweep    sweep
}

// follow tails the log until an error.
func (r *runner) follow(ctx context.Context, info log.Info, goal target) error {
	g := r.condition.Load().generation
	if !r.initialized {
		schedules, err := r.initProcessors(ctx, g)
		if err != nil {
			return errors.Join(err, generationFailure(g))
		}
		r.initialized, r.schedules = true, schedules
	}
	if err := r.reroute(ctx, g, info); err != nil {
		return errors.Join(err, generationFailure(g))
	}
	from := g.State().Position
	f := &follower{runner: r, generation: g, goal: goal, marks: make([]mark, info.Partitions), held: make([][]*delivery, info.Partitions)}
	f.partitions, f.indexes = r.subset().of(info), newIndexSet(r.opts.Indexes)
	for partition, next := range from.Offsets() {
		if partition >= len(f.marks) {
			return rebuildError{fmt.Errorf("%q has lost partition %d", info.Name, partition)}
		}
		f.marks[partition] = mark{next: next, checkpoint: from.Checkpoint(partition)}
	}
	r.progress.reset(info, from, goal.end)

	var tasks sync.WaitGroup
	defer tasks.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	in, infos := &inbox{limit: r.opts.inboxBytes(), filled: make(chan struct{}, 1)}, make(chan log.Info)
	tasks.Go(func() {
		cancel(r.log.Read(ctx, from, f.partitions, func(b *log.Batch) error {
			d, err := r.newDelivery(ctx, b, info.Partitions)
			if err != nil {
				return err
			}
			return in.put(ctx, d)
		}))
	})
	tasks.Go(func() { r.pollInfo(ctx, infos) })
	if r.opts.Dir != "" {
		tasks.Go(func() { flushPeriodically(ctx, g) })
	}
	upkeep := time.NewTicker(saveIdleEvery)
	defer upkeep.Stop()
	alarm := time.NewTimer(0)
	defer alarm.Stop()

	for {
		var err error
		next := f.nextDue()
		if alarm.Stop(); next != nil && f.caughtUp {
			alarm.Reset(time.Until(next.due))
		}
		select {
		case <-in.filled:
			err = f.apply(in.take())
		case <-alarm.C:
			err = f.punctuate(ctx, next)
		case now := <-infos:
			if r.noteInfo(now); now.ID != info.ID || now.Partitions != info.Partitions {
				err = errPartitionsChanged
			}
		case <-upkeep.C:
			err = f.sweepTombstones(ctx, info)
		case <-g.Failed():
		case <-ctx.Done():
			// What was read before the log failed is good, and is not read again.
			err = errors.Join(f.apply(in.take()), context.Cause(ctx))
		}
		if err = cmp.Or(generationFailure(g), err); err != nil {
			return err
		}
	}
}

func generationFailure(g *store.Generation) error {
	if err := g.Err(); err != nil {
		return rebuildError{err}
	}
	return nil
}

// pollInfo reports on the log at the refresh interval, and when asked to.
func (e *engine) pollInfo(ctx context.Context, infos chan<- log.Info) {
	ticker := time.NewTicker(e.opts.PartitionRefresh)
	defer ticker.Stop()
	var retry <-chan time.Time
	for {
		select {
		case <-ticker.C:
		case <-retry:
		case <-e.checkLog:
		case <-ctx.Done():
			return
		}
		info, err := e.log.Info(ctx)
		if err != nil { // an outage is for the read to report
			retry = time.After(maxRetryPause)
			continue
		}
		select {
		case infos <- info:
		case <-ctx.Done():
			return
		}
	}
}

// flushPeriodically makes commits durable, since Pebble has no timer for that.
func flushPeriodically(ctx context.Context, g *store.Generation) {
	ticker := time.NewTicker(flushEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			_ = g.Flush() // a failure shows in g.Failed
		case <-ctx.Done():
			return
		}
	}
}

// release returns the deliveries that readers may see now, and holds the rest.
func (f *follower) release(deliveries []*delivery) ([]*delivery, error) {
	if !f.condition.Load().ready {
		return deliveries, nil // nobody is looking
	}
	released := make([]*delivery, 0, len(deliveries))
	for _, d := range deliveries {
		held := &f.held[d.Partition]
		if !d.Exact {
			*held, f.heldSize = append(*held, d), f.heldSize+d.size
			continue
		}
		for _, h := range *held {
			f.heldSize -= h.size
		}
		released, *held = append(append(released, *held...), d), nil
	}
	if f.heldSize > f.opts.MemoryBudget {
		return released, rebuildError{errors.New("the view fell too far into a compacted region to catch up within its memory budget")}
	}
	return released, nil
}

// settle draws the consequences of a commit: the view may have become current.
func (f *follower) settle(moved bool) {
	if !f.caughtUp {
		f.caughtUp = true
		heard := true
		// Other partitions may move while a mapping holds one up.
		stall := asMappingError(f.condition.Load().trouble)
		unstuck := stall == nil
		for _, partition := range f.partitions {
			unstuck = unstuck || stall.passedBy(partition, f.marks[partition].next)
			f.caughtUp = f.caughtUp && f.goal.reachedBy(partition, &f.marks[partition])
			heard = heard && f.marks[partition].heard
		}
		// Before the view is ready, progress renews its patience. After, a log that
		// answers and then fails again at the same place has not recovered.
		if f.caughtUp || heard && moved && unstuck && !f.condition.Load().ready {
			f.recovered()
		}
		if f.caughtUp {
			f.overtaken = 0
			f.update(func(c *condition) { c.ready = true })
		}
	}
	f.changed.fire()
}
