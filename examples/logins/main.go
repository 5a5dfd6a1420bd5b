// Logins keeps logins that time out, and notices when they do.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/memory"
	"github.com/tabled/tabled/table"
)

func main() {
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "logins:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	lg, err := memory.New(log.CreateOptions{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lg.Close()) }()
	users, err := table.Open(ctx, lg, table.String(), table.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, users.Close()) }()
	w := table.NewWriter(lg, table.String(), table.WriterOptions{})

	// Reads hide an overdue login by themselves. The sweep deletes it, and tells listeners.
	var sweeper sync.WaitGroup
	defer sweeper.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	sweeper.Go(func() {
		_ = w.Sweep(ctx, users, table.SweepOptions{Every: 10 * time.Millisecond, Grace: time.Millisecond})
	})
	timedOut := make(chan string, 1)
	if _, err := users.Listen(ctx, table.WatchOptions{}, func(c table.Change[string], _ error) {
		if c.Expired {
			timedOut <- c.Old
		}
	}); err != nil {
		return err
	}

	if _, err := w.Put(ctx, "cookie-1", "ada", table.TTL(time.Hour)); err != nil {
		return err
	}
	if _, err := w.Put(ctx, "cookie-2", "bob", table.TTL(20*time.Millisecond)); err != nil {
		return err
	}
	fmt.Println(<-timedOut, "has timed out")

	// Each request renews its login, unless that has ended.
	for _, cookie := range []string{"cookie-1", "cookie-2"} {
		var login table.Row[string]
		keep := func(user string, exists bool) (string, bool, error) { return user, exists, nil }
		if _, err := w.Update(ctx, users, cookie, keep, table.TTL(time.Hour), table.Returning(&login)); err != nil {
			return err
		}
		fmt.Println(cookie, "is", cmp.Or(login.Value, "nobody"))
	}
	return nil
}
