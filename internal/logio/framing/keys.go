package framing

import (
	"bytes"
	"encoding/binary"
	"unicode/utf8"

	"github.com/tabled/tabled/log"
)

// IsText reports whether data is UTF-8, with no control characters but tabs and line ends.
func IsText(data []byte) bool {
	for _, c := range data {
		if c < ' ' && c != '\t' && c != '\n' && c != '\r' {
			return false
		}
	}
	return utf8.Valid(data)
}

// IsInteger reports whether text is a whole number in decimal.
func IsInteger(text []byte) bool {
	digits := bytes.TrimPrefix(text, []byte("-"))
	return len(digits) > 0 && len(bytes.TrimLeft(digits, "0123456789")) == 0
}

// KeyFormat returns the name of the key format that a binary key seems to have, or "".
func KeyFormat(key []byte) string {
	if IsText(key) {
		return ""
	}
	windowed := func(name string, size int) string {
		if inner := key[:len(key)-size]; IsText(inner) {
			return name
		} else if format := scalarFormat(inner); format != "" {
			return name + ":" + format
		}
		return ""
	}
	switch {
	case hasTime(key, 16) && hasTime(key, 8):
		return windowed("session", 16)
	case hasTime(key, 8):
		return windowed("windowed", 8)
	case hasTime(key, 12):
		return windowed("window-store", 12)
	}
	return scalarFormat(key)
}

// PlainKeyCure tells how to read a key that only seems to name a schema.
func PlainKeyCure(key []byte) string {
	flags := "--raw-keys"
	if format := KeyFormat(key); format != "" {
		flags = "--key-format " + format + " or " + flags
	}
	return "if keys are plain bytes that only start so, give " + flags + ", or set RawKeys"
}

// hasTime reports whether a key has more before, and milliseconds of this century at, a
// distance from its end.
func hasTime(key []byte, fromEnd int) bool {
	if len(key) <= fromEnd {
		return false
	}
	millis := binary.BigEndian.Uint64(key[len(key)-fromEnd:])
	return millis >= 946_684_800_000 && millis < 4_102_444_800_000
}

func scalarFormat(key []byte) string {
	switch len(key) {
	case 2:
		return "int16"
	case 4:
		return "int32"
	case 8:
		if exponent := key[0] & 0x7f; exponent >= 0x3f && exponent <= 0x43 { // from about 1e-5 to 1e19
			return "double"
		}
		return "int64"
	case 16:
		return "uuid-bytes"
	}
	return ""
}

// isShortFrame reports whether data is either three bytes after Confluent's prefix, or a
// 64-bit number.
func isShortFrame(data []byte) bool {
	return len(data) == 8 && Value.Identify(data, nil) == Confluent && data[1] == 0
}

// Kinds returns how a record's key and value seem to name their schemas. Binary keys are
// common, so a key's prefix counts only beside a value that has a schema too, or beside none.
func Kinds(r *log.Record) (key, value Kind) {
	// The length that starts a KeyValue message of Pulsar's looks like a registry's prefix.
	if _, _, paired := CutKeyValue(r.Value); paired && r.Schema != "" {
		return None, None
	}
	if r.Value != nil {
		value = Value.Likely(r.Value, r.Headers)
	}
	if value == None && isShortFrame(r.Value) && len(r.Key) != 16 && Key.Likely(r.Key, nil) == Confluent {
		value = Confluent
	}
	switch key = Key.Identify(r.Key, r.Headers); {
	case key != Confluent && key != Apicurio && key != Glue:
	case r.Value == nil && KeyFormat(r.Key) == "":
		key = Key.Likely(r.Key, nil)
	case value == None, hasTime(r.Key, 8), hasTime(r.Key, 12), key == Confluent && r.Key[1] != 0, key == Apicurio && value != Apicurio:
		key = None
	}
	return key, value
}
