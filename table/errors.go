package table

import (
	"errors"
	"fmt"

	"github.com/tabled/tabled/internal/engine/errs"

	"github.com/tabled/tabled/log"
)

// Calls also return the errors of package log, such as [log.ErrClosed] once a
// view is closed.
var (
	// ErrNotReady means that the view has not finished its first load.
	ErrNotReady = errs.ErrNotReady
	// ErrBehind means that the view did not reach a position in time, or is
	// older than [Options.MaxStaleness].
	ErrBehind = errs.ErrBehind
	// ErrConflict means that a conditional write found another version than it
	// expected. Nothing was stored: read again, and retry.
	ErrConflict = errs.ErrConflict
	// ErrOutsideSubset means that a key belongs, or may belong, to a partition that
	// the view does not hold, so the view cannot say whether the table has it.
	ErrOutsideSubset = errs.ErrOutsideSubset
	// ErrPartial means that the log is not compacted and has lost records that the
	// view never read, so rows may be missing. See [Options.AllowPartial].
	ErrPartial = errs.ErrPartial
	// ErrNoKeys means that the log has records, and none of them has a key that can be read.
	ErrNoKeys = errs.ErrNoKeys
	// ErrMixedKeys means that the log's keys have gained, lost or reordered parts while
	// rows live under the older keys, so the table is wrong. The view goes on reading,
	// and answers again once those rows are deleted.
	ErrMixedKeys = errs.ErrMixedKeys
	// ErrCompacted means that events which were asked for are no longer in the
	// log. It is a kind of [log.ErrStale].
	ErrCompacted = errs.ErrCompacted
)

// KeyError means that one key's value cannot be read. Other keys are not
// affected, and a later write of this one replaces it.
type KeyError struct {
	Key string
	// Version names the record that cannot be read.
	Version log.EventID
	Err     error
}

func (e *KeyError) Error() string {
	return fmt.Sprintf("key %.200q at version %v: %v", e.Key, e.Version, e.Err)
}

func (e *KeyError) Unwrap() error { return e.Err }

// SubsetError tells which partition to ask for a key. It matches
// [ErrOutsideSubset].
type SubsetError struct {
	Key string
	// Partition is -1 if the view cannot tell which it is.
	Partition int
}

func (e *SubsetError) Error() string {
	if e.Partition < 0 {
		return fmt.Sprintf("key %.200q is not in this view's partitions, and may be in any other; ask a view of them all", e.Key)
	}
	return fmt.Sprintf("key %.200q belongs to partition %d, which this view does not hold; ask a view that does", e.Key, e.Partition)
}

func (e *SubsetError) Unwrap() error { return ErrOutsideSubset }

// ConflictError tells which condition of a write failed. It matches [ErrConflict].
type ConflictError struct {
	Key string
	// Want is the write's condition, and Found is one that would have held.
	Want, Found Condition
}

func (e *ConflictError) Error() string {
	return fmt.Sprintf("conflict: key %.200q is %v, not %v", e.Key, e.Found, e.Want)
}

func (e *ConflictError) Unwrap() error { return ErrConflict }

// VetoError means that a listener stopped a write before its commit. It matches
// [log.ErrRefused] and the listener's error, unless that is
// [log.ErrUnknownOutcome]: nothing was stored.
type VetoError struct{ Err error }

func (e *VetoError) Error() string { return "a listener vetoed the write: " + e.Err.Error() }

func (e *VetoError) Unwrap() []error {
	if errors.Is(e.Err, log.ErrUnknownOutcome) {
		return []error{log.ErrRefused}
	}
	return []error{log.ErrRefused, e.Err}
}

// LagError ends a watch that fell further behind the view than
// [WatchOptions.BufferBytes].
type LagError struct {
	// Resume is the position after the last change that was delivered. Pass it
	// as [WatchOptions.From] to go on.
	Resume log.Position
}

func (e *LagError) Error() string {
	return "the watch fell too far behind; resume it from " + e.Resume.String()
}

// PartialError means that a patch over several partitions was stored in some of
// them and not, or not surely, in the others. It matches
// [log.ErrUnknownOutcome], since the patch is neither stored nor absent.
type PartialError struct {
	// Stored are the keys that were surely written.
	Stored []string
	// Err is why the others were not.
	Err error
}

func (e *PartialError) Error() string {
	return fmt.Sprintf("only %d keys of the patch are surely stored; send it again: %v", len(e.Stored), e.Err)
}

func (e *PartialError) Unwrap() []error { return []error{e.Err, log.ErrUnknownOutcome} }
