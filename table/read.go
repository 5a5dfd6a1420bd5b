package table

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/tabled/tabled/internal/cell"
	"github.com/tabled/tabled/internal/store"
	"github.com/tabled/tabled/log"
)

// Row is a key and its value, with the metadata of the record that set it.
type Row[V any] struct {
	Key   string
	Value V
	// Version is the record's partition and offset. [IfVersion] takes it.
	Version log.EventID
	// Time and Headers are the record's.
	Time    time.Time
	Headers []log.Header
	// LogKey is the record's own key where a mapping gave the row another, and
	// nil otherwise. It is empty if the record had none.
	LogKey []byte
}

// Len returns the exact number of rows, in constant time.
func (v *View[V]) Len() (int, error) {
	g, err := v.engine.readable()
	if err != nil {
		return 0, err
	}
	return int(g.State().Rows), nil
}

// IsEmpty reports whether the table has no rows.
func (v *View[V]) IsEmpty() (bool, error) {
	n, err := v.Len()
	return n == 0 && err == nil, err
}

// Contains reports whether the table has a key. It does not decode the value.
func (v *View[V]) Contains(key string) (bool, error) {
	stored, err := v.engine.lookup(key)
	return stored.HasValue || cellOf(stored).Live(), err
}

// Get returns a key's value, and whether the table has the key. A value that
// cannot be decoded gives a [*KeyError], and a key that belongs outside
// [Options.Subset] a [*SubsetError].
//
// Each call decodes the value anew. Where that costs too much, keep decoded
// values from [View.Listen].
func (v *View[V]) Get(key string) (value V, ok bool, err error) {
	stored, err := v.engine.lookup(key)
	if stored.HasValue && v.fromString != nil {
		return v.fromString(stored.Value), true, nil
	}
	c := cellOf(stored)
	if !c.Live() {
		return value, false, err
	}
	value, err = v.value(key, c)
	return value, err == nil, err
}

// Row is [View.Get] with the record's metadata.
func (v *View[V]) Row(key string) (row Row[V], ok bool, err error) {
	stored, err := v.engine.lookup(key)
	c := cellOf(stored)
	if !c.Live() {
		return row, false, err
	}
	row, err = v.row(key, c)
	return row, err == nil, err
}

// GetMany returns the rows of those keys that the table has, all as of one
// moment. It fails as a whole if [View.Get] would for any of them, as for one key
// outside [Options.Subset].
func (v *View[V]) GetMany(keys ...string) (map[string]Row[V], error) {
	snapshot, err := v.engine.snapshot()
	if err != nil {
		return nil, err
	}
	defer snapshot.Close()
	rows := make(map[string]Row[V], len(keys))
	for _, key := range keys {
		c, err := snapshot.Get(store.Rows, key)
		if err == nil && cell.Cell(c).Live() {
			rows[key], err = v.row(key, c)
		} else if err == nil {
			err = v.engine.outside(snapshot.State, key)
		}
		if err != nil {
			return nil, err
		}
	}
	return rows, nil
}

// value decodes a live cell.
func (v *View[V]) value(key string, c cell.Cell) (V, error) {
	var zero V
	data, failed := c.Payload()
	if failed {
		return zero, &KeyError{key, c.ID(), errors.New(string(data))}
	}
	value, err := v.codec.Decode(data)
	if err != nil {
		return zero, &KeyError{key, c.ID(), fmt.Errorf("decode the value: %w", err)}
	}
	return value, nil
}

// row decodes a cell. It returns the key and the metadata with an error too,
// and for a tombstone.
func (v *View[V]) row(key string, c cell.Cell) (row Row[V], err error) {
	source := c.Source()
	for i, h := range source.Headers {
		source.Headers[i].Value = bytes.Clone(h.Value)
	}
	row = Row[V]{Key: key, Version: source.ID, Time: source.Time, Headers: source.Headers, LogKey: bytes.Clone(source.LogKey)}
	if source.Value != nil {
		row.Value, err = v.value(key, c)
	}
	return row, err
}

// readable returns the generation that answers plain reads.
func (e *engine) readable() (*store.Generation, error) {
	c := e.condition.Load()
	switch {
	case c.ended != nil:
		return nil, c.ended
	case !c.ready:
		return nil, ErrNotReady
	}
	if limit := e.opts.MaxStaleness; limit > 0 {
		if asOf := c.generation.State().AsOf; time.Since(asOf) > limit {
			return nil, c.explain(fmt.Errorf("%w: it was last current at %s, more than %v ago", ErrBehind, asOf.Format(time.RFC3339), limit))
		}
	}
	return c.generation, nil
}

// lookup returns an empty row with an error.
func (e *engine) lookup(key string) (*store.Row, error) {
	for {
		g, err := e.readable()
		if err != nil {
			return new(store.Row), err
		}
		row := g.Hot(key)
		if row == nil {
			if row, err = g.Row(key); errors.Is(err, log.ErrClosed) {
				continue // a rebuild has just replaced the generation
			} else if err != nil {
				return new(store.Row), err
			}
		}
		if row.Cell == "" && e.subset() != nil {
			err = e.outside(g.State(), key)
		}
		return row, err
	}
}

// cellOf copies a row's cell, so that no codec can reach what readers share.
func cellOf(row *store.Row) cell.Cell {
	if row.Cell == "" {
		return nil
	}
	return cell.Cell(row.Cell)
}

func (e *engine) snapshot() (*store.Snapshot, error) {
	for {
		g, err := e.readable()
		if err != nil {
			return nil, err
		}
		if snapshot, err := g.Snapshot(); !errors.Is(err, log.ErrClosed) {
			return snapshot, err
		}
	}
}
