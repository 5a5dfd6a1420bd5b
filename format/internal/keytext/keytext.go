// Package keytext gives a structured key the text that people type.
//
// A key of one part is that part's text, unchanged: 42, abc. A key of several is
// a tuple, with commas between the parts: A-1,2. Inside a tuple a comma is ~, and
// a tilde is ~~, and a null part is ~null. Keys with the same number of parts
// thus have the same text only if their parts do.
package keytext

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tabled/tabled/internal/engine/keyshape"
)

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
			text = append(text, keyshape.Null...)
		} else {
			text = keyshape.AppendEscaped(text, Part(part))
		}
	}
	return text
}

// Part returns the text of one value, without escapes. A string gives its contents, and the
// rest their JSON without spaces, so numbers keep their digits.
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
