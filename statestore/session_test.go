package statestore_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/statestore"
	"github.com/tabled/tabled/table"
)

func TestASessionCachesItsWrites(t *testing.T) {
	eachBackend(t, func(t *testing.T, cfg statestore.Config) {
		cfg.MaxBytes = 1000
		ctx, c := t.Context(), open(t, cfg).Component("c")
		must(c.Set(ctx, cluster, values{"a": "0", "b": "0"}))
		s := c.Begin(statestore.SessionOptions{})
		check(t, s.Clear(ctx, cluster))
		wantState(t, s, cluster, 1, nil)
		s.Rollback()
		check(t, s.Patch(ctx, cluster, patch{}))
		check(t, s.Commit(ctx))
		wantState(t, c, cluster, 0, values{"a": "0", "b": "0"})

		value := "1"
		check(t, s.Patch(ctx, cluster, patch{"a": nil, "c": &value, "d": &value}))
		value = "changed later"
		check(t, s.Patch(ctx, cluster, patch{"d": nil, "e": new("")}))
		wantErr(t, s.Patch(ctx, cluster, nil), log.ErrRefused)
		wantErr(t, s.Patch(ctx, cluster, patch{"f": new(strings.Repeat("x", 1000))}), log.ErrTooLarge)
		wantErr(t, s.Set(ctx, cluster, values{"f": strings.Repeat("x", 1000)}), log.ErrTooLarge)
		wantState(t, s, cluster, 2, values{"b": "0", "c": "1", "e": ""})
		wantState(t, c, cluster, 0, values{"a": "0", "b": "0"})
		check(t, s.Commit(ctx))
		wantState(t, c, cluster, 1, values{"b": "0", "c": "1", "e": ""})

		check(t, s.Replace(ctx, cluster, 1, values{"x": "1"}))
		wantErr(t, s.Replace(ctx, cluster, 1, nil), table.ErrConflict)
		check(t, s.Patch(ctx, cluster, patch{"y": new("1")}))
		check(t, s.Commit(ctx))
		wantState(t, c, cluster, 2, values{"x": "1", "y": "1"})
	})
}

func TestASessionCommitsOnlyOnTheLatestState(t *testing.T) {
	eachBackend(t, func(t *testing.T, cfg statestore.Config) {
		ctx, c := t.Context(), open(t, cfg).Component("c")
		s := c.Begin(statestore.SessionOptions{})
		// The first round starts from unset state.
		for _, writes := range []struct{ mine, theirs int }{{1, 1}, {1, 1}, {1, 2}, {2, 1}, {2, 2}} {
			seen := must(s.Get(ctx, cluster))
			for range writes.theirs {
				must(c.Set(ctx, cluster, values{"theirs": "1"}))
			}
			wantState(t, s, cluster, seen.Version, seen.Values)
			for range writes.mine {
				check(t, s.Patch(ctx, cluster, patch{"mine": new("1")}))
			}
			wantErr(t, s.Commit(ctx), table.ErrConflict)
			wantState(t, c, cluster, seen.Version+int64(writes.theirs), values{"theirs": "1"})
		}
	})
}

func TestOnlyPatchesAreRebased(t *testing.T) {
	eachBackend(t, func(t *testing.T, cfg statestore.Config) {
		ctx, c := t.Context(), open(t, cfg).Component("c")
		s := c.Begin(statestore.SessionOptions{Rebase: true})
		check(t, s.Patch(ctx, cluster, patch{"mine": new("1"), "gone": nil}))
		must(c.Set(ctx, cluster, values{"theirs": "1", "gone": "1"}))
		check(t, s.Commit(ctx))
		wantState(t, c, cluster, 1, values{"mine": "1", "theirs": "1"})

		check(t, s.Clear(ctx, cluster))
		check(t, s.Patch(ctx, cluster, patch{"mine": new("2")}))
		must(c.Set(ctx, cluster, values{"theirs": "2"}))
		wantErr(t, s.Commit(ctx), table.ErrConflict)
		wantState(t, c, cluster, 2, values{"theirs": "2"})
	})
}

func TestASessionInBothScopes(t *testing.T) {
	type fixture struct {
		cluster *spyLog
		rival   *statestore.Component
		veto    error
	}
	ctx, errVeto := t.Context(), errors.New("no")
	for name, tc := range map[string]struct {
		arrange    func(*fixture)
		err        error
		partial    bool
		heard      [2]string
		hasCluster bool
	}{
		"both are stored": {
			arrange: func(*fixture) {}, heard: [2]string{"stored 1", "stored 1"}, hasCluster: true,
		},
		"the local write is vetoed": {
			arrange: func(f *fixture) { f.veto = errVeto },
			err:     errVeto, heard: [2]string{"failed -1", "failed -1"},
		},
		"the local state has moved": {
			arrange: func(f *fixture) { must(f.rival.Clear(ctx, local)) },
			err:     table.ErrConflict, heard: [2]string{"failed -1", "failed -1"},
		},
		"the cluster state has moved": {
			arrange: func(f *fixture) { must(f.rival.Clear(ctx, cluster)) },
			err:     table.ErrConflict, heard: [2]string{"failed -1", "failed -1"},
		},
		"the cluster's outcome is unknown": {
			arrange: func(f *fixture) { f.cluster.loseAnswers() },
			err:     log.ErrUnknownOutcome, heard: [2]string{"unknown -1", "failed -1"}, hasCluster: true,
		},
		"the local state moves during the commit": {
			arrange: func(f *fixture) { f.cluster.beforeNextAppend(func() { must(f.rival.Clear(ctx, local)) }) },
			err:     log.ErrUnknownOutcome, partial: true, heard: [2]string{"stored 1", "failed -1"}, hasCluster: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := &fixture{cluster: newLog(t, 1)}
			cfg := statestore.Config{Local: newLog(t, 1), Cluster: f.cluster}
			f.rival = open(t, cfg).Component("c")
			must(f.rival.Clear(ctx, local))
			must(f.rival.Clear(ctx, cluster))
			var commits []statestore.Commit
			cfg.Dir, cfg.AfterCommit = t.TempDir(), record(&commits)
			cfg.BeforeCommit = before{func(_ context.Context, c statestore.Commit) error {
				if c.Scope == local {
					return f.veto
				}
				return nil
			}}
			s := open(t, cfg).Component("c").Begin(statestore.SessionOptions{})
			check(t, s.Set(ctx, local, values{"scope": "local"}))
			check(t, s.Set(ctx, cluster, values{"scope": "cluster"}))
			tc.arrange(f)

			err := s.Commit(ctx)
			wantErr(t, err, tc.err)
			partial, ok := errors.AsType[*statestore.PartialError](err)
			if ok != tc.partial || ok && (errors.Is(err, table.ErrConflict) || !errors.Is(partial.Err, table.ErrConflict)) {
				t.Errorf("got error %#v; want a partial one: %v", err, tc.partial)
			}
			wantCommits(t, commits, "cluster set "+tc.heard[0], "local set "+tc.heard[1])
			for scope, want := range map[statestore.Scope]bool{cluster: tc.hasCluster, local: err == nil} {
				if got := must(f.rival.Get(ctx, scope)).Values; (got["scope"] == string(scope)) != want {
					t.Errorf("the %s state is %v; want it written: %v", scope, got, want)
				}
			}
		})
	}
}
