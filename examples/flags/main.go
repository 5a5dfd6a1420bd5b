// Flags keeps a service's feature flags in a map that costs one atomic load to
// read. Flags that were changed together are never seen apart.
package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"sync/atomic"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/memory"
	"github.com/tabled/tabled/table"
)

func main() {
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "flags:", err)
		os.Exit(1)
	}
}

type flags struct {
	current atomic.Pointer[map[string]bool] // nil until the flags are loaded
	next    map[string]bool                 // the listener's own
	changed chan struct{}
}

// all returns the flags as of one moment. The caller must not change them.
func (f *flags) all() (map[string]bool, error) {
	if current := f.current.Load(); current != nil {
		return *current, nil
	}
	return nil, table.ErrNotReady // which is not the same as every flag being off
}

func (f *flags) apply(change table.Change[bool], err error) {
	switch {
	case err != nil:
		fmt.Fprintln(os.Stderr, "flags:", err) // a malformed flag keeps its last value
	case change.Kind == table.Delete:
		delete(f.next, change.Key)
	case change.Kind != table.CaughtUp:
		f.next[change.Key] = change.Value
	}
	// Any error but that of one key ends the listener, perhaps inside a batch.
	if _, ofOneKey := errors.AsType[*table.KeyError](err); change.More || err != nil && !ofOneKey {
		return
	}
	f.current.Store(new(maps.Clone(f.next)))
	select {
	case f.changed <- struct{}{}:
	default:
	}
}

func run(ctx context.Context) (err error) {
	// A patch is atomic in each partition, so flags belong in a log of one.
	lg, err := memory.New(log.CreateOptions{Partitions: 1})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lg.Close()) }()
	operator := table.NewWriter(lg, table.JSON[bool](), table.WriterOptions{})
	if _, err := operator.Patch(ctx, table.Patch[bool]{Set: map[string]bool{"checkout/v1": true, "search/fuzzy": true}}); err != nil {
		return err
	}

	// To start while a broker is down, add Dir and StartOffline here, and Lazy to
	// the log's Config. Status().AsOf then tells how old the flags are.
	view, err := table.Start(ctx, lg, table.JSON[bool](), table.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, view.Close()) }()
	checkout := &flags{next: map[string]bool{}, changed: make(chan struct{}, 1)}
	fmt.Println(checkout.all())

	listener, err := view.Listen(ctx, table.WatchOptions{Prefix: "checkout/"}, checkout.apply)
	if err != nil {
		return err
	}
	<-checkout.changed // Listen returns once the flags are loaded
	fmt.Println(checkout.all())

	if _, err := operator.Patch(ctx, table.Patch[bool]{Set: map[string]bool{"checkout/v2": true}, Delete: []string{"checkout/v1"}}); err != nil {
		return err
	}
	select {
	case <-checkout.changed:
		fmt.Println(checkout.all())
		return nil
	case <-listener.Done():
		return listener.Err()
	}
}
