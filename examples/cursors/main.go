// Cursors keeps a connector's cursors, one for each source table, as component
// state. Workers patch their own cursor at once, and none is lost.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/tabled/tabled/log/embedded"
	"github.com/tabled/tabled/statestore"
	"github.com/tabled/tabled/table"
)

func main() {
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "cursors:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	dir, err := os.MkdirTemp("", "tabled-cursors-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	// With kafka.Open or pulsar.Open, the workers could be on several machines.
	lg, err := embedded.Open(ctx, embedded.Config{Dir: dir})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lg.Close()) }()
	states, err := statestore.Open(ctx, statestore.Config{Cluster: lg})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, states.Close()) }()
	connector := states.Component("shop-cdc")

	var workers errgroup.Group
	for _, source := range []string{"customers", "orders", "staging"} {
		workers.Go(func() error {
			for row := 100; row <= 300; row += 100 {
				if _, err := connector.Patch(ctx, statestore.Cluster, statestore.Patch{source: new(strconv.Itoa(row))}); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := workers.Wait(); err != nil {
		return err
	}

	// A session commits only if nobody has written since it read.
	session := connector.Begin(statestore.SessionOptions{})
	if err := session.Patch(ctx, statestore.Cluster, statestore.Patch{"orders": new("0")}); err != nil {
		return err
	}
	if _, err := connector.Patch(ctx, statestore.Cluster, statestore.Patch{"staging": nil}); err != nil {
		return err
	}
	if err := session.Commit(ctx); errors.Is(err, table.ErrConflict) {
		fmt.Println("the rewind lost to a later write")
	} else if err != nil {
		return err
	}

	state, err := connector.Get(ctx, statestore.Cluster)
	if err != nil {
		return err
	}
	fmt.Println("version", state.Version, state.Values)
	return nil
}
