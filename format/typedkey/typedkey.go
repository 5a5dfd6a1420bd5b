// Package typedkey gives a table keys of other types than string.
//
// A table's key is a string of any bytes. A [Codec] makes that string from a typed key,
// and so works with every call of a view or a writer:
//
//	ids := typedkey.Int64()
//	_, err := writer.Put(ctx, ids.Key(42), user)
//	user, ok, err := view.Get(ids.Key(42))
//
// The bytes are those of Kafka's Java serializers, so other programs find the same rows.
// [PairOf] and [TripleOf] make composite keys, which [Scan] finds by their first parts.
package typedkey

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/tabled/tabled/table"
)

// Codec converts between keys of one type and a table's keys. It is safe for
// concurrent use. Get one from this package's functions: the zero Codec does not work.
type Codec[K any] struct {
	name        string
	bytes, text conversion[K]
}

// conversion is one way to write a key as a string.
type conversion[K any] struct {
	to   func(K) string
	from func(string) (K, error)
}

// Key returns the table's key for k.
func (c Codec[K]) Key(k K) string { return c.bytes.to(k) }

// Parse is the inverse of [Codec.Key]. It fails for a key that the codec did not write.
func (c Codec[K]) Parse(key string) (K, error) {
	k, err := c.bytes.from(key)
	if err != nil {
		err = fmt.Errorf("the key %.80q is no %s key: %w", key, c.name, err)
	}
	return k, err
}

// Text returns the codec that writes the same keys as people do: 42, not its bytes. Use
// it on a view whose mapping gives such keys, as Debezium's and a registry's do, and on
// Pulsar, whose keys are text.
func (c Codec[K]) Text() Codec[K] { return Codec[K]{c.name, c.text, c.text} }

// Row is a table's row with its key parsed.
type Row[K, V any] struct {
	// Key hides that of the embedded row, which is the table's.
	Key K
	table.Row[V]
}

// Scan is [table.View.Scan] with typed keys. Rows come in the order of the table's
// keys, so negative numbers follow the others, and in a composite key 10 precedes 2. A key
// that the codec cannot parse gives a [*table.KeyError], and the scan goes on if the loop does.
func Scan[K, V any](ctx context.Context, view *table.View[V], codec Codec[K], r table.Range) iter.Seq2[Row[K, V], error] {
	return func(yield func(Row[K, V], error) bool) {
		for row, err := range view.Scan(ctx, r) {
			typed := Row[K, V]{Row: row}
			if err == nil || errors.As(err, new(*table.KeyError)) {
				var bad error
				if typed.Key, bad = codec.Parse(row.Key); bad != nil {
					err = &table.KeyError{Key: row.Key, Version: row.Version, Err: bad}
				}
			}
			if !yield(typed, err) {
				return
			}
		}
	}
}
