package framing

import (
	"cmp"
	"fmt"

	"github.com/tabled/tabled/log"
)

// form is what a key or a value looks like. The zero form tells nothing.
type form struct {
	kind   Kind
	text   bool
	format string // of a binary key
}

func (f form) String() string {
	switch {
	case f.kind != None:
		return "in " + string(f.kind)
	case f.text:
		return "plain text"
	}
	return "binary, of the key format " + f.format
}

func formsOf(r *log.Record) (key, value form) {
	if key.kind, value.kind = Kinds(r); key.kind == None {
		key.format = KeyFormat(r.Key)
		key.text = len(r.Key) > 0 && IsText(r.Key)
	}
	if value.kind == ConfluentHeader {
		value.kind = Confluent // one deserializer reads both
	}
	value.text = value.kind == None && len(r.Value) > 0 && IsText(r.Value)
	return key, value
}

// Encoding is how most of some records are written. The zero Encoding has seen none.
type Encoding struct {
	key, value form
	// numbers means that every key is an integer, as text or in the key's format.
	numbers bool
}

// Survey counts the encodings of records. The zero Survey is empty.
type Survey struct {
	// Records counts those with a key and a value.
	Records      int
	keys, values map[form]int
	integers     int
	// short counts the values that have Confluent's prefix if any others do.
	short int
}

// Add counts a record.
func (s *Survey) Add(r *log.Record) {
	if r.Key == nil || r.Value == nil {
		return
	}
	if s.Records++; s.keys == nil {
		s.keys, s.values = map[form]int{}, map[form]int{}
	}
	key, value := formsOf(r)
	s.keys[key]++
	if value.kind == None && isShortFrame(r.Value) {
		s.short++
	}
	if s.values[value]++; key.text && IsInteger(r.Key) {
		s.integers++
	}
}

// Encoding returns what more than half of the records have.
func (s *Survey) Encoding() (e Encoding) {
	for f, n := range s.values {
		if f.kind == Confluent {
			n += s.short
		}
		if 2*n > s.Records {
			e.value = cmp.Or(e.value, f)
		}
	}
	for f, n := range s.keys {
		if 2*n > s.Records {
			e.key, e.numbers = f, s.integers == s.Records || n == s.Records && isNumber(f)
		}
	}
	return e
}

func isNumber(f form) bool { return f.format == "int32" || f.format == "int64" || f.format == "double" }

// Check returns why the readers of such records could plainly not read another, or would
// take its key for another row's. Bytes of no known form pass.
func (e Encoding) Check(r *log.Record) error {
	startsAsText := func(data []byte) bool { return len(data) == 0 || data[0] >= ' ' && data[0] < 0x7f }
	if e == (Encoding{}) || e.key.text && e.value.kind == None && len(r.Headers) == 0 && startsAsText(r.Key) && startsAsText(r.Value) {
		return nil
	}
	key, value := formsOf(r)
	if e.value.text && isShortFrame(r.Value) {
		value.kind = Confluent // or a number, which is no text either
	}
	switch {
	case differInFraming(e.value, value):
		return fmt.Errorf("the topic's values are %v, and that of key %.80q is %v, so the topic's readers would fail on it; %s", e.value, r.Key, value, e.cure(e.value))
	case differInFraming(e.key, key), e.numbers && e.key.text != key.text && (isNumber(key) || IsInteger(r.Key)),
		e.numbers && isNumber(e.key) && isNumber(key) && (e.key.format == "int32") != (key.format == "int32"):
		return fmt.Errorf("the topic's keys are %v, and %.80q is %v, so it would not meet its row; %s", e.key, r.Key, key, e.cure(e.key))
	}
	return nil
}

func differInFraming(a, b form) bool {
	return a.kind != b.kind && (a.kind != None || a.text) && (b.kind != None || b.text)
}

// cure tells how to write a record whose key or value is to have a form.
func (e Encoding) cure(f form) string {
	switch {
	case e.value.kind == Confluent && e.key.format != "":
		return "give --format registry --registry URL --key-format " + e.key.format + ", or in Go use a registry's encoder and package typedkey"
	case f.kind == Confluent && !e.value.text: // the format would want a schema for values too
		return "give --format registry --registry URL, or in Go use a registry's encoder"
	case f.kind != None:
		return "write it with that registry's serializer"
	case f.text:
		return "write plain text, with no format"
	}
	return "give --key-format " + f.format + ", or in Go use package typedkey"
}
