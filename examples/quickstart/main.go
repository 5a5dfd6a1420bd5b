// Quickstart patches a table, compacts it, opens a view and prints a live
// change. It uses the embedded log in a temporary directory, so it needs no broker.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/tabled/tabled/log/embedded"
	"github.com/tabled/tabled/table"
)

func main() {
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "quickstart:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	dir, err := os.MkdirTemp("", "tabled-quickstart-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	// kafka.Open gives a log too. Nothing below would change but the compaction.
	lg, err := embedded.Open(ctx, embedded.Config{Dir: filepath.Join(dir, "flags")})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lg.Close()) }()

	writer := table.NewWriter(lg, table.String(), table.WriterOptions{})
	for _, patch := range []table.Patch[string]{
		{Set: map[string]string{"theme": "light", "beta": "on", "banner": "sale"}},
		{Set: map[string]string{"theme": "dark"}, Delete: []string{"banner"}},
	} {
		if _, err := writer.Patch(ctx, patch); err != nil {
			return err
		}
	}
	if err := lg.Compact(ctx); err != nil {
		return err
	}

	flags, err := table.Open(ctx, lg, table.String(), table.Options{Dir: filepath.Join(dir, "view")})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, flags.Close()) }()
	fmt.Printf("wrote 5 records; %d are left after compaction\n", flags.Status().Records)

	for change, err := range flags.Watch(ctx, table.WatchOptions{}) {
		if err != nil {
			return err
		}
		switch change.Kind {
		case table.Existing:
			fmt.Printf("%s = %s\n", change.Key, change.Value)
		case table.CaughtUp:
			if _, err := writer.Put(ctx, "beta", "off"); err != nil {
				return err
			}
		default:
			fmt.Printf("live change: %s went from %s to %s\n", change.Key, change.Old, change.Value)
			return nil
		}
	}
	return nil
}
