// Package debezium reads a topic of Debezium's change events as the table that
// they came from:
//
//	view, err := table.Open(ctx, lg, table.JSON[Customer](), table.Options{
//		Mapping: debezium.Mapping(debezium.Options{}),
//	})
//	customer, ok, err := view.Get("42")
//
// A row's key is the text of its primary key; [Key] makes that of a composite one.
// To find rows by another column, add a [table.JSONIndex] of it to the options.
//
// A row is a JSON object of the columns, in their order. Events may have schemas
// or not, and be unwrapped by ExtractNewRecordState or not. Where there is a
// schema, decimals, dates, times and JSON columns read as the database has them.
// [Time], [Duration] and [Float] decode what Go's own types do not.
//
// JsonConverter sends a column's default in place of NULL, which no reader can
// undo. Set value.converter.replace.null.with.default=false on the connector.
//
// A row that cannot be known, such as one with an unchanged TOAST column, is an
// error for its key alone. Heartbeats and the like are skipped. An event that changes unknown rows, such as TRUNCATE,
// stops the view. docs/debezium-format.md lists every case and type.
package debezium

import (
	"context"

	"github.com/tabled/tabled/internal/engine/keyshape"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// Options describe a topic. The zero value reads what JsonConverter writes.
type Options struct {
	// Registry decodes keys and values that are in a schema registry's wire format,
	// such as Avro, or have a Pulsar topic's schema. Those that are not are still read as JSON.
	Registry Decoder
	// Placeholder is the connector's unavailable.value.placeholder. Empty means
	// Debezium's default, "__debezium_unavailable_value".
	Placeholder string
	// KeyColumns make the key of records that have none. Without them, such records
	// are counted and skipped. An update that changes one of them stops the view.
	// They are also the order of the parts of each key that has just these fields.
	KeyColumns []string
	// RawKeys takes each record's key as it is. Plain text keys need it only if
	// they can look like JSON, or start with a zero byte.
	RawKeys bool
	// NullKeys says that rows really have nulls in their keys. Otherwise a delete whose key
	// has a null column stops the view: it is how a database tells of a row that it cannot name.
	NullKeys bool
	// Unwrapped takes each value as a row, and never as an envelope. Rows from
	// ExtractNewRecordState need it only if they lack their key's columns, since
	// they then look like data that is not Debezium's.
	Unwrapped bool
}

// Decoder turns the parts of a record into JSON. The Decoder of format/registry
// is one. ok is false if the part is in no format that it knows. An error that
// matches [log.ErrUnavailable] is retried. It must be safe for concurrent use.
//
// If it also has the method Mapping() table.Mapping, as that of format/registry
// does, a change of that mapping's version loads a stored view afresh.
type Decoder interface {
	Key(ctx context.Context, r log.Record) (json []byte, ok bool, err error)
	Value(ctx context.Context, r log.Record) (json []byte, ok bool, err error)
}

// Mapping returns the mapping from change events to rows. A change of options
// changes its version, so a stored view is loaded afresh.
func Mapping(opts Options) table.Mapping {
	m := newMapper(opts)
	return table.Mapping{Name: "debezium", Version: m.version(), Map: m.mapRecord}
}

// Key returns a row's key, from the text of its key's columns in the key's order.
// One column gives its own text: "42". Several are joined by commas: "A-1,2", with
// a tilde before each comma or tilde of their own.
func Key(parts ...string) string { return keyshape.Join(parts...) }

// KeyPrefix returns the prefix of the composite keys that start with these whole
// columns. KeyPrefix("A-1") is "A-1,", so a scan for it never meets "A-10,1".
func KeyPrefix(parts ...string) string { return keyshape.Prefix(parts...) }
