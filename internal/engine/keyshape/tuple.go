package keyshape

import "strings"

// Null is a null part, as it stands in a tuple.
const Null = "~null"

// Join returns the text of the key that has these parts. One part is its own text.
// Several are a tuple, with commas between, and a tilde before each comma or tilde of
// their own.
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
		text = append(AppendEscaped(text, part), ',')
	}
	return string(text)
}

// AppendEscaped appends a part as it stands in a tuple.
func AppendEscaped(dst []byte, part string) []byte {
	for i := range len(part) {
		if part[i] == ',' || part[i] == '~' {
			dst = append(dst, '~')
		}
		dst = append(dst, part[i])
	}
	return dst
}

// Split returns a tuple's parts as they stand in it.
func Split(tuple string) (parts []string) {
	start := 0
	for i := 0; i < len(tuple); i++ {
		switch tuple[i] {
		case '~':
			i++
		case ',':
			parts, start = append(parts, tuple[start:i]), i+1
		}
	}
	return append(parts, tuple[start:])
}

var unescaper = strings.NewReplacer("~~", "~", "~,", ",")

// Unescape returns the text of one of the parts that [Split] gave. ok is false for
// [Null], and for any other tilde that escapes nothing.
func Unescape(part string) (text string, ok bool) {
	text = unescaper.Replace(part)
	return text, string(AppendEscaped(nil, text)) == part
}
