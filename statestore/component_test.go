package statestore_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/statestore"
	"github.com/tabled/tabled/table"
)

func TestEdgesOfAPatch(t *testing.T) {
	eachBackend(t, func(t *testing.T, cfg statestore.Config) {
		ctx, c := t.Context(), open(t, cfg).Component("c")
		wantErr(t, errOf(c.Patch(ctx, cluster, nil)), log.ErrRefused)
		if version := must(c.Patch(ctx, cluster, patch{})); version != unset {
			t.Errorf("an empty patch of unset state gave version %d", version)
		}
		wantState(t, c, cluster, unset, nil)
		must(c.Patch(ctx, cluster, patch{"absent": nil}))
		wantState(t, c, cluster, 0, nil)
		must(c.PatchIf(ctx, cluster, 0, patch{"a": new("")}))
		if version := must(c.PatchIf(ctx, cluster, 1, patch{})); version != 1 {
			t.Errorf("an empty patch gave version %d, want 1", version)
		}
		for _, p := range []patch{{}, {"a": nil}} {
			_, err := c.PatchIf(ctx, cluster, 0, p)
			if e, ok := errors.AsType[*statestore.ConflictError](err); !ok || *e != (statestore.ConflictError{Component: "c", Want: 0, Found: 1}) {
				t.Errorf("PatchIf(0, %v) = %v, want a conflict with version 1", p, err)
			}
		}
		wantState(t, c, cluster, 1, values{"a": ""})
	})
}

func TestRemove(t *testing.T) {
	eachBackend(t, func(t *testing.T, cfg statestore.Config) {
		ctx, s := t.Context(), open(t, cfg)
		c := s.Component("c")
		check(t, c.Remove(ctx, cluster))
		check(t, c.RemoveIf(ctx, cluster, unset))
		wantErr(t, c.RemoveIf(ctx, cluster, 0), table.ErrConflict)
		for _, name := range []string{"z", "c", "é", "a"} {
			must(s.Component(name).Set(ctx, cluster, values{"old": "1"}))
		}
		wantErr(t, c.RemoveIf(ctx, cluster, unset), table.ErrConflict)
		check(t, c.Remove(ctx, cluster))
		wantState(t, c, cluster, unset, nil)
		if got := must(s.Components(ctx, cluster)); !slices.Equal(got, []string{"a", "z", "é"}) {
			t.Errorf("Components = %q", got)
		}
		must(c.Patch(ctx, cluster, patch{"new": new("1")}))
		wantErr(t, errOf(c.Replace(ctx, cluster, 0, nil)), table.ErrConflict)
		wantState(t, c, cluster, 1, values{"new": "1"})
	})
}

func TestTheLimitAppliesAfterThePatch(t *testing.T) {
	eachBackend(t, func(t *testing.T, cfg statestore.Config) {
		cfg.MaxBytes = 1000
		ctx, c, big := t.Context(), open(t, cfg).Component("c"), strings.Repeat("x", 600)
		must(c.Patch(ctx, cluster, patch{"a": &big}))
		_, err := c.Patch(ctx, cluster, patch{"b": &big})
		if e, ok := errors.AsType[*statestore.TooLargeError](err); !ok || e.Limit != 1000 || e.Size <= 1200 {
			t.Fatalf("got %v, want a TooLargeError for both keys", err)
		}
		wantErr(t, errOf(c.Set(ctx, cluster, values{"a": big, "b": big})), log.ErrTooLarge)
		wantState(t, c, cluster, 0, values{"a": big})
		must(c.Patch(ctx, cluster, patch{"a": nil, "b": &big}))
		must(c.Patch(ctx, cluster, patch{"b": new(big + "x")}))
		wantState(t, c, cluster, 2, values{"b": big + "x"})
	})
}

func TestCallersOwnTheirMaps(t *testing.T) {
	eachBackend(t, func(t *testing.T, cfg statestore.Config) {
		ctx, c, mine := t.Context(), open(t, cfg).Component("c"), values{"a": "1"}
		must(c.Set(ctx, cluster, mine))
		mine["a"] = "2"
		must(c.Get(ctx, cluster)).Values["a"] = "3"
		wantState(t, c, cluster, 0, values{"a": "1"})
	})
}

// Each racer has a store of its own, as a process would, and all start on a log
// that is still empty.
func TestRacersFromUnset(t *testing.T) {
	eachBackend(t, func(t *testing.T, cfg statestore.Config) {
		const n, rounds = 4, 10
		var stores [n]*statestore.Store
		for i := range stores {
			stores[i] = open(t, cfg)
		}
		var racers sync.WaitGroup
		winners, want := make(chan string, n), values{}
		for i, s := range stores {
			me := fmt.Sprint(i)
			for round := range rounds {
				want[fmt.Sprint(me, "-", round)] = me
			}
			racers.Go(func() {
				if _, err := s.Component("replaced").Replace(t.Context(), cluster, unset, values{me: me}); err == nil {
					winners <- me
				} else if !errors.Is(err, table.ErrConflict) {
					t.Error(err)
				}
				for round := range rounds {
					if _, err := s.Component("patched").Patch(t.Context(), cluster, patch{fmt.Sprint(me, "-", round): &me}); err != nil {
						t.Error(err)
					}
				}
			})
		}
		racers.Wait()
		if len(winners) != 1 {
			t.Fatalf("%d replaces won, want 1", len(winners))
		}
		winner := <-winners
		for _, s := range stores {
			wantState(t, s.Component("replaced"), cluster, 0, values{winner: winner})
			wantState(t, s.Component("patched"), cluster, n*rounds-1, want)
		}
	})
}

func TestNoScopeStandsInForAnother(t *testing.T) {
	ctx, lg := t.Context(), newLog(t, 1)
	s := open(t, statestore.Config{Local: lg})
	for _, scope := range []statestore.Scope{cluster, "", "Local"} {
		wantErr(t, errOf(s.Component("c").Get(ctx, scope)), statestore.ErrNoScope)
		wantErr(t, errOf(s.Component("c").Patch(ctx, scope, patch{})), statestore.ErrNoScope)
		wantErr(t, s.Component("c").Begin(statestore.SessionOptions{}).Clear(ctx, scope), statestore.ErrNoScope)
		wantErr(t, errOf(s.Components(ctx, scope)), statestore.ErrNoScope)
	}
	if n := lg.records.Load(); n != 0 {
		t.Errorf("the local log got %d records", n)
	}
}

func TestBadConfigs(t *testing.T) {
	lg := newLog(t, 1)
	for want, cfg := range map[string]statestore.Config{
		"at least one scope":        {},
		"both a log and a provider": {Local: lg, LocalProvider: newMemory()},
		"a log of its own":          {Local: lg, Cluster: lg},
		"MaxBytes":                  {Local: lg, MaxBytes: -1},
	} {
		if _, err := statestore.Open(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want one with %q", err, want)
		}
	}
}

func TestCallsAfterClose(t *testing.T) {
	eachBackend(t, func(t *testing.T, cfg statestore.Config) {
		ctx, s := t.Context(), open(t, cfg)
		session := s.Component("c").Begin(statestore.SessionOptions{})
		check(t, session.Clear(ctx, cluster))
		check(t, s.Close())
		wantErr(t, errOf(s.Component("c").Get(ctx, cluster)), log.ErrClosed)
		wantErr(t, errOf(s.Component("c").Clear(ctx, cluster)), log.ErrClosed)
		wantErr(t, session.Commit(ctx), log.ErrClosed)
	})
}
