// Package doctor explains what endangers a table, and the cure.
//
// It reads the log itself and opens no view, since a hanging transaction keeps a
// view from becoming ready. It writes only what [Options] ask for.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

const (
	// hangingAfter is how long a transaction must stay open to count as hanging.
	hangingAfter = 5 * time.Second
	pollEvery    = 200 * time.Millisecond
	// maxReads bounds the reads that compaction may overtake.
	maxReads = 3
)

// Table is what [Examine] looks at.
type Table struct {
	// Name is the table's name on the command line.
	Name string
	Log  log.Log
	// CompactAdvice says how to get Log compacted, if it is no [log.Compactor].
	CompactAdvice string
	// Mapping is the table's format, if it has one. Rows and their sources are then
	// judged as a view with that mapping has them.
	Mapping table.Mapping
}

// Examine reads the whole log once, and reports what it finds. If opts give it
// something to repair, it does that and then examines the table again.
func Examine(ctx context.Context, t Table, opts Options) (Report, error) {
	if opts.KeepRawLog {
		keeper, ok := t.Log.(log.Keeper)
		if !ok {
			return Report{}, fmt.Errorf("%w: only a Pulsar topic has a raw log to keep", errors.ErrUnsupported)
		}
		if err := keeper.KeepRawLog(ctx); err != nil {
			return Report{}, err
		}
	}
	e, err := examine(ctx, t)
	if err != nil {
		return Report{}, err
	}
	defer e.census.close()
	if _, mixed := e.census.keyShapes.Conflict(); !opts.DeleteOlderSources || e.census.contested.count == 0 && !mixed {
		return e.report(), nil
	}
	deleted, err := e.deleteOlderSources(ctx)
	var report Report
	if err == nil {
		report, err = Examine(ctx, t, Options{})
	}
	if err != nil && deleted > 0 {
		err = fmt.Errorf("deleted %s, and it is safe to run the repair again: %w", plural(deleted, "older source"), err)
	}
	report.DeletedSources = deleted
	return report, err
}

// examination is the facts that findings are drawn from.
type examination struct {
	Table
	info       log.Info
	inspection log.Inspection
	hanging    []log.Hold
	census     *census
}

func examine(ctx context.Context, t Table) (*examination, error) {
	e := &examination{Table: t}
	// The end comes first, so that Info knows each of its partitions, and every
	// transaction that stays open below it is among the holds.
	end, err := t.Log.End(ctx)
	if err != nil {
		return nil, err
	}
	if e.info, err = t.Log.Info(ctx); err != nil {
		return nil, err
	}
	if err := e.inspect(ctx); err != nil {
		return nil, err
	}
	for _, hold := range e.inspection.Holds {
		if at := hold.At; at.Offset.Compare(end.Offset(at.Partition)) < 0 {
			end = end.With(at.Partition, at.Offset, "")
		}
	}
	for reads := 1; ; reads++ {
		e.census, err = takeCensus(ctx, t, e.info, end)
		if err == nil {
			e.Mapping = filled(t.Mapping, e.census.fills)
		}
		if !errors.Is(err, log.ErrStale) || reads == maxReads {
			return e, err
		}
	}
}

// inspect watches the transactions that are open now, until they end or have
// outlasted hangingAfter.
func (e *examination) inspect(ctx context.Context) (err error) {
	inspector, ok := e.Log.(log.Inspector)
	if !ok {
		return nil
	}
	if e.inspection, err = inspector.Inspect(ctx); err != nil {
		return err
	}
	e.hanging = slices.Clone(e.inspection.Holds)
	for since := time.Now(); len(e.hanging) > 0 && time.Since(since) < hangingAfter; {
		select {
		case <-time.After(pollEvery):
		case <-ctx.Done():
			return ctx.Err()
		}
		if e.inspection, err = inspector.Inspect(ctx); err != nil {
			return err
		}
		e.hanging = slices.DeleteFunc(e.hanging, func(old log.Hold) bool {
			return !slices.ContainsFunc(e.inspection.Holds, func(now log.Hold) bool { return now.At == old.At })
		})
	}
	return nil
}
