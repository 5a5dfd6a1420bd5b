package route

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tabled/tabled/internal/engine/store"
	"github.com/tabled/tabled/internal/logio"
	"github.com/tabled/tabled/log"
)

// maxSubset bounds the partitions that a text may list.
const maxSubset = 1 << 16

// Subset is the partitions that a view holds, in order. Nil is all of them.
type Subset []int

// NewSubset sorts a copy of some partitions.
func NewSubset(partitions []int) (Subset, error) {
	switch {
	case partitions == nil:
		return nil, nil
	case len(partitions) == 0:
		return nil, errors.New("the subset of partitions is empty; name at least one, or leave it nil to hold all")
	case slices.Min(partitions) < 0:
		return nil, fmt.Errorf("the subset names partition %d, but partitions count from 0", slices.Min(partitions))
	}
	return slices.Compact(slices.Sorted(slices.Values(partitions))), nil
}

// ParseSubset reads a text such as "0,2,4-7". An empty one is all partitions.
func ParseSubset(text string) ([]int, error) {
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
	return NewSubset(partitions)
}

// Holds reports whether a partition is in the subset.
func (s Subset) Holds(partition int) bool {
	_, found := slices.BinarySearch(s, partition)
	return found || s == nil
}

// Check fails if the log lacks one of the partitions.
func (s Subset) Check(info log.Info) error {
	if s != nil && s[len(s)-1] >= info.Partitions {
		return fmt.Errorf("%q has partitions 0 to %d, so the subset cannot hold partition %d; name only those that exist", info.Name, info.Partitions-1, s[len(s)-1])
	}
	return nil
}

// Of lists the partitions to read.
func (s Subset) Of(info log.Info) []int {
	if s != nil {
		return slices.Clone(s)
	}
	partitions := make([]int, info.Partitions)
	for i := range partitions {
		partitions[i] = i
	}
	return partitions
}

// Narrow drops from a position the partitions that the view will never reach.
func (s Subset) Narrow(position log.Position) log.Position {
	if s == nil {
		return position
	}
	narrowed := log.Start(position.LogID())
	for partition, next := range position.Offsets() {
		if s.Holds(partition) {
			narrowed = narrowed.With(partition, next, position.Checkpoint(partition))
		}
	}
	return narrowed
}

// Reached reports whether a state is at a position. A subset need not read the
// other partitions, but it must know of them, or it would route keys wrongly.
func (s Subset) Reached(state *store.State, position log.Position) bool {
	return state.Position.Covers(s.Narrow(position)) && (s == nil || logio.Partitions(position) <= state.RoutedOver)
}
