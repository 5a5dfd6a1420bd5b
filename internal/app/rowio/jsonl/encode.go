// Package jsonl reads and writes rows as JSON Lines, {"key":"a","value":"1"},
// without losing a byte. A null value is a tombstone. Bytes that are not UTF-8
// go in base64, under the field's name with "_base64" added.
package jsonl

import (
	"encoding/base64"
	"encoding/hex"
	"unicode"
	"unicode/utf8"
)

func openPair(dst []byte, key string, value []byte) []byte {
	dst = appendField(append(dst, '{'), "key", []byte(key))
	if value == nil {
		return append(dst, `,"value":null`...)
	}
	return appendField(append(dst, ','), "value", value)
}

func appendField(dst []byte, name string, data []byte) []byte {
	dst = append(append(dst, '"'), name...)
	if utf8.Valid(data) {
		dst = appendEscaped(append(dst, `":"`...), data)
	} else {
		dst = base64.StdEncoding.AppendEncode(append(dst, `_base64":"`...), data)
	}
	return append(dst, '"')
}

// appendEscaped escapes more than JSON asks: all that a terminal would obey,
// or a reader of lines would split at.
func appendEscaped(dst, text []byte) []byte {
	start := 0
	for i := 0; i < len(text); {
		if c := text[i]; c >= ' ' && c <= '~' && c != '"' && c != '\\' {
			i++
			continue
		}
		r, width := utf8.DecodeRune(text[i:])
		dst = append(dst, text[start:i]...)
		switch {
		case r == '"' || r == '\\':
			dst = append(dst, '\\', byte(r))
		case r == '\n':
			dst = append(dst, `\n`...)
		case r == '\r':
			dst = append(dst, `\r`...)
		case r == '\t':
			dst = append(dst, `\t`...)
		case unicode.IsControl(r) || r == '\u2028' || r == '\u2029':
			dst = hex.AppendEncode(append(dst, `\u`...), []byte{byte(r >> 8), byte(r)})
		default:
			dst = append(dst, text[i:i+width]...)
		}
		i += width
		start = i
	}
	return append(dst, text[start:]...)
}

// AppendString appends UTF-8 text as a JSON string.
func AppendString(dst []byte, text string) []byte {
	return append(appendEscaped(append(dst, '"'), []byte(text)), '"')
}

// EncodedLen returns the length of a key or a value as it is written between
// quotes, without holding all of it.
func EncodedLen(data []byte) (size int) {
	if !utf8.Valid(data) {
		return base64.StdEncoding.EncodedLen(len(data))
	}
	var scratch [512]byte
	for len(data) > 0 {
		end := min(len(data), 64)
		for end < len(data) && !utf8.RuneStart(data[end]) {
			end++
		}
		size, data = size+len(appendEscaped(scratch[:0], data[:end])), data[end:]
	}
	return size
}
