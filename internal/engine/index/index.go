// Package index keeps a view's secondary indexes, as a stage of its applier, and
// reads them.
package index

import (
	"fmt"
	"slices"

	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/internal/engine/store"
)

// MaxTermBytes is the length of the longest term that an index holds.
const MaxTermBytes = 4 << 10

const (
	maxIndexes  = 64
	maxRowTerms = 10_000
	// maxRowEntryBytes bounds a row's terms in one index, each with the row's key.
	maxRowEntryBytes = 4 << 20
	// maxIndexCommitBytes keeps a commit well below the 4 GiB that Pebble takes.
	maxIndexCommitBytes = 1 << 30
)

// Index is the type of that name in package table.
type Index struct {
	Name    string
	Version string
	Terms   func(key string, value []byte) ([]string, error)
}

// distinctTerms returns a row's terms, or false if the index skips the row.
func (x *Index) distinctTerms(key string, value []byte) (terms []string, ok bool) {
	defer func() { _ = recover() }()
	terms, err := x.Terms(key, slices.Clip(value))
	if err != nil {
		return nil, false
	}
	if len(terms) > 1 {
		terms = slices.Clone(terms) // the function may share its slice
		slices.Sort(terms)
		terms = slices.Compact(terms)
	}
	size := 0
	for _, term := range terms {
		if size += len(term) + len(key); len(term) > MaxTermBytes || size > maxRowEntryBytes {
			return nil, false
		}
	}
	return terms, len(terms) <= maxRowTerms
}

// Set is a view's indexes.
type Set []Index

// NewSet checks some indexes, and returns a copy.
func NewSet(indexes []Index) (Set, error) {
	if len(indexes) > maxIndexes {
		return nil, fmt.Errorf("the view has %d indexes; give at most %d", len(indexes), maxIndexes)
	}
	names := map[string]bool{"": true}
	for _, x := range indexes {
		switch {
		case names[x.Name]:
			return nil, fmt.Errorf("an index is named %q; give each a name of its own", x.Name)
		case x.Terms == nil:
			return nil, fmt.Errorf("index %q has no terms; give it a function, or a JSON field such as address.city", x.Name)
		}
		names[x.Name] = true
	}
	return slices.Clone(indexes), nil
}

// number returns where a state has the index, or -1.
func (x *Index) number(state *store.State) int {
	return slices.IndexFunc(state.Indexes, func(stored store.Index) bool { return stored.Name == x.Name && stored.Version == x.Version })
}

// Stored returns what a state has of the index. One that it lacks is yet to be built.
func (x *Index) Stored(state *store.State) store.Index {
	if n := x.number(state); n >= 0 {
		return state.Indexes[n]
	}
	return store.Index{Name: x.Name, Version: x.Version, Building: true}
}

// termsAs returns the one step from a row to its terms, for a load, a build and a commit alike.
func (x *Index) termsAs(number byte) store.TermsFunc {
	return func(dst store.Terms, key []byte, c cell.Cell) store.Terms {
		if !c.Live() {
			return dst
		}
		var terms []string
		value, unreadable := c.Payload()
		ok := !unreadable
		if ok {
			terms, ok = x.distinctTerms(string(key), value)
		}
		if !ok {
			return dst.Skip(number)
		}
		for _, term := range terms {
			dst = dst.Add(number, term)
		}
		return dst
	}
}
