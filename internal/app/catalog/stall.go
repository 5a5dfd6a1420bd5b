package catalog

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tabled/tabled/table"
)

// stallInterval is how often a command asks its view whether it is stuck.
const stallInterval = time.Second

var errStalled = errors.New("the table is stuck")

// WatchStalls warns, until stop is called, when a view is stuck and why. It ends
// the context that it returns once that has lasted for limit, unless limit is zero.
func WatchStalls(ctx context.Context, reader Reader, limit time.Duration, warn func(format string, args ...any)) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	var wg sync.WaitGroup
	wg.Go(func() {
		since, read, told := time.Now(), int64(0), false
		for ticks := time.Tick(stallInterval); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
			}
			status, err := reader.Status(ctx)
			if err != nil || status.Error == "" || status.State != table.StateLoading && status.State != table.StateStale {
				since, told = time.Now(), false
				continue
			}
			if !told {
				told = true
				warn("%q is waiting: %s", status.Name, status.Error)
			}
			if status.Records > read {
				since, read = time.Now(), status.Records
			} else if limit > 0 && time.Since(since) >= limit {
				cancel(fmt.Errorf("%w: %s\ngave up after %v; --stall-timeout sets that", errStalled, status.Error, limit))
			}
		}
	})
	return ctx, func() { cancel(nil); wg.Wait() }
}

// AwaitReady waits for a load, and gives up as [WatchStalls] does.
func AwaitReady(ctx context.Context, reader Reader, limit time.Duration, warn func(format string, args ...any)) error {
	ctx, stop := WatchStalls(ctx, reader, limit, warn)
	defer stop()
	err := reader.Ready(ctx)
	if cause := context.Cause(ctx); err != nil && errors.Is(cause, errStalled) {
		return cause
	}
	return err
}
