// Package route holds what a view knows of which partition a key lives in.
package route

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/internal/engine/store"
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

// SamplesOthers reports whether the view needs a sample of the partitions that it lacks.
func (r *Routing) SamplesOthers() bool { return r.Subset != nil && r.Learns }

// SampleOthers brings that sample up to the log's end.
func (r *Routing) SampleOthers(ctx context.Context, end log.Position) error {
	if !r.SamplesOthers() {
		return nil
	}
	return r.Evidence.Update(ctx, end)
}

// Explaining returns the candidates that explain all that the view knows: its own
// records, and for a subset a sample of the others.
func (r *Routing) Explaining(state *store.State) partitioner.Set {
	explaining := partitioner.Set(state.Explaining)
	if r.SamplesOthers() {
		if sampled, partitions := r.Evidence.Explaining(); partitions == state.RoutedOver {
			return explaining & sampled
		}
	}
	return explaining
}

// OfRows returns what gives a row's partition from its key, if anything does.
func (r *Routing) OfRows(state *store.State) (p log.Partitioner, known bool) {
	explaining := r.Explaining(state)
	if explaining == 0 || state.Rekeyed || state.RoutedOver == 0 {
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

// Relearn tries the candidates on a generation's keys again if they, or the number
// of partitions, are not what its state was found with.
func (r *Routing) Relearn(ctx context.Context, g *store.Generation, partitions int, mapped bool) error {
	state := *g.State()
	if state.RoutedOver == partitions && state.Partitioners == r.Candidates.String() {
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
	defer r.Evidence.Version.Add(1)
	return g.Begin().Commit(&state)
}
