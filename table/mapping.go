package table

import (
	"cmp"
	"context"
	"fmt"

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
	// record is skipped, and counted in [Status.Keyless].
	//
	// All records of one log key, its tombstone too, must give the same row key,
	// since compaction keeps only the last of them.
	Key []byte
	// KeyFromHeaders says that Key could not be had without the record's headers.
	// A tombstone that lacks them cannot find its row, so a view that has seen both
	// such a key and a tombstone whose key stayed as it was warns in its status.
	KeyFromHeaders bool
	// Value is the row's value. Nil deletes the row, which is how to filter.
	Value []byte
	// Err, unless nil, makes the row unreadable until it is written again. Reads
	// of it give a [*KeyError] with this error's text. One that matches
	// [log.ErrUnavailable] is a passing fault here too, and is never stored.
	Err error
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
			return second, err
		},
	}
}
