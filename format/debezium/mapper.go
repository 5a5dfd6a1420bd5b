package debezium

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/tabled/tabled/format/internal/keytext"
	"github.com/tabled/tabled/internal/wire"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// revision goes up whenever a record comes to give another row than it did.
const revision = 1

var (
	errTruncate = fmt.Errorf("debezium: %w, and the event does not say which rows went: "+
		"snapshot the table into a new topic, and use DELETE in place of TRUNCATE", wire.ErrTruncated)
	errKeyChanged = errors.New("debezium: an update changed a key column, which would leave the old row behind: " +
		"choose key columns that never change")
	errBlindDelete = errors.New("debezium: a delete has neither a key nor the old row: " +
		"give the topic keys, or set the table's REPLICA IDENTITY to FULL and keep the old row in the event")
)

// mapper turns records into rows. It is safe for concurrent use.
type mapper struct {
	opts        Options
	placeholder placeholder
	schemas     schemaCache
}

func newMapper(opts Options) *mapper {
	opts.KeyColumns = slices.Clone(opts.KeyColumns)
	if opts.Placeholder == "" {
		opts.Placeholder = wire.Placeholder
	}
	return &mapper{opts: opts, placeholder: newPlaceholder(opts.Placeholder)}
}

func (m *mapper) version() string {
	o := m.opts
	version := fmt.Sprintf("%d %q %q raw=%t unwrapped=%t registry=%t",
		revision, o.Placeholder, o.KeyColumns, o.RawKeys, o.Unwrapped, o.Registry != nil)
	if versioned, ok := o.Registry.(interface{ Mapping() table.Mapping }); ok {
		version += " " + versioned.Mapping().Version
	}
	return version
}

func (m *mapper) mapRecord(ctx context.Context, r log.Record) (table.Mapped, error) {
	row, err := m.row(ctx, r)
	row.KeyFromHeaders = keytext.FromHeaders(r, row.Key)
	return row, err
}

func (m *mapper) row(ctx context.Context, r log.Record) (table.Mapped, error) {
	key, err := m.key(ctx, r)
	if err != nil {
		return table.Mapped{}, fmt.Errorf("debezium: cannot read a key: %w", err)
	}
	if r.Value == nil {
		return table.Mapped{Key: key.text}, nil
	}
	var c change
	value, err := m.value(ctx, r)
	if err == nil {
		c, err = m.change(value, key)
	}
	switch {
	case err != nil && (errors.Is(err, log.ErrUnavailable) || ctx.Err() != nil):
		return table.Mapped{}, fmt.Errorf("debezium: %w", err)
	case c.op == opTruncate:
		return table.Mapped{}, errTruncate
	case c.op == opMessage:
		return table.Mapped{}, nil
	case key.text == nil && len(m.opts.KeyColumns) > 0:
		if err != nil {
			return table.Mapped{}, fmt.Errorf("debezium: cannot find a record's key columns: %w", err)
		}
		if key.text, err = m.keyFromColumns(c); err != nil {
			return table.Mapped{}, err
		}
	}
	if key.text == nil {
		return table.Mapped{}, nil
	}
	row := table.Mapped{Key: key.text}
	if err == nil && c.op == opSet {
		row.Value, err = m.columns(c)
	}
	if err != nil {
		row.Err = fmt.Errorf("debezium: %w", err)
	}
	return row, nil
}

// columns renders the row that a change sets.
func (m *mapper) columns(c change) ([]byte, error) {
	row := make([]byte, 0, len(c.after.Raw)+len(c.after.Raw)/4)
	var err error
	separator := byte('{')
	c.after.ForEach(func(name, v gjson.Result) bool {
		if c.unwrapped && name.Str == deletedColumn {
			return true
		}
		if m.placeholder.matches(v) {
			err = unavailableError(name.Str)
			return false
		}
		row = append(append(append(row, separator), name.Raw...), ':')
		separator = ','
		if row, err = c.schema.field(name.Str).render(row, v); err != nil {
			err = fmt.Errorf("column %q: %w", name.Str, err)
		}
		return err == nil
	})
	switch {
	case err != nil:
		return nil, err
	case len(row) == 0:
		return nil, errors.New("the row has no columns")
	}
	return append(row, '}'), nil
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
		parts = append(parts, v)
	}
	return keytext.FromParts(parts...), nil
}
