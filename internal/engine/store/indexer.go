package store

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"golang.org/x/sync/errgroup"

	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/internal/engine/extsort"
)

// TermsFunc appends a row's terms in one index to dst. It borrows the key and the cell,
// and is called concurrently.
type TermsFunc func(dst Terms, key []byte, c cell.Cell) Terms

// indexer builds indexes by sorting. In a load it sees the rows as they leave the merge, so
// superseded records cost it nothing.
type indexer struct {
	loader  *Loader
	terms   []TermsFunc // by number, and nil for an index that is not being built
	entries *extsort.Sorter

	mu     sync.Mutex
	counts []Index
}

// Index has the loader build indexes too. Both lists are by number.
func (l *Loader) Index(indexes []Index, terms []TermsFunc) {
	// The rows' runs keep a quarter of the budget, and their merge takes another.
	// Entries are distinct, so there is nothing to combine.
	l.indexer = &indexer{loader: l, terms: terms, entries: l.newSorter("entries", l.budget/4, nil), counts: slices.Clone(indexes)}
}

// each indexes a range of rows, which rows lends in order. It also passes them to fn.
func (x *indexer) each(ctx context.Context, rows func(context.Context, func(key, value []byte) error) error, fn func(key, value []byte) error) error {
	chunk, err := x.entries.Borrow()
	if err != nil {
		return err
	}
	writers, counts := make([]*tableWriter, len(x.terms)), make([]Index, len(x.terms))
	for n := range writers {
		writers[n] = x.loader.newTableWriter(RowTerms)
	}
	var terms Terms
	var entry []byte
	add := func(n int, key []byte) (err error) {
		for head := range terms.heads(&counts[n], 1) {
			entry = append(append(entry[:0], head...), key...)
			if chunk.Add(entry, nil); chunk.Full() {
				x.entries.Return(chunk)
				if chunk, err = x.entries.Borrow(); err != nil {
					return err
				}
			}
		}
		entry = append(append(entry[:0], byte(n)), key...)
		return writers[n].add(entry, terms)
	}
	err = rows(ctx, func(key, value []byte) error {
		// The range itself looks too rarely for a caller's terms, which may be slow.
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		for n, termsOf := range x.terms {
			if termsOf == nil {
				continue
			}
			if terms = termsOf(terms[:0], key, value); len(terms) > 0 {
				if err := add(n, key); err != nil {
					return err
				}
			}
		}
		return fn(key, value)
	})
	if chunk != nil {
		x.entries.Return(chunk)
	}
	for _, w := range writers {
		err = errors.Join(err, w.close())
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	for n, c := range counts {
		x.counts[n].Entries += c.Entries
		x.counts[n].Skipped += c.Skipped
	}
	return err
}

// BuildIndexes sorts the entries of a snapshot's rows into its generation, while commits go
// on, and returns their counts by number. No commit may touch those indexes meanwhile.
func (s *Snapshot) BuildIndexes(ctx context.Context, budget int, terms []TermsFunc) ([]Index, error) {
	g := s.generation
	l := g.store.newLoader(g.store.fs.PathJoin(g.store.generationDir(g.store.nextNumber()), "load"), 4*budget)
	defer func() { _ = l.store.fs.RemoveAll(l.store.fs.PathDir(l.dir)) }() // or else it goes at the next Open
	defer l.Close()
	l.Index(make([]Index, len(terms)), terms)
	// Ingested tables are durable at once, and must not be so ahead of the state that names them.
	if err := errors.Join(l.store.fs.MkdirAll(l.dir, 0o750), g.Flush()); err != nil {
		return nil, err
	}
	group, scanning := errgroup.WithContext(ctx)
	group.SetLimit(extsort.Workers())
	for _, bounds := range g.splitRows() {
		group.Go(func() error {
			return l.indexer.each(scanning, func(ctx context.Context, fn func(key, value []byte) error) error {
				for entry, err := range s.Scan(ctx, Rows, bounds) {
					if err == nil {
						err = fn(entry.Key, entry.Value)
					}
					if err != nil {
						return err
					}
				}
				return nil
			}, func(_, _ []byte) error { return nil })
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if err := writeSorted(ctx, l.indexer.entries, l.writerOf(Entries)); err != nil || len(l.tables) == 0 {
		return l.indexer.counts, err
	}
	return l.indexer.counts, g.using(func() error { return errors.Join(g.db.Ingest(ctx, l.tables), g.Err()) })
}

// splitRows divides all keys into ranges of about equal size.
func (g *Generation) splitRows() (ranges []Bounds) {
	var tables []pebble.SSTableInfo
	_ = g.using(func() error { // one range will do, and its scan reports any fault
		levels, err := g.db.SSTables(pebble.WithKeyRangeFilter([]byte{byte(Rows)}, []byte{byte(Rows) + 1}))
		if err == nil {
			tables = levels[len(levels)-1]
		}
		return err
	})
	from := ""
	for i, step := 1, max(1, len(tables)/(4*extsort.Workers())); i*step < len(tables); i++ {
		if to := string(tables[i*step].Smallest.UserKey[1:]); to > from {
			ranges, from = append(ranges, Bounds{From: from, To: to}), to
		}
	}
	return append(ranges, Bounds{From: from})
}
