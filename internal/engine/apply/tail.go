package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tabled/tabled/internal/engine/store"
	"github.com/tabled/tabled/internal/logio/partitioner"
	"github.com/tabled/tabled/log"
)

// Tail commits a log's batches to a generation, from its position on.
type Tail struct {
	applier    *Applier
	generation *store.Generation
	info       log.Info
	goal       Goal
	partitions []int // those that the view holds

	// These are by partition. explaining belongs to the goroutines that call Map.
	cursors    []cursor
	explaining []partitioner.Set
	// held are the batches since the last exact one.
	held     [][]*Batch
	heldSize int
}

// NewTail returns the tail of a generation.
func (a *Applier) NewTail(ctx context.Context, g *store.Generation, info log.Info, goal Goal) (*Tail, error) {
	if err := a.startStages(ctx, g, false); err != nil {
		return nil, err
	}
	if err := a.Routing.Relearn(ctx, g, info.Partitions, a.Mapping.Map != nil); err != nil {
		return nil, err
	}
	state := g.State()
	t := &Tail{
		applier: a, generation: g, info: info, goal: goal, partitions: a.Routing.Subset.Of(info),
		cursors: make([]cursor, info.Partitions), held: make([][]*Batch, info.Partitions),
		explaining: slices.Repeat([]partitioner.Set{partitioner.Set(state.Explaining)}, info.Partitions),
	}
	for partition, next := range state.Position.Offsets() {
		if partition >= info.Partitions {
			return nil, &RebuildError{fmt.Errorf("%q has lost partition %d", info.Name, partition)}
		}
		t.cursors[partition] = cursor{next: next, checkpoint: state.Position.Checkpoint(partition)}
	}
	return t, nil
}

// AtGoal reports whether every partition is.
func (t *Tail) AtGoal() bool {
	return !slices.ContainsFunc(t.partitions, func(i int) bool { return !t.goal.reachedBy(i, &t.cursors[i]) })
}

// Begun reports whether every partition has had a batch.
func (t *Tail) Begun() bool {
	return !slices.ContainsFunc(t.partitions, func(i int) bool { return !t.cursors[i].begun })
}

// Hold returns the batches that readers may see now. It keeps those of a partition
// that is inside a compacted region, until that is exact again. The batches that it
// returns with an error are good.
func (t *Tail) Hold(batches []*Batch) ([]*Batch, error) {
	released := make([]*Batch, 0, len(batches))
	for _, b := range batches {
		held := &t.held[b.Partition]
		if !b.Exact {
			*held, t.heldSize = append(*held, b), t.heldSize+b.Size
			continue
		}
		for _, h := range *held {
			t.heldSize -= h.Size
		}
		released, *held = append(append(released, *held...), b), nil
	}
	if t.heldSize > t.applier.MemoryBudget {
		return released, &RebuildError{errors.New("the view fell too far into a compacted region to catch up within its memory budget")}
	}
	return released, nil
}

// Commit commits batches as one, and reports whether the view has moved. After an
// error, the tail must not be used.
func (t *Tail) Commit(ctx context.Context, batches []*Batch) (moved bool, err error) {
	trim, err := t.findTrim(ctx, batches)
	if err != nil {
		return false, err
	}
	n := 0
	for _, b := range batches {
		n += len(b.rows)
	}
	keys := make([]string, 0, n+len(trim.keys))
	for _, b := range batches {
		for i := range b.rows {
			keys = append(keys, b.rows[i].key)
		}
	}
	c := Begin(t.generation)
	slots, err := c.Txn.Prefetch(store.Rows, append(keys, trim.keys...))
	if err != nil {
		return false, err
	}
	if moved = !trim.start.IsZero(); moved {
		c.trim(trim, slots[n:])
	}
	for _, b := range batches {
		c.add(b, slots)
		slots = slots[len(b.rows):]
		moved = moved || b.Next != t.cursors[b.Partition].next
		t.cursors[b.Partition].advance(&b.Batch)
	}
	t.applier.Routing.Note(c.After)
	t.stamp(c.After)
	for _, stage := range t.applier.Stages {
		if stage.Apply != nil {
			if err := stage.Apply(ctx, c); err != nil {
				return false, err
			}
		}
	}
	c.Save = moved || c.After.Inexact != c.Before.Inexact || c.After.Explaining != c.Before.Explaining ||
		c.After.Checked.IsZero() != c.Before.Checked.IsZero()
	if err := t.finish(c); errors.Is(err, log.ErrTooLarge) {
		return false, &RebuildError{err} // a load commits in pieces
	} else if err != nil {
		return false, err
	}
	return moved, nil
}

func (t *Tail) finish(c *Commit) error {
	if !c.Save && c.Txn.Size() == 0 {
		t.generation.Confirm(c.After)
	} else if err := c.Txn.Commit(c.After); err != nil {
		return err
	}
	if c.Txn = nil; c.After.Explaining != c.Before.Explaining {
		t.applier.Routing.Evidence.Version.Add(1)
	}
	for _, stage := range t.applier.Stages {
		if stage.Committed != nil {
			stage.Committed(c)
		}
	}
	return nil
}

// stamp writes the cursors into a state.
func (t *Tail) stamp(state *store.State) {
	inexact, allBegun := false, true
	asOf := time.Now()
	for _, partition := range t.partitions {
		c := &t.cursors[partition]
		if !c.begun {
			allBegun, asOf = false, time.Time{}
			continue
		}
		if c.next != state.Position.Offset(partition) || c.checkpoint != state.Position.Checkpoint(partition) {
			state.Position = state.Position.With(partition, c.next, c.checkpoint)
		}
		if t.goal.reachedBy(partition, c) && t.goal.AsOf.After(c.asOf) {
			c.asOf = t.goal.AsOf
		}
		if inexact = inexact || !c.exact; c.asOf.Before(asOf) {
			asOf = c.asOf
		}
	}
	state.Inexact = inexact || !allBegun && state.Inexact
	// A stored time is from an earlier run, and the clock may have been set back.
	if !asOf.IsZero() && (asOf.After(state.AsOf) || state.AsOf.After(time.Now())) {
		state.AsOf = asOf
	}
}

// NextDue returns the stage whose Run is due first and when, or nil.
func (t *Tail) NextDue() (next *Stage, at time.Time) {
	for i := range t.applier.Stages {
		if stage := &t.applier.Stages[i]; stage.Due != nil {
			if due := stage.Due(); !due.IsZero() && (next == nil || due.Before(at)) {
				next, at = stage, due
			}
		}
	}
	return next, at
}

// Run calls a stage's Run, and commits.
func (t *Tail) Run(ctx context.Context, stage *Stage) error {
	c := Begin(t.generation)
	err := stage.Run(ctx, c)
	if err == nil {
		err = t.finish(c)
	}
	if err != nil && stage.Restarts {
		stage.started = nil
	}
	return err
}
