package statestore_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/statestore"
	"github.com/tabled/tabled/table"
)

type (
	before = []func(context.Context, statestore.Commit) error
	after  = []func(context.Context, statestore.Commit)
)

func record(commits *[]statestore.Commit) after {
	return after{func(_ context.Context, c statestore.Commit) { *commits = append(*commits, c) }}
}

func wantCommits(t *testing.T, commits []statestore.Commit, want ...string) {
	t.Helper()
	var got []string
	for _, c := range commits {
		got = append(got, fmt.Sprintf("%s %s %s %d", c.Scope, c.Op, c.Outcome, c.Version))
		if table.OutcomeOf(c.Err) != c.Outcome {
			t.Errorf("outcome %s comes with error %v", c.Outcome, c.Err)
		}
	}
	if !slices.Equal(got, want) {
		t.Fatalf("listeners heard %q, want %q", got, want)
	}
}

func TestListeners(t *testing.T) {
	eachBackend(t, func(t *testing.T, cfg statestore.Config) {
		var commits []statestore.Commit
		errForbidden := errors.New("forbidden")
		cfg.AfterCommit = record(&commits)
		cfg.BeforeCommit = before{
			func(_ context.Context, c statestore.Commit) error {
				if _, named := c.Patch["forbidden"]; named {
					return errForbidden
				}
				if c.Params.Set("user", "other") == nil {
					t.Error("a seeded parameter was set again")
				}
				return c.Params.Set("first", string(c.Outcome))
			},
			func(_ context.Context, c statestore.Commit) error {
				first, _ := c.Params.Get("first")
				return c.Params.Set("second", first)
			},
		}
		ctx, c := table.WithParams(t.Context(), values{"user": "u"}), open(t, cfg).Component("c")
		check(t, c.Remove(ctx, cluster))
		must(c.Patch(ctx, cluster, patch{}))
		must(c.Set(ctx, cluster, values{"a": "1"}))
		wantErr(t, errOf(c.Patch(ctx, cluster, patch{"forbidden": new("1")})), errForbidden)
		wantErr(t, errOf(c.Replace(ctx, cluster, 7, nil)), table.ErrConflict)
		wantState(t, c, cluster, 0, values{"a": "1"})
		check(t, c.Remove(ctx, cluster))

		wantCommits(t, commits, "cluster set stored 0", "cluster patch failed -1", "cluster set failed -1", "cluster remove stored -1")
		if got := commits[0].Params.All(); !maps.Equal(got, values{"user": "u", "first": "pending", "second": "pending"}) {
			t.Errorf("parameters = %v", got)
		}
		if got := commits[1].Params.All(); len(got) != 1 || !errors.As(commits[1].Err, new(*table.VetoError)) {
			t.Errorf("after a veto, parameters = %v and error = %v", got, commits[1].Err)
		}
		if commits[0].Position.IsZero() != (cfg.Cluster == nil) {
			t.Errorf("position = %v", commits[0].Position)
		}
	})
}

func TestListenersRunOnceHoweverOftenAWriteIsTried(t *testing.T) {
	ctx, lg, calls := t.Context(), newLog(t, 1), 0
	var commits []statestore.Commit
	count := before{func(context.Context, statestore.Commit) error { calls++; return nil }}
	c := open(t, statestore.Config{Cluster: lg, BeforeCommit: count, AfterCommit: record(&commits)}).Component("c")
	rival := open(t, statestore.Config{Cluster: lg}).Component("c")
	must(rival.Clear(ctx, cluster))
	lg.beforeNextAppend(func() { must(rival.Clear(ctx, cluster)) })
	must(c.Patch(ctx, cluster, patch{"a": new("1")}))
	wantCommits(t, commits, "cluster patch stored 2")
	if calls != 1 {
		t.Errorf("the listener before the commit ran %d times", calls)
	}
}

func TestListenersMayCallTheStore(t *testing.T) {
	var c *statestore.Component
	c = open(t, statestore.Config{
		Cluster: newLog(t, 1),
		BeforeCommit: before{func(ctx context.Context, commit statestore.Commit) (err error) {
			if commit.Op == statestore.OpPatch {
				_, err = c.Set(ctx, cluster, values{"before": "1"})
			}
			return err
		}},
		AfterCommit: after{func(ctx context.Context, commit statestore.Commit) {
			if commit.Op == statestore.OpPatch {
				wantState(t, c, cluster, commit.Version, values{"before": "1", "a": "1"})
				must(c.Clear(ctx, cluster))
			}
		}},
	}).Component("c")
	must(c.Patch(t.Context(), cluster, patch{"a": new("1")}))
	wantState(t, c, cluster, 2, nil)
}

func TestEventsComeInPagesWithNoSilentGap(t *testing.T) {
	ctx, lg := t.Context(), newLog(t, 1)
	var commits []statestore.Commit
	s := open(t, statestore.Config{Cluster: lg, AfterCommit: record(&commits)})
	c := s.Component("a/b")
	must(c.Set(ctx, cluster, values{"x": "1", "y/": ""}))
	must(c.Patch(ctx, cluster, patch{"x": nil, "z": new("2")}))
	check(t, c.Remove(ctx, cluster))
	must(c.Clear(ctx, cluster))

	read := func(from log.Position, through log.EventID) (events []string, _ error) {
		var last log.EventID
		for page := (statestore.EventPage{Next: from}); !page.Done; {
			var err error
			if page, err = s.Events(ctx, cluster, page.Next, through, 2); err != nil {
				return events, err
			}
			if len(page.Events) > 2 {
				t.Errorf("a page has %d events", len(page.Events))
			}
			for _, e := range page.Events {
				events, last = append(events, fmt.Sprintf("%s %s %s=%s %d", e.Kind, e.Component, e.Key, e.Value, e.Version)), e.ID
			}
		}
		if last != through {
			t.Errorf("the last event is %v, want %v", last, through)
		}
		return events, nil
	}
	want := []string{
		"key-set a/b x=1 0", "key-set a/b y/= 0", "committed a/b = 0",
		"key-set a/b z=2 0", "key-removed a/b x= 0", "committed a/b = 1",
		"key-removed a/b y/= 0", "key-removed a/b z= 0", "committed a/b = -1",
	}
	if got := must(read(log.Position{}, commits[2].ID)); !slices.Equal(got, want) {
		t.Errorf("events = %q, want %q", got, want)
	}
	if got := must(read(commits[0].ID.Position(), commits[1].ID)); !slices.Equal(got, want[3:6]) {
		t.Errorf("events = %q, want %q", got, want[3:6])
	}
	check(t, lg.Compact(ctx))
	wantErr(t, errOf(read(commits[0].Position, commits[3].ID)), table.ErrCompacted)
}
