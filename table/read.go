package table

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/internal/engine/store"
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
	// Deadline is when reads start to hide the row, or zero for never. It is also among
	// the headers, as [DeadlineHeader].
	Deadline time.Time
	// LogKey is the record's own key where a mapping gave the row another, and
	// nil otherwise. It is empty if the record had none.
	LogKey []byte
}

// Len returns the exact number of rows, in constant time. It includes the overdue
// rows that no sweeper has deleted yet.
func (v *View[V]) Len() (int, error) {
	g, err := v.engine.Generation()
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
	stored, err := v.engine.Row(key)
	return stored.HasValue || cellOf(stored).Live(), err
}

// Get returns a key's value, and whether the table has the key. A value that
// cannot be decoded gives a [*KeyError], and a key that may belong outside
// [Options.Subset] a [*SubsetError].
//
// Each call decodes the value anew, but for some values of [JSON]. Where that costs too
// much, keep decoded values from [View.Listen].
func (v *View[V]) Get(key string) (value V, ok bool, err error) {
	stored, err := v.engine.Row(key)
	if stored.HasValue && v.fromString != nil {
		return v.fromString(stored.Value), true, nil
	}
	if kept := store.Decoded[V](stored); kept != nil {
		return *kept, true, nil
	}
	c := cellOf(stored)
	if !c.Live() {
		return value, false, err
	}
	if value, err = v.value(key, c); err == nil && v.sharesValues && stored.IsHot() {
		store.KeepDecoded(v.engine.Health().Generation, key, stored, new(value), int(reflect.TypeFor[V]().Size())+len(c))
	}
	return value, err == nil, err
}

// GetFresh is [View.Get], but after a miss it catches up with the log and looks again. So
// it finds any key that was written before the call, such as one that a record of another
// table names. A hit may still be out of date. Concurrent misses share a round trip.
func (v *View[V]) GetFresh(ctx context.Context, key string) (value V, ok bool, err error) {
	if value, ok, err = v.Get(key); ok || err != nil {
		return value, ok, err
	}
	if err := v.Refresh(ctx); err != nil {
		return value, false, err
	}
	return v.Get(key)
}

// Row is [View.Get] with the record's metadata.
func (v *View[V]) Row(key string) (row Row[V], ok bool, err error) {
	stored, err := v.engine.Row(key)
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
	snapshot, err := v.engine.Snapshot()
	if err != nil {
		return nil, err
	}
	defer snapshot.Close()
	rows := make(map[string]Row[V], len(keys))
	now := v.engine.Moment()
	for _, key := range keys {
		c, err := snapshot.Get(store.Rows, key)
		if err == nil && cell.Cell(c).Live() && !cell.Cell(c).OverdueAt(now) {
			rows[key], err = v.row(key, c)
		} else if err == nil {
			err = v.engine.Routing.CheckAbsent(snapshot.State, key)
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
	if row = metadataOf[V](key, c); c.Live() {
		row.Value, err = v.value(key, c)
	}
	return row, err
}

// lastDeadline is the end of the year 9999, past which a time has no standard text.
const lastDeadline = 253402300799999

func metadataOf[V any](key string, c cell.Cell) Row[V] {
	source := c.Source()
	for i, h := range source.Headers {
		source.Headers[i].Value = bytes.Clone(h.Value)
	}
	row := Row[V]{Key: key, Version: source.ID, Time: source.Time, Headers: source.Headers, LogKey: bytes.Clone(source.LogKey)}
	if deadline := c.Deadline(); deadline != 0 {
		row.Deadline = time.UnixMilli(min(deadline, lastDeadline))
	}
	return row
}

// cellOf copies a row's cell, so that no codec can reach what readers share.
func cellOf(row *store.Row) cell.Cell {
	if row.Cell == "" {
		return nil
	}
	return cell.Cell(row.Cell)
}
