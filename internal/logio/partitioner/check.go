package partitioner

import (
	"context"
	"errors"

	"github.com/tabled/tabled/log"
)

var errSettled = errors.New("no further record can change the answer")

// gap is a stretch of the log in which samples may have left out records. The zero value is empty.
type gap struct{ from, to log.Position }

func (g *gap) isEmpty() bool { return g.to.IsZero() || !g.from.IsZero() && g.from.Covers(g.to) }

// widen adds a later stretch, and all before it unless the gap is empty.
func (g *gap) widen(from, to log.Position) {
	if g.isEmpty() {
		*g = gap{from, to}
	} else {
		g.to = g.to.Merge(to)
	}
}

// pass takes a partition's records before an offset out of the gap.
func (g *gap) pass(partition int, next log.Offset, checkpoint string) {
	if g.isEmpty() || next.Compare(g.from.Offset(partition)) <= 0 {
		return
	}
	if g.from.IsZero() {
		g.from = log.Start(g.to.LogID())
	}
	g.from = g.from.With(partition, next, checkpoint)
}

func (s *sample) noteChecked() {
	if s.gap.isEmpty() {
		s.checked = s.position
	}
}

// Check reads what the updates up to an end have left out, and returns the candidates that
// explain every record. None does if the log's partitions have changed since that end.
//
// A check that fails keeps what it has read, and the next goes on from there.
func (l *Learner) Check(ctx context.Context, end log.Position) (explaining Set, _ error) {
	if _, _, open := l.openGap(end); open {
		if l.checking.Acquire(ctx, 1) != nil {
			return 0, context.Cause(ctx)
		}
		defer l.checking.Release(1)
		if err := l.readGap(ctx, end); err != nil && !errors.Is(err, errSettled) {
			return 0, err
		}
	}
	l.narrow(end, func(s *sample) { explaining = s.explaining })
	return explaining, nil
}

// openGap returns the gap, and whether a record in it could change the answer.
func (l *Learner) openGap(end log.Position) (g gap, partitions int, open bool) {
	open = l.narrow(end, func(s *sample) { g, partitions = s.gap, s.partitions })
	return g, partitions, open && !g.isEmpty()
}

func (l *Learner) readGap(ctx context.Context, end log.Position) error {
	g, partitions, open := l.openGap(end)
	if !open {
		return nil
	}
	restart := func() { // or a read that is cut short would keep nothing
		g.from = log.Position{}
		l.narrow(end, func(s *sample) { s.gap.from = g.from })
	}
	pass := func(s *sample, partition int, next log.Offset, checkpoint string) {
		if s.gap.from.Offset(partition).Compare(g.from.Offset(partition)) >= 0 {
			s.gap.pass(partition, next, checkpoint)
		}
	}
	err := l.readWhole(ctx, g.from, g.to, restart, func(b *log.Batch) error {
		explaining, _ := l.Explaining()
		explaining = l.candidates.Narrow(explaining, b.Records, b.Partition, partitions)
		if !l.narrow(end, func(s *sample) {
			s.explaining &= explaining
			pass(s, b.Partition, b.Next, b.Checkpoint)
		}) {
			return errSettled
		}
		return nil
	})
	if err != nil {
		return err
	}
	l.narrow(end, func(s *sample) { // a partition that has lost its last records ends before the gap does
		for partition, next := range g.to.Offsets() {
			pass(s, partition, next, "")
		}
		s.checked = g.to // a later update may have widened the gap
	})
	return nil
}

// Trust takes note that some candidates explain every record before a position, as a view
// has found. No check has to read those. It needs an update to end first.
func (l *Learner) Trust(end, before log.Position, explaining Set) {
	l.narrow(end, func(s *sample) {
		s.explaining &= explaining
		for partition, next := range before.Offsets() {
			s.gap.pass(partition, next, before.Checkpoint(partition))
		}
	})
}

// Checked returns a position before which every record was seen, and the candidates that explain
// those. The position is zero if there is none, or the log had another number of partitions then.
func (l *Learner) Checked(partitions int) (log.Position, Set) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.sample == nil || l.sample.partitions != partitions {
		return log.Position{}, l.candidates.All()
	}
	return l.sample.checked, l.sample.explaining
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
	l.sample.noteChecked()
	return l.sample.explaining != 0
}
