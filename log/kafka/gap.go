package kafka

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// settingsAge is how old the retention may be when a gap is judged by it.
const settingsAge = 250 * time.Millisecond

// clusterLookup is the gapLookup of one session.
type clusterLookup struct {
	ctx    context.Context
	log    *Log
	layout *layout
	failed atomic.Bool

	// One question at a time bounds both the requests and their memory.
	mu sync.Mutex
}

func (c *clusterLookup) retention(at time.Time) (retention, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	set := c.log.settings.Load()
	if at.Sub(set.asked) > settingsAge {
		var err error
		if set, err = c.log.loadSettings(c.ctx); err != nil {
			c.failed.Store(true)
			return retention{}, err
		}
	}
	return set.retention, nil
}

func (c *clusterLookup) recount(partition int, to int64) (tally, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t, err := c.tally(partition, to)
	if err != nil {
		c.failed.Store(true)
	}
	return t, err
}

func (c *clusterLookup) tally(partition int, to int64) (tally, error) {
	var t tally
	starts, err := c.log.listOffsets(c.ctx, c.layout, []int{partition}, logStart)
	if err != nil {
		return t, err
	}
	source := fetcher{log: c.log, layout: c.layout, isolation: readCommitted, partitionBytes: partitionBytes}
	_, err = source.scan(c.ctx, partition, starts[partition], to, math.MaxInt, func(s step) {
		if s.next <= to { // to is where a batch ended, and the cleaner never joins two
			t.add(s.records)
		}
	})
	return t, err
}
