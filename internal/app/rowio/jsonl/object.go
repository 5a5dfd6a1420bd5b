package jsonl

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/tabled/tabled/table"
)

var (
	errNotUTF8   = errors.New("the text is not valid Unicode; save it as UTF-8, and give other bytes as key_base64 or value_base64")
	errSurrogate = errors.New(`has a \u escape that is half of a surrogate pair; give such bytes as key_base64 or value_base64`)
	errNotString = errors.New("is not a string; put it in quotes (for JSON values, jq's tojson does that)")
)

// ParsePatch reads an object such as {"a":"1","b":null}, which sets a and
// deletes b.
func ParsePatch(text []byte) (table.Patch[[]byte], error) {
	patch := table.Patch[[]byte]{Set: map[string][]byte{}}
	seen := map[string]bool{}
	err := eachField(text, func(name, raw []byte) error {
		key := string(name)
		if seen[key] {
			return fmt.Errorf("the key %.80q is there twice; keep one", key)
		}
		seen[key] = true
		if isNull(raw) {
			patch.Delete = append(patch.Delete, key)
			return nil
		}
		value, err := unquote(raw)
		if err != nil {
			return fmt.Errorf("the value of %.80q %w", key, err)
		}
		patch.Set[key] = bytes.Clone(value)
		return nil
	})
	return patch, err
}

// eachField calls fn with the name and the JSON text of each field of an
// object. encoding/json checks the syntax, but does not decode the object: it
// would drop a repeated name, and replace what is not Unicode, without a word.
func eachField(text []byte, fn func(name, raw []byte) error) error {
	if !utf8.Valid(text) {
		return errNotUTF8
	}
	return eachRawField(text, fn)
}

// eachRawField is eachField for text whose strings may hold any bytes.
func eachRawField(text []byte, fn func(name, raw []byte) error) error {
	if !json.Valid(text) {
		return fmt.Errorf("not one JSON object: %w", json.Unmarshal(text, new(json.RawMessage)))
	}
	if text = bytes.TrimSpace(text); text[0] != '{' {
		return errors.New("not a JSON object")
	}
	for rest := text[1:]; len(rest) > 1; {
		var quoted, raw []byte
		if quoted, rest = cutValue(rest); len(quoted) == 0 {
			break
		}
		raw, rest = cutValue(rest)
		name, err := unquote(quoted)
		if err != nil {
			return fmt.Errorf("a name %w", err)
		}
		if err := fn(name, raw); err != nil {
			return err
		}
	}
	return nil
}

// items returns the elements of a valid array, or the names and values of a
// valid object in turn.
func items(raw []byte) [][]byte {
	var all [][]byte
	for item, rest := cutValue(raw[1:]); len(item) > 0; item, rest = cutValue(rest) {
		all = append(all, item)
	}
	return all
}

// cutValue splits the inside of a valid object or array around the punctuation
// that ends its first name or value. gjson copies and unescapes all that it walks,
// and a dry run of an import takes at least half as long again with it.
func cutValue(text []byte) (value, rest []byte) {
	for i, depth := 0, 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			for i++; text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case depth == 0 && (c == ':' || c == ',' || c == '}' || c == ']'):
			return bytes.TrimSpace(text[:i]), text[i+1:]
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		}
	}
	return nil, nil
}

func isNull(raw []byte) bool { return string(raw) == "null" }

// unquote returns the bytes of a valid JSON value that is a string. They are
// not nil, and may point into raw. encoding/json would replace the raw bytes that
// kcat writes, and gjson half a surrogate pair, with U+FFFD.
func unquote(raw []byte) ([]byte, error) {
	if raw[0] != '"' {
		return nil, errNotString
	}
	text := raw[1 : len(raw)-1]
	if bytes.IndexByte(text, '\\') < 0 {
		return text, nil
	}
	const unitWidth = len(`\u0000`)
	data := make([]byte, 0, len(text))
	for {
		at := bytes.IndexByte(text, '\\')
		if at < 0 {
			return append(data, text...), nil
		}
		data, text = append(data, text[:at]...), text[at:]
		if short := strings.IndexByte(`"\/bfnrt`, text[1]); short >= 0 {
			data, text = append(data, "\"\\/\b\f\n\r\t"[short]), text[2:]
			continue
		}
		r := escapedUnit(text)
		if text = text[unitWidth:]; utf16.IsSurrogate(r) {
			if r = utf16.DecodeRune(r, escapedUnit(text)); r == unicode.ReplacementChar {
				return nil, errSurrogate
			}
			text = text[unitWidth:]
		}
		data = utf8.AppendRune(data, r)
	}
}

// escapedUnit returns the number in the \u escape that text starts with, or 0.
func escapedUnit(text []byte) rune {
	if len(text) < 6 || text[0] != '\\' || text[1] != 'u' {
		return 0
	}
	unit, _ := strconv.ParseUint(string(text[2:6]), 16, 16)
	return rune(unit)
}
