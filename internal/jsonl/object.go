package jsonl

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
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

// cutValue splits the inside of a valid object around the colon, comma or
// brace that ends its first name or value.
func cutValue(text []byte) (value, rest []byte) {
	for i, depth := 0, 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			for i++; text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case depth == 0 && (c == ':' || c == ',' || c == '}'):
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
// not nil, and may point into raw.
func unquote(raw []byte) ([]byte, error) {
	if raw[0] != '"' {
		return nil, errNotString
	}
	if bytes.IndexByte(raw, '\\') < 0 {
		return raw[1 : len(raw)-1], nil
	}
	if hasLoneSurrogate(raw) {
		return nil, errSurrogate
	}
	var text string
	err := json.Unmarshal(raw, &text)
	return []byte(text), err
}

func hasLoneSurrogate(raw []byte) bool {
	const width = len(`\u0000`)
	for i := 0; i < len(raw); i++ {
		if raw[i] != '\\' {
			continue
		}
		if first := escapedUnit(raw[i:]); utf16.IsSurrogate(first) {
			if i += width; utf16.DecodeRune(first, escapedUnit(raw[i:])) == unicode.ReplacementChar {
				return true
			}
		}
		i++
	}
	return false
}

// escapedUnit returns the number in the \u escape that text starts with, or 0.
func escapedUnit(text []byte) rune {
	if len(text) < 6 || text[0] != '\\' || text[1] != 'u' {
		return 0
	}
	unit, _ := strconv.ParseUint(string(text[2:6]), 16, 16)
	return rune(unit)
}
