package statestore

import (
	"context"
	"errors"
	"fmt"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// EventKind tells what an [Event] is.
type EventKind string

// The kinds of event. A write is one event for each key that it changed, and
// then [Committed].
const (
	// KeySet is a key that was added or changed.
	KeySet EventKind = "key-set"
	// KeyRemoved is a key that was removed.
	KeyRemoved EventKind = "key-removed"
	// Committed closes a write, and has its [Commit.ID].
	Committed EventKind = "committed"
)

// Event is one step in the history of a scope.
type Event struct {
	ID        log.EventID
	Kind      EventKind
	Component string
	// Key and Value are empty for [Committed], and Value for [KeyRemoved].
	Key, Value string
	// Version is set for [Committed] alone. It is [Unset] after a removal.
	Version int64
}

// EventPage is a stretch of history with nothing left out. It may end within a
// write, and may be empty though it is not the last.
type EventPage struct {
	Events []Event
	// Next is the position after the page, where the next one starts.
	Next log.Position
	// Done reports that the page reaches the event that was asked for.
	Done bool
}

// Events reads a page of the events of all components in through's partition,
// from a position up to and including through. It is how a listener catches up
// to a [Commit.ID]: it starts from the zero position, and keeps [EventPage.Next].
//
// Pages are bounded as those of [table.View.Events] are. Where compaction has
// removed events the error is [table.ErrCompacted]: start again from
// [Component.Get]. A scope in a provider gives [errors.ErrUnsupported].
func (s *Store) Events(ctx context.Context, scope Scope, from log.Position, through log.EventID, limit int) (EventPage, error) {
	b, err := s.backend(scope)
	if err != nil {
		return EventPage{}, err
	}
	logged, ok := b.(*logBackend)
	if !ok {
		return EventPage{}, fmt.Errorf("%w: the %s scope is in a provider, and only a log has events", errors.ErrUnsupported, scope)
	}
	rows, err := logged.view.Events(ctx, from, through, limit)
	if err != nil {
		return EventPage{}, err
	}
	page := EventPage{Next: rows.Next, Done: rows.Done}
	for _, row := range rows.Events {
		if row.Key == pinKey {
			continue
		}
		e, err := parseEvent(row)
		if err != nil {
			return EventPage{}, err
		}
		page.Events = append(page.Events, e)
	}
	return page, nil
}

func parseEvent(row table.Event[string]) (e Event, err error) {
	e.ID = row.Version
	if e.Component, e.Key, err = parseKey(row.Key); err != nil {
		return e, err
	}
	switch {
	case isHeaderKey(row.Key):
		h := noHeader
		if !row.Deleted {
			h, err = parseHeader(row.Key, row.Value)
		}
		e.Kind, e.Version = Committed, h.visible()
	case row.Deleted:
		e.Kind = KeyRemoved
	default:
		e.Kind = KeySet
		e.Value, err = parseValue(row.Key, row.Value)
	}
	return e, err
}
