package table

import (
	"bytes"
	"context"
	"fmt"
	"iter"

	"github.com/tabled/tabled/internal/engine/process"

	"github.com/tabled/tabled/internal/engine/read"
	"github.com/tabled/tabled/internal/engine/store"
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
	for p := range process.Each(v.engine.Options.Processors) {
		known = known || p.Name == processor
	}
	if !known {
		return log.Position{}, fmt.Errorf("the view has no processor %q; add it to Options.Processors", processor)
	}
	snapshot, err := v.boundSnapshot(ctx, bound)
	if err != nil {
		return log.Position{}, err
	}
	defer snapshot.Close()
	if err := read.CheckKeys(snapshot.State); err != nil {
		return log.Position{}, err
	}
	return snapshot.State.Position, fn(&Derived{ctx, processor, snapshot})
}

func (v *View[V]) boundSnapshot(ctx context.Context, bound Bound) (*store.Snapshot, error) {
	if bound.AtLeast.IsZero() {
		return v.engine.Snapshot()
	}
	if bound.NoWait {
		var cancel context.CancelCauseFunc
		ctx, cancel = context.WithCancelCause(ctx)
		cancel(fmt.Errorf("it has not reached %v", bound.AtLeast))
	}
	return v.engine.SnapshotAt(ctx, bound.AtLeast)
}

// Get returns a value, and whether the state has its key.
func (d *Derived) Get(key string) (value []byte, ok bool, err error) {
	value, err = d.snapshot.Get(store.Derived, process.Key(d.name, key))
	return value, value != nil, err
}

// Scan yields the entries in a range. An error is the last item.
func (d *Derived) Scan(r Range) iter.Seq2[Entry, error] {
	return entries(process.Scan(d.ctx, d.snapshot.Scan, d.name, r.bounds()))
}

func entries(stored iter.Seq2[store.Entry, error]) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for e, err := range stored {
			if !yield(Entry{string(e.Key), bytes.Clone(e.Value)}, err) {
				return
			}
		}
	}
}
