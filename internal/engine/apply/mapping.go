package apply

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/internal/engine/keyshape"
	"github.com/tabled/tabled/internal/engine/panics"
	"github.com/tabled/tabled/internal/logio/backoff"
	"github.com/tabled/tabled/log"
)

// Mapping is the user's step from a record to a row. With a nil Map, a row is its record.
type Mapping struct {
	Name, Version string
	Map           func(context.Context, log.Record) (Mapped, error)
	// Fills, unless nil, is shared by the copies of a view's mapping.
	Fills *KeyFills
}

// Mapped is the type of that name in package table.
type Mapped struct {
	Key                    []byte
	KeyFromHeaders         bool
	Value                  []byte
	Err                    error
	KeyUnreadable, Control bool
	KeyShape               *keyshape.Shape
}

// Label is the mapping's name for people. It is empty only if there is no mapping.
func (m *Mapping) Label() string {
	if m.Map == nil {
		return ""
	}
	return cmp.Or(m.Name, "unnamed")
}

// Cell returns a record's row key and cell. The key is nil if the record is skipped,
// and is lent as long as the record is.
func (m *Mapping) Cell(ctx context.Context, partition int, r *log.Record) ([]byte, cell.Cell, error) {
	return m.appendCell(ctx, nil, partition, r, new(tally))
}

// Key is [Mapping.Cell] for the key alone. It retries a passing fault.
func (m *Mapping) Key(ctx context.Context, partition int, r *log.Record) ([]byte, error) {
	for retry := (backoff.Backoff{Min: 20 * time.Millisecond, Max: 2 * time.Second}); ; {
		key, _, err := m.Cell(ctx, partition, r)
		if AsMappingError(err) == nil || !errors.Is(err, log.ErrUnavailable) {
			return key, err
		}
		if cause := retry.Wait(ctx); cause != nil {
			return nil, fmt.Errorf("%w: %w", cause, err)
		}
	}
}

// appendCell is the one step from a record to a row, for everything that reads
// records. It appends the row's cell to dst, and counts the record in seen.
func (m *Mapping) appendCell(ctx context.Context, dst []byte, partition int, r *log.Record, seen *tally) (key, cells []byte, err error) {
	source := cell.Source{ID: log.EventID{Partition: partition, Offset: r.Offset}, Time: r.Time, Headers: r.Headers, Value: r.Value}
	if m.Map == nil {
		key = r.Key
		seen.addUnmapped(r)
	} else if key, err = m.mapSource(ctx, r, &source, seen); err != nil {
		return nil, dst, err
	}
	if key == nil {
		seen.keyless++
		return nil, dst, nil
	}
	return key, cell.Append(dst, &source), nil
}

// mapSource puts a record's mapped value, or the row's error, in source.
func (m *Mapping) mapSource(ctx context.Context, r *log.Record, source *cell.Source, seen *tally) ([]byte, error) {
	row, err := m.call(ctx, r)
	switch {
	case (err != nil || row.Err != nil) && ctx.Err() != nil:
		return nil, context.Cause(ctx) // the fault may be no more than that
	case err != nil:
		return nil, &MappingError{m.Label(), source.ID, err}
	}
	if row.KeyShape != nil && (row.Key != nil || len(row.KeyShape.Parts) == 0) {
		at := keyshape.Stamp{Millis: r.Time.UnixMilli(), ID: source.ID}
		row.Key, source.KeyShape = m.Fills.get().Apply(keyshape.Record{Shape: row.KeyShape, Key: row.Key, Row: row.Value, Tombstone: r.Value == nil, At: at}, &seen.shapes)
	}
	if source.Value = row.Value; row.Err != nil {
		source.Value, source.Failed = []byte(row.Err.Error()), true
	}
	if r.Key == nil {
		source.LogKey = []byte{}
	} else if !bytes.Equal(row.Key, r.Key) {
		source.LogKey = r.Key
	}
	seen.addMapped(r, &row)
	return row.Key, nil
}

func (m *Mapping) call(ctx context.Context, r *log.Record) (row Mapped, err error) {
	defer panics.Catch(&err)
	return m.Map(ctx, *r)
}

// MappingError is a mapping's failure at one record. If it matches
// [log.ErrUnavailable], it is a passing fault.
type MappingError struct {
	Mapping string
	At      log.EventID
	Cause   error
}

// AsMappingError returns nil for any other error.
func AsMappingError(err error) *MappingError {
	e, _ := errors.AsType[*MappingError](err)
	return e
}

func (e *MappingError) Error() string {
	verb := "is waiting"
	if e.Stops() {
		verb = "stopped"
	}
	return fmt.Sprintf("mapping %q %s at record %v: %v", e.Mapping, verb, e.At, e.Cause)
}

func (e *MappingError) Unwrap() error { return e.Cause }

// Stops reports whether there is an error, and a retry is unlikely to pass it.
func (e *MappingError) Stops() bool { return e != nil && !errors.Is(e.Cause, log.ErrUnavailable) }
