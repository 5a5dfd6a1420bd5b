package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/internal/engine/errs"
	"github.com/tabled/tabled/internal/logio"
	"github.com/tabled/tabled/log"
)

const maxPageBytes = 16 << 20

// ReadEvents lends visit at most limit records of through's partition, as table's Events
// describes. It returns the position after them, and whether that is past through.
func (v *View) ReadEvents(ctx context.Context, from log.Position, through log.EventID, limit int, visit func(string, cell.Cell) error) (next log.Position, done bool, _ error) {
	end, err := v.Log.End(ctx)
	if err != nil {
		return next, false, err
	}
	partition := through.Partition
	forgotten := v.Health().Info.ForgetsEnd && end.Offset(partition) == (log.Offset{})
	switch id := from.LogID(); {
	case id != "" && id != end.LogID():
		return next, false, fmt.Errorf("%w: it is a position of another log", log.ErrStale)
	case !forgotten && from.Offset(partition).Compare(end.Offset(partition)) > 0:
		return next, false, fmt.Errorf("%w: it is past the log's end, so the log was truncated or made again", log.ErrStale)
	case from.Covers(through.Position()):
		return from, true, nil
	case forgotten:
		return next, false, errs.ErrCompacted
	case !end.Covers(through.Position()):
		return next, false, fmt.Errorf("%w: the log has no event %v", log.ErrStale, through)
	}

	next = log.Start(end.LogID()).Merge(from)
	count, size := 0, 0
	err = logio.Read(ctx, v.Log, next, []int{partition}, func(b *log.Batch) (bool, error) {
		if b.Compacted {
			return false, errs.ErrCompacted
		}
		checkpoint := next.Checkpoint(partition)
		for i := range b.Records {
			r := &b.Records[i]
			if done = r.Offset.Compare(through.Offset) > 0; done || count == limit || size >= maxPageBytes {
				return true, nil
			}
			key, c, err := v.Options.Mapping.Cell(ctx, partition, r)
			if err == nil && key != nil {
				err = visit(string(key), c)
			}
			if err != nil {
				return false, err
			}
			if next = next.With(partition, r.Offset.Next(), checkpoint); key != nil {
				count, size = count+1, size+len(key)+len(c)
			}
		}
		next = next.With(partition, b.Next, b.Checkpoint)
		done = next.Covers(through.Position())
		return done, nil
	})
	switch {
	case err == nil, count > 0 && ctx.Err() == nil:
		return next, done, nil // the next call meets the error again
	case errors.Is(err, log.ErrStale) && !errors.Is(err, errs.ErrCompacted):
		err = fmt.Errorf("%w: %w", errs.ErrCompacted, err)
	}
	return log.Position{}, false, err
}
