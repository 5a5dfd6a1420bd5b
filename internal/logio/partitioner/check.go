package partitioner

import (
	"context"
	"errors"

	"github.com/tabled/tabled/log"
)

var errSettled = errors.New("no further record can change the answer")

// Check reads what the updates up to an end have left out, unless the log was sure of
// its samples. One misplaced record whose time is still to come would hide a write.
// A check that fails keeps what it has read, and the next goes on from there.
func (l *Learner) Check(ctx context.Context, end log.Position) error {
	if l.checking.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	defer l.checking.Release(1)
	var from log.Position
	var partitions int
	if !l.narrow(end, func(s *sample) { from, partitions = s.checked, s.partitions }) || from.Covers(end) {
		return nil
	}
	err := l.readWhole(ctx, from, end, func(b *log.Batch) error {
		explaining, _ := l.Explaining()
		explaining = l.candidates.Narrow(explaining, b.Records, b.Partition, partitions)
		if !l.narrow(end, func(s *sample) {
			s.explaining, s.checked = s.explaining&explaining, s.checked.With(b.Partition, b.Next, b.Checkpoint)
		}) {
			return errSettled
		}
		return nil
	})
	if errors.Is(err, errSettled) {
		return nil
	}
	return err
}

// Trust takes note that some candidates explain every record before a position, as a view
// has found. No check has to read those. It needs an update to end first.
func (l *Learner) Trust(end, before log.Position, explaining Set) {
	l.narrow(end, func(s *sample) {
		s.explaining &= explaining
		for partition, next := range before.Offsets() {
			if next.Compare(s.checked.Offset(partition)) > 0 {
				s.checked = s.checked.With(partition, next, before.Checkpoint(partition))
			}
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
