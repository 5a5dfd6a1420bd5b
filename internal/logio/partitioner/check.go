package partitioner

import (
	"context"
	"errors"

	"github.com/tabled/tabled/log"
)

var errSettled = errors.New("no further record can change the answer")

// Check reads what the updates up to an end have left out, unless their samples had the
// coverage that a write needs. It returns the coverage that there is then.
// A check that fails keeps what it has read, and the next goes on from there.
func (l *Learner) Check(ctx context.Context, end log.Position, need log.Coverage) (log.Coverage, error) {
	if have := l.coverage(end); have >= need { // a put does not wait for a delete's check
		return have, nil
	}
	if l.checking.Acquire(ctx, 1) != nil {
		return log.CoversSome, context.Cause(ctx)
	}
	defer l.checking.Release(1)
	var from log.Position
	var partitions int
	if !l.narrow(end, func(s *sample) { from, partitions = s.covered[need], s.partitions }) || from.Covers(end) {
		return need, nil
	}
	gained := max(need, l.coverage(from))
	err := l.readWhole(ctx, from, end, func(b *log.Batch) error {
		explaining, _ := l.Explaining()
		explaining = l.candidates.Narrow(explaining, b.Records, b.Partition, partitions)
		if !l.narrow(end, func(s *sample) {
			s.explaining &= explaining
			s.cover(gained, b.Partition, b.Next, b.Checkpoint)
		}) {
			return errSettled
		}
		return nil
	})
	if err != nil && !errors.Is(err, errSettled) {
		return log.CoversSome, err
	}
	return gained, nil
}

// coverage returns that of the records that were seen before an end.
func (l *Learner) coverage(end log.Position) (have log.Coverage) {
	l.narrow(end, func(s *sample) {
		for c := range log.CoversAll + 1 {
			if s.covered[c].Covers(end) {
				have = c
			}
		}
	})
	return have
}

// cover takes note that a partition's records before an offset have some coverage.
func (s *sample) cover(coverage log.Coverage, partition int, next log.Offset, checkpoint string) {
	for c := range coverage + 1 {
		if next.Compare(s.covered[c].Offset(partition)) > 0 {
			s.covered[c] = s.covered[c].With(partition, next, checkpoint)
		}
	}
}

// Trust takes note that some candidates explain every record before a position, as a view
// has found. No check has to read those. It needs an update to end first.
func (l *Learner) Trust(end, before log.Position, explaining Set) {
	l.narrow(end, func(s *sample) {
		s.explaining &= explaining
		for partition, next := range before.Offsets() {
			s.cover(log.CoversAll, partition, next, before.Checkpoint(partition))
		}
	})
}

// narrow calls fn with the sample, if that is still of end's log and partitions. It reports
// whether it was, and has candidates left.
func (l *Learner) narrow(end log.Position, fn func(*sample)) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.sample.isOf(end) {
		return false
	}
	fn(l.sample)
	return l.sample.explaining != 0
}
