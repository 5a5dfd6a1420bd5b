// Leader elects one of three workers at a time to do a job.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/tabled/tabled/lease"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/memory"
)

func main() {
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "leader:", err)
		os.Exit(1)
	}
}

// ledger stands for whatever the leader writes to. It refuses a leader that has been replaced.
type ledger struct {
	mu      sync.Mutex
	highest lease.Token
	entries int
}

func (l *ledger) write(token lease.Token) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if token.Compare(l.highest) < 0 {
		return errors.New("a later leader has written")
	}
	l.highest, l.entries = token, l.entries+1
	fmt.Println("entry", l.entries, "has the token", token)
	return nil
}

// work is what each process runs.
func work(ctx context.Context, lg log.Log, name string, out *ledger) (err error) {
	leases, err := lease.Open(ctx, lg, lease.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, leases.Close()) }()
	held, err := leases.Acquire(ctx, "billing", name)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, held.Release(ctx)) }()

	// A real leader loops here, for as long as its context lasts.
	if err := held.Context().Err(); err != nil {
		return err
	}
	return out.write(held.Token())
}

func run(ctx context.Context) (err error) {
	lg, err := memory.New(log.CreateOptions{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lg.Close()) }()
	var workers errgroup.Group
	out := new(ledger)
	for _, name := range []string{"host-1", "host-2", "host-3"} {
		workers.Go(func() error { return work(ctx, lg, name, out) })
	}
	return workers.Wait()
}
