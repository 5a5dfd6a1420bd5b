package statestore_test

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/embedded"
	"github.com/tabled/tabled/statestore"
	"github.com/tabled/tabled/table"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// exampleLog returns an empty log, and the function that removes it.
func exampleLog() (log.Log, func()) {
	dir := must(os.MkdirTemp("", "tabled-example-"))
	lg := must(embedded.Open(context.Background(), embedded.Config{Dir: dir}))
	return lg, func() { _, _ = lg.Close(), os.RemoveAll(dir) }
}

func ExampleComponent_Patch() {
	ctx := context.Background()
	lg, remove := exampleLog() // or kafka.Open, or pulsar.Open
	defer remove()
	states := must(statestore.Open(ctx, statestore.Config{Cluster: lg}))
	defer states.Close()

	cdc := states.Component("orders-cdc")
	must(cdc.Set(ctx, statestore.Cluster, map[string]string{"orders": "16", "items": "4", "old": "9"}))
	must(cdc.Patch(ctx, statestore.Cluster, statestore.Patch{"orders": new("17"), "old": nil}))
	fmt.Println(cdc.Get(ctx, statestore.Cluster))
	// Output: {1 map[items:4 orders:17]} <nil>
}

func ExampleComponent_Replace() {
	ctx := context.Background()
	lg, remove := exampleLog()
	defer remove()
	states := must(statestore.Open(ctx, statestore.Config{Cluster: lg}))
	defer states.Close()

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
	lg, remove := exampleLog()
	defer remove()
	states := must(statestore.Open(ctx, statestore.Config{Local: lg}))
	defer states.Close()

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
	lg, remove := exampleLog()
	defer remove()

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
