package api

import (
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// The names of a watch's server-sent events. The data of [EventError], which is
// the last, is a [Problem]. That of the others is a [Change].
const (
	EventRow      = "row"
	EventCaughtUp = "caught_up"
	EventChange   = "change"
	EventError    = "error"
)

// MoreField is the line that an [EventChange] has if the next change belongs
// with it, as [table.Change.More] tells. Clients that do not know it skip it.
const MoreField = "more: true"

// Change is a line of `tabled watch`.
type Change struct {
	Pair
	Unreadable *string      `json:"unreadable,omitempty"`
	Version    log.EventID  `json:"version,omitzero" required:"false"`
	Expired    bool         `json:"expired,omitempty"`
	CaughtUp   bool         `json:"caught_up,omitempty"`
	Position   log.Position `json:"position,omitzero" required:"false"`
}

// Decode returns the change that an event of a name carried. That of an
// unreadable row comes with a [*table.KeyError].
func (c Change) Decode(event string) (change table.Change[[]byte], err error) {
	change.Position, change.Version, change.Expired = c.Position, c.Version, c.Expired
	if event == EventCaughtUp {
		change.Kind = table.CaughtUp
		return change, nil
	}
	switch change.Key, change.Value, err = c.decodeOr(c.Unreadable, c.Version); {
	case event == EventRow:
		change.Kind, change.More = table.Existing, true
	case change.Value == nil && c.Unreadable == nil:
		change.Kind = table.Delete
	default:
		change.Kind = table.Put
	}
	return change, err
}
