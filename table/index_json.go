package table

import (
	"errors"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tabled/tabled/internal/jsoncheck"
)

// maxArrayDepth bounds the arrays around a term, since each is read again.
const maxArrayDepth = 16

var (
	errNotJSON     = errors.New("the value is not JSON")
	errObjectTerm  = errors.New("the field is an object; index a field inside it")
	errNestedTerms = errors.New("the field lies inside too many arrays")
)

// JSONIndex returns an index of one field of JSON values. The field is a path
// such as "address.city", where `\.` stands for a dot in a name and `\\` for a
// backslash. It names the JSON's fields, not a Go type's, and case matters. The
// index's Version follows from it.
//
// A string gives its text, and a number, true or false gives itself as written,
// so 1.0 is not 1. Null or a missing field gives no term. An array, at the path's
// end or on the way, gives the terms of all its elements. The index skips a row
// that is not JSON, or whose field is an object or inside more than 16 arrays.
func JSONIndex(name, field string) Index {
	index, path := Index{Name: name, Version: "json:" + field}, splitField(field)
	if slices.Contains(path, "") {
		return index // a view refuses it
	}
	index.Terms = func(_ string, value []byte) ([]string, error) {
		if !jsoncheck.Valid(value) {
			return nil, errNotJSON
		}
		return appendJSONTerms(nil, gjson.ParseBytes(value), path, 0)
	}
	return index
}

func splitField(field string) (path []string) {
	var name strings.Builder
	for i := 0; i < len(field); i++ {
		switch {
		case field[i] == '.':
			path = append(path, name.String())
			name.Reset()
			continue
		case strings.HasPrefix(field[i:], `\.`), strings.HasPrefix(field[i:], `\\`):
			i++
		}
		name.WriteByte(field[i])
	}
	return append(path, name.String())
}

// appendJSONTerms appends the terms at a path below a value that lies inside
// depth arrays.
func appendJSONTerms(terms []string, value gjson.Result, path []string, depth int) (_ []string, err error) {
	switch {
	case value.IsArray():
		if depth == maxArrayDepth {
			return nil, errNestedTerms
		}
		value.ForEach(func(_, element gjson.Result) bool {
			terms, err = appendJSONTerms(terms, element, path, depth+1)
			return err == nil
		})
		return terms, err
	case value.IsObject():
		if len(path) == 0 {
			return nil, errObjectTerm
		}
		// Of two fields with one name the last counts, as in encoding/json.
		var field gjson.Result
		value.ForEach(func(name, member gjson.Result) bool {
			if name.Str == path[0] {
				field = member
			}
			return true
		})
		return appendJSONTerms(terms, field, path[1:], depth)
	case len(path) > 0 || value.Type == gjson.Null:
		return terms, nil
	case value.Type == gjson.String:
		return append(terms, value.Str), nil
	}
	return append(terms, value.Raw), nil
}
