package jsonl

import (
	"bytes"
	"fmt"
	"slices"
)

// object is the fields of a line. Their names match in any letter case.
type object []field

type field struct{ name, raw []byte }

func (f field) is(name string) bool {
	return len(f.name) == len(name) && bytes.EqualFold(f.name, []byte(name))
}

func (o *object) add(name, raw []byte) error {
	*o = append(*o, field{name, raw})
	return nil
}

func (o object) has(name string) bool {
	return slices.ContainsFunc(o, func(f field) bool { return f.is(name) })
}

func (o object) hasBytes(name string) bool { return o.has(name) || o.has(name+"_base64") }

// get returns the JSON text of a field, or nil if there is none.
func (o object) get(name string) (raw []byte, err error) {
	for _, f := range o {
		if f.is(name) {
			if raw != nil {
				return nil, givenTwice(name)
			}
			raw = f.raw
		}
	}
	return raw, nil
}

// bytes returns a string field or its base64 twin, or nil if that is null or
// missing.
func (o object) bytes(name string) ([]byte, error) {
	plain, err := o.get(name)
	if err != nil {
		return nil, err
	}
	encoded, err := o.get(name + "_base64")
	var data []byte
	switch {
	case err != nil || plain != nil && encoded != nil:
		return nil, givenTwice(name)
	case plain != nil:
		data, err = unquoteOrNull(plain)
	case encoded != nil:
		if data, err = unquoteOrNull(encoded); data != nil {
			data, err = DecodeBase64(data)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("the %s %w", name, err)
	}
	return data, nil
}

func givenTwice(name string) error { return fmt.Errorf("the %s is given twice; keep one", name) }

func unquoteOrNull(raw []byte) ([]byte, error) {
	if isNull(raw) {
		return nil, nil
	}
	return unquote(raw)
}
