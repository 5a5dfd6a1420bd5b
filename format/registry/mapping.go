package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/tidwall/gjson"

	"github.com/tabled/tabled/format/internal/keytext"
	"github.com/tabled/tabled/internal/logio/framing"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// rowsVersion goes up when a record would give another row than before.
const rowsVersion = 2

var (
	errNotFramed = errors.New("the value has no schema ID, in a prefix or a header, and is not JSON; write it with a registry's serializer, or read the table with --format none")
	errNoVersion = errors.New("the value names no version of the topic's schema, and is not JSON; write it with a typed producer that batches, or read the table with --format none")
)

// Mapping returns the mapping that gives a view JSON rows under the text of their
// keys: 42 for {"id":42}. A key that names no schema stays as it is.
//
// A record that does not fit its schema makes its row unreadable. A schema that
// cannot be had stalls the view, which retries. A key schema that cannot be used
// stops the view, since no row could be found by its key.
func (d *Decoder) Mapping() table.Mapping {
	return table.Mapping{
		Name:    "registry",
		Version: fmt.Sprintf("%d, schemas from %s, raw keys %t, IDs %q, key columns %q", rowsVersion, d.source, d.rawKeys, d.shortIDs+d.longIDs, d.keys.Order),
		Map: func(ctx context.Context, r log.Record) (table.Mapped, error) {
			row, err := d.mapRecord(ctx, r)
			row.KeyFromHeaders = keytext.FromHeaders(r, row.Key)
			return row, err
		},
	}
}

func (d *Decoder) mapRecord(ctx context.Context, r log.Record) (table.Mapped, error) {
	// The key alone decides the row, so a tombstone meets its value, even under a
	// key that cannot be decoded.
	row, err := d.rowKey(ctx, r)
	switch {
	case errors.Is(err, log.ErrUnavailable), errors.Is(err, errUnusable), errors.Is(err, errFraming):
		return table.Mapped{}, err
	case row.Key == nil, r.Value == nil:
		row.Value = r.Value
		return row, nil
	case err != nil:
		row.Err = err
		return row, nil //nolint:nilerr // The fault is this row's alone.
	}
	if row.Value, row.Err = d.rowValue(ctx, r); errors.Is(row.Err, log.ErrUnavailable) {
		return table.Mapped{}, row.Err
	}
	return row, nil
}

// rowValue gives nil for a delete.
func (d *Decoder) rowValue(ctx context.Context, r log.Record) ([]byte, error) {
	switch value, err := d.value(ctx, r); {
	case errors.Is(err, errNoValue):
		return nil, nil
	case value != nil, err != nil:
		return value, err
	case d.topic != nil && r.Schema != "", json.Valid(r.Value):
		return r.Value, nil
	}
	return nil, d.explainUnframed(r)
}

func (d *Decoder) explainUnframed(r log.Record) error {
	switch kind := framing.Value.Likely(r.Value, r.Headers); {
	case d.topic == nil:
		return errNotFramed
	case len(framing.UnpackJSON(r).Value) != len(r.Value):
		return errors.New("the value is a KeyValue message with no schema; give --format debezium, with --unwrapped unless it holds a change event")
	case kind != framing.None:
		return fmt.Errorf("value: %s", kind.Cure())
	}
	return errNoVersion
}

// rowKey gives the log's key beside any error, and nil for a null key.
func (d *Decoder) rowKey(ctx context.Context, r log.Record) (table.Mapped, error) {
	text, declared, err := d.ShapedKey(ctx, r)
	if text == nil {
		return table.Mapped{Key: r.Key, KeyUnreadable: err != nil}, err
	}
	key := d.keys.Read(gjson.ParseBytes(text), declared)
	return table.Mapped{Key: key.Text, KeyShape: key.Shape}, nil
}
