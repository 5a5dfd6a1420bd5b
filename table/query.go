package table

import (
	"bytes"
	"context"
	"fmt"
	"iter"

	"github.com/tabled/tabled/internal/store"
	"github.com/tabled/tabled/log"
)

// Bound ties a query to a position. The zero Bound is a plain read.
type Bound struct {
	// AtLeast is a position that the view must have reached.
	AtLeast log.Position
	// NoWait fails with [ErrBehind] at once, where the query would wait.
	NoWait bool
}

// Entry is a key and a value of a processor's state.
type Entry struct {
	Key   string
	Value []byte
}

// Derived is a processor's state as of one commit. It is valid until the
// function that it was passed to returns.
type Derived struct {
	ctx      context.Context
	name     string
	snapshot *store.Snapshot
}

// Query calls fn with the state of a [Processor], and returns the position that
// this state is of. fn may call the view, and does not hold it up.
func (v *View[V]) Query(ctx context.Context, processor string, bound Bound, fn func(*Derived) error) (log.Position, error) {
	known := false
	for p := range eachProcessor(v.engine.opts.Processors) {
		known = known || p.Name == processor
	}
	if !known {
		return log.Position{}, fmt.Errorf("the view has no processor %q; add it to Options.Processors", processor)
	}
	snapshot, err := v.engine.boundSnapshot(ctx, bound)
	if err != nil {
		return log.Position{}, err
	}
	defer snapshot.Close()
	return snapshot.State.Position, fn(&Derived{ctx, processor, snapshot})
}

func (e *engine) boundSnapshot(ctx context.Context, bound Bound) (*store.Snapshot, error) {
	if bound.AtLeast.IsZero() {
		return e.snapshot()
	}
	if bound.NoWait {
		var cancel context.CancelCauseFunc
		ctx, cancel = context.WithCancelCause(ctx)
		cancel(fmt.Errorf("it has not reached %v", bound.AtLeast))
	}
	return e.snapshotAt(ctx, bound.AtLeast)
}

// Get returns a value, and whether the state has its key.
func (d *Derived) Get(key string) (value []byte, ok bool, err error) {
	value, err = d.snapshot.Get(store.Derived, derivedKey(d.name, key))
	return value, value != nil, err
}

// Scan yields the entries in a range. An error is the last item.
func (d *Derived) Scan(r Range) iter.Seq2[Entry, error] {
	return derivedEntries(d.name, d.snapshot.Scan(d.ctx, store.Derived, derivedBounds(d.name, r)))
}

func derivedBounds(name string, r Range) store.Bounds {
	r.Prefix, r.From = derivedKey(name, r.Prefix), derivedKey(name, r.From)
	if r.To != "" {
		r.To = derivedKey(name, r.To)
	}
	return r.bounds()
}

func derivedEntries(name string, entries iter.Seq2[store.Entry, error]) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		skip := len(derivedKey(name, ""))
		for e, err := range entries {
			if err != nil {
				yield(Entry{}, err)
				return
			}
			if !yield(Entry{string(e.Key[skip:]), bytes.Clone(e.Value)}, nil) {
				return
			}
		}
	}
}
