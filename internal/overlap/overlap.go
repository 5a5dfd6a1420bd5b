// Package overlap lets a pipeline start a partition's next append while the log
// is still storing the one before. A backend that ignores it gets one at a time.
package overlap

import (
	"context"

	"github.com/tabled/tabled/log"
)

// Turn is one append's place in a series.
type Turn struct {
	// Log is the log that the series is appended to.
	Log log.Log
	// Wait, unless nil, blocks until the append before this one is settled. The
	// batch may be stored only after it has returned nil.
	Wait func() error
	// Sent lets the next append start. A backend that calls it must honour that
	// append's Wait. It may be called more than once.
	Sent func()
}

type key struct{}

// With returns the context for the append that has turn.
func With(ctx context.Context, turn Turn) context.Context {
	return context.WithValue(ctx, key{}, turn)
}

// Of returns the turn of an append to lg, which must be comparable, or the zero
// Turn. An append through a wrapper has none, since the wrapper may send the next
// batch somewhere that would not wait.
func Of(ctx context.Context, lg log.Log) Turn {
	if turn, _ := ctx.Value(key{}).(Turn); turn.Log == lg {
		return turn
	}
	return Turn{}
}
