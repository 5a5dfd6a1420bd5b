package table

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/tabled/tabled/internal/cell"
	"github.com/tabled/tabled/internal/store"
	"github.com/tabled/tabled/log"
)

// ErrNoIndex means that the view has no index of the given name.
var ErrNoIndex = errors.New("no such index")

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
		number, err := v.engine.findIndex(index, term)
		if err == nil {
			err = v.engine.eachMatch(ctx, store.KeyBounds(number, term, keys.bounds()), func(_, key string, c cell.Cell) bool {
				return yield(v.row(key, c))
			})
		}
		if err != nil {
			yield(Row[V]{}, err)
		}
	}
}

// ScanIndex is [View.Lookup] for a range of terms, in the order of their bytes
// and then of the keys. A row comes once for each of its terms in the range.
func (v *View[V]) ScanIndex(ctx context.Context, index string, terms Range) iter.Seq2[Match[V], error] {
	return func(yield func(Match[V], error) bool) {
		number, err := v.engine.findIndex(index, terms.Prefix)
		if err == nil {
			err = v.engine.eachMatch(ctx, store.TermBounds(number, terms.bounds()), func(term, key string, c cell.Cell) bool {
				row, err := v.row(key, c)
				return yield(Match[V]{term, row}, err)
			})
		}
		if err != nil {
			yield(Match[V]{}, err)
		}
	}
}

// findIndex returns the number of an index that is to be searched for a term.
func (e *engine) findIndex(name, term string) (byte, error) {
	number, ok := indexNumber(e.opts.Indexes, name)
	if !ok {
		names := []string{}
		for _, x := range e.opts.Indexes {
			names = append(names, x.Name)
		}
		return 0, fmt.Errorf("%w: %.200q; the view's indexes are %q", ErrNoIndex, name, names)
	}
	// Finding nothing would be wrong: a row with this term is skipped, not absent.
	if len(term) > MaxTermBytes {
		return 0, fmt.Errorf("the term has %d bytes, and an index holds none over %d; index a hash of it", len(term), MaxTermBytes)
	}
	return number, nil
}

// eachMatch calls fn with the rows of the index entries within bounds, all from
// one snapshot, until it returns false.
func (e *engine) eachMatch(ctx context.Context, b store.Bounds, fn func(term, key string, c cell.Cell) bool) error {
	snapshot, err := e.snapshot()
	if err != nil {
		return err
	}
	defer snapshot.Close()
	for entry, err := range snapshot.Scan(ctx, store.Entries, b) {
		if err != nil {
			return err
		}
		term, key := store.SplitEntry(entry.Key)
		c, err := snapshot.Get(store.Rows, key)
		switch {
		case err != nil:
			return err
		case !cell.Cell(c).Live():
			return fmt.Errorf("%w: an index names a row that the view lacks; delete the view's directory to load it afresh", log.ErrCorrupt)
		case !fn(term, key, c):
			return nil
		}
	}
	return nil
}
