package table

import (
	"context"

	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/log"
)

const defaultPageEvents = 1000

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
	var events []Event[V]
	next, done, err := v.engine.ReadEvents(ctx, from, through, limit, func(key string, c cell.Cell) error {
		row, err := v.row(key, c)
		if err == nil {
			events = append(events, Event[V]{row, !c.Live()})
		}
		return err
	})
	if err != nil {
		return EventPage[V]{}, err
	}
	return EventPage[V]{events, next, done}, nil
}
