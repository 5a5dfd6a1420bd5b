package lines

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/transform"
)

// signatures are the starts of files that people take for text.
var signatures = []struct{ start, problem string }{
	{"\x1f\x8b", "the file is compressed; pipe it through gzip -dc"},
	{"\x28\xb5\x2f\xfd", "the file is compressed; pipe it through zstd -dc"},
	{"PK\x03\x04", "the file is a workbook or a zip archive; save the sheet as CSV UTF-8, or unpack the archive"},
	{"\xd0\xcf\x11\xe0", "the file is a workbook; save the sheet as CSV UTF-8"},
	{"\xff\xfe\x00\x00", "the file is in UTF-32; save it as UTF-8"},
	{"\x00\x00\xfe\xff", "the file is in UTF-32; save it as UTF-8"},
}

// asUTF8 returns r's text in UTF-8. It knows UTF-16 by its byte-order mark.
func asUTF8(r io.Reader) (text io.Reader, wasUTF16 bool) {
	buffered := bufio.NewReader(r)
	start, err := buffered.Peek(4)
	var whole io.Reader = buffered
	if err != nil {
		// Peek hands its error over only once.
		whole = io.MultiReader(bytes.NewReader(start), failedReader{err})
	}
	for _, signature := range signatures {
		if bytes.HasPrefix(start, []byte(signature.start)) {
			return failedReader{errors.New(signature.problem)}, false
		}
	}
	switch {
	case len(start) < 2:
	case string(start[:2]) == "\xff\xfe":
		return transform.NewReader(whole, fromUTF16{order: binary.LittleEndian}), true
	case string(start[:2]) == "\xfe\xff":
		return transform.NewReader(whole, fromUTF16{order: binary.BigEndian}), true
	case start[0] == 0 || start[1] == 0:
		return failedReader{errors.New("the file has a zero byte, as UTF-16 without a byte-order mark does; save it as UTF-8")}, false
	}
	return whole, false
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
