package kafka

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// settingsAge is how old the retention may be when a gap is judged by it.
const settingsAge = 250 * time.Millisecond

// clusterWitness is the witness of one session.
type clusterWitness struct {
	ctx    context.Context
	log    *Log
	layout *layout
	failed atomic.Bool

	// One question at a time bounds both the requests and their memory.
	mu sync.Mutex
}

func (w *clusterWitness) retention(at time.Time) (retention, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	set := w.log.settings.Load()
	if at.Sub(set.asked) > settingsAge {
		var err error
		if set, err = w.log.loadSettings(w.ctx); err != nil {
			w.failed.Store(true)
			return retention{}, err
		}
	}
	return set.retention, nil
}

func (w *clusterWitness) recount(partition int, to int64) (tally, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	t, err := w.tally(partition, to)
	if err != nil {
		w.failed.Store(true)
	}
	return t, err
}

func (w *clusterWitness) tally(partition int, to int64) (tally, error) {
	var t tally
	starts, err := w.log.listOffsets(w.ctx, w.layout, []int{partition}, logStart)
	if err != nil {
		return t, err
	}
	c, err := w.log.pool.get(w.ctx, w.layout.leaders[partition].address)
	if err != nil {
		return t, err
	}
	defer w.log.pool.put(c)
	walker := walkers.Get().(*walker)
	defer walkers.Put(walker)

	// The session's budget may be taken up by responses that wait for this.
	f := &feed{partition: partition, next: starts[partition], queue: make(chan fetched, 1)}
	source := &fetcher{layout: w.layout, budget: semaphore.NewWeighted(readBudget), asked: []*feed{f}}
	for f.next < to {
		next := f.next
		if err := source.fetch(w.ctx, c, 0); err != nil {
			return t, err
		}
		if len(f.queue) == 0 {
			if f.stableEnd < to {
				return t, transient("partition %d of topic %q is behind what was read from it", partition, w.layout.topic)
			}
			continue
		}
		part := <-f.queue
		err := walker.walk(&part, next, func(s step) error {
			if s.next <= to { // to is where a batch ended, and the cleaner never joins two
				t.add(s.records)
			}
			return nil
		})
		source.done(f, &part)
		if err != nil {
			return t, err
		}
	}
	return t, nil
}
