package jsonl

import (
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/tabled/tabled/table"
)

// Entry is a row as a read gave it, readable or not.
type Entry struct {
	table.Row[[]byte]
	// Unreadable, unless nil, is why the row has no value.
	Unreadable error
	// Term, unless nil, is what an index has the row under.
	Term *string
}

// EntryOf takes what a read gave. A [*table.KeyError] becomes part of the entry,
// and any other error is returned.
func EntryOf(row table.Row[[]byte], err error) (Entry, error) {
	if err == nil {
		return Entry{Row: row}, nil
	}
	if bad, ok := errors.AsType[*table.KeyError](err); ok {
		row.Key, row.Version = bad.Key, bad.Version
		return Entry{Row: row, Unreadable: bad.Err}, nil
	}
	return Entry{}, err
}

// Rows gives [EntryOf] each item of a scan.
func Rows(rows iter.Seq2[table.Row[[]byte], error]) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		rows(func(row table.Row[[]byte], err error) bool { return yield(EntryOf(row, err)) })
	}
}

// Matches is [Rows] for the scan of an index.
func Matches(matches iter.Seq2[table.Match[[]byte], error]) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		matches(func(match table.Match[[]byte], err error) bool {
			e, err := EntryOf(match.Row, err)
			e.Term = new(match.Term)
			return yield(e, err)
		})
	}
}

// Append appends a line with the key and the value. An unreadable row has the
// reason and its version in place of the value.
func (e Entry) Append(dst []byte) []byte { return append(e.openBrief(dst), "}\n"...) }

// AppendRecord is [Entry.Append] with all else that an import needs to write the
// same record: the time, and any headers.
func (e Entry) AppendRecord(dst []byte) []byte {
	if e.Unreadable != nil {
		return e.Append(dst)
	}
	if dst = e.appendTime(e.open(dst)); len(e.Headers) > 0 {
		dst = e.appendHeaders(dst)
	}
	return append(dst, "}\n"...)
}

// AppendWithMetadata appends a line that also has the row's version, and the
// time, the headers and any other key of its record.
func (e Entry) AppendWithMetadata(dst []byte) []byte {
	dst = e.open(dst)
	if e.LogKey != nil {
		dst = appendField(append(dst, ','), "log_key", e.LogKey)
	}
	dst = fmt.Appendf(dst, `,"version":"%s"`, e.Version)
	if dst = e.appendHeaders(e.appendTime(dst)); !e.Deadline.IsZero() {
		dst = append(AppendTime(append(dst, `,"expires":"`...), e.Deadline), '"')
	}
	return append(dst, "}\n"...)
}

func (e Entry) appendTime(dst []byte) []byte {
	return append(AppendTime(append(dst, `,"time":"`...), e.Time), '"')
}

func (e Entry) appendHeaders(dst []byte) []byte {
	dst = append(dst, `,"headers":[`...)
	for i, header := range e.Headers {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(openPair(dst, header.Key, header.Value), '}')
	}
	return append(dst, ']')
}

// AppendChange appends the line for the event of a watch that gave the entry.
func (e Entry) AppendChange(dst []byte, change table.Change[[]byte]) []byte {
	switch change.Kind {
	case table.Existing:
		return e.Append(dst)
	case table.CaughtUp:
		dst = append(dst, `{"caught_up":true`...)
	case table.Put:
		dst = e.openBrief(dst)
	case table.Delete:
		if dst = openPair(dst, change.Key, nil); change.Expired {
			dst = append(dst, `,"expired":true`...)
		}
	}
	dst = append(append(dst, `,"position":"`...), change.Position.String()...)
	return append(dst, "\"}\n"...)
}

func (e Entry) openBrief(dst []byte) []byte {
	if dst = e.open(dst); e.Unreadable != nil {
		dst = fmt.Appendf(dst, `,"version":"%s"`, e.Version)
	}
	return dst
}

// open never writes null: a row that exists has a value, however empty.
func (e Entry) open(dst []byte) []byte {
	dst = appendField(append(dst, '{'), "key", []byte(e.Key))
	if e.Unreadable != nil {
		dst = AppendString(append(dst, `,"unreadable":`...), strings.ToValidUTF8(e.Unreadable.Error(), "\ufffd"))
	} else {
		dst = appendField(append(dst, ','), "value", e.Value)
	}
	if e.Term != nil {
		dst = appendField(append(dst, ','), "term", []byte(*e.Term))
	}
	return dst
}
