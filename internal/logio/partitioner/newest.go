package partitioner

import (
	"slices"
	"time"

	"github.com/tabled/tabled/log"
)

const (
	// Each partition keeps this many of its last keys, and the newest of all those vote.
	newestPerPartition = 16
	voters             = 32
	// Each vote counts for this much of the next newer one.
	voteDecay = 0.8
	// leastShare of the votes lets a candidate win over the first.
	leastShare = 0.75
)

// sampledKey is the key of a value.
type sampledKey struct {
	key       string
	partition int
	time      time.Time
}

// withNewest returns the last of a partition's keys after some more records. It
// does not change keys.
func withNewest(keys []sampledKey, records []log.Record, partition int) []sampledKey {
	newest := make([]sampledKey, 0, newestPerPartition)
	for _, r := range slices.Backward(records) {
		if len(newest) == newestPerPartition {
			break
		}
		if r.Key != nil && r.Value != nil {
			newest = append(newest, sampledKey{string(r.Key), partition, r.Time})
		}
	}
	return append(newest, keys[:min(len(keys), newestPerPartition-len(newest))]...)
}

// ofNewest returns the candidate that explains the newest keys, or the first if
// none does. They may have been written when the log had fewer partitions.
func (c Candidates) ofNewest(keys []sampledKey, partitions int) log.Partitioner {
	slices.SortStableFunc(keys, func(a, b sampledKey) int { return b.time.Compare(a.time) })
	keys = keys[:min(len(keys), voters)]
	best, bestShare := c[0], leastShare
	for n := partitions; n > 1 && bestShare < 1 && len(keys) > 0; n-- {
		for _, p := range c {
			var votes, total float64
			weight := 1.0
			for _, k := range keys {
				if p.Partition(k.key, n) == k.partition {
					votes += weight
				}
				total, weight = total+weight, weight*voteDecay
			}
			if votes/total > bestShare {
				best, bestShare = p, votes/total
			}
		}
	}
	return best
}
