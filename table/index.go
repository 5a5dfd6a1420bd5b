package table

import (
	"github.com/tabled/tabled/internal/engine/index"
)

// MaxTermBytes is the length of the longest term that an index holds.
const MaxTermBytes = index.MaxTermBytes

// Index finds rows by something other than their key. It is committed with the
// rows, so the two always agree, also after a crash. Read it with [View.Lookup]
// and [View.ScanIndex]. A view has at most 64.
//
// [JSONIndex] and [IndexBy] make the usual ones. An index sees keys and values as
// the view's [Mapping] gives them.
type Index struct {
	// Name is unique among the view's indexes.
	Name string
	// Version is any text of yours. When it changes, the index is built again from the
	// stored rows, as a new one is.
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

// JSONIndex returns an index of one field of JSON values. The field is a path
// such as "address.city", where `\.` stands for a dot in a name and `\\` for a
// backslash. It names the JSON's fields, not a Go type's, and case matters. The
// index's Version follows from it.
//
// A string gives its text, and a number, true or false gives itself as written,
// so 1.0 is not 1. Null or a missing field gives no term. An array, at the path's
// end or on the way, gives the terms of all its elements. The index skips a row
// that is not JSON, or whose field is an object or inside more than 16 arrays.
func JSONIndex(name, field string) Index {
	return Index{Name: name, Version: "json:" + field, Terms: index.JSONTerms(field)}
}

// IndexStatus describes one index.
type IndexStatus struct {
	Name string `json:"name"`
	// Entries counts the pairs of a term and a row.
	Entries int64 `json:"entries"`
	// Skipped counts the rows that lookups cannot find, since they are unreadable
	// or [Index.Terms] failed for them.
	Skipped int64 `json:"skipped"`
	// Building means that the index is being added to a stored view. Other reads and writes go
	// on, and its lookups give [ErrNotReady]. [Open] waits for it, and [View.Ready] does not.
	Building bool `json:"building,omitzero"`
}
