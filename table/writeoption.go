package table

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/internal/engine/write"
	"github.com/tabled/tabled/log"
)

// DeadlineHeader is the record header that holds a row's deadline, in decimal Unix
// milliseconds. Any producer may set it. One that is malformed means never.
const DeadlineHeader = cell.DeadlineHeader

// WriteOption adds to the records of one write. Of two that set the same thing, the
// later counts.
type WriteOption func(*writeOptions)

type writeOptions struct {
	headers []log.Header
	time    time.Time
	// deadline counts if hasDeadline, and is then zero for never.
	deadline    time.Time
	hasDeadline bool
	ttl         time.Duration
	returning   any // a *Row of the writer's value type
	err         error
}

// TTL gives the written rows a deadline, this long after the write. See [Deadline].
func TTL(d time.Duration) WriteOption {
	return func(o *writeOptions) {
		if o.ttl, o.hasDeadline = d, true; d < time.Millisecond {
			o.err = fmt.Errorf("the TTL is %v; give 1ms or more, or leave it out", d)
		}
	}
}

// Deadline makes reads hide the written rows from a time on, until [Writer.Sweep] deletes
// them. It needs a log that takes conditions. The zero time means never, which is what a
// write without this option gives too, except for [Writer.Update].
func Deadline(t time.Time) WriteOption {
	return func(o *writeOptions) {
		if o.deadline, o.ttl, o.hasDeadline = t, 0, true; !t.IsZero() && (t.UnixMilli() <= 0 || t.Year() > 9999) {
			o.err = errors.New("the deadline is not between the years 1970 and 9999")
		}
	}
}

// Header adds a header to each record, as for tracing. It keeps value until the write returns.
func Header(name string, value []byte) WriteOption {
	return func(o *writeOptions) {
		if o.headers = append(o.headers, log.Header{Key: name, Value: value}); name == cell.DeadlineHeader || name == cell.ExpiredHeader {
			o.err = fmt.Errorf("the header %s is tabled's own; give a TTL or a deadline", name)
		}
	}
}

// Timestamp sets the records' time, which is otherwise the present.
func Timestamp(t time.Time) WriteOption {
	return func(o *writeOptions) {
		if o.time = t; !t.IsZero() && (t.UnixMilli() < 0 || t.Year() > 9999) {
			o.err = errors.New("the time is not between the years 1970 and 9999")
		}
	}
}

// Returning stores in row what a write of one key has written: the value, the version and
// the rest. After a delete it has no value, and after a write of nothing only the key.
func Returning[V any](row *Row[V]) WriteOption {
	return func(o *writeOptions) { o.returning = row }
}

// parseOptions checks the options of a write of some number of keys.
func parseOptions[V any](options []WriteOption, keys int) (o writeOptions, _ error) {
	if len(options) == 0 {
		return o, nil
	}
	parsed := new(writeOptions)
	for _, option := range options {
		option(parsed)
	}
	if row, ok := parsed.returning.(*Row[V]); parsed.returning != nil && (!ok || row == nil || keys != 1) {
		parsed.err = errors.New("the option Returning takes a row of the writer's value type, and a write of one key outside a pipeline")
	}
	if parsed.err != nil {
		return o, fmt.Errorf("%w: %w", log.ErrRefused, parsed.err)
	}
	return *parsed, nil
}

// expires reports whether the options give rows a deadline.
func (o *writeOptions) expires() bool { return o.ttl > 0 || !o.deadline.IsZero() }

// addTo gives records the options, and those of the row's headers that they do not replace.
func (o *writeOptions) addTo(records []log.Record, kept []log.Header) {
	headers := append(slices.DeleteFunc(kept, func(h log.Header) bool {
		return o.hasDeadline && h.Key == cell.DeadlineHeader || slices.ContainsFunc(o.headers, func(given log.Header) bool { return given.Key == h.Key })
	}), o.headers...)
	if o.expires() {
		deadline := o.deadline
		if o.ttl > 0 {
			deadline = time.Now().Add(o.ttl)
		}
		headers = append(slices.Clip(headers), log.Header{Key: cell.DeadlineHeader, Value: strconv.AppendInt(nil, deadline.UnixMilli(), 10)})
	}
	for i := range records {
		r := &records[i]
		if r.Time, r.Headers = o.time, headers; r.Value == nil {
			r.Headers = o.headers
		}
	}
}

// finishWrite returns a write's position and error as callers see them.
func finishWrite[V any](o *writeOptions, key string, value V, result write.Result, err error) (log.Position, error) {
	if partial, ok := errors.AsType[*write.PartialError](err); ok {
		err = (*PartialError)(partial)
	}
	if row, ok := o.returning.(*Row[V]); ok && err == nil {
		if *row = (Row[V]{Key: key}); result.Last.Key != nil {
			r := &result.Last
			*row = metadataOf[V](key, cell.Append(nil, &cell.Source{ID: result.ID, Time: r.Time, Headers: r.Headers, Value: r.Value[:0]}))
			row.Value = value
		}
	}
	return result.Position, err
}
