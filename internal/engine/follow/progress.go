package follow

import (
	"math"
	"sync"
	"sync/atomic"

	"github.com/tabled/tabled/internal/engine/route"
	"github.com/tabled/tabled/log"
)

// Progress tracks the read that is under way. It is safe for concurrent use.
type Progress struct {
	seeded atomic.Uint64 // the bits of a float
	read   atomic.Pointer[readProgress]
}

// readProgress is replaced whole, so that each record is counted once at every moment.
type readProgress struct {
	earlier    int64 // records, in the reads before this one
	partitions []partitionProgress
}

type partitionProgress struct {
	mu               sync.Mutex
	start, next, end log.Offset
	records          int64
	unverified       bool
}

// PartitionStatus is the type of that name in package table.
type PartitionStatus struct {
	Partition int
	Next, End log.Offset
	Lag       int64
	Progress  float64
}

// Seeded returns how much of a snapshot has been restored, or zero if none is being.
func (p *Progress) Seeded() float64 { return math.Float64frombits(p.seeded.Load()) }

func (p *Progress) setSeeded(share float64) { p.seeded.Store(math.Float64bits(share)) }

func (p *Progress) reset(info log.Info, from, end log.Position) {
	partitions := make([]partitionProgress, info.Partitions)
	old := p.read.Load()
	for i := range partitions {
		// The read that ended has stopped, and one from a position goes on from its rows.
		partitions[i].unverified = !from.IsZero() && old != nil && i < len(old.partitions) && old.partitions[i].unverified
		partitions[i].start, partitions[i].next, partitions[i].end = from.Offset(i), from.Offset(i), end.Offset(i)
	}
	_, records, _ := p.Describe(nil)
	p.read.Store(&readProgress{earlier: records, partitions: partitions})
}

func (p *Progress) advance(b *log.Batch, records int) {
	partition := &p.read.Load().partitions[b.Partition]
	partition.mu.Lock()
	defer partition.mu.Unlock()
	partition.next, partition.records, partition.unverified = b.Next, partition.records+int64(records), b.Unverified
	if b.End.Compare(partition.end) > 0 {
		partition.end = b.End
	}
}

// Describe returns the status of a subset's partitions, the number of records read so
// far, and whether any batch was [log.Batch.Unverified].
func (p *Progress) Describe(subset route.Subset) (statuses []PartitionStatus, records int64, unverified bool) {
	read := p.read.Load()
	if read == nil {
		return nil, 0, false
	}
	records = read.earlier
	for i := range read.partitions {
		if !subset.Holds(i) {
			continue
		}
		partition := &read.partitions[i]
		partition.mu.Lock()
		status := PartitionStatus{Partition: i, Next: partition.next, End: partition.end, Lag: distance(partition.next, partition.end), Progress: 1}
		if done := max(distance(partition.start, partition.next), partition.records); status.Lag > 0 {
			status.Progress = float64(done) / float64(done+status.Lag)
		}
		statuses, records, unverified = append(statuses, status), records+partition.records, unverified || partition.unverified
		partition.mu.Unlock()
	}
	return statuses, records, unverified
}

// distance estimates the records from one offset to another. Where offsets have
// levels, it counts the entries of the last ledger.
func distance(from, to log.Offset) int64 {
	if from.Compare(to) >= 0 {
		return 0
	}
	fromLedger, fromEntry, fromIndex := from.Parts()
	toLedger, toEntry, toIndex := to.Parts()
	switch {
	case fromLedger != toLedger:
		return toEntry + 1
	case fromEntry != toEntry:
		return toEntry - fromEntry
	}
	return toIndex - fromIndex
}
