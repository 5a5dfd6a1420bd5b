package jsonl

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strconv"
	"unicode"
	"unicode/utf8"

	"github.com/tabled/tabled/log"
)

// MaxLineBytes is the length of the longest line that a [Reader] takes.
const MaxLineBytes = 128 << 20

const excerptRunes = 200

// Reader streams records from JSON Lines in UTF-8 or UTF-16, with any line
// ending. It passes over byte-order marks, blank lines, the marker of a watch
// and fields that it does not know.
type Reader struct {
	source io.Reader
	lines  *bufio.Scanner
	number int
}

// NewReader returns a reader of r.
func NewReader(r io.Reader) *Reader { return &Reader{source: r} }

// Line returns the number of the line that Next read last, counted from 1.
func (r *Reader) Line() int { return r.number }

// Next returns the next record, which lasts until the next call, or [io.EOF].
// The error for a bad line gives its number and quotes it.
func (r *Reader) Next() (log.Record, error) {
	if r.lines == nil {
		r.lines = bufio.NewScanner(asUTF8(r.source))
		r.lines.Buffer(make([]byte, 64<<10), MaxLineBytes+len("\r\n"))
		r.lines.Split(new(lineSplitter).split)
	}
	for r.lines.Scan() {
		r.number++
		line := bytes.TrimFunc(r.lines.Bytes(), isPadding)
		if len(line) == 0 {
			continue
		}
		record, isMarker, err := parseLine(line)
		switch {
		case err != nil && r.lines.Err() != nil: // the failure cut the line short
			return log.Record{}, fmt.Errorf("line %d: %w", r.number, r.lines.Err())
		case err != nil:
			return log.Record{}, fmt.Errorf("line %d: %w\n  %s", r.number, err, excerpt(line))
		case !isMarker:
			return record, nil
		}
	}
	err := r.lines.Err()
	if err == nil {
		return log.Record{}, io.EOF
	}
	if errors.Is(err, bufio.ErrTooLong) {
		err = fmt.Errorf("longer than the limit of %d MiB; put each record on a line of its own", MaxLineBytes>>20)
	}
	return log.Record{}, fmt.Errorf("line %d: %w", r.number+1, err)
}

// isPadding includes the byte-order mark, which files that were joined have in
// the middle, and the end-of-file mark that Windows' copy adds.
func isPadding(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' || r == '\x1a' }

func excerpt(line []byte) string {
	text := fmt.Sprintf("%.*s", excerptRunes, line)
	cut := len(text) < len(line)
	if !utf8.ValidString(text) {
		text = strconv.Quote(text)
	}
	if cut {
		text += "..."
	}
	return text
}

// field is the key or the value of a line, in whichever form it came.
type field struct {
	name  string
	found bool
	data  []byte
}

func (f *field) set(raw []byte, isBase64 bool) error {
	if f.found {
		return fmt.Errorf("the %s is given twice; keep one", f.name)
	}
	f.found = true
	if isNull(raw) {
		return nil
	}
	var err error
	if f.data, err = unquote(raw); err == nil && isBase64 {
		f.data, err = DecodeBase64(f.data)
	}
	if err != nil {
		return fmt.Errorf("the %s %w", f.name, err)
	}
	return nil
}

func parseLine(line []byte) (record log.Record, isMarker bool, err error) {
	key, value := field{name: "key"}, field{name: "value"}
	err = eachField(line, func(name, raw []byte) error {
		is := func(known string) bool { return len(name) == len(known) && bytes.EqualFold(name, []byte(known)) }
		switch {
		case is("key"), is("key_base64"):
			return key.set(raw, !is("key"))
		case is("value"), is("value_base64"):
			return value.set(raw, !is("value"))
		case is("caught_up"):
			isMarker = true
		}
		return nil
	})
	switch {
	case err != nil && (line[0] == '[' || string(line) == "{"):
		return log.Record{}, false, errors.New("not a JSON object on one line; jq -c '.[]' converts an array, and jq -c . indented objects")
	case err != nil:
		return log.Record{}, false, err
	case isMarker && !key.found && !value.found:
		return log.Record{}, true, nil
	case key.data == nil:
		return log.Record{}, false, errors.New(`no key; write each line as {"key":"a","value":"1"}`)
	case !value.found:
		return log.Record{}, false, errors.New(`no value; to delete the key, write "value":null`)
	}
	return log.Record{Key: key.data, Value: value.data}, false, nil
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
