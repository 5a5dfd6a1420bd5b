package statestore_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/tabled/tabled/log"
	memlog "github.com/tabled/tabled/log/memory"
	"github.com/tabled/tabled/statestore"
	"github.com/tabled/tabled/table"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// exampleLog returns an empty log in memory.
func exampleLog() log.Log { return must(memlog.New(log.CreateOptions{})) }

// exampleStore returns an empty store, and the function that closes it.
func exampleStore() (*statestore.Store, func()) {
	local, cluster := exampleLog(), exampleLog()
	states := must(statestore.Open(context.Background(), statestore.Config{Local: local, Cluster: cluster}))
	return states, func() { _, _, _ = states.Close(), local.Close(), cluster.Close() }
}

func ExampleOpen() {
	ctx := context.Background()
	lg := exampleLog() // from kafka.Open, pulsar.Open, embedded.Open or memory.New
	defer lg.Close()
	states, err := statestore.Open(ctx, statestore.Config{Cluster: lg})
	if err != nil {
		panic(err)
	}
	defer states.Close()

	cdc := states.Component("orders-cdc")
	fmt.Println(must(cdc.Get(ctx, statestore.Cluster)).Version == statestore.Unset)
	must(cdc.Set(ctx, statestore.Cluster, map[string]string{"cursor": "17"}))
	fmt.Println(cdc.Get(ctx, statestore.Cluster))
	// Output:
	// true
	// {0 map[cursor:17]} <nil>
}

func ExampleComponent_Patch() {
	ctx := context.Background()
	states, done := exampleStore()
	defer done()

	cdc := states.Component("orders-cdc")
	must(cdc.Set(ctx, statestore.Cluster, map[string]string{"orders": "16", "items": "4", "old": "9"}))
	must(cdc.Patch(ctx, statestore.Cluster, statestore.Patch{"orders": new("17"), "old": nil}))
	fmt.Println(cdc.Get(ctx, statestore.Cluster))
	// Output: {1 map[items:4 orders:17]} <nil>
}

// A worker that passes the version of its own last write is fenced off once
// another has taken over.
func ExampleComponent_PatchIf() {
	ctx := context.Background()
	states, done := exampleStore()
	defer done()
	cdc := states.Component("orders-cdc")

	version := must(cdc.Patch(ctx, statestore.Cluster, statestore.Patch{"owner": new("a")}))
	version = must(cdc.PatchIf(ctx, statestore.Cluster, version, statestore.Patch{"cursor": new("17")}))

	must(cdc.Patch(ctx, statestore.Cluster, statestore.Patch{"owner": new("b")}))

	_, err := cdc.PatchIf(ctx, statestore.Cluster, version, statestore.Patch{"cursor": new("18")})
	fmt.Println("a is fenced off:", errors.Is(err, table.ErrConflict))
	fmt.Println(must(cdc.Get(ctx, statestore.Cluster)).Values)
	// Output:
	// a is fenced off: true
	// map[cursor:17 owner:b]
}

func ExampleComponent_Replace() {
	ctx := context.Background()
	states, done := exampleStore()
	defer done()

	for _, node := range []string{"a", "b"} {
		_, err := states.Component("migration").Replace(ctx, statestore.Cluster, statestore.Unset, map[string]string{"owner": node})
		fmt.Println(node, "lost:", errors.Is(err, table.ErrConflict))
	}
	// Output:
	// a lost: false
	// b lost: true
}

func ExampleSession() {
	ctx := context.Background()
	states, done := exampleStore()
	defer done()

	tailer := states.Component("tailer")
	session := tailer.Begin(statestore.SessionOptions{})
	if err := session.Patch(ctx, statestore.Local, statestore.Patch{"app.log": new("4096")}); err != nil {
		panic(err)
	}
	fmt.Println("inside:", must(session.Get(ctx, statestore.Local)).Values)
	fmt.Println("outside:", must(tailer.Get(ctx, statestore.Local)).Values)
	if err := session.Commit(ctx); err != nil {
		panic(err)
	}
	fmt.Println("committed:", must(tailer.Get(ctx, statestore.Local)).Values)
	// Output:
	// inside: map[app.log:4096]
	// outside: map[]
	// committed: map[app.log:4096]
}

func ExampleStore_Events() {
	ctx := context.Background()
	lg := exampleLog()
	defer lg.Close()

	var states *statestore.Store
	var synced log.Position
	backUp := func(ctx context.Context, c statestore.Commit) {
		for done := c.Outcome != table.Stored; !done; {
			page := must(states.Events(ctx, c.Scope, synced, c.ID, 100))
			for _, e := range page.Events {
				if e.Kind == statestore.Committed {
					fmt.Println(e.Component, "is at version", e.Version)
				} else {
					fmt.Println(e.Kind, e.Key)
				}
			}
			synced, done = page.Next, page.Done
		}
	}
	states = must(statestore.Open(ctx, statestore.Config{Cluster: lg, AfterCommit: []func(context.Context, statestore.Commit){backUp}}))
	defer states.Close()

	cdc := states.Component("orders-cdc")
	must(cdc.Set(ctx, statestore.Cluster, map[string]string{"orders": "16"}))
	must(cdc.Set(ctx, statestore.Cluster, map[string]string{"items": "4"}))
	// Output:
	// key-set orders
	// orders-cdc is at version 0
	// key-set items
	// key-removed orders
	// orders-cdc is at version 1
}
