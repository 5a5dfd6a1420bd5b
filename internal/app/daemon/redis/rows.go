package redis

import (
	"slices"
	"time"

	"github.com/tabled/tabled/internal/app/catalog"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// row is what a key holds. The zero row is an absent one.
type row struct {
	exists   bool
	value    []byte
	deadline int64 // in Unix milliseconds, or zero for never
	headers  []log.Header
	version  log.EventID
}

func rowOf(r *table.Row[[]byte], found bool) row {
	if !found {
		return row{}
	}
	result := row{exists: true, value: r.Value, headers: r.Headers, version: r.Version}
	if !r.Deadline.IsZero() {
		result.deadline = r.Deadline.UnixMilli()
	}
	return result
}

// condition holds for as long as the row stays as it is.
func (r row) condition() table.Condition {
	if r.exists {
		return table.IfVersion(r.version)
	}
	return table.IfAbsent()
}

// with returns the row with another value, and the same deadline and headers.
func (r row) with(value []byte) row {
	r.exists, r.value = true, value
	return r
}

// now is in Unix milliseconds, and stands still for the writes of one draft.
func (c *conn) now() int64 {
	if c.draft != nil {
		return c.draft.now
	}
	return time.Now().UnixMilli()
}

// table returns a table that answers reads.
func (c *conn) table(prefix string) (*servedTable, error) {
	ctx, cancel := c.patiently()
	defer cancel()
	return c.server.tables.find(ctx, prefix)
}

// get returns a key's row, as the transaction or the batch that runs has left it.
func (c *conn) get(key []byte) (row, error) {
	if c.draft != nil {
		return c.draft.get(key)
	} else if c.snapshot != nil {
		return c.snapshot[string(key)], nil
	}
	prefix, rest, err := splitKey(key)
	if err != nil {
		return row{}, err
	}
	if c.lastTable == nil || c.lastTable.prefix != string(prefix) {
		c.lastTable = c.server.tables.known(prefix)
	}
	var found table.Row[[]byte]
	var exists bool
	if c.lastTable != nil {
		found, exists, err = c.lastTable.reader.Row(c.ctx, string(rest))
	}
	if c.lastTable == nil || err != nil { // the table may be loading, or need opening again
		if c.lastTable, err = c.table(string(prefix)); err != nil {
			return row{}, err
		}
		if found, exists, err = c.lastTable.reader.Row(c.ctx, string(rest)); err != nil {
			return row{}, err
		}
	}
	r := rowOf(&found, exists)
	c.trackDeadline(key, r)
	return r, nil
}

// getValue is get for a command that needs only the value.
func (c *conn) getValue(key []byte) (row, error) {
	prefix, rest, err := splitKey(key)
	if t := c.lastTable; err == nil && t != nil && t.prefix == string(prefix) && c.draft == nil && c.snapshot == nil && !c.tracksReads {
		if getter, ok := t.reader.(catalog.Getter); ok {
			if value, exists, err := getter.Get(string(rest)); err == nil {
				return row{exists: exists, value: value}, nil
			}
		}
	}
	return c.get(key)
}

// getMany returns the rows of keys, with those of each table as of one moment.
func (c *conn) getMany(keys [][]byte) ([]row, error) {
	rows := make([]row, len(keys))
	if c.draft != nil || c.snapshot != nil || len(keys) == 1 {
		for i, key := range keys {
			var err error
			if rows[i], err = c.get(key); err != nil {
				return nil, err
			}
		}
		return rows, nil
	}
	places := map[string][]int{}
	for i, key := range keys {
		prefix, _, err := splitKey(key)
		if err != nil {
			return nil, err
		}
		places[string(prefix)] = append(places[string(prefix)], i)
	}
	ctx, cancel := c.patiently()
	defer cancel()
	for prefix, indexes := range places {
		t, err := c.server.tables.find(ctx, prefix)
		if err != nil {
			return nil, err
		}
		names := make([]string, len(indexes))
		for n, i := range indexes {
			names[n] = string(keys[i][len(prefix)+1:])
		}
		found, err := t.reader.GetMany(ctx, slices.Compact(slices.Sorted(slices.Values(names)))...)
		if err != nil {
			return nil, err
		}
		for n, i := range indexes {
			r, exists := found[names[n]]
			rows[i] = rowOf(&r, exists)
			c.trackDeadline(keys[i], rows[i])
		}
	}
	return rows, nil
}
