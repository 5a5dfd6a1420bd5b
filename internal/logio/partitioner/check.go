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

// Check reads what the updates up to an end have left out, unless their samples had the
// coverage that a write needs. It returns the candidates that explain what was seen, and
// the coverage of that. None does if the log's partitions have changed since that end.
//
// A check that fails keeps what it has read, and the next goes on from there.
func (l *Learner) Check(ctx context.Context, end log.Position, need log.Coverage) (Set, log.Coverage, error) {
	if explaining, have := l.verdict(end); have >= need { // a put does not wait for a delete's check
		return explaining, have, nil
	}
	if l.checking.Acquire(ctx, 1) != nil {
		return 0, log.CoversSome, context.Cause(ctx)
	}
	defer l.checking.Release(1)
	if err := l.readGap(ctx, end, need); err != nil && !errors.Is(err, errSettled) {
		return 0, log.CoversSome, err
	}
	explaining, have := l.verdict(end)
	return explaining, max(have, need), nil // a gap may have opened after end
}

// verdict is the result of a check that reads nothing.
func (l *Learner) verdict(end log.Position) (explaining Set, have log.Coverage) {
	open := l.narrow(end, func(s *sample) {
		explaining = s.explaining
		for c := range log.CoversAll + 1 {
			if s.gaps[c].isEmpty() {
				have = c
			}
		}
	})
	if !open {
		return 0, log.CoversAll
	}
	return explaining, have
}

func (l *Learner) readGap(ctx context.Context, end log.Position, need log.Coverage) error {
	var g gap
	var partitions int
	if !l.narrow(end, func(s *sample) { g, partitions = s.gaps[need], s.partitions }) || g.isEmpty() {
		return nil
	}
	restart := func() { // or a read that is cut short would keep nothing
		g.from = log.Position{}
		l.narrow(end, func(s *sample) { s.gaps[need].from = g.from })
	}
	pass := func(s *sample, partition int, next log.Offset, checkpoint string) {
		for c := range s.gaps {
			if s.gaps[c].from.Offset(partition).Compare(g.from.Offset(partition)) >= 0 {
				s.gaps[c].pass(partition, next, checkpoint)
			}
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
	})
	return nil
}

// Trust takes note that some candidates explain every record before a position, as a view
// has found. No check has to read those. It needs an update to end first.
func (l *Learner) Trust(end, before log.Position, explaining Set) {
	l.narrow(end, func(s *sample) {
		s.explaining &= explaining
		for partition, next := range before.Offsets() {
			for c := range s.gaps {
				s.gaps[c].pass(partition, next, before.Checkpoint(partition))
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
