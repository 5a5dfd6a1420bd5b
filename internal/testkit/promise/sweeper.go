package promise

import (
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/tabled/tabled/internal/engine/expiry"
	"github.com/tabled/tabled/table"
)

const sweepers = 2

// expire starts the renewer, the sweepers and the clock jumps, which all end with the group.
func (r *Run) expire(group *sync.WaitGroup, w *renewer) {
	sweeping, stop := context.WithCancel(r.life)
	r.spawn(group, renewerTask, func() bool {
		defer w.log.Close()
		defer stop()
		return w.run()
	})
	if r.cfg.Remote {
		return
	}
	var clocks []*clock
	for _, v := range r.readers {
		clocks = append(clocks, v.clock)
	}
	for range sweepers {
		c := newClock()
		clocks = append(clocks, c)
		group.Go(func() {
			for r.sweep(sweeping, c); sleep(sweeping, 10*r.cfg.Pace); {
				r.sweep(sweeping, c)
			}
		})
	}
	r.spawn(group, "the clocks", func() bool { return r.jumpClocks(r.random(clockStream), clocks) })
}

// sweep runs a sweeper, on a client and a view of its own, until ctx or a fault ends it.
func (r *Run) sweep(ctx context.Context, c *clock) {
	lg, err := r.cfg.OpenConditional(ctx)
	if err != nil {
		return
	}
	defer lg.Close()
	// A sweeper can tell a jump only from the time at which it started.
	c.hold()
	view, err := table.Start(expiry.WithClock(ctx, c.now), lg, table.String(), table.Options{MemoryBudget: 1 << 20, CacheBytes: 1 << 20})
	if err != nil {
		return
	}
	defer view.Close()
	var sent int64 // the timed keys have one partition, so commits do not overlap
	before := func(context.Context, table.Commit) error {
		c.release()
		sent = time.Now().UnixMilli()
		return nil
	}
	after := func(_ context.Context, commit table.Commit) {
		if commit.Outcome == table.Failed {
			return
		}
		r.record(func() {
			for _, tombstone := range commit.Records {
				deadline, _ := strconv.ParseInt(string(tombstone.Headers[0].Value), 10, 64) // zero explains nothing
				r.history.Timed.Sweeps = append(r.history.Timed.Sweeps, Sweep{string(tombstone.Key), deadline, sent, commit.Position.Offset(commit.Partition)})
				r.counts.Swept++
			}
		})
	}
	w := table.NewWriter(lg, table.String(), table.WriterOptions{
		BeforeCommit: []func(context.Context, table.Commit) error{before}, AfterCommit: []func(context.Context, table.Commit){after},
	})
	_ = w.Sweep(ctx, view, table.SweepOptions{Every: 10 * r.cfg.Pace, Grace: r.cfg.Pace}) // the renewer reports rows that stay
}
