package partitioner

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/tabled/tabled/internal/logio"
	"github.com/tabled/tabled/log"
)

// Learner narrows a log's candidates by a sample of its records, and keeps the
// sample up to date as the log grows. It is safe for concurrent use.
type Learner struct {
	log                log.Log
	candidates         Candidates
	updating, checking *semaphore.Weighted // each is done by one caller at a time

	mu     sync.Mutex
	sample *sample // nil before the first update
}

// sample is what the records up to a position have shown.
type sample struct {
	position log.Position
	gap      gap // of the records before the position
	// checked is the latest position before which every record was seen, or zero.
	checked    log.Position
	partitions int
	explaining Set
	newest     [][]sampledKey // by partition
}

// NewLearner returns a learner that has seen nothing of a log.
func NewLearner(lg log.Log) *Learner {
	return &Learner{log: lg, candidates: For(lg, log.Partitioner{}), updating: semaphore.NewWeighted(1), checking: semaphore.NewWeighted(1)}
}

// Update samples the records up to a log's end that it has not yet covered. It
// starts afresh if the log has more partitions, or is another log.
func (l *Learner) Update(ctx context.Context, end log.Position) error {
	if l.updating.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	defer l.updating.Release(1)
	next, whole := l.copyFor(end), true
	if next.partitions > 1 {
		var err error
		if whole, err = l.extend(ctx, next, end); err != nil {
			return err
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if old := l.sample; old != nil && old.isOf(end) { // it may have learnt more meanwhile
		next.explaining, next.gap, next.checked = next.explaining&old.explaining, old.gap, old.checked
	}
	if !whole {
		next.gap.widen(next.position, end)
	}
	next.position, l.sample = end, next
	next.noteChecked()
	return nil
}

func (s *sample) isOf(end log.Position) bool {
	return s.position.LogID() == end.LogID() && s.partitions == logio.Partitions(end)
}

// copyFor returns a sample to extend to an end.
func (l *Learner) copyFor(end log.Position) *sample {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.sample == nil || !l.sample.isOf(end) {
		n := logio.Partitions(end)
		return &sample{partitions: n, explaining: l.candidates.All(), newest: make([][]sampledKey, n)}
	}
	s := *l.sample
	s.newest = slices.Clone(s.newest)
	return &s
}

func (l *Learner) extend(ctx context.Context, s *sample, end log.Position) (whole bool, err error) {
	var explaining atomic.Uint32
	explaining.Store(uint32(s.explaining))
	add := func(partition int, records []log.Record) {
		explaining.And(uint32(l.candidates.Narrow(Set(explaining.Load()), records, partition, s.partitions)))
		s.newest[partition] = withNewest(s.newest[partition], records, partition)
	}
	if sampler, ok := l.log.(log.Sampler); ok {
		whole, err = sampler.Sample(ctx, s.position, end, add)
	} else {
		whole, err = true, l.readWhole(ctx, s.position, end, func() {}, func(b *log.Batch) error {
			add(b.Partition, b.Records)
			return nil
		})
	}
	s.explaining = Set(explaining.Load())
	return whole, err
}

// readWhole reads from the start if it cannot from a position, and first calls restart.
func (l *Learner) readWhole(ctx context.Context, from, to log.Position, restart func(), fn func(*log.Batch) error) error {
	var partitions []int
	for partition, end := range to.Offsets() {
		if from.IsZero() || from.Offset(partition).Compare(end) < 0 {
			partitions = append(partitions, partition)
		}
	}
	_, err := logio.ReadTo(ctx, l.log, from, to, partitions, fn)
	if errors.Is(err, log.ErrStale) && !from.IsZero() {
		restart()
		return l.readWhole(ctx, log.Position{}, to, restart, fn)
	}
	return err
}

// Wrote takes note of a batch of the caller's, which ends at id. Unless others
// wrote before it, no update has to read it.
func (l *Learner) Wrote(id log.EventID, records []log.Record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.sample
	if s == nil || s.partitions == 1 || s.position.Offset(id.Partition) != log.OffsetAt(id.Offset.Int64()+1-int64(len(records))) {
		return
	}
	s.explaining = l.candidates.Narrow(s.explaining, records, id.Partition, s.partitions)
	s.position = s.position.With(id.Partition, id.Offset.Next(), s.position.Checkpoint(id.Partition))
}

// Explaining returns the candidates that explain the sample, and the number of
// partitions that the log had then. Before the first update that is zero.
func (l *Learner) Explaining() (s Set, partitions int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.sample == nil {
		return l.candidates.All(), 0
	}
	return l.sample.explaining, l.sample.partitions
}

// Newest returns the partitioner for new keys where none explains all the old ones.
// It needs an update first.
func (l *Learner) Newest() log.Partitioner {
	l.mu.Lock()
	keys, partitions := slices.Concat(l.sample.newest...), l.sample.partitions
	l.mu.Unlock()
	return l.candidates.ofNewest(keys, partitions)
}
