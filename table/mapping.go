package table

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tabled/tabled/internal/engine/apply"
	"github.com/tabled/tabled/internal/engine/errs"

	"github.com/tabled/tabled/internal/engine/keyshape"
	"github.com/tabled/tabled/log"
)

// Mapping is the one step from a log's records to a view's rows: it maps keys,
// filters and projects. Formats, such as Debezium's, are mappings. The zero
// Mapping leaves records as they are.
//
// The view's codec decodes the mapped value. Writers know nothing of the mapping,
// and write the log's own keys and values.
type Mapping struct {
	// Name tells people what the mapping is, in the view's status.
	Name string
	// Version is any text of yours. When it or Name changes, the view is loaded
	// afresh.
	Version string
	// Map gives the row of one record. It sees every record, also tombstones and
	// those without a key, and never the previous row. It is called concurrently
	// and may see a record again, so its result must follow from the record alone.
	// The record is lent until the result is used, which may point into it. Map
	// must not change it, and must return soon after ctx ends.
	//
	// An error that matches [log.ErrUnavailable] is a passing fault: the view
	// stalls at the record and retries. Any other error, or a panic, stops the
	// view before the record's batch: a first load fails, and a ready view says so
	// in its status. For a fault of one row, set [Mapped.Err] instead.
	Map func(ctx context.Context, r log.Record) (Mapped, error)
}

// Mapped is what a record means for the table. A value, a delete and an error
// each hide the row's older value.
type Mapped struct {
	// Key is the row's key: give the record's own to keep it. If it is nil, the
	// record is skipped, and counted in [Status.Keyless]. Give a Value or an Err too
	// if the record is a row that lacks a key: a log of none but those is [ErrNoKeys].
	//
	// All records of one log key, its tombstone too, must give the same row key,
	// since compaction keeps only the last of them.
	Key []byte
	// KeyFromHeaders says that Key could not be had without the record's headers.
	// A tombstone that lacks them cannot find its row, so a view that has seen both
	// such a key and a tombstone whose key stayed as it was warns in its status.
	KeyFromHeaders bool
	// KeyUnreadable says that the record's key cannot be read, and Key only stands in
	// for it. Give an Err too, but for a tombstone. A log of none but those is [ErrNoKeys].
	KeyUnreadable bool
	// KeyShape, unless nil, names Key's parts. Return the same pointer for the same shape.
	// One without parts, with a nil Key, marks a delete that does not name its row: if
	// rows with a shape came before it, reads fail with [ErrMixedKeys].
	KeyShape *KeyShape
	// Control, with a nil Key, says that the record is no row, as a heartbeat is none. It
	// is counted in [Status.Control].
	Control bool
	// Value is the row's value. Nil deletes the row, which is how to filter.
	Value []byte
	// Err, unless nil, makes the row unreadable until it is written again. Reads
	// of it give a [*KeyError] with this error's text. One that matches
	// [log.ErrUnavailable] is a passing fault here too, and is never stored.
	Err error
}

// KeyShape describes keys that join named parts with commas, as in A-1,2.
//
// If a log's keys gain parts that have defaults, the view loads again and gives the older
// keys those. If their parts change in any other way but by name, reads fail with
// [ErrMixedKeys] while rows of the older shape live.
type KeyShape struct {
	// Type tells apart the keys of different things in one log, which are never compared.
	Type string
	// Parts are the parts' names, in their order.
	Parts []string
	// Defaults has the default of each part that has one, as it would stand in a key.
	Defaults map[string]string
}

// Then returns a mapping that passes m's rows through next, as records with the
// original's headers, time and offset. next sees a row that has an error as a
// tombstone, and decides only its key. It does not see skipped records.
func (m Mapping) Then(next Mapping) Mapping {
	switch {
	case m.Map == nil:
		return next
	case next.Map == nil:
		return m
	}
	return Mapping{
		Name:    m.Name + "+" + next.Name,
		Version: fmt.Sprintf("%q+%q", m.Version, next.Version),
		Map: func(ctx context.Context, r log.Record) (Mapped, error) {
			first, err := m.Map(ctx, r)
			if err != nil || first.Key == nil {
				return first, err
			}
			if r.Key, r.Value = first.Key, first.Value; first.Err != nil {
				r.Value = nil
			}
			second, err := next.Map(ctx, r)
			second.Err = cmp.Or(first.Err, second.Err)
			second.KeyFromHeaders = first.KeyFromHeaders || second.KeyFromHeaders
			second.KeyUnreadable = first.KeyUnreadable || second.KeyUnreadable
			if second.KeyShape == nil && bytes.Equal(first.Key, second.Key) {
				second.KeyShape = first.KeyShape
			}
			return second, err
		},
	}
}

func (m Mapping) forEngine() apply.Mapping {
	if m.Map == nil {
		return apply.Mapping{}
	}
	return apply.Mapping{Name: m.Name, Version: m.Version, Map: func(ctx context.Context, r log.Record) (apply.Mapped, error) {
		row, err := m.Map(ctx, r)
		if err == nil && errors.Is(row.Err, log.ErrUnavailable) {
			err = row.Err // stored, it would outlast the fault
		}
		if err != nil {
			return apply.Mapped{}, mapError{err}
		}
		return apply.Mapped{
			Key: row.Key, Value: row.Value, Err: row.Err, Control: row.Control,
			KeyFromHeaders: row.KeyFromHeaders, KeyUnreadable: row.KeyUnreadable, KeyShape: (*keyshape.Shape)(row.KeyShape),
		}, nil
	}}
}

// mapError matches a mapping's own error, but not where that would be taken for news of
// this log or this view: a mapping may well read another.
type mapError struct{ error }

// viewErrors are those that views and their callers act on.
var viewErrors = []error{
	log.ErrStale, log.ErrClosed, log.ErrNotFound, log.ErrCorrupt, context.Canceled, context.DeadlineExceeded,
	ErrNotReady, ErrBehind, ErrCompacted, ErrOutsideSubset, ErrPartial, ErrNoKeys, ErrMixedKeys, errs.ErrViewClosed,
}

func (e mapError) Is(target error) bool {
	return !slices.Contains(viewErrors, target) && errors.Is(e.error, target)
}

func (e mapError) As(target any) bool {
	switch target.(type) {
	case **KeyError, **LagError, **SubsetError:
		return false
	}
	return errors.As(e.error, target)
}
