package debezium

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/tabled/tabled/format/internal/keytext"
	"github.com/tabled/tabled/internal/logio/framing"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// revision goes up whenever a record comes to give another row than it did.
const revision = 3

var (
	errTruncate = fmt.Errorf("debezium: %w, and the event does not say which rows went: "+
		"snapshot the table into a new topic, and use DELETE in place of TRUNCATE", framing.ErrTruncated)
	errKeyChanged = errors.New("debezium: an update changed a key column, which would leave the old row behind: " +
		"choose key columns that never change")
	errNoKey       = errors.New("debezium: the record has no key")
	errBlindDelete = errors.New("debezium: a delete has neither a key nor the old row: " +
		"give the topic keys, or set the table's REPLICA IDENTITY to FULL and keep the old row in the event")
)

// mapper turns records into rows. It is safe for concurrent use.
type mapper struct {
	opts        Options
	placeholder placeholder
	schemas     schemaCache
	keys        keytext.Reader
}

func newMapper(opts Options) *mapper {
	opts.KeyColumns = slices.Clone(opts.KeyColumns)
	if opts.Placeholder == "" {
		opts.Placeholder = framing.Placeholder
	}
	return &mapper{opts: opts, placeholder: newPlaceholder(opts.Placeholder), keys: keytext.Reader{Order: opts.KeyColumns, OneType: true}}
}

func (m *mapper) version() string {
	o := m.opts
	version := fmt.Sprintf("%d %q %q raw=%t unwrapped=%t nulls=%t registry=%t",
		revision, o.Placeholder, o.KeyColumns, o.RawKeys, o.Unwrapped, o.NullKeys, o.Registry != nil)
	if versioned, ok := o.Registry.(interface{ Mapping() table.Mapping }); ok {
		version += " " + versioned.Mapping().Version
	}
	return version
}

func (m *mapper) mapRecord(ctx context.Context, r log.Record) (table.Mapped, error) {
	r = m.unpack(r)
	row, err := m.row(ctx, r)
	row.KeyFromHeaders = keytext.FromHeaders(r, row.Key)
	return row, err
}

// unpack opens one of Pulsar's KeyValue messages, where that needs no schema.
func (m *mapper) unpack(r log.Record) log.Record {
	unpacked := framing.UnpackJSON(r)
	if m.opts.RawKeys && r.Key != nil {
		unpacked.Key = r.Key
	}
	return unpacked
}

func (m *mapper) row(ctx context.Context, r log.Record) (table.Mapped, error) {
	key, err := m.key(ctx, r)
	if err != nil {
		return table.Mapped{}, fmt.Errorf("debezium: cannot read a key: %w", err)
	}
	c := change{op: opDelete}
	if r.Value != nil {
		c, err = m.read(ctx, r, key)
	}
	if key.lostColumn(c) {
		key.Null = wholeKey
	}
	switch {
	case err != nil && (errors.Is(err, log.ErrUnavailable) || errors.Is(err, errNoSchemas) || ctx.Err() != nil):
		return table.Mapped{}, fmt.Errorf("debezium: %w", err)
	case c.op == opTruncate:
		return table.Mapped{}, errTruncate
	case c.op == opControl, isSnapshotWatermark(c, key):
		return table.Mapped{Control: true}, nil
	case c.op == opDelete && key.Null != "" && !m.opts.NullKeys:
		return table.Mapped{}, fmt.Errorf("debezium: %w, %.100q, so the event does not say which row went: set the table's REPLICA IDENTITY to FULL, "+
			"and snapshot it into a new topic; if rows really have such keys, give --null-keys or set NullKeys", framing.ErrNullKey, key.Null)
	case c.op == opDelete && key.Text == nil && len(m.opts.KeyColumns) == 0 && !m.opts.NullKeys:
		return table.Mapped{KeyShape: noParts, Err: keylessError(r)}, nil
	case r.Value == nil:
		return table.Mapped{Key: key.Text, KeyShape: key.Shape}, nil
	case key.Text == nil && len(m.opts.KeyColumns) > 0:
		if err != nil {
			return table.Mapped{}, fmt.Errorf("debezium: cannot find a record's key columns: %w", err)
		}
		key.Shape = nil
		if key.Text, err = m.keyFromColumns(c); err != nil {
			return table.Mapped{}, err
		}
	case key.Text == nil:
		return table.Mapped{Err: errNoKey}, nil
	case key.Shape == nil && err == nil:
		key.Shape = onePart
	}
	row := table.Mapped{Key: key.Text, KeyShape: key.Shape, KeyUnreadable: err != nil && key.Shape == nil && !m.opts.RawKeys && !framing.IsText(key.Text)}
	if err == nil && c.op == opSet {
		row.Value, err = m.columns(c)
	}
	if err != nil {
		row.Value, row.Err = nil, fmt.Errorf("debezium: %w", err)
	}
	return row, nil
}

// keylessError is nil for a tombstone, which is no sign of a row that lacks a key.
func keylessError(r log.Record) error {
	if r.Value == nil {
		return nil
	}
	return errNoKey
}

func (m *mapper) read(ctx context.Context, r log.Record, k key) (change, error) {
	value, err := m.value(ctx, r)
	if err != nil {
		return change{}, err
	}
	return m.change(value, k)
}

// keyFromColumns finds the key of a record that has none. Its errors stop the
// view, since there is no row to blame.
func (m *mapper) keyFromColumns(c change) ([]byte, error) {
	if c.op == opDelete {
		if !c.before.IsObject() {
			return nil, errBlindDelete
		}
		return m.keyOf(c.before, c.schema)
	}
	key, err := m.keyOf(c.after, c.schema)
	if err != nil || !c.before.IsObject() {
		return key, err
	}
	old, err := m.keyOf(c.before, c.schema)
	if err == nil && string(old) != string(key) {
		return nil, errKeyChanged
	}
	return key, err
}

func (m *mapper) keyOf(row gjson.Result, s *schema) ([]byte, error) {
	parts := make([]gjson.Result, 0, 4)
	for _, name := range m.opts.KeyColumns {
		v := member(row, name)
		// A null is how Debezium writes the old columns that it was not told.
		if v.Type == gjson.Null || m.placeholder.matches(v) {
			return nil, fmt.Errorf("debezium: a row has no value for the key column %q: "+
				"check the name, and that the table's REPLICA IDENTITY covers it", name)
		}
		v, err := s.field(name).convert(v)
		if err != nil {
			return nil, fmt.Errorf("debezium: key column %q: %w", name, err)
		}
		parts = append(parts, keytext.Unwrap(v))
	}
	return keytext.FromParts(parts...), nil
}
