// Package keytext gives a structured key the text that people type.
//
// A key of one part is that part's text, unchanged: 42, abc. A key of several is
// a tuple, with commas between the parts: A-1,2. Inside a tuple a comma is ~, and
// a tilde is ~~, and a null part is ~null. Keys with the same number of parts
// thus have the same text only if their parts do.
package keytext

import (
	"errors"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tabled/tabled/internal/jsoncheck"
)

// Join returns the text of the key that has these parts.
func Join(parts ...string) string {
	if len(parts) == 1 {
		return parts[0]
	}
	return strings.TrimSuffix(Prefix(parts...), ",")
}

// Prefix returns the text that starts the longer tuples whose first parts are
// these, and no others.
func Prefix(parts ...string) string {
	var text []byte
	for _, part := range parts {
		text = append(appendEscaped(text, part), ',')
	}
	return string(text)
}

// FromJSON returns the text of a key in JSON. An object's fields are the parts,
// in their order; any other value is one part. A string gives its contents, and
// the rest their JSON without spaces, so numbers keep their digits. A key whose
// only part is null is no key, and gives nil.
func FromJSON(key []byte) ([]byte, error) {
	if !jsoncheck.Valid(key) {
		return nil, errors.New("the key is not JSON")
	}
	return FromValue(gjson.ParseBytes(key)), nil
}

// FromValue is [FromJSON] for valid JSON that is already parsed.
func FromValue(key gjson.Result) []byte {
	parts := make([]gjson.Result, 0, 4)
	if key.IsObject() {
		key.ForEach(func(_, part gjson.Result) bool {
			parts = append(parts, part)
			return true
		})
	}
	if len(parts) == 0 {
		return FromParts(key)
	}
	return FromParts(parts...)
}

// FromParts returns the text of the key that has these JSON values as parts.
func FromParts(parts ...gjson.Result) []byte {
	if len(parts) == 1 {
		if parts[0].Type == gjson.Null {
			return nil
		}
		return []byte(Part(parts[0]))
	}
	text := make([]byte, 0, 32)
	for i, part := range parts {
		if i > 0 {
			text = append(text, ',')
		}
		if part.Type == gjson.Null {
			text = append(text, "~null"...)
		} else {
			text = appendEscaped(text, Part(part))
		}
	}
	return text
}

// Part returns the text of one value, without escapes.
func Part(v gjson.Result) string {
	switch v.Type {
	case gjson.String:
		if hasLoneSurrogate(v) {
			return v.Raw[1 : len(v.Raw)-1]
		}
		return v.Str
	case gjson.JSON:
		return v.Get("@ugly").Raw
	default:
		return v.Raw
	}
}

// hasLoneSurrogate reports whether a string escapes half of a UTF-16 pair. All
// such halves decode to U+FFFD, which would make two keys one.
func hasLoneSurrogate(v gjson.Result) bool {
	n := strings.Count(v.Str, "\ufffd")
	return n > 0 && n > strings.Count(v.Raw, "\ufffd")+strings.Count(strings.ToLower(v.Raw), `\ufffd`)
}

func appendEscaped(dst []byte, part string) []byte {
	for i := range len(part) {
		if part[i] == ',' || part[i] == '~' {
			dst = append(dst, '~')
		}
		dst = append(dst, part[i])
	}
	return dst
}
