package statestore

import (
	"errors"
	"fmt"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// ErrNoScope means that the store was opened without a log or a provider for
// the scope that was asked for.
var ErrNoScope = errors.New("no such scope")

var (
	errClosed   = fmt.Errorf("the state store is %w", log.ErrClosed)
	errNilPatch = fmt.Errorf("%w: the patch is nil; pass an empty one to change nothing", log.ErrRefused)
)

// ConflictError means that a state did not have the expected version, and that
// nothing was stored. It matches [table.ErrConflict].
type ConflictError struct {
	Component   string
	Want, Found int64
}

func (e *ConflictError) Error() string {
	return fmt.Sprintf("conflict: the state of %.200q has version %d, not %d; read it again", e.Component, e.Found, e.Want)
}

func (e *ConflictError) Unwrap() error { return table.ErrConflict }

// TooLargeError means that a write would leave a state past its size limit, and
// that nothing was stored. It matches [log.ErrTooLarge].
type TooLargeError struct {
	Component string
	// Size is what the state would take, in bytes, as [Config.MaxBytes] counts.
	Size, Limit int
}

func (e *TooLargeError) Error() string {
	return fmt.Sprintf("the state of %.200q would take %d bytes and the limit is %d; remove keys, split the component, or raise the limit",
		e.Component, e.Size, e.Limit)
}

func (e *TooLargeError) Unwrap() error { return log.ErrTooLarge }

// PartialError means that a session's commit stored the cluster scope, and then
// failed in the local one. It matches [log.ErrUnknownOutcome] and not its cause,
// so that a loop which retries conflicts does not change the cluster scope twice.
type PartialError struct {
	// Err is the error of the local write.
	Err error
}

func (e *PartialError) Error() string {
	return "the cluster state is stored, but the local write failed; repeat only that: " + e.Err.Error()
}

func (e *PartialError) Unwrap() error { return log.ErrUnknownOutcome }
