package registry

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"
)

// A few bytes can stand for much JSON, since nulls and defaults take none.
const (
	maxJSONBytes = 64 << 20
	maxDepth     = 200
)

var (
	errTooLarge = fmt.Errorf("the data is larger than %d MiB as JSON", maxJSONBytes>>20)
	errTooDeep  = fmt.Errorf("the data is nested more than %d deep", maxDepth)
	errNotUTF8  = errors.New("the data has text that is not UTF-8")
)

// schemaMismatch explains bytes that their schema does not describe.
func schemaMismatch(err error) error {
	return fmt.Errorf("%w; check what wrote the record, and write it again", err)
}

// decodeJSON keeps the order of fields and the text of numbers.
func decodeJSON(f frame) ([]byte, error) {
	if !utf8.Valid(f.body) {
		return nil, schemaMismatch(errNotUTF8)
	}
	var out bytes.Buffer
	if err := json.Compact(&out, f.body); err != nil {
		return nil, schemaMismatch(fmt.Errorf("the data is not JSON: %w", err))
	}
	return out.Bytes(), nil
}

// appendText refuses what is not UTF-8: replacing it could make two keys one.
func appendText(dst, text []byte) ([]byte, error) {
	if !utf8.Valid(text) {
		return nil, errNotUTF8
	}
	return appendQuoted(dst, text), nil
}

// appendQuoted escapes only what JSON demands. encoding/json also escapes U+2028
// and spells \b and \f otherwise, which would change the keys of stored rows.
func appendQuoted[T string | []byte](dst []byte, text T) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	start := 0
	for i := range len(text) {
		c := text[i]
		if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		dst, start = append(dst, text[start:i]...), i+1
		switch c {
		case '"', '\\':
			dst = append(dst, '\\', c)
		case '\n':
			dst = append(dst, `\n`...)
		case '\r':
			dst = append(dst, `\r`...)
		case '\t':
			dst = append(dst, `\t`...)
		default:
			dst = append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		}
	}
	return append(append(dst, text[start:]...), '"')
}

func appendBase64(dst, data []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), data), '"')
}

// appendFloat writes the shortest text that reads back the same, and a string
// for what JSON has no number for.
func appendFloat(dst []byte, f float64, bits int) []byte {
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return append(dst, `"NaN"`...)
	case math.IsInf(f, 1):
		return append(dst, `"Infinity"`...)
	case math.IsInf(f, -1):
		return append(dst, `"-Infinity"`...)
	case size != 0 && (size < 1e-6 || size >= 1e21):
		return strconv.AppendFloat(dst, f, 'e', -1, bits)
	}
	return strconv.AppendFloat(dst, f, 'f', -1, bits)
}

// separate writes a comma, unless an object or an array has just been opened.
func separate(dst []byte) []byte {
	if last := dst[len(dst)-1]; last == '{' || last == '[' {
		return dst
	}
	return append(dst, ',')
}
