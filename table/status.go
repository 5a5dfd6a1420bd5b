package table

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/tabled/tabled/internal/engine"
	"github.com/tabled/tabled/internal/engine/errs"
	"github.com/tabled/tabled/internal/engine/read"
	"github.com/tabled/tabled/internal/engine/store"

	"github.com/tabled/tabled/internal/logio/partitioner"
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
	// Control counts those of them that are no rows, such as a change stream's heartbeats.
	Control int64 `json:"control,omitzero"`
	// TwoSources counts the keys that have a second source, such as a value in
	// another partition. The one with the later time gives the row.
	TwoSources int64 `json:"two_sources"`
	// Unreadable counts the rows that the mapping gave an error for. Rows
	// includes them.
	Unreadable int64 `json:"unreadable"`
	// Expiring counts the rows that have a deadline. Overdue counts those of them that
	// reads hide and no sweeper has deleted yet, and OverdueSince is their earliest deadline.
	Expiring     int64     `json:"expiring,omitzero"`
	Overdue      int64     `json:"overdue,omitzero"`
	OverdueSince time.Time `json:"overdue_since,omitzero"`
	// BadDeadlines counts the rows whose [DeadlineHeader] is malformed. They never expire.
	BadDeadlines int64 `json:"bad_deadlines,omitzero"`
	// Rebuilds counts the times that the view had to load the table again,
	// since it started.
	Rebuilds  int   `json:"rebuilds"`
	DiskBytes int64 `json:"disk_bytes"`

	// Conditional reports that the log takes conditional writes.
	Conditional bool `json:"conditional,omitzero"`
	// Seed says which snapshot the view started from, or why it did not.
	Seed string `json:"seed,omitzero"`
	// Mapping is the name of the view's mapping, if it has one.
	Mapping string `json:"mapping,omitzero"`
	// Partitioner names the one that explains the keys that the view has seen, or
	// is "mixed" if none does. It is empty for a log of one partition.
	Partitioner string `json:"partitioner,omitzero"`
	// Subset is the partitions that the view holds, unless it holds all.
	Subset []int `json:"subset,omitempty"`
	// Shards is set only in the status that a host of a fleet gives for a whole table.
	Shards []ShardStatus `json:"shards,omitempty"`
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
func (v *View[V]) Status() Status { return statusOf(v.engine) }

func statusOf(e *engine.View) Status {
	h := e.Health()
	s := Status{
		Name: h.Info.Name, Conditional: h.Info.Conditional, Since: h.Since, Seed: h.Seed, Rebuilds: h.Rebuilds, Warnings: slices.Clone(h.Info.Warnings),
		Mapping: e.Options.Mapping.Label(), Subset: slices.Clone(e.Options.Subset), Partitions: []PartitionStatus{},
	}
	var cause error
	if s.State, cause = stateOf(h); cause != nil {
		s.Error = cause.Error()
	}
	partitions, records, unverified := e.Progress.Describe(e.Options.Subset)
	for _, p := range partitions {
		s.Partitions, s.Progress = append(s.Partitions, PartitionStatus(p)), s.Progress+p.Progress
	}
	if s.Records, s.Progress = records, s.Progress/float64(max(len(partitions), 1)); s.State == StateReady {
		s.Progress = 1
	}
	s.warnIf(unverified, unverifiedRows)
	if seeded := e.Progress.Seeded(); seeded > 0 {
		s.Progress = seeded
	}
	for _, x := range e.Options.Indexes {
		s.Indexes = append(s.Indexes, IndexStatus{Name: x.Name})
	}
	if h.Ready {
		s.describeRows(e, h.Generation)
	}
	return s
}

func stateOf(h *read.Health) (_ State, cause error) {
	switch {
	case errors.Is(h.Ended, errs.ErrViewClosed):
		return StateClosed, nil
	case h.Ended != nil:
		return StateFailed, h.Ended
	case !h.Ready:
		return StateLoading, h.Fault
	case h.Refusal != nil || h.Fault != nil:
		return StateStale, cmp.Or(h.Refusal, h.Fault)
	case h.Stale != nil:
		return StateRebuilding, h.Stale
	}
	return StateReady, nil
}

func (s *Status) describeRows(e *engine.View, g *store.Generation) {
	state := g.State()
	s.Name, s.AsOf, s.Position, s.DiskBytes = state.Name, state.AsOf, state.Position, g.DiskBytes()
	s.Rows, s.Keyless, s.TwoSources, s.Unreadable = state.Rows, state.Keyless, state.Contested, state.Failed
	s.Expiring, s.BadDeadlines = state.Expiring, state.BadDeadlines
	s.Overdue, s.OverdueSince = e.Overdue.Count(g, e.Now())
	for i := range s.Indexes {
		x := e.Options.Indexes[i].Stored(state)
		s.Indexes[i] = IndexStatus{x.Name, x.Entries, x.Skipped, x.Building}
	}
	if explaining := e.Routing.Explaining(state); state.RoutedOver > 1 && explaining == 0 {
		s.Partitioner = partitioner.Mixed
	} else if state.RoutedOver > 1 {
		s.Partitioner = e.Routing.Candidates.First(explaining).Name
	}
	if s.Control = state.Control; state.Keys.Conflict != "" && s.State == StateReady {
		s.State = StateStale
	}
	if err := read.CheckKeys(state); err != nil && s.Error == "" {
		s.Error = err.Error()
	}
	_, known := e.Routing.OfRows(state)
	s.warnIf(s.Subset != nil && !known, routingUnknown)
	s.warnIf(state.Partial, partialTable)
	s.warnIf(state.HeaderKeys && state.BareTombstones, missedDeletes)
}

func (s *Status) warnIf(applies bool, warning log.Warning) {
	if applies {
		s.Warnings = append(s.Warnings, warning)
	}
}
