package table

import (
	"context"
	"slices"
	"time"

	"github.com/tabled/tabled/internal/cell"
	"github.com/tabled/tabled/internal/store"
	"github.com/tabled/tabled/log"
)

// deriveCommitBytes bounds the derived state that a load commits at once.
const deriveCommitBytes = 4 << 20

// processChange shows the processors one change of a row.
func (r *runner) processChange(run *processorRun, key string, old, now cell.Cell, cause log.EventID) error {
	if len(r.opts.Processors) == 0 {
		return nil
	}
	u := Update{Key: key, Old: readablePayload(old), Value: readablePayload(now)}
	if u.Old == nil && u.Value == nil {
		return nil
	}
	run.record, run.hasRecord = RecordMetadata{r.condition.Load().info.Name, cause.Partition, cause.Offset}, true
	return run.process(r.opts.Processors, u)
}

func readablePayload(c cell.Cell) []byte {
	if c.Live() {
		if value, failed := c.Payload(); !failed {
			return value
		}
	}
	return nil
}

// commitDerived commits a run that leaves the rows and the position as they are.
func commitDerived(g *store.Generation, run *processorRun) error {
	state := *g.State()
	return run.txn.Commit(&state)
}

// initProcessors calls each Init in one commit, and returns the schedules.
func (r *runner) initProcessors(ctx context.Context, g *store.Generation) ([]*schedule, error) {
	run := &processorRun{ctx: ctx, txn: g.Begin()}
	for p := range eachProcessor(r.opts.Processors) {
		if p.Init != nil {
			if err := run.call(p, p.Init); err != nil {
				return nil, err
			}
		}
	}
	if run.txn.Size() == 0 {
		return run.schedules, nil
	}
	return run.schedules, commitDerived(g, run)
}

// derive builds the processors' state in a generation that was just loaded, and
// returns their schedules.
func (r *runner) derive(ctx context.Context, g *store.Generation) ([]*schedule, error) {
	if len(r.opts.Processors) == 0 {
		return nil, nil
	}
	schedules, err := r.initProcessors(ctx, g)
	if err != nil {
		return nil, err
	}
	snapshot, err := g.Snapshot()
	if err != nil {
		return nil, err
	}
	defer snapshot.Close()
	run := &processorRun{ctx: ctx, txn: g.Begin(), schedules: schedules}
	for entry, err := range snapshot.Scan(ctx, store.Rows, store.Bounds{}) {
		if c := cell.Cell(entry.Value); err == nil {
			err = r.processChange(run, string(entry.Key), nil, c, c.ID())
		}
		if err == nil && run.txn.Size() >= deriveCommitBytes {
			err, run.txn = commitDerived(g, run), g.Begin()
		}
		if err != nil {
			return nil, err
		}
	}
	if err := commitDerived(g, run); err != nil {
		return nil, err
	}
	return run.schedules, g.Flush()
}

// nextDue drops the canceled schedules, and returns the one to call next.
func (r *runner) nextDue() *schedule {
	r.schedules = slices.DeleteFunc(r.schedules, func(s *schedule) bool { return s.canceled.Load() })
	if len(r.schedules) == 0 {
		return nil
	}
	return slices.MinFunc(r.schedules, func(a, b *schedule) int { return a.due.Compare(b.due) })
}

// punctuate makes a scheduled call, in a commit of its own.
func (f *follower) punctuate(ctx context.Context, s *schedule) error {
	if s.canceled.Load() {
		return nil
	}
	now := time.Now()
	run := &processorRun{ctx: ctx, txn: f.generation.Begin()}
	err := run.call(s.processor, func(c *ProcessorContext) error { return s.fn(c, now) })
	// Counting from the call's end keeps a slow one from starving the log.
	s.due = s.due.Add(time.Since(s.due).Truncate(s.every) + s.every)
	if err == nil && run.txn.Size() > 0 {
		err = commitDerived(f.generation, run)
	}
	if err == nil {
		f.schedules = append(f.schedules, run.schedules...)
	}
	return err
}
