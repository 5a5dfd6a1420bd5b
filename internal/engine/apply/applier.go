// Package apply turns a log's records into a generation's rows.
//
// A [Mapping] makes a cell of each record. A [Load] sorts the cells of a whole log
// into a new generation, and a [Tail] then commits those of later batches. Whatever
// else follows from the rows, such as an index, is a [Stage].
//
// The package never reads the log and never retries: package follow decides that.
package apply

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/tabled/tabled/internal/engine/route"
	"github.com/tabled/tabled/internal/engine/store"
	"github.com/tabled/tabled/internal/logio"
)

// RowOverhead is about what a row costs in memory beyond its bytes, on its way to a listener.
const RowOverhead = 128

// Applier writes a view's generations. One goroutine uses it, unless a method says otherwise.
type Applier struct {
	Mapping Mapping
	Routing *route.Routing
	Stages  []Stage
	// Fingerprint stands for the options that decide what the stored rows are.
	Fingerprint  string
	AllowPartial bool
	MemoryBudget int
	// TakeBudget returns how much of that one load may use.
	TakeBudget func() (bytes int, giveBack func())
}

// Stage keeps something in step with the rows. Each of its functions may be nil.
type Stage struct {
	// Load is called before a loader takes its first row.
	Load func(*store.Loader)
	// Start is called once for each generation, before readers see one that was just
	// loaded, and before the first commit to one that an earlier run left. It may commit.
	Start func(ctx context.Context, g *store.Generation, loaded bool) error
	// Apply adds to a commit of changed rows. An error undoes the commit.
	Apply func(context.Context, *Commit) error
	// Committed is called after every commit, and cannot fail.
	Committed func(*Commit)
	// Due returns when Run should next be called, or the zero time for never. Run
	// gets a commit of its own, and is called only in a view that has caught up.
	Due func() time.Time
	Run func(context.Context, *Commit) error
	// Stop is called when the view ends, and stops what the stage has started.
	Stop func()
	// Restarts has Start called again after Run has failed.
	Restarts bool

	started *store.Generation // the one that Start was called for
}

// Stop ends the stages.
func (a *Applier) Stop() {
	for _, stage := range a.Stages {
		if stage.Stop != nil {
			stage.Stop()
		}
	}
}

func (a *Applier) startStages(ctx context.Context, g *store.Generation, loaded bool) error {
	for i := range a.Stages {
		if stage := &a.Stages[i]; stage.Start != nil && stage.started != g {
			if err := stage.Start(ctx, g, loaded); err != nil {
				return err
			}
			stage.started = g
		}
	}
	return nil
}

// Resume takes up a generation that an earlier run left, or returns why it cannot be
// used. It needs no log.
func (a *Applier) Resume(ctx context.Context, g *store.Generation) error {
	state := g.State()
	fingerprint, _ := store.SplitFingerprint(state.Fingerprint)
	switch {
	case g.Err() != nil:
		return g.Err()
	case fingerprint != a.Fingerprint:
		return errors.New("the view's options have changed")
	case state.Partial && !a.AllowPartial:
		return errors.New("the view was loaded from part of the log")
	case state.Stale:
		return errors.New("an earlier run found the view stale, and did not finish rebuilding it")
	case state.Format == 0 && state.Keyless > 0 && state.Rows+state.Tombstones == 0:
		return errors.New("the view does not say whether it is empty for want of keys")
	}
	a.Mapping.Fills.set(state.Position.LogID(), state.Keys.Fills)
	if err := g.Upgrade(ctx); err != nil {
		return err
	}
	return a.Routing.Relearn(ctx, g, cmp.Or(state.RoutedOver, logio.Partitions(state.Position)), a.Mapping.Map != nil)
}

// RebuildError means that a generation cannot be continued, and a load can replace it.
type RebuildError struct{ Cause error }

func (e *RebuildError) Error() string { return e.Cause.Error() }
func (e *RebuildError) Unwrap() error { return e.Cause }
