package store

import (
	"context"
	"errors"
	"sync"

	"github.com/tabled/tabled/internal/cell"
	"github.com/tabled/tabled/internal/extsort"
)

// TermsFunc appends a row's terms to dst. It borrows the key and the cell, and is
// called concurrently.
type TermsFunc func(dst Terms, key []byte, c cell.Cell) Terms

// indexer builds a load's indexes. It sees the rows as they leave the merge, so
// superseded records cost it nothing, and it sorts their entries in turn.
type indexer struct {
	loader  *Loader
	terms   TermsFunc
	entries *extsort.Sorter

	mu     sync.Mutex
	counts []IndexCounts
}

// Index has [Loader.Finish] build n indexes too.
func (l *Loader) Index(n int, terms TermsFunc) {
	if n == 0 {
		return
	}
	// The rows' runs keep a quarter of the budget, and their merge takes another.
	// Entries are distinct and have no values, so there is nothing to combine.
	entries := l.newSorter("entries", l.budget/4, func(dst, _, _ []byte) []byte { return dst })
	l.indexer = &indexer{loader: l, terms: terms, entries: entries, counts: make([]IndexCounts, n)}
}

// each is [extsort.Range.Each] for a range of rows, which it also indexes.
func (x *indexer) each(ctx context.Context, rows extsort.Range, fn func(key, value []byte) error) error {
	chunk, err := x.entries.Borrow()
	if err != nil {
		return err
	}
	w, counts := x.loader.newTableWriter(RowTerms), make([]IndexCounts, len(x.counts))
	var terms Terms
	var entry []byte
	err = rows.Each(ctx, func(key, value []byte) (err error) {
		// Range.Each looks too rarely for a caller's terms, which may be slow.
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := fn(key, value); err != nil {
			return err
		}
		if terms = x.terms(terms[:0], key, value); len(terms) == 0 {
			return nil
		}
		for head := range terms.heads(counts, 1) {
			entry = append(append(entry[:0], head...), key...)
			if chunk.Add(entry, nil); chunk.Full() {
				x.entries.Return(chunk)
				if chunk, err = x.entries.Borrow(); err != nil {
					return err
				}
			}
		}
		return w.add(key, terms)
	})
	if chunk != nil {
		x.entries.Return(chunk)
	}
	x.mu.Lock()
	for i, c := range counts {
		x.counts[i].Entries += c.Entries
		x.counts[i].Skipped += c.Skipped
	}
	x.mu.Unlock()
	return errors.Join(err, w.close())
}

func (x *indexer) writeEntries(ctx context.Context, r extsort.Range) error {
	w := x.loader.newTableWriter(Entries)
	return errors.Join(r.Each(ctx, w.add), w.close())
}
