package table

import (
	"cmp"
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
	*engine
	sorter     *extsort.Sorter
	goal       target
	partitions []bulkPartition
	reached    atomic.Int64 // partitions that are at the goal
	moved      atomic.Bool  // since the last fault
	// stall is the mapping's fault that ended the last read, if one did.
	stall *mappingError
}

type bulkPartition struct {
	mark
	keyless int64
	strays  bool // a row's key does not give its partition
	kinds   keyKinds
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
	loader.Index(len(r.opts.Indexes), newIndexSet(r.opts.Indexes).appendTerms)
	r.progress.reset(info, log.Position{}, goal.end)
	read := &bulkRead{engine: r.engine, sorter: loader.Rows, goal: goal, partitions: make([]bulkPartition, info.Partitions)}
	if err := r.readAll(ctx, info, read); err != nil {
		if errors.Is(err, log.ErrStale) {
			r.overtaken++
		}
		return err
	}

	state := &store.State{Position: read.position(info), AsOf: goal.asOf, Fingerprint: r.opts.fingerprint(), Name: info.Name}
	for i := range read.partitions {
		state.Keyless += read.partitions[i].keyless
		state.RoutingUnknown = state.RoutingUnknown || read.partitions[i].strays
		read.partitions[i].kinds.addTo(state)
	}
	if r.subset() != nil {
		state.RoutedOver = info.Partitions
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

// readAll reads until every partition is at the goal. An outage or a mapping's
// fault costs none of what was read before it.
func (r *runner) readAll(ctx context.Context, info log.Info, read *bulkRead) error {
	// A partition can leave the goal, by meeting a gap, while the read ends.
	for int(read.reached.Load()) < read.wanted() {
		err := r.log.Read(ctx, read.position(info), r.subset().of(info), func(b *log.Batch) error { return read.add(ctx, b) })
		// Other partitions may move while a mapping holds one up.
		stall := read.stall
		if read.moved.Swap(false) && (stall == nil || stall.passedBy(stall.at.Partition, read.partitions[stall.at.Partition].next)) {
			r.recovered()
		}
		if read.stall = asMappingError(err); read.stall != nil || errors.Is(err, log.ErrUnavailable) {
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

// wanted is how many partitions must reach the goal.
func (b *bulkRead) wanted() int { return cmp.Or(len(b.subset()), len(b.partitions)) }

// addPlain adds a batch straight to the sorter, where no record can fail.
func (b *bulkRead) addPlain(batch *log.Batch, p *bulkPartition) error {
	for records := batch.Records; len(records) > 0; {
		chunk, err := b.sorter.Borrow()
		if err != nil {
			return err
		}
		for ; len(records) > 0 && !chunk.Full(); records = records[1:] {
			var key []byte
			if key, p.cell = appendUnmapped(p.cell[:0], batch.Partition, &records[0]); key == nil {
				p.keyless++
			} else {
				chunk.Add(key, p.cell)
			}
		}
		b.sorter.Return(chunk)
	}
	return nil
}

func (b *bulkRead) add(ctx context.Context, batch *log.Batch) (err error) {
	p := &b.partitions[batch.Partition]
	if b.opts.Mapping.Map == nil && b.subset() == nil {
		err = b.addPlain(batch, p)
	} else {
		err = b.addStaged(ctx, batch, p)
	}
	if err != nil {
		return err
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
	case after && !before && int(b.reached.Add(1)) == b.wanted():
		return errLoaded
	}
	if b.stall.passedBy(batch.Partition, batch.Next) {
		return errLoaded // for now: the status must learn that the fault is over
	}
	return nil
}

func (b *bulkRead) position(info log.Info) log.Position {
	position := log.Start(info.ID)
	for _, i := range b.subset().of(info) {
		position = position.With(i, b.partitions[i].next, b.partitions[i].checkpoint)
	}
	return position
}
