package table

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tabled/tabled/internal/cell"
	"github.com/tabled/tabled/internal/store"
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

// Index finds rows by something other than their key. It is committed with the
// rows, so the two always agree, also after a crash. Read it with [View.Lookup]
// and [View.ScanIndex]. A view has at most 64.
//
// [JSONIndex] and [IndexBy] make the usual ones. An index sees keys and values as
// the view's [Mapping] gives them.
type Index struct {
	// Name is unique among the view's indexes.
	Name string
	// Version is any text of yours. When it or the set of indexes changes, the
	// view is loaded afresh.
	Version string
	// Terms returns what a row is found under: none, one or several. A term is any
	// bytes, and repeats count once. The value is lent for the call, and must not
	// be changed. Terms is called concurrently, and must not wait for the view.
	//
	// The index skips a row, and counts it in [IndexStatus.Skipped], if Terms fails
	// or panics, or gives a term past [MaxTermBytes], over 10,000 terms, or over
	// 4 MiB when each term is counted with the row's key.
	Terms func(key string, value []byte) ([]string, error)
}

// IndexBy returns an index of decoded values. It skips the rows that the codec
// cannot decode. Set the result's Version when terms changes.
func IndexBy[V any](name string, codec Codec[V], terms func(V) []string) Index {
	if codec == nil || terms == nil {
		return Index{Name: name}
	}
	return Index{Name: name, Terms: func(_ string, data []byte) ([]string, error) {
		value, err := codec.Decode(data)
		if err != nil {
			return nil, err
		}
		return terms(value), nil
	}}
}

// IndexStatus describes one index.
type IndexStatus struct {
	Name string `json:"name"`
	// Entries counts the pairs of a term and a row.
	Entries int64 `json:"entries"`
	// Skipped counts the rows that lookups cannot find, since they are unreadable
	// or [Index.Terms] failed for them.
	Skipped int64 `json:"skipped"`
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

func validateIndexes(indexes []Index) error {
	if len(indexes) > maxIndexes {
		return fmt.Errorf("the view has %d indexes; give at most %d", len(indexes), maxIndexes)
	}
	names := map[string]bool{"": true}
	for _, x := range indexes {
		switch {
		case names[x.Name]:
			return fmt.Errorf("an index is named %q; give each a name of its own", x.Name)
		case x.Terms == nil:
			return fmt.Errorf("index %q has no terms; give it a function, or a JSON field such as address.city", x.Name)
		}
		names[x.Name] = true
	}
	return nil
}

// indexSet is a view's indexes, in the order of their names. An index's place
// is its number in the store, so the order of the options does not matter.
type indexSet []Index

func newIndexSet(indexes []Index) indexSet {
	return slices.SortedFunc(slices.Values(indexes), func(a, b Index) int { return strings.Compare(a.Name, b.Name) })
}

// indexNumber returns an index's place in the set of the given indexes.
func indexNumber(indexes []Index, name string) (number byte, ok bool) {
	for _, x := range indexes {
		if ok = ok || x.Name == name; x.Name < name {
			number++
		}
	}
	return number, ok
}

func (s indexSet) fingerprint() string {
	var text strings.Builder
	for _, x := range s {
		fmt.Fprintf(&text, " index=%q,%q", x.Name, x.Version)
	}
	return text.String()
}

// appendTerms is the one step from a row to its terms, on the bulk and the live
// path alike.
func (s indexSet) appendTerms(dst store.Terms, key []byte, c cell.Cell) store.Terms {
	if !c.Live() {
		return dst
	}
	value, unreadable := c.Payload()
	text := string(key)
	for i := range s {
		var terms []string
		ok := !unreadable
		if ok {
			terms, ok = s[i].distinctTerms(text, value)
		}
		if !ok {
			dst = dst.Skip(byte(i))
			continue
		}
		for _, term := range terms {
			dst = dst.Add(byte(i), term)
		}
	}
	return dst
}

// reindex brings the indexes and their counts up to date with a commit's rows.
func (c *commit) reindex(txn *store.Txn, set indexSet) error {
	if len(set) == 0 {
		return nil
	}
	latest, keys := map[string]cell.Cell{}, []string(nil)
	for _, batch := range c.batches {
		for _, change := range batch.changes {
			latest[change.key], keys = change.new, append(keys, change.key)
		}
	}
	if len(keys) == 0 {
		return nil
	}
	if _, err := txn.Prefetch(store.RowTerms, keys); err != nil {
		return err
	}
	before := txn.Size()
	c.after.Indexes = slices.Clone(c.after.Indexes)
	for key, row := range latest {
		if err := txn.SetTerms(key, set.appendTerms(nil, []byte(key), row), c.after.Indexes); err != nil {
			return err
		}
		if txn.Size()-before > maxIndexCommitBytes {
			return rebuildError{errors.New("more index entries changed at once than one commit can hold")}
		}
	}
	return nil
}

// indexStatuses describes indexes. counts is nil until the view is ready.
func indexStatuses(indexes []Index, counts []store.IndexCounts) (statuses []IndexStatus) {
	for _, x := range indexes {
		status := IndexStatus{Name: x.Name}
		if n, _ := indexNumber(indexes, x.Name); int(n) < len(counts) {
			status.Entries, status.Skipped = counts[n].Entries, counts[n].Skipped
		}
		statuses = append(statuses, status)
	}
	return statuses
}
