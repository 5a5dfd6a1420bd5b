package table

import (
	"errors"
	"slices"
	"time"

	"github.com/tabled/tabled/log"
)

// State is what a view is doing.
type State string

// The states of a view.
const (
	// StateLoading is before the view is ready. Reads fail with [ErrNotReady].
	StateLoading State = "loading"
	// StateReady means that the view follows its log.
	StateReady State = "ready"
	// StateStale means that the view cannot follow its log for now. It answers
	// from what it has, and keeps trying.
	StateStale State = "stale"
	// StateRebuilding means that the view answers from rows that may be out of
	// date, while it loads the table again.
	StateRebuilding State = "rebuilding"
	// StateFailed means that the first load failed or the log was closed.
	StateFailed State = "failed"
	// StateClosed is after [View.Close].
	StateClosed State = "closed"
)

// Status describes a view at one moment.
type Status struct {
	// Name is the log's name.
	Name  string `json:"name"`
	State State  `json:"state"`
	// Error is why the view is stale, rebuilding or failed, or what holds up
	// its first load.
	Error string `json:"error,omitzero"`
	// Since is when the view stopped following its log, if it has.
	Since time.Time `json:"since,omitzero"`
	// AsOf is the last time at which the view is known to have been current. It
	// keeps up on an idle log too.
	AsOf     time.Time    `json:"as_of,omitzero"`
	Position log.Position `json:"position"`
	Rows     int64        `json:"rows"`

	// Progress is how much of the log a load has read, from 0 to 1.
	Progress float64 `json:"progress"`
	// Records counts the records that were read since the view started.
	Records int64 `json:"records"`
	// Keyless counts the records that were skipped for having no key, or for
	// getting none from the mapping.
	Keyless int64 `json:"keyless"`
	// TwoSources counts the keys that have a second source, such as a value in
	// another partition. The view's promises do not cover them.
	TwoSources int64 `json:"two_sources"`
	// Unreadable counts the rows that the mapping gave an error for. Rows
	// includes them.
	Unreadable int64 `json:"unreadable"`
	// Rebuilds counts the times that the view had to load the table again,
	// since it started.
	Rebuilds  int   `json:"rebuilds"`
	DiskBytes int64 `json:"disk_bytes"`

	// Mapping is the name of the view's mapping, if it has one.
	Mapping string `json:"mapping,omitzero"`
	// Subset is the partitions that the view holds, unless it holds all.
	Subset []int `json:"subset,omitempty"`
	// Indexes are in the order of the options.
	Indexes []IndexStatus `json:"indexes,omitempty"`

	Partitions []PartitionStatus `json:"partitions"`
	Warnings   []log.Warning     `json:"warnings,omitempty"`
}

// PartitionStatus describes how far one partition has been read.
type PartitionStatus struct {
	Partition int `json:"partition"`
	// Next is the offset of the next record to read.
	Next log.Offset `json:"next"`
	// End is the partition's end as last seen.
	End log.Offset `json:"end"`
	// Lag is about how many records lie between the two. Compaction and offsets
	// that are not integers make it an estimate, but zero means none.
	Lag int64 `json:"lag"`
	// Progress is as in [Status].
	Progress float64 `json:"progress"`
}

// Status describes the view. It works in every state, and never waits for the
// log.
func (v *View[V]) Status() Status { return v.engine.status() }

func (e *engine) status() Status {
	c := e.condition.Load()
	s := Status{Name: c.info.Name, Since: c.since, Rebuilds: c.rebuilds, Warnings: slices.Clone(c.info.Warnings)}
	s.Mapping, s.Subset = e.opts.Mapping.name(), slices.Clone(e.opts.Subset)
	var cause error
	switch {
	case errors.Is(c.ended, errClosed):
		s.State = StateClosed
	case c.ended != nil:
		s.State, cause = StateFailed, c.ended
	case !c.ready:
		s.State, cause = StateLoading, c.trouble
	case c.trouble != nil:
		s.State, cause = StateStale, c.trouble
	case c.stale != nil:
		s.State, cause = StateRebuilding, c.stale
	default:
		s.State = StateReady
	}
	if cause != nil {
		s.Error = cause.Error()
	}
	e.progress.describe(&s)
	if s.State == StateReady {
		s.Progress = 1
	}
	s.Indexes = indexStatuses(e.opts.Indexes, nil)
	if c.ready {
		state := c.generation.State()
		s.Indexes = indexStatuses(e.opts.Indexes, state.Indexes)
		s.Name, s.AsOf, s.Position, s.DiskBytes = state.Name, state.AsOf, state.Position, c.generation.DiskBytes()
		s.Rows, s.Keyless, s.TwoSources, s.Unreadable = state.Rows, state.Keyless, state.Contested, state.Failed
		if state.RoutingUnknown {
			s.Warnings = append(s.Warnings, routingUnknown)
		}
		if state.HeaderKeys && state.BareTombstones {
			s.Warnings = append(s.Warnings, missedDeletes)
		}
	}
	return s
}
