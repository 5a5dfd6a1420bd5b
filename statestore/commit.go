package statestore

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/tabled/tabled/internal/engine/params"
	"github.com/tabled/tabled/internal/logio/backoff"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// Op is a kind of write.
type Op string

// The kinds of write.
const (
	// OpSet is a set, a replace or a clear.
	OpSet Op = "set"
	// OpPatch is a patch.
	OpPatch Op = "patch"
	// OpRemove is the removal of a component's state.
	OpRemove Op = "remove"
)

// Commit is one write, as listeners see it. A session makes one in each scope
// that it wrote.
type Commit struct {
	Scope     Scope
	Component string
	Op        Op
	// Values are those of an [OpSet], and Patch is that of an [OpPatch]. They
	// are lent for the call, and must not be changed.
	Values map[string]string
	Patch  Patch
	// Params pass to each listener in turn. [table.WithParams] seeds them.
	Params  *table.Params
	Outcome table.Outcome
	// Err is why the outcome is [table.Failed] or [table.Unknown].
	Err error
	// Version is the state's new version if the write is [table.Stored], and
	// otherwise [Unset].
	Version int64
	// ID names the write's last event and Position is the place after it, if the
	// write is stored in a log. A provider has no events, and Position is zero.
	ID       log.EventID
	Position log.Position
}

// write is a change that is yet to be stored.
type write struct {
	backend   backend
	scope     Scope
	component string
	op        Op
	values    map[string]string
	patch     Patch
	want      *int64 // the expected version; nil takes any
}

// receipt tells what a stored write became.
type receipt struct {
	version  int64
	id       log.EventID
	position log.Position
}

// check returns a conflict if the write expects another version.
func (w *write) check(version int64) error {
	if w.want != nil && *w.want != version {
		return &ConflictError{Component: w.component, Want: *w.want, Found: version}
	}
	return nil
}

// commit stores writes in order, up to the first that fails, with the listeners
// around them all.
func (s *Store) commit(ctx context.Context, writes ...*write) []Commit {
	commits := make([]Commit, len(writes))
	for i, w := range writes {
		commits[i] = Commit{
			Scope: w.scope, Component: w.component, Op: w.op, Values: w.values, Patch: w.patch,
			Params: params.Into(ctx, new(table.Params)), Outcome: table.Pending, Version: Unset,
		}
	}
	err := s.beforeCommit(ctx, commits)
	if err == nil {
		err = checkVersions(ctx, writes[1:])
	}
	for i, w := range writes {
		c := &commits[i]
		if err == nil {
			var r receipt
			if r, err = w.backend.apply(ctx, w); err == nil {
				c.Version, c.ID, c.Position = r.version, r.id, r.position
			}
		} else if errors.Is(err, log.ErrUnknownOutcome) {
			err = errNotTried
		}
		c.Outcome, c.Err = table.OutcomeOf(err), err
	}
	for _, c := range commits {
		for _, listener := range s.after {
			listener(ctx, c)
		}
	}
	return commits
}

var errNotTried = errors.New("the write was not tried, since an earlier step of its commit has no known outcome")

func (s *Store) beforeCommit(ctx context.Context, commits []Commit) error {
	for _, c := range commits {
		for _, listener := range s.before {
			if err := listener(ctx, c); err != nil {
				return &table.VetoError{Err: err}
			}
		}
	}
	return nil
}

// checkVersions finds the conflicts that writes have already, before an earlier write
// of their commit is stored in vain.
func checkVersions(ctx context.Context, writes []*write) error {
	for _, w := range writes {
		version, err := w.backend.version(ctx, w.component)
		if err == nil {
			err = w.check(version)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// lostRace reports that a write was surely not stored, as another came first.
func lostRace(err error) bool {
	return errors.Is(err, table.ErrConflict) && !errors.Is(err, log.ErrUnknownOutcome)
}

// retry calls attempt until it no longer asks for another, or ctx ends.
func retry(ctx context.Context, attempt func() (r receipt, again bool, err error)) (receipt, error) {
	delay := backoff.Backoff{Min: time.Millisecond, Max: 100 * time.Millisecond}
	for {
		r, again, err := attempt()
		if !again {
			return r, err
		}
		if err := backoff.Sleep(ctx, rand.N(delay.Next())); err != nil {
			return receipt{}, fmt.Errorf("other writers kept coming first: %w", err)
		}
	}
}
