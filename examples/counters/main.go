// Counters counts hits from many goroutines, and loses none.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/memory"
	"github.com/tabled/tabled/table"
)

func main() {
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "counters:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	lg, err := memory.New(log.CreateOptions{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lg.Close()) }()
	hits, err := table.Open(ctx, lg, table.Int64(), table.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, hits.Close()) }()
	w := table.NewWriter(lg, table.Int64(), table.WriterOptions{})

	// The updates of one key take turns in a process, and retry if another process wins.
	increment := func(n int64, _ bool) (int64, bool, error) { return n + 1, true, nil }
	var requests errgroup.Group
	for range 100 {
		requests.Go(func() error {
			_, err := w.Update(ctx, hits, "/home", increment)
			return err
		})
	}
	if err := requests.Wait(); err != nil {
		return err
	}

	var last table.Row[int64]
	if _, err := w.Update(ctx, hits, "/home", increment, table.Header("trace-id", []byte("4bf92f35")), table.Returning(&last)); err != nil {
		return err
	}
	fmt.Println(last.Key, "has", last.Value, "hits at version", last.Version, "after", w.Stats().Conflicts, "conflicts")
	return nil
}
