package table

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/tabled/tabled/internal/extsort"
	"github.com/tabled/tabled/internal/store"
	"github.com/tabled/tabled/log"
)

// bulkRead feeds a log, from its start, to a sorter.
type bulkRead struct {
	sorter     *extsort.Sorter
	progress   *progress
	goal       target
	partitions []bulkPartition
	reached    atomic.Int64 // partitions that are at the goal
	moved      atomic.Bool  // since the last fault
}

type bulkPartition struct {
	mark
	keyless int64
	cell    []byte
}

// load builds a generation from the whole log, and makes it the view's.
func (r *runner) load(ctx context.Context, info log.Info, goal target) error {
	started := time.Now()
	loader, err := r.store.NewLoader(r.opts.MemoryBudget)
	if err != nil {
		return err
	}
	defer loader.Close()
	r.progress.reset(info, log.Position{}, goal.end)
	read := &bulkRead{sorter: loader.Rows, progress: &r.progress, goal: goal, partitions: make([]bulkPartition, info.Partitions)}
	if err := r.readAll(ctx, info, read); err != nil {
		if errors.Is(err, log.ErrStale) {
			r.overtaken++
		}
		return err
	}

	state := &store.State{Position: read.position(info), AsOf: goal.asOf, Fingerprint: r.opts.fingerprint(), Name: info.Name}
	for i := range read.partitions {
		state.Keyless += read.partitions[i].keyless
	}
	old := r.condition.Load().generation
	if old != nil {
		state.Seq = old.State().Seq + 1
	}
	var schedules []*schedule
	g, err := loader.Finish(ctx, state, func(g *store.Generation) (err error) {
		schedules, err = r.derive(ctx, g)
		return err
	})
	if err != nil {
		return err
	}
	r.initialized, r.schedules = true, schedules
	r.overtaken++ // until the new generation has caught up
	r.recovered()
	r.watchers.swap(old, g, func() {
		r.update(func(c *condition) {
			if c.stale != nil {
				c.rebuilds++
			}
			c.generation, c.ready, c.stale = g, true, nil
		})
	})
	if old != nil {
		old.Release()
	}
	r.opts.Logger.Info("loaded the view", "table", info.Name, "rows", state.Rows, "took", time.Since(started))
	return nil
}

// readAll reads until every partition is at the goal. An outage costs none of
// what was read before it.
func (r *runner) readAll(ctx context.Context, info log.Info, read *bulkRead) error {
	// A partition can leave the goal, by meeting a gap, while the read ends.
	for int(read.reached.Load()) < len(read.partitions) {
		err := r.log.Read(ctx, read.position(info), allPartitions(info), read.add)
		if read.moved.Swap(false) {
			r.recovered()
		}
		if errors.Is(err, log.ErrUnavailable) {
			err = r.endure(ctx, err)
			if err == nil && r.condition.Load().stale == nil && r.condition.Load().ready {
				return errPartitionsChanged // ready offline: follow the stored generation
			}
		}
		if err != nil && !errors.Is(err, errLoaded) {
			return err
		}
	}
	return nil
}

func (b *bulkRead) add(batch *log.Batch) error {
	p := &b.partitions[batch.Partition]
	for records := batch.Records; len(records) > 0; {
		chunk, err := b.sorter.Borrow()
		if err != nil {
			return err
		}
		for ; len(records) > 0 && !chunk.Full(); records = records[1:] {
			var key []byte
			if key, p.cell = appendCell(p.cell[:0], batch.Partition, &records[0]); key == nil {
				p.keyless++
			} else {
				chunk.Add(key, p.cell)
			}
		}
		b.sorter.Return(chunk)
	}
	if batch.Next != p.next && !b.moved.Load() {
		b.moved.Store(true)
	}
	before := b.goal.reachedBy(batch.Partition, &p.mark)
	p.advance(batch)
	b.progress.advance(batch, len(batch.Records))
	switch after := b.goal.reachedBy(batch.Partition, &p.mark); {
	case before && !after:
		b.reached.Add(-1)
	case after && !before && int(b.reached.Add(1)) == len(b.partitions):
		return errLoaded
	}
	return nil
}

func (b *bulkRead) position(info log.Info) log.Position {
	position := log.Start(info.ID)
	for i := range b.partitions {
		position = position.With(i, b.partitions[i].next, b.partitions[i].checkpoint)
	}
	return position
}
