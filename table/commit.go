package table

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/tabled/tabled/internal/seed"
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
func WithParams(ctx context.Context, params map[string]string) context.Context {
	return seed.With(ctx, params)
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

// newCommits makes a commit of each partition's records, in partition order.
func (w *Writer[V]) newCommits(ctx context.Context, batches map[int][]log.Record) []Commit {
	commits := make([]Commit, 0, len(batches))
	for _, partition := range slices.Sorted(maps.Keys(batches)) {
		commits = append(commits, Commit{Partition: partition, Records: batches[partition], Params: seed.Into(ctx, new(Params)), Outcome: Pending})
	}
	return commits
}

// commit runs the listeners around store, which settles each commit. A veto of
// one commit fails them all, and store is then not called.
func (w *Writer[V]) commit(ctx context.Context, commits []Commit, store func()) {
	if veto := w.beforeCommit(ctx, commits); veto != nil {
		for i := range commits {
			commits[i].settle(veto)
		}
	} else {
		store()
	}
	for _, c := range commits {
		for _, listener := range w.opts.AfterCommit {
			listener(ctx, c)
		}
	}
}

func (w *Writer[V]) beforeCommit(ctx context.Context, commits []Commit) error {
	for _, c := range commits {
		for _, listener := range w.opts.BeforeCommit {
			if err := listener(ctx, c); err != nil {
				return &VetoError{err}
			}
		}
	}
	return nil
}

func (c *Commit) settle(err error) { c.Outcome, c.Err = OutcomeOf(err), err }
