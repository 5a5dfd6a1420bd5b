package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/tabled/tabled/format/internal/keytext"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// rowsVersion goes up when a record would give another row than before.
const rowsVersion = 1

var (
	errNotFramed = errors.New("the value has no schema ID, in a prefix or a header, and is not JSON; write it with a registry's serializer, or read the table with no format")
	errNoVersion = errors.New("the value names no version of the topic's schema, and is not JSON; write it with a typed producer that batches, or read the table with no format")
)

// Mapping returns the mapping that gives a view JSON rows under the text of their
// keys: 42 for {"id":42}. A key that names no schema stays as it is.
//
// A record that does not fit its schema makes its row unreadable. A schema that
// cannot be had stalls the view, which retries. A key schema that cannot be used
// stops the view, since no row could be found by its key.
func (d *Decoder) Mapping() table.Mapping {
	source := "the topic"
	if d.registry != nil {
		source = d.registry.base
	}
	return table.Mapping{
		Name:    "registry",
		Version: fmt.Sprintf("%d, schemas from %s, raw keys %t", rowsVersion, source, d.rawKeys),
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
	key, err := d.rowKey(ctx, r)
	switch {
	case errors.Is(err, log.ErrUnavailable), errors.Is(err, errUnusable):
		return table.Mapped{}, err
	case key == nil, r.Value == nil:
		return table.Mapped{Key: key}, nil
	case err != nil:
		return table.Mapped{Key: key, Err: err}, nil //nolint:nilerr // The fault is this row's alone.
	}
	value, ok, err := d.Value(ctx, r)
	switch {
	case errors.Is(err, log.ErrUnavailable):
		return table.Mapped{}, err
	case ok:
		return table.Mapped{Key: key, Value: value, Err: err}, nil
	case d.topic != nil && r.Schema != "", json.Valid(r.Value):
		return table.Mapped{Key: key, Value: r.Value}, nil
	case d.topic != nil:
		return table.Mapped{Key: key, Err: errNoVersion}, nil
	}
	return table.Mapped{Key: key, Err: errNotFramed}, nil
}

// rowKey returns the log's key beside any error, and nil for a null key.
func (d *Decoder) rowKey(ctx context.Context, r log.Record) ([]byte, error) {
	key, ok, err := d.Key(ctx, r)
	if !ok || err != nil {
		return r.Key, err
	}
	text, err := keytext.FromJSON(key)
	if err != nil {
		return r.Key, fmt.Errorf("key: %w", err)
	}
	return text, nil
}
