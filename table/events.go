package table

import (
	"context"
	"errors"
	"fmt"

	"github.com/tabled/tabled/internal/cell"
	"github.com/tabled/tabled/log"
)

const (
	defaultPageEvents = 1000
	maxPageBytes      = 16 << 20
)

// Event is one record of the log. Its Version is its event ID.
type Event[V any] struct {
	Row[V]
	// Deleted reports a tombstone, or a record that the mapping filters out.
	Deleted bool
}

// EventPage is a stretch of one partition, with nothing left out but records
// that have no key.
type EventPage[V any] struct {
	Events []Event[V]
	// Next is the position after the page, where the next one starts.
	Next log.Position
	// Done reports that the page reaches the event that was asked for.
	Done bool
}

// Events reads from the log a page of the events in through's partition, from a
// position up to and including through. It is how a commit listener catches up:
// it starts from the zero position, and keeps each page's [EventPage.Next], which
// names the log and every partition so far. An [log.EventID.Position] works too,
// but cannot tell that the log was replaced.
//
// through must name a record, as a [Commit.ID] or a [Row.Version] does. The log's
// end lies past the last one, and gives [log.ErrStale]. To read all that is left
// of a log, compacted or not, use [log.Log.Read].
//
// A page has at most limit events, or 1,000 if limit is zero, and stops after
// 16 MiB. It ends early where compaction has removed events, and the call that
// would pass them fails with [ErrCompacted]. Likewise it ends before an event
// that cannot be read, and the next call gives the [*KeyError] or the mapping's
// error. Events pass through the view's mapping, and may be of any partition.
func (v *View[V]) Events(ctx context.Context, from log.Position, through log.EventID, limit int) (EventPage[V], error) {
	if limit <= 0 {
		limit = defaultPageEvents
	}
	lg, partition := v.engine.log, through.Partition
	end, err := lg.End(ctx)
	if err != nil {
		return EventPage[V]{}, err
	}
	if id := from.LogID(); id != "" && id != end.LogID() {
		return EventPage[V]{}, fmt.Errorf("%w: it is a position of another log", log.ErrStale)
	}
	forgotten := v.engine.condition.Load().info.ForgetsEnd && end.Offset(partition) == (log.Offset{})
	switch {
	case !forgotten && from.Offset(partition).Compare(end.Offset(partition)) > 0:
		return EventPage[V]{}, fmt.Errorf("%w: it is past the log's end, so the log was truncated or made again", log.ErrStale)
	case from.Covers(through.Position()):
		return EventPage[V]{Next: from, Done: true}, nil
	case forgotten:
		return EventPage[V]{}, ErrCompacted
	case !end.Covers(through.Position()):
		return EventPage[V]{}, fmt.Errorf("%w: the log has no event %v", log.ErrStale, through)
	}

	p := &pageReader[V]{view: v, through: through, limit: limit, page: EventPage[V]{Next: log.Start(end.LogID()).Merge(from)}}
	switch err = lg.Read(ctx, p.page.Next, []int{partition}, func(b *log.Batch) error { return p.add(ctx, b) }); {
	case errors.Is(err, errLoaded), len(p.page.Events) > 0 && ctx.Err() == nil:
		return p.page, nil // the next call meets the error again
	case errors.Is(err, log.ErrStale) && !errors.Is(err, ErrCompacted):
		return EventPage[V]{}, fmt.Errorf("%w: %w", ErrCompacted, err)
	}
	return EventPage[V]{}, err
}

type pageReader[V any] struct {
	view    *View[V]
	through log.EventID
	limit   int
	size    int
	page    EventPage[V]
}

func (p *pageReader[V]) add(ctx context.Context, b *log.Batch) error {
	if b.Compacted {
		return ErrCompacted
	}
	checkpoint := p.page.Next.Checkpoint(b.Partition)
	for i := range b.Records {
		r := &b.Records[i]
		if p.page.Done = r.Offset.Compare(p.through.Offset) > 0; p.page.Done || len(p.page.Events) == p.limit || p.size >= maxPageBytes {
			return errLoaded
		}
		key, c, err := p.view.engine.opts.Mapping.appendCell(ctx, nil, b.Partition, r, new(keyKinds))
		if err != nil {
			return err
		}
		if key != nil {
			row, err := p.view.row(string(key), c)
			if err != nil {
				return err
			}
			p.page.Events, p.size = append(p.page.Events, Event[V]{row, !cell.Cell(c).Live()}), p.size+len(key)+len(c)
		}
		p.page.Next = p.page.Next.With(b.Partition, r.Offset.Next(), checkpoint)
	}
	p.page.Next = p.page.Next.With(b.Partition, b.Next, b.Checkpoint)
	if p.page.Done = p.page.Next.Covers(p.through.Position()); p.page.Done {
		return errLoaded
	}
	return nil
}
