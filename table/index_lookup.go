package table

import (
	"context"
	"iter"

	"github.com/tabled/tabled/internal/engine/errs"
	"github.com/tabled/tabled/internal/engine/index"

	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/internal/engine/store"
)

// ErrNoIndex means that the view has no index of the given name.
var ErrNoIndex = errs.ErrNoIndex

// Match is a row, with the term that it was found under.
type Match[V any] struct {
	Term string
	Row[V]
}

// Lookup yields the rows that an index has under a term, in key order, as of the
// moment that the loop starts. The zero Range gives them all, and another reads a
// common term a page at a time.
//
// Errors come as in [View.Scan]. An unknown index gives [ErrNoIndex], and a term
// past [MaxTermBytes] is an error too.
func (v *View[V]) Lookup(ctx context.Context, index, term string, keys Range) iter.Seq2[Row[V], error] {
	return func(yield func(Row[V], error) bool) {
		err := v.withIndex(index, term, func(s *store.Snapshot, number byte) error {
			return v.eachMatch(ctx, s, store.KeyBounds(number, term, keys.bounds()), func(_, key string, c cell.Cell) bool { return yield(v.row(key, c)) })
		})
		if err != nil {
			yield(Row[V]{}, err)
		}
	}
}

// Count returns how many rows [View.Lookup] would yield for a term. It takes time in
// proportion to them, and decodes none.
func (v *View[V]) Count(ctx context.Context, indexName, term string) (rows int, err error) {
	err = v.withIndex(indexName, term, func(s *store.Snapshot, number byte) error {
		rows, err = index.Count(ctx, s, store.KeyBounds(number, term, store.Bounds{}), v.engine.Moment())
		return err
	})
	return rows, err
}

// ScanIndex is [View.Lookup] for a range of terms, in the order of their bytes
// and then of the keys. A row comes once for each of its terms in the range.
func (v *View[V]) ScanIndex(ctx context.Context, index string, terms Range) iter.Seq2[Match[V], error] {
	return func(yield func(Match[V], error) bool) {
		err := v.withIndex(index, terms.Prefix, func(s *store.Snapshot, number byte) error {
			return v.eachMatch(ctx, s, store.TermBounds(number, terms.bounds()), func(term, key string, c cell.Cell) bool {
				row, err := v.row(key, c)
				return yield(Match[V]{term, row}, err)
			})
		})
		if err != nil {
			yield(Match[V]{}, err)
		}
	}
}

// withIndex calls fn with a snapshot in which an index is whole, and the index's number there.
func (v *View[V]) withIndex(name, term string, fn func(*store.Snapshot, byte) error) error {
	x, err := v.engine.Options.Indexes.Find(name, term)
	if err != nil {
		return err
	}
	s, err := v.engine.Snapshot()
	if err != nil {
		return err
	}
	defer s.Close()
	number, err := x.NumberIn(s.State)
	if err != nil {
		return err
	}
	return fn(s, number)
}

func (v *View[V]) eachMatch(ctx context.Context, s *store.Snapshot, b store.Bounds, fn func(term, key string, c cell.Cell) bool) error {
	return index.EachMatch(ctx, s, b, v.engine.Moment(), fn)
}
