package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"

	"github.com/tabled/tabled/internal/engine/write"

	"github.com/tabled/tabled/internal/engine/params"
	"github.com/tabled/tabled/log"
)

// Outcome is what became of a write.
type Outcome string

// The outcomes of a write.
const (
	// Pending is what listeners see before the commit.
	Pending Outcome = "pending"
	// Stored means that the log has the write.
	Stored Outcome = "stored"
	// Failed means that the write was vetoed, refused, in conflict or not sent.
	Failed Outcome = "failed"
	// Unknown means that the write may or may not be in the log.
	Unknown Outcome = "unknown"
)

// OutcomeOf returns the outcome that a write's error stands for.
func OutcomeOf(err error) Outcome {
	switch {
	case err == nil:
		return Stored
	case errors.Is(err, log.ErrUnknownOutcome):
		return Unknown
	}
	return Failed
}

// Commit is one batch, as a writer's listeners see it. A patch over several
// partitions is one commit in each.
type Commit struct {
	Partition int
	// Records are lent for the call, and must not be changed.
	Records []log.Record
	// Params pass from the caller to each listener in turn. They are not stored.
	Params  *Params
	Outcome Outcome
	// Err is why the outcome is [Failed] or [Unknown].
	Err error
	// ID is the event ID of the batch's last record, if it is [Stored].
	ID log.EventID
	// Position is the position after the batch, if it is [Stored].
	Position log.Position
}

// Params are named texts that accompany a commit. Each can be set once. They are
// safe for concurrent use, and the zero value is empty.
type Params struct {
	mu     sync.Mutex
	values map[string]string
}

// WithParams returns a context that seeds the parameters of each commit made
// under it. They replace any that ctx has.
func WithParams(ctx context.Context, values map[string]string) context.Context {
	return params.With(ctx, values)
}

// Get returns a parameter, and whether it is set.
func (p *Params) Get(name string) (string, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	value, ok := p.values[name]
	return value, ok
}

// Set adds a parameter. It fails if the name is set already.
func (p *Params) Set(name, value string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, set := p.values[name]; set {
		return fmt.Errorf("the parameter %q is set already, and can be set only once", name)
	}
	if p.values == nil {
		p.values = map[string]string{}
	}
	p.values[name] = value
	return nil
}

// All returns a copy of the parameters.
func (p *Params) All() map[string]string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.values)
}

// commitListeners are those of [WriterOptions].
type commitListeners struct {
	before []func(context.Context, Commit) error
	after  []func(context.Context, Commit)
}

// forEngine returns nil if there are none. With catch, a panic fails the batch, for
// where no caller could recover from it.
func (l commitListeners) forEngine(catch bool) write.Listeners {
	if len(l.before)+len(l.after) == 0 {
		return nil
	}
	return func(ctx context.Context, batches []write.Batch, store func()) {
		commits := make([]Commit, len(batches))
		for i, b := range batches {
			commits[i] = Commit{Partition: b.Partition, Records: b.Records, Params: params.Into(ctx, new(Params)), Outcome: Pending}
		}
		if catch {
			defer func() {
				if cause, b := recover(), &batches[0]; cause != nil && commits[0].Outcome == Pending {
					b.Err = &VetoError{fmt.Errorf("it panicked: %v", cause)}
				} else if cause != nil {
					b.Err = errors.Join(b.Err, fmt.Errorf("%w: a listener panicked after a commit: %v", log.ErrUnknownOutcome, cause))
				}
			}()
		}
		veto := l.callBefore(ctx, commits)
		if veto == nil {
			store()
		}
		for i := range batches {
			b, c := &batches[i], &commits[i]
			b.Err = cmp.Or(veto, b.Err)
			c.Outcome, c.Err, c.ID, c.Position = OutcomeOf(b.Err), b.Err, b.ID, b.Position
		}
		if endTurn, ok := ctx.Value(endTurnKey{}).(func()); ok {
			endTurn()
		}
		for _, c := range commits {
			for _, listener := range l.after {
				listener(ctx, c)
			}
		}
	}
}

// callBefore returns the first veto, which fails every commit.
func (l commitListeners) callBefore(ctx context.Context, commits []Commit) error {
	for _, c := range commits {
		for _, listener := range l.before {
			if err := listener(ctx, c); err != nil {
				return &VetoError{err}
			}
		}
	}
	return nil
}
