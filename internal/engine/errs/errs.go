// Package errs holds the errors that the engine's parts return. Package table
// exports and describes them.
package errs

import (
	"errors"
	"fmt"

	"github.com/tabled/tabled/log"
)

// The errors of package table with the same names.
var (
	ErrNotReady      = errors.New("the view is still loading")
	ErrBehind        = errors.New("the view is behind the log")
	ErrConflict      = errors.New("conflict")
	ErrOutsideSubset = errors.New("the key is outside the view's partitions")
	ErrPartial       = errors.New("the log has lost its start")
	ErrNoKeys        = errors.New("the log is not a table")
	ErrMixedKeys     = errors.New("the keys have changed their parts")
	ErrNoIndex       = errors.New("no such index")
	ErrCompacted     = fmt.Errorf("%w: compaction has removed some of the events; start again from a watch of the table", log.ErrStale)
)

// ErrViewClosed tells a closed view from a closed log.
var ErrViewClosed = fmt.Errorf("the view is %w", log.ErrClosed)
