package compat

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/embedded"
	"github.com/tabled/tabled/statestore"
	"github.com/tabled/tabled/table"
)

const scope = statestore.Cluster

func openStates(t *testing.T, lg log.Log) *statestore.Store {
	t.Helper()
	states, err := statestore.Open(t.Context(), statestore.Config{Cluster: lg})
	must(t, err)
	t.Cleanup(func() { must(t, states.Close()) })
	return states
}

// frozenStates is a log of two partitions, compacted halfway through its writes.
func frozenStates(t *testing.T) string {
	return Dir(t, "state-1", func(dir string) {
		ctx, lg := t.Context(), openLog(t, embedded.Config{Dir: dir, IfMissing: log.CreateOptions{Partitions: 2, TombstoneRetention: century}})
		states := openStates(t, lg)
		for _, name := range []string{"orders", "cleared", "removed", "a/b %\xff"} {
			_, err := states.Component(name).Set(ctx, scope, map[string]string{"cursor": "16", "old": "x", "": "", "k/:\xff": "\x00\xff"})
			must(t, err)
		}
		must(t, states.Component("removed").Remove(ctx, scope))
		must(t, lg.Compact(ctx))
		_, err := states.Component("orders").Patch(ctx, scope, statestore.Patch{"cursor": new("17"), "old": nil})
		must(t, err)
		_, err = states.Component("cleared").Clear(ctx, scope)
		must(t, errors.Join(err, states.Close(), lg.Close()))
	})
}

func TestFrozenState(t *testing.T) {
	ctx, lg := t.Context(), openLog(t, embedded.Config{Dir: frozenStates(t), MustExist: true})
	states := openStates(t, lg)
	names, err := states.Components(ctx, scope)
	must(t, err)
	var text strings.Builder
	for _, name := range append(names, "removed") {
		c := states.Component(name)
		state, err := c.Get(ctx, scope)
		must(t, err)
		next, err := c.PatchIf(ctx, scope, state.Version, statestore.Patch{"cursor": new("18")})
		must(t, err)
		fmt.Fprintf(&text, "%q has version %d and %q; the next write makes version %d\n", name, state.Version, state.Values, next)
	}
	// Older processes share the log, so what is written, and where, is frozen too.
	for _, row := range collect(t, openView(t, lg, table.Options{}).Scan(ctx, table.Range{})) {
		fmt.Fprintf(&text, "then partition %d has %q = %q\n", row.Version.Partition, row.Key, row.Value)
	}
	Expect(t, "state-1.txt", text.String())
}

func TestFrozenNewerStateIsRefused(t *testing.T) {
	for _, key := range []string{"tabled-state", "orders/"} {
		t.Run(key, func(t *testing.T) {
			dir := frozenStates(t)
			ctx, lg := t.Context(), openLog(t, embedded.Config{Dir: dir})
			row, _, err := openView(t, lg, table.Options{}).Row(key)
			must(t, err)
			appendTo(t, lg, row.Version.Partition, key+`={"format":2,"version":"other"}`)
			Untouched(t, dir, func() {
				states, err := statestore.Open(ctx, statestore.Config{Cluster: lg})
				if err != nil {
					wantNewer(t, err)
					return
				}
				defer states.Close()
				c := states.Component("orders")
				_, err = c.Get(ctx, scope)
				wantNewer(t, err)
				_, err = c.Clear(ctx, scope)
				wantNewer(t, err)
				wantNewer(t, c.Remove(ctx, scope))
			})
		})
	}
}
