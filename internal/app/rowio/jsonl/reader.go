package jsonl

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"time"
	"unicode/utf8"

	"github.com/tabled/tabled/internal/app/rowio/lines"
	"github.com/tabled/tabled/log"
)

// Reader streams records from the lines that this package writes, and from
// those of kcat -J. It passes over blank lines, the marker of a watch and fields
// that it does not know.
type Reader struct {
	lines   *lines.Reader
	fields  object
	topic   []byte // of the first line that kcat wrote
	keyless int
	emptied int // the line of the last TRUNCATE event

	hasRows   bool // a line that kcat did not write has given a record
	partition int
}

// NewReader returns a reader of r, which may be saved in any way that package
// [lines] reads.
func NewReader(r io.Reader) *Reader { return FromLines(lines.NewReader(r)) }

// FromLines returns a reader of the rest of a file.
func FromLines(file *lines.Reader) *Reader { return &Reader{lines: file} }

// Line returns the number of the line that Next read last, counted from 1.
func (r *Reader) Line() int { return r.lines.Number() }

// Partition returns the partition of the last record, if the file is a dump of
// kcat. Its records then have their offsets.
func (r *Reader) Partition() (partition int, isDump bool) { return r.partition, r.topic != nil }

// Warnings describes the records that Next has passed over.
func (r *Reader) Warnings() (warnings []string) {
	if r.keyless > 0 {
		warnings = append(warnings, fmt.Sprintf("records with no key are left out, as in any table: %d", r.keyless))
	}
	if r.emptied > 0 {
		warnings = append(warnings, fmt.Sprintf("line %d is Debezium's event for a TRUNCATE, which deletes nothing here, so the table keeps rows "+
			"that the database has dropped; snapshot the table to a new topic, and dump that", r.emptied))
	}
	return warnings
}

// Next returns the next record, which lasts until the next call, or [io.EOF].
// It can go on after a [*lines.BadLineError].
func (r *Reader) Next() (log.Record, error) {
	for {
		line, err := r.lines.Next()
		if err != nil {
			return log.Record{}, err
		}
		if line = lines.Trim(line); len(line) == 0 {
			continue
		}
		record, err := r.parse(line)
		if err != nil {
			return log.Record{}, lines.Bad(r.Line(), line, err)
		}
		if record.Key != nil {
			return record, nil
		}
	}
}

// parse returns a record with no key for a line to pass over.
func (r *Reader) parse(line []byte) (log.Record, error) {
	r.fields = r.fields[:0]
	err := eachRawField(line, r.fields.add)
	isKcat := r.fields.isKcat() || err != nil && bytes.HasPrefix(line, []byte(kcatStart))
	switch {
	case (!isKcat || r.lines.WasUTF16()) && !utf8.Valid(line):
		return log.Record{}, errNotUTF8
	case err != nil && (line[0] == '[' || string(line) == "{"):
		return log.Record{}, errors.New("not a JSON object on one line; jq -c '.[]' converts an array, and jq -c . indented objects")
	case err != nil:
		return log.Record{}, err
	case isKcat && r.hasRows:
		return log.Record{}, errMixed
	case isKcat:
		return r.parseKcat()
	case r.fields.has("payload_error") || r.fields.has("payload") && !r.fields.hasBytes("value"):
		return log.Record{}, errors.New("this is only a part of a line of kcat -J; import the dump as kcat wrote it, with its topic and offset")
	case r.fields.has("caught_up") && !r.fields.hasBytes("key") && !r.fields.hasBytes("value"):
		return log.Record{}, nil
	}
	record, err := parseRow(r.fields)
	if err == nil && r.topic != nil {
		return log.Record{}, errMixed
	}
	r.hasRows = r.hasRows || err == nil
	return record, err
}

var errMixed = errors.New("the file mixes rows with a dump of kcat, and nothing says which are newer; import each from a file of its own")

func parseRow(fields object) (record log.Record, err error) {
	if record.Key, record.Value, err = parsePair(fields); err != nil {
		return record, err
	}
	if record.Time, err = parseTime(fields); err != nil {
		return record, err
	}
	record.Headers, err = parseHeaders(fields)
	return record, err
}

func parsePair(fields object) (key, value []byte, err error) {
	if key, err = fields.bytes("key"); err != nil {
		return nil, nil, err
	}
	value, err = fields.bytes("value")
	switch {
	case err != nil:
	case key == nil:
		err = errors.New(`no key; write each line as {"key":"a","value":"1"}`)
	case value == nil && fields.has("unreadable"):
		err = errors.New("the row was unreadable when it was exported, and has no value; mend it and export again, or drop the line")
	case value == nil && !fields.hasBytes("value"):
		err = errors.New(`no value; to delete the key, write "value":null`)
	}
	return key, value, err
}

func parseTime(fields object) (time.Time, error) {
	raw, err := fields.get("time")
	if err != nil || raw == nil || isNull(raw) {
		return time.Time{}, err
	}
	if text, err := unquote(raw); err == nil {
		raw = text
	}
	return ParseTime(string(raw))
}

func parseHeaders(fields object) ([]log.Header, error) {
	raw, err := fields.get("headers")
	if err != nil || raw == nil || isNull(raw) {
		return nil, err
	}
	errShape := errors.New(`the headers are not like [{"key":"a","value":"1"}]; write them so, or leave them out`)
	if raw[0] != '[' {
		return nil, errShape
	}
	var headers []log.Header
	for _, item := range items(raw) {
		var pair object
		if eachRawField(item, pair.add) != nil {
			return nil, errShape
		}
		key, value, err := parsePair(pair)
		if err != nil {
			return nil, errShape
		}
		headers = append(headers, log.Header{Key: string(key), Value: value})
	}
	return headers, nil
}

// DecodeBase64 reads standard or URL-safe base64, padded or not. The result is
// not nil. An error reads on from the name of what was decoded.
func DecodeBase64(text []byte) ([]byte, error) {
	encoding := base64.RawStdEncoding
	if bytes.ContainsAny(text, "-_") {
		encoding = base64.RawURLEncoding
	}
	data, err := encoding.AppendDecode([]byte{}, bytes.TrimRight(text, "=\r\n"))
	if err != nil {
		return nil, fmt.Errorf("is not base64: %w", err)
	}
	return data, nil
}
