package apply

import (
	"bytes"

	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/internal/engine/store"
	"github.com/tabled/tabled/log"
)

// Commit is one step from a state of a generation to the next. Stages add to it
// until it is made. Watches then share it, and do not change it.
type Commit struct {
	Generation *store.Generation
	// Txn is nil once the commit is made.
	Txn           *store.Txn
	Before, After *store.State
	Groups        []Group
	// Size is about how much memory the changes take.
	Size int
	// Save makes a commit of a stage's own even if it has written nothing.
	Save bool
}

// Group is what one batch changed.
type Group struct {
	Partition  int
	Next       log.Offset
	Checkpoint string
	Exact      bool
	// Trimmed marks the rows that the log's start has passed. They move no position.
	Trimmed bool
	Changes []Change
}

// Change is a row before and after a record.
type Change struct {
	Key      string
	Old, New cell.Cell
	Cause    log.EventID
}

// Begin starts a commit.
func Begin(g *store.Generation) *Commit {
	before := g.State()
	return &Commit{Generation: g, Txn: g.Begin(), Before: before, After: new(*before)}
}

// Changes yields the changes in order.
func (c *Commit) Changes(yield func(*Change) bool) {
	for _, group := range c.Groups {
		for i := range group.Changes {
			if !yield(&group.Changes[i]) {
				return
			}
		}
	}
}

// add folds in one batch. slots start with those of its rows.
func (c *Commit) add(b *Batch, slots []*store.Slot) {
	group := Group{Partition: b.Partition, Next: b.Next, Checkpoint: b.Checkpoint, Exact: b.Exact, Changes: make([]Change, 0, len(b.rows))}
	var scratch []byte
	start := c.After.Start.Offset(b.Partition)
	for i, r := range b.rows {
		id := r.cell.ID()
		if id.Offset.Compare(start) < 0 {
			continue // the log has dropped it since it was read
		}
		old, merged := slots[i].Value(), r.cell
		if old != nil {
			// Nearly always the record simply wins, and needs no copy.
			if scratch = cell.Merge(scratch[:0], old, r.cell); !bytes.Equal(scratch, r.cell) {
				merged, scratch = scratch, nil
			}
		}
		c.set(&group, slots[i], r.key, merged, id)
	}
	b.addTo(c.After)
	c.Groups, c.Size = append(c.Groups, group), c.Size+RowOverhead
}

// set replaces a key's cell, and notes the change if readers would see one.
func (c *Commit) set(group *Group, slot *store.Slot, key string, now cell.Cell, cause log.EventID) {
	old := slot.Value()
	c.Txn.SetSlot(slot, now)
	c.After.Add(old, -1)
	c.After.Add(now, 1)
	if !cell.SameRow(old, now) {
		group.Changes = append(group.Changes, Change{key, old, now, cause})
		c.Size += len(key) + len(old) + len(now) + RowOverhead
	}
}
