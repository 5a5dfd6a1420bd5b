// Package route holds what a view knows of which partition a key lives in.
package route

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/internal/engine/store"
	"github.com/tabled/tabled/internal/logio"
	"github.com/tabled/tabled/internal/logio/partitioner"
	"github.com/tabled/tabled/log"
)

// What a look at the log has shown of its routing is trusted for TrustFactor times
// as long as the look took, so that looking takes little of anyone's time. Where
// only new partitions can change it, that is at least MinTrust.
const (
	TrustFactor = 50
	MinTrust    = time.Second
)

// Evidence is what the views and writers of one log have found out together.
type Evidence struct {
	*partitioner.Learner
	// Version rises whenever a view has learnt something of the routing.
	Version atomic.Uint64
	// Sharded means that the log's subsets are shards of a fleet. It says "absent" by what
	// all its shards have read, so none has to check the others' partitions.
	Sharded atomic.Bool
}

// Routing places keys for one view. It never changes.
type Routing struct {
	Subset     Subset
	Candidates partitioner.Candidates
	// Learns means that the user has not chosen the partitioner.
	Learns   bool
	Evidence *Evidence
	// Outside makes the error for a key of a partition that the subset lacks. The
	// partition is -1 if it is unknown.
	Outside func(key string, partition int) error
}

// ReadsOthers reports whether the view needs the keys of the partitions that it lacks.
func (r *Routing) ReadsOthers() bool { return r.Subset != nil && r.Learns }

// needsCheck reports whether a sample of those is not enough.
func (r *Routing) needsCheck(partitions int) bool {
	return r.ReadsOthers() && len(r.Subset) < partitions && !r.Evidence.Sharded.Load()
}

// SampleOthers tries the candidates on a sample of those keys, up to the log's end.
func (r *Routing) SampleOthers(ctx context.Context, end log.Position) error {
	if !r.ReadsOthers() {
		return nil
	}
	return r.Evidence.Update(ctx, end)
}

// CheckOthers is [Routing.SampleOthers], and then reads what the sample left out, if "absent" needs that.
// It spares the records that a state has checked. That state, unless nil, must be known to be of this log.
func (r *Routing) CheckOthers(ctx context.Context, end log.Position, state *store.State) error {
	partitions := logio.Partitions(end)
	if err := r.SampleOthers(ctx, end); err != nil || !r.needsCheck(partitions) {
		return err
	}
	if state != nil && state.Position.LogID() == end.LogID() && r.isLearnt(state, partitions) {
		if state.Rekeyed {
			return nil // no key could be placed
		}
		checked := r.Subset.Narrow(state.Position)
		for partition, next := range state.Checked.Offsets() {
			if !r.Subset.Holds(partition) && next.Compare(end.Offset(partition)) <= 0 { // or else it was truncated
				checked = checked.With(partition, next, state.Checked.Checkpoint(partition))
			}
		}
		r.Evidence.Trust(end, checked, partitioner.Set(state.Explaining))
	}
	if _, err := r.Evidence.Check(ctx, end); err != nil {
		return fmt.Errorf("read the keys outside the subset to learn the topic's partitioner, which --partitioner or Options.Partitioner would spare: %w", err)
	}
	return nil
}

// Explaining returns the candidates that explain all that the view knows: its own
// records, and for a subset what it has read of the others.
func (r *Routing) Explaining(state *store.State) partitioner.Set {
	explaining, _ := r.evidence(state)
	return explaining
}

// Note adds to a state what the view has read of the other partitions.
func (r *Routing) Note(state *store.State) {
	explaining, checked := r.evidence(state)
	if state.Explaining = uint32(explaining); r.needsCheck(state.RoutedOver) {
		state.Checked = checked
	}
}

// evidence returns the explaining candidates, and how far they were tried on all partitions.
func (r *Routing) evidence(state *store.State) (partitioner.Set, log.Position) {
	explaining := partitioner.Set(state.Explaining)
	if !r.ReadsOthers() {
		return explaining, state.Checked
	}
	checked, others := r.Evidence.Checked(state.RoutedOver)
	if checked.LogID() != state.Position.LogID() {
		checked = state.Checked
	}
	return explaining & others, checked
}

// OfRows returns what gives a row's partition from its key, if anything does.
func (r *Routing) OfRows(state *store.State) (p log.Partitioner, known bool) {
	explaining, checked := r.evidence(state)
	if explaining == 0 || state.Rekeyed || state.RoutedOver == 0 || checked.IsZero() && r.needsCheck(state.RoutedOver) {
		return p, false
	}
	return r.Candidates.First(explaining), true
}

// CheckAbsent returns an error for a key that the view has no row for, if that says
// nothing about the table.
func (r *Routing) CheckAbsent(state *store.State, key string) error {
	if r.Subset == nil {
		return nil
	}
	// Its partitions exist and are distinct, so as many as the log has are all.
	if _, sampled := r.Evidence.Explaining(); len(r.Subset) == max(state.RoutedOver, sampled) {
		return nil
	}
	p, known := r.OfRows(state)
	if !known {
		return r.Outside(key, -1)
	}
	if partition := p.Partition(key, state.RoutedOver); !r.Subset.Holds(partition) {
		return r.Outside(key, partition)
	}
	return nil
}

func (r *Routing) isLearnt(state *store.State, partitions int) bool {
	return state.RoutedOver == partitions && state.Partitioners == r.Candidates.String()
}

// Relearn tries the candidates on a generation's keys again if they, or the number
// of partitions, are not what its state was found with.
func (r *Routing) Relearn(ctx context.Context, g *store.Generation, partitions int, mapped bool) error {
	state := *g.State()
	if r.isLearnt(&state, partitions) {
		return nil
	}
	snapshot, err := g.Snapshot()
	if err != nil {
		return err
	}
	defer snapshot.Close()
	explaining := r.Candidates.All()
	for entry, err := range snapshot.Cells(ctx) {
		if err != nil {
			return err
		}
		for _, s := range cell.Cell(entry.Value).Sources() {
			record := []log.Record{{Key: entry.Key}}
			if s.LogKey != nil {
				if state.Rekeyed, record[0].Key = true, s.LogKey; len(s.LogKey) == 0 {
					continue // the record had no key
				}
			}
			explaining = r.Candidates.Narrow(explaining, record, s.ID.Partition, partitions)
		}
		if explaining == 0 || partitions == 1 && !mapped {
			break
		}
	}
	state.Partitioners, state.RoutedOver, state.Explaining = r.Candidates.String(), partitions, uint32(explaining)
	state.Checked = log.Position{}
	defer r.Evidence.Version.Add(1)
	return g.Begin().Commit(&state)
}
