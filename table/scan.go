package table

import (
	"context"
	"iter"

	"github.com/tabled/tabled/internal/engine"

	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/internal/engine/store"
)

// Range selects keys. The zero Range is all of them, in ascending order. A key
// must meet every field that is set.
type Range struct {
	// Prefix is what the keys start with.
	Prefix string
	// From is the least key.
	From string
	// To is the first key past the range. Empty means no limit.
	To string
	// Reverse gives the same keys in descending order.
	Reverse bool
}

func (r Range) bounds() store.Bounds {
	b := store.Prefix(r.Prefix)
	b.From, b.Reverse = max(b.From, r.From), r.Reverse
	if r.To != "" && (b.To == "" || r.To < b.To) {
		b.To = r.To
	}
	return b
}

// Scan yields the rows in a range, as of the moment that the loop starts. The
// loop's body may call the view, and does not hold it up.
//
// A [*KeyError] comes with its row's key and metadata, and the scan goes on if
// the loop does. Any other error is the last item.
func (v *View[V]) Scan(ctx context.Context, r Range) iter.Seq2[Row[V], error] {
	return scan(ctx, v.engine, r, v.row)
}

// Keys is [View.Scan] for the keys alone. It does not decode values.
func (v *View[V]) Keys(ctx context.Context, r Range) iter.Seq2[string, error] {
	return scan(ctx, v.engine, r, func(key string, _ cell.Cell) (string, error) { return key, nil })
}

// Values is [View.Scan] for the values alone.
func (v *View[V]) Values(ctx context.Context, r Range) iter.Seq2[V, error] {
	return scan(ctx, v.engine, r, v.value)
}

// ForEach calls fn with every key and value, as [View.Scan] gives them. It
// stops at the first error, its own or fn's, and returns it. To go on past a row
// that cannot be read, use Scan.
func (v *View[V]) ForEach(ctx context.Context, fn func(key string, value V) error) error {
	for row, err := range v.Scan(ctx, Range{}) {
		if err == nil {
			err = fn(row.Key, row.Value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func scan[T any](ctx context.Context, e *engine.View, r Range, decode func(string, cell.Cell) (T, error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		snapshot, err := e.Snapshot()
		if err == nil {
			defer snapshot.Close()
			err = e.EachRow(ctx, snapshot, r.bounds(), func(key string, c cell.Cell) bool { return yield(decode(key, c)) })
		}
		if err != nil {
			var zero T
			yield(zero, err)
		}
	}
}
