package jsonl

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/transform"
)

// asUTF8 returns r's text in UTF-8. It knows UTF-16 by a byte-order mark, or
// by the zero byte that any start of a JSON text has in it.
func asUTF8(r io.Reader) io.Reader {
	buffered := bufio.NewReader(r)
	start, err := buffered.Peek(2)
	switch {
	case err != nil:
		// Peek hands its error over only once.
		return io.MultiReader(bytes.NewReader(start), failedReader{err})
	case string(start) == "\xff\xfe" || start[0] != 0 && start[1] == 0:
		return transform.NewReader(buffered, fromUTF16{order: binary.LittleEndian})
	case string(start) == "\xfe\xff" || start[0] == 0 && start[1] != 0:
		return transform.NewReader(buffered, fromUTF16{order: binary.BigEndian})
	}
	return buffered
}

type failedReader struct{ err error }

func (f failedReader) Read([]byte) (int, error) { return 0, f.err }

// fromUTF16 turns damage into a byte that is not UTF-8, so that its line is
// refused. The decoder of x/text would put U+FFFD into the user's data.
type fromUTF16 struct {
	transform.NopResetter
	order binary.ByteOrder
}

func (f fromUTF16) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	for read < len(src) {
		if len(dst)-written < utf8.UTFMax {
			return written, read, transform.ErrShortDst
		}
		rest := src[read:]
		r, width := rune(-1), 2
		if len(rest) >= 2 {
			r = rune(f.order.Uint16(rest))
		}
		if !atEOF && (len(rest) < 2 || len(rest) < 4 && utf16.IsSurrogate(r)) {
			return written, read, transform.ErrShortSrc
		}
		if utf16.IsSurrogate(r) && len(rest) >= 4 {
			if pair := utf16.DecodeRune(r, rune(f.order.Uint16(rest[2:]))); pair != utf8.RuneError {
				r, width = pair, 4
			}
		}
		if utf8.ValidRune(r) {
			written += utf8.EncodeRune(dst[written:], r)
		} else {
			dst[written] = 0xff
			written++
		}
		read += min(width, len(rest))
	}
	return written, read, nil
}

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
