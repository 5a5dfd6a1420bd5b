package table

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/tabled/tabled/internal/cell"
	"github.com/tabled/tabled/internal/store"
	"github.com/tabled/tabled/log"
)

// commit is what one commit changed, for the watchers. They share it, and do
// not change it.
type commit struct {
	before  *store.State
	after   *store.State
	batches []appliedBatch
	size    int
}

// appliedBatch is what one batch changed.
type appliedBatch struct {
	partition  int
	next       log.Offset
	checkpoint string
	exact      bool
	changes    []rawChange
}

// rawChange is a row before and after a record.
type rawChange struct {
	key      string
	old, new cell.Cell
	cause    log.Offset
}

// apply commits deliveries as one, and tells the watchers.
func (f *follower) apply(deliveries []*delivery) error {
	if f.life.Err() != nil {
		return context.Cause(f.life) // Close need not wait for a backlog
	}
	deliveries, overflow := f.release(deliveries)
	if len(deliveries) == 0 {
		return overflow
	}
	n := 0
	for _, d := range deliveries {
		n += len(d.updates)
	}
	keys := make([]string, 0, n)
	for _, d := range deliveries {
		for i := range d.updates {
			keys = append(keys, d.updates[i].key)
		}
	}
	txn := f.generation.Begin()
	slots, err := txn.Prefetch(store.Rows, keys)
	if err != nil {
		return err
	}
	c := &commit{before: f.generation.State(), after: new(store.State)}
	*c.after = *c.before
	run, moved := &processorRun{ctx: f.life, txn: txn}, false
	for _, d := range deliveries {
		c.add(txn, d, slots)
		slots = slots[len(d.updates):]
		for _, change := range c.batches[len(c.batches)-1].changes {
			if err := f.processChange(run, change.key, change.old, change.new, log.EventID{Partition: d.Partition, Offset: change.cause}); err != nil {
				return err
			}
		}
		moved = moved || d.Next != f.marks[d.Partition].next
		f.marks[d.Partition].advance(&d.Batch)
	}
	if err := c.reindex(txn, f.indexes); err != nil {
		return err
	}
	f.stamp(c.after)

	if moved || c.after.Inexact != c.before.Inexact {
		if err := txn.Commit(c.after); errors.Is(err, log.ErrTooLarge) {
			return rebuildError{err} // a load commits in pieces
		} else if err != nil {
			return errors.Join(err, overflow)
		}
	} else {
		f.generation.Confirm(c.after)
	}
	for _, d := range deliveries {
		f.progress.advance(&d.Batch, len(d.updates)+int(d.keyless))
	}
	f.schedules = append(f.schedules, run.schedules...)
	f.watchers.publish(c)
	f.settle(moved)
	return overflow
}

// add folds one delivery into the transaction and the commit's state. slots
// start with those of its updates.
func (c *commit) add(txn *store.Txn, d *delivery, slots []*store.Slot) {
	batch := appliedBatch{d.Partition, d.Next, d.Checkpoint, d.Exact, make([]rawChange, 0, len(d.updates))}
	var scratch []byte
	for i, u := range d.updates {
		old, merged := slots[i].Value(), u.cell
		if old != nil {
			// Nearly always the record simply wins, and needs no copy.
			if scratch = cell.Merge(scratch[:0], old, u.cell); !bytes.Equal(scratch, u.cell) {
				merged, scratch = scratch, nil
			}
		}
		txn.SetSlot(slots[i], merged)
		c.after.Add(old, -1)
		c.after.Add(merged, 1)
		if !cell.SameRow(old, merged) {
			batch.changes = append(batch.changes, rawChange{u.key, old, merged, cell.Cell(u.cell).ID().Offset})
			c.size += len(u.key) + len(old) + len(merged) + updateOverhead
		}
	}
	c.after.Keyless += d.keyless
	c.after.RoutingUnknown = c.after.RoutingUnknown || d.strays
	d.kinds.addTo(c.after)
	c.batches, c.size = append(c.batches, batch), c.size+updateOverhead
}

// stamp writes the follower's marks into a state.
func (f *follower) stamp(state *store.State) {
	inexact, unheard := false, false
	asOf := time.Now()
	for _, partition := range f.partitions {
		m := &f.marks[partition]
		if !m.heard {
			unheard, asOf = true, time.Time{}
			continue
		}
		if m.next != state.Position.Offset(partition) || m.checkpoint != state.Position.Checkpoint(partition) {
			state.Position = state.Position.With(partition, m.next, m.checkpoint)
		}
		if f.goal.reachedBy(partition, m) && f.goal.asOf.After(m.asOf) {
			m.asOf = f.goal.asOf
		}
		if inexact = inexact || !m.exact; m.asOf.Before(asOf) {
			asOf = m.asOf
		}
	}
	state.Inexact = inexact || unheard && state.Inexact
	// A stored time is from an earlier run, and the clock may have been set back.
	if !asOf.IsZero() && (asOf.After(state.AsOf) || state.AsOf.After(time.Now())) {
		state.AsOf = asOf
	}
}
