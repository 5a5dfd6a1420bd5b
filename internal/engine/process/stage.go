package process

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tabled/tabled/internal/engine/apply"
	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/internal/engine/store"
)

// loadCommitBytes bounds the derived state that a load commits at once.
const loadCommitBytes = 4 << 20

type stage struct {
	processors []Processor
	schedules  []*schedule
	last       *run // whose commit may be under way
}

type schedule struct {
	processor *Processor
	every     time.Duration
	due       time.Time
	fn        func(*Context, time.Time) error
	canceled  atomic.Bool
}

// Stage returns the stage that runs processors.
func Stage(processors []Processor) apply.Stage {
	if len(processors) == 0 {
		return apply.Stage{}
	}
	s := &stage{processors: processors}
	return apply.Stage{Start: s.start, Apply: s.apply, Committed: s.committed, Due: s.due, Run: s.runDue}
}

// start calls each Init, and shows the processors the rows of a new generation.
func (s *stage) start(ctx context.Context, g *store.Generation, loaded bool) error {
	r := &run{ctx: ctx, commit: apply.Begin(g)}
	for p := range Each(s.processors) {
		if p.Init != nil {
			if err := r.call(p, p.Init); err != nil {
				return err
			}
		}
	}
	if loaded {
		if err := s.showRows(ctx, r); err != nil {
			return err
		}
	}
	if s.schedules = r.schedules; r.commit.Txn.Size() == 0 {
		return nil
	}
	return r.commit.Txn.Commit(r.commit.After)
}

func (s *stage) showRows(ctx context.Context, r *run) error {
	snapshot, err := r.commit.Generation.Snapshot()
	if err != nil {
		return err
	}
	defer snapshot.Close()
	for entry, err := range snapshot.Scan(ctx, store.Rows, store.Bounds{}) {
		if c := cell.Cell(entry.Value); err == nil {
			err = r.change(s.processors, &apply.Change{Key: string(entry.Key), New: c, Cause: c.ID()})
		}
		if err == nil && r.commit.Txn.Size() >= loadCommitBytes {
			err = r.commit.Txn.Commit(r.commit.After)
			r.commit = apply.Begin(r.commit.Generation)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *stage) apply(ctx context.Context, c *apply.Commit) error {
	s.last = &run{ctx: ctx, commit: c}
	for change := range c.Changes {
		if err := s.last.change(s.processors, change); err != nil {
			return err
		}
	}
	return nil
}

func (s *stage) committed(c *apply.Commit) {
	if s.last != nil && s.last.commit == c {
		s.schedules = append(s.schedules, s.last.schedules...)
	}
	s.last = nil
}

// next drops the canceled schedules, and returns the one to call next, or nil.
func (s *stage) next() *schedule {
	s.schedules = slices.DeleteFunc(s.schedules, func(s *schedule) bool { return s.canceled.Load() })
	if len(s.schedules) == 0 {
		return nil
	}
	return slices.MinFunc(s.schedules, func(a, b *schedule) int { return a.due.Compare(b.due) })
}

func (s *stage) due() time.Time {
	if next := s.next(); next != nil {
		return next.due
	}
	return time.Time{}
}

func (s *stage) runDue(ctx context.Context, c *apply.Commit) error {
	next, now := s.next(), time.Now()
	if next == nil || next.due.After(now) {
		return nil // the one that was due is canceled
	}
	s.last = &run{ctx: ctx, commit: c}
	err := s.last.call(next.processor, func(c *Context) error { return next.fn(c, now) })
	// Counting from the call's end keeps a slow one from starving the log.
	next.due = next.due.Add(time.Since(next.due).Truncate(next.every) + next.every)
	return err
}
