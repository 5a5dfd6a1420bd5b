package table

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tabled/tabled/internal/cell"
	"github.com/tabled/tabled/internal/store"
	"github.com/tabled/tabled/log"
)

// maxSubset bounds the partitions that a text may list.
const maxSubset = 1 << 16

// subset is the partitions that a view holds, in order. Nil is all of them.
type subset []int

// parseSubset reads a text such as "0,2,4-7". An empty one is all partitions.
func parseSubset(text string) ([]int, error) {
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	var partitions []int
	for part := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(strings.TrimSpace(from), 10, 31)
		last, lastErr := strconv.ParseUint(strings.TrimSpace(to), 10, 31)
		if firstErr != nil || lastErr != nil || first > last {
			return nil, fmt.Errorf("%.40q is not a partition or a rising range; write them like 0,2,4-7", part)
		}
		if uint64(len(partitions))+last-first >= maxSubset {
			return nil, fmt.Errorf("a subset has at most %d partitions; leave it out to hold all", maxSubset)
		}
		for partition := first; partition <= last; partition++ {
			partitions = append(partitions, int(partition))
		}
	}
	return newSubset(partitions), nil
}

func newSubset(partitions []int) subset {
	return slices.Compact(slices.Sorted(slices.Values(partitions)))
}

func validateSubset(partitions []int) error {
	switch {
	case partitions == nil:
	case len(partitions) == 0:
		return errors.New("the subset of partitions is empty; name at least one, or leave it nil to hold all")
	case slices.Min(partitions) < 0:
		return fmt.Errorf("the subset names partition %d, but partitions count from 0", slices.Min(partitions))
	}
	return nil
}

func (s subset) fingerprint() string {
	if s == nil {
		return ""
	}
	return fmt.Sprint(" partitions=", []int(s))
}

func (s subset) holds(partition int) bool {
	_, found := slices.BinarySearch(s, partition)
	return found || s == nil
}

// check fails if the log lacks one of the partitions.
func (s subset) check(info log.Info) error {
	if s != nil && s[len(s)-1] >= info.Partitions {
		return fmt.Errorf("%q has partitions 0 to %d, so the subset cannot hold partition %d; name only those that exist", info.Name, info.Partitions-1, s[len(s)-1])
	}
	return nil
}

// of lists the partitions to read.
func (s subset) of(info log.Info) []int {
	if s != nil {
		return slices.Clone(s)
	}
	partitions := make([]int, info.Partitions)
	for i := range partitions {
		partitions[i] = i
	}
	return partitions
}

// narrow drops from a position the partitions that the view will never reach.
func (s subset) narrow(position log.Position) log.Position {
	if s == nil {
		return position
	}
	narrowed := log.Start(position.LogID())
	for partition, next := range position.Offsets() {
		if s.holds(partition) {
			narrowed = narrowed.With(partition, next, position.Checkpoint(partition))
		}
	}
	return narrowed
}

// reached reports whether a state is at a position. A subset need not read the
// other partitions, but it must know of them, or it would route keys wrongly.
func (s subset) reached(state *store.State, position log.Position) bool {
	return state.Position.Covers(s.narrow(position)) && (s == nil || hasPartitions(log.Info{Partitions: state.RoutedOver}, position))
}

func (e *engine) subset() subset { return e.opts.Subset }

// strays reports whether a record shows that a subset cannot tell a row's
// partition from its key.
func (e *engine) strays(key, logKey []byte, partition, partitions int) bool {
	return e.subset() != nil && (logKey == nil || !bytes.Equal(key, logKey) || e.log.Route(string(key), partitions) != partition)
}

// outside returns the error for a key that the view has no row for, if that says
// nothing about the table.
func (e *engine) outside(state *store.State, key string) error {
	if e.subset() == nil || state.RoutingUnknown {
		return nil
	}
	if partition := e.log.Route(key, state.RoutedOver); !e.subset().holds(partition) {
		return &SubsetError{Key: key, Partition: partition}
	}
	return nil
}

// reroute judges a subset's keys again once the log has more partitions, as a
// load would now. It is quick unless they all still lie where they should.
func (r *runner) reroute(ctx context.Context, g *store.Generation, info log.Info) error {
	state := *g.State()
	if r.subset() == nil || state.RoutedOver == info.Partitions {
		return nil
	}
	snapshot, err := g.Snapshot()
	if err != nil {
		return err
	}
	defer snapshot.Close()
	state.RoutedOver, state.RoutingUnknown = info.Partitions, false
	for entry, err := range snapshot.Scan(ctx, store.Rows, store.Bounds{}) {
		if err != nil {
			return err
		}
		c := cell.Cell(entry.Value)
		state.RoutingUnknown = c.Contested() || slices.ContainsFunc(c.Sources(), func(s cell.Source) bool {
			return s.LogKey != nil || r.strays(entry.Key, entry.Key, s.ID.Partition, info.Partitions)
		})
		if state.RoutingUnknown {
			break
		}
	}
	return g.Begin().Commit(&state)
}

var routingUnknown = log.Warning{
	Code: log.WarnRoutingUnknown,
	Message: "the view holds some partitions and cannot tell which one a key is in, since a mapping changes keys, the partitions have grown, " +
		"or a producer routes otherwise; an absent key may be in another partition, so ask every subset",
}
