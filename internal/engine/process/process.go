// Package process runs a view's processors, as a stage of its applier. Package table
// describes what they may do.
package process

import (
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/tabled/tabled/log"
)

// Processor is the type of that name in package table.
type Processor struct {
	Name, Version string
	Init          func(*Context) error
	Process       func(*Context, Update) error
	Downstream    []Processor
}

// Update is the type of that name in package table.
type Update struct {
	Key        string
	Old, Value []byte
}

// Each yields processors and all that are downstream of them.
func Each(processors []Processor) iter.Seq[*Processor] {
	return func(yield func(*Processor) bool) {
		for i := range processors {
			if !yield(&processors[i]) {
				return
			}
			for p := range Each(processors[i].Downstream) {
				if !yield(p) {
					return
				}
			}
		}
	}
}

// Check returns why processors cannot be used, or nil.
func Check(processors []Processor) error {
	names := map[string]bool{"": true}
	for p := range Each(processors) {
		if names[p.Name] {
			return fmt.Errorf("a processor is named %q; give each a name of its own", p.Name)
		}
		names[p.Name] = true
	}
	return nil
}

// Fingerprint stands for processors in a stored state.
func Fingerprint(processors []Processor) (text string) {
	for _, p := range processors {
		text += fmt.Sprintf(" processor=%q,%q(%s)", p.Name, p.Version, Fingerprint(p.Downstream))
	}
	return text
}

// Error is a processor's failure. It does not unwrap to the log's errors, which the
// view would take for its own log's.
type Error struct {
	name string
	err  error
	// Record is the one that it failed at, or nil.
	Record *Record
}

// Record is the cause of a change.
type Record struct {
	Key string // of the row
	ID  log.EventID
}

func (e *Error) Error() string {
	if e.Record == nil {
		return e.WithoutKey()
	}
	return fmt.Sprintf("processor %q: key %.200q at version %v: %v", e.name, e.Record.Key, e.Record.ID, e.err)
}

// WithoutKey returns the text for a log.
func (e *Error) WithoutKey() string { return fmt.Sprintf("processor %q: %v", e.name, e.err) }

// Is matches the processor's own error.
func (e *Error) Is(target error) bool {
	return !slices.Contains([]error{log.ErrClosed, log.ErrStale, log.ErrUnavailable, log.ErrNotFound}, target) && errors.Is(e.err, target)
}
