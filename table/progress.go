package table

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/tabled/tabled/log"
)

const progressEvery = 100 * time.Millisecond

// reportProgress calls OnProgress until the view is ready.
func (e *engine) reportProgress() {
	ticker := time.NewTicker(progressEvery)
	defer ticker.Stop()
	defer close(e.reported)
	for {
		changed := e.changed.next()
		if c := e.condition.Load(); c.ready || c.ended != nil {
			e.opts.OnProgress(e.status())
			return
		}
		select {
		case <-changed:
		case <-ticker.C:
			e.opts.OnProgress(e.status())
		}
	}
}

// progress tracks the read that is under way.
type progress struct {
	subset     subset
	records    atomic.Int64
	partitions atomic.Pointer[[]partitionProgress]
}

type partitionProgress struct {
	mu               sync.Mutex
	start, next, end log.Offset
	records          int64
}

func (p *progress) reset(info log.Info, from, end log.Position) {
	partitions := make([]partitionProgress, info.Partitions)
	for i := range partitions {
		partitions[i].start, partitions[i].next, partitions[i].end = from.Offset(i), from.Offset(i), end.Offset(i)
	}
	var s Status
	p.describe(&s)
	p.partitions.Store(&partitions)
	p.records.Store(s.Records)
}

func (p *progress) advance(b *log.Batch, records int) {
	partition := &(*p.partitions.Load())[b.Partition]
	partition.mu.Lock()
	defer partition.mu.Unlock()
	partition.next, partition.records = b.Next, partition.records+int64(records)
	if b.End.Compare(partition.end) > 0 {
		partition.end = b.End
	}
}

func (p *progress) describe(s *Status) {
	s.Records, s.Partitions = p.records.Load(), []PartitionStatus{}
	partitions := p.partitions.Load()
	if partitions == nil {
		return
	}
	for i := range *partitions {
		if !p.subset.holds(i) {
			continue
		}
		partition := &(*partitions)[i]
		partition.mu.Lock()
		status := PartitionStatus{Partition: i, Next: partition.next, End: partition.end, Lag: distance(partition.next, partition.end), Progress: 1}
		done := max(distance(partition.start, partition.next), partition.records)
		s.Records += partition.records
		partition.mu.Unlock()
		if status.Lag > 0 {
			status.Progress = float64(done) / float64(done+status.Lag)
		}
		s.Partitions = append(s.Partitions, status)
		s.Progress += status.Progress
	}
	s.Progress /= float64(max(len(s.Partitions), 1))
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
