// Package lines streams the numbered lines of a text file, however it was
// saved: in UTF-8 or UTF-16, and with LF, CRLF or CR.
package lines

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"unicode"
	"unicode/utf8"
)

// MaxBytes is the length of the longest line that a [Reader] takes.
const MaxBytes = 128 << 20

const excerptRunes = 200

// Reader reads lines. It hands on bytes that are not UTF-8 as they are.
type Reader struct {
	source   io.Reader
	scanner  *bufio.Scanner
	number   int
	again    bool
	wasUTF16 bool
}

// NewReader returns a reader of r.
func NewReader(r io.Reader) *Reader { return &Reader{source: r} }

// Next returns the next line without its ending, or [io.EOF]. The line lasts
// until the next call. After an error there are no more lines.
func (r *Reader) Next() ([]byte, error) {
	if r.scanner == nil {
		var text io.Reader
		text, r.wasUTF16 = asUTF8(r.source)
		r.scanner = bufio.NewScanner(text)
		r.scanner.Buffer(make([]byte, 64<<10), MaxBytes+len("\r\n"))
		splitter := new(lineSplitter)
		r.scanner.Split(func(data []byte, atEOF bool) (int, []byte, error) {
			// What a failed read cut short is not a line.
			return splitter.split(data, atEOF && r.scanner.Err() == nil)
		})
	}
	if r.again || r.scanner.Scan() {
		r.again = false
		r.number++
		return r.scanner.Bytes(), nil
	}
	err := r.scanner.Err()
	if err == nil {
		return nil, io.EOF
	}
	if errors.Is(err, bufio.ErrTooLong) {
		err = fmt.Errorf("longer than the limit of %d MiB; put each record on a line of its own", MaxBytes>>20)
	}
	return nil, fmt.Errorf("line %d: %w", r.number+1, err)
}

// Unread makes Next return once more the line that it has just returned.
func (r *Reader) Unread() { r.again, r.number = true, r.number-1 }

// Number returns the number of the line that Next returned last, from 1.
func (r *Reader) Number() int { return r.number }

// WasUTF16 reports whether the file is in UTF-16. If so, a byte in a line that
// is not UTF-8 stands for damage.
func (r *Reader) WasUTF16() bool { return r.wasUTF16 }

// Trim removes what surrounds a line's text: space, the byte-order mark, which
// files that were joined have in the middle, and the end-of-file mark that
// Windows' copy adds.
func Trim(line []byte) []byte {
	return bytes.TrimFunc(line, func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' || r == '\x1a' })
}

// BadLineError is a fault in one line. Those after it can still be read.
type BadLineError struct {
	number  int
	excerpt string
	cause   error
}

// Bad returns a [*BadLineError] that gives a line's number and quotes its start.
func Bad(number int, line []byte, cause error) error {
	text := fmt.Sprintf("%.*s", excerptRunes, line)
	cut := len(text) < len(line)
	if !utf8.ValidString(text) {
		text = strconv.Quote(text)
	}
	if cut {
		text += "..."
	}
	return &BadLineError{number: number, excerpt: text, cause: cause}
}

func (e *BadLineError) Error() string {
	return fmt.Sprintf("line %d: %v\n  %s", e.number, e.cause, e.excerpt)
}

func (e *BadLineError) Unwrap() error { return e.cause }

// lineSplitter splits at LF, CRLF or CR, and never waits for the byte after a
// line's end.
type lineSplitter struct {
	afterCR  bool
	searched int // so that a long line that arrives in pieces is searched once
}

func (s *lineSplitter) split(data []byte, atEOF bool) (advance int, line []byte, err error) {
	start := 0
	if s.afterCR && len(data) > 0 && data[0] == '\n' {
		start = 1
	}
	from := max(start, s.searched)
	end := len(data)
	if i := bytes.IndexByte(data[from:], '\n'); i >= 0 {
		end = from + i
	}
	if i := bytes.IndexByte(data[from:end], '\r'); i >= 0 {
		end = from + i
	}
	switch {
	case end < len(data):
		*s = lineSplitter{afterCR: data[end] == '\r'}
		return end + 1, data[start:end], nil
	case atEOF && start < end:
		*s = lineSplitter{}
		return end, data[start:], nil
	}
	s.searched = len(data)
	return 0, nil, nil
}
