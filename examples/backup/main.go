// Backup copies a table's events to a backup, exactly up to each commit. A
// listener before the commit marks the writes that must be backed up at once,
// and one after it syncs up to the commit's event ID.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/embedded"
	"github.com/tabled/tabled/table"
)

func main() {
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "backup:", err)
		os.Exit(1)
	}
}

// backup prints each event once, in order.
type backup struct {
	view *table.View[string]
	next log.Position // a real backup stores this with its data
}

// syncThrough fails with table.ErrCompacted rather than leave an event out.
func (b *backup) syncThrough(ctx context.Context, id log.EventID) error {
	for {
		page, err := b.view.Events(ctx, b.next, id, 100)
		if err != nil {
			return err
		}
		for _, event := range page.Events {
			if event.Deleted {
				fmt.Printf("  %v drop %s\n", event.Version, event.Key)
			} else {
				fmt.Printf("  %v set %s to %s\n", event.Version, event.Key, event.Value)
			}
		}
		if b.next = page.Next; page.Done {
			return nil
		}
	}
}

func run(ctx context.Context) (err error) {
	dir, err := os.MkdirTemp("", "tabled-backup-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	lg, err := embedded.Open(ctx, embedded.Config{Dir: dir})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lg.Close()) }()
	catalog, err := table.Open(ctx, lg, table.String(), table.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, catalog.Close()) }()

	b := &backup{view: catalog}
	var syncErr error
	markDrops := func(_ context.Context, c table.Commit) error {
		for _, r := range c.Records {
			if r.Value == nil {
				return c.Params.Set("sync", "a drop")
			}
		}
		return nil
	}
	syncMarked := func(ctx context.Context, c table.Commit) {
		if why, marked := c.Params.Get("sync"); marked && c.Outcome == table.Stored {
			user, _ := c.Params.Get("user")
			fmt.Printf("%s by %s: sync through %v\n", why, user, c.ID)
			syncErr = errors.Join(syncErr, b.syncThrough(ctx, c.ID))
		}
	}
	writer := table.NewWriter(lg, table.String(), table.WriterOptions{
		BeforeCommit: []func(context.Context, table.Commit) error{markDrops},
		AfterCommit:  []func(context.Context, table.Commit){syncMarked},
	})

	ctx = table.WithParams(ctx, map[string]string{"user": "etl"})
	for _, patch := range []table.Patch[string]{
		{Set: map[string]string{"orders": "v1", "staging": "v1"}},
		{Delete: []string{"staging"}},
		{Set: map[string]string{"orders": "v2"}},
		{Delete: []string{"orders"}},
	} {
		if _, err := writer.Patch(ctx, patch); err != nil {
			return err
		}
	}
	return syncErr
}
