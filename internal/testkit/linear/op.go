// Package linear checks the promise "linearizable" on any log.
//
// A [Run] has eight writers contend for a few rows, components and counters. It
// makes their calls in child processes, which it kills at will, and times them
// on its own clock. [Check] then has Porcupine look for an order of the calls
// that a table with no concurrency could have answered in the same way.
package linear

import (
	"time"

	"github.com/tabled/tabled/log"
)

// Kind is a call of the library.
type Kind string

// The calls on a group of rows, all of which have the group's name and a slash
// in front of their keys.
const (
	ReadRows Kind = "rows.Read"
	PutIf    Kind = "rows.PutIf"
	DeleteIf Kind = "rows.DeleteIf"
	PatchIf  Kind = "rows.PatchIf"
)

// The calls on a component.
const (
	GetState      Kind = "state.Get"
	SetState      Kind = "state.Set"
	ReplaceState  Kind = "state.Replace"
	ClearState    Kind = "state.Clear"
	PatchState    Kind = "state.Patch"
	PatchStateIf  Kind = "state.PatchIf"
	RemoveStateIf Kind = "state.RemoveIf"
)

// The calls that count, in a row by Update and in a component by Replace.
const (
	CountInRow   Kind = "count.Update"
	CountInState Kind = "count.Replace"
)

// Op is one call. Every value that it writes is unique in the run, so a row's
// value stands for its version.
type Op struct {
	Kind Kind
	// Object names the group of rows, the component or the counter.
	Object string
	Writer int
	// Client numbers the view and the store, in its process, that make the call.
	Client int
	// Timeout is how long the call may take.
	Timeout time.Duration

	Set    map[string]string
	Delete []string
	// If holds the rows that a write expects.
	If map[string]Row
	// Version is the version that a write of a component expects.
	Version int64
	// Step numbers a writer's increments of a counter, from 1. One that was
	// counted already is not counted again, so it can be repeated until it is
	// acknowledged.
	Step int
}

// Row is a row as it was read. The zero Row is an absent one.
type Row struct {
	Value   string
	Version string // a [log.EventID]
}

// Outcome is how a call ended.
type Outcome string

// The outcomes of a call.
const (
	OK       Outcome = "ok"
	Conflict Outcome = "conflict"
	// Failed is any other error, which promises that nothing was stored.
	Failed Outcome = "failed"
	// Unknown is [log.ErrUnknownOutcome], or the death of the process.
	Unknown Outcome = "unknown"
)

// Result is the answer to an [Op].
type Result struct {
	Outcome Outcome
	Error   string
	// Broken marks a failure that no fault excuses: damage, or a refusal.
	Broken bool
	// Rows are what was read, of a group or a component.
	Rows map[string]Row
	// Version is the component's, as read or as written.
	Version int64
	// Count is the counter's, with the step.
	Count int
}

// Call is an [Op] in a history. Its times count from the start of the run.
type Call struct {
	Op         Op
	Result     Result
	Start, End time.Duration
}

// Logs are the two logs of a run. The table has one partition.
type Logs struct{ Table, State log.Log }

// settled reports that there is no use in making the call again.
func (r Result) settled() bool { return r.Outcome == OK || r.Broken }

func (k Kind) reads() bool  { return k == ReadRows || k == GetState }
func (k Kind) counts() bool { return k == CountInRow || k == CountInState }
func (k Kind) onTable() bool {
	return k == ReadRows || k == PutIf || k == DeleteIf || k == PatchIf || k == CountInRow
}

func (k Kind) makesVersion() bool {
	return k == SetState || k == ReplaceState || k == ClearState || k == PatchState || k == PatchStateIf
}
