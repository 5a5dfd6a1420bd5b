package index

import (
	"errors"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tabled/tabled/internal/engine/jsoncheck"
)

// maxArrayDepth bounds the arrays around a term, since each is read again.
const maxArrayDepth = 16

var (
	errNotJSON     = errors.New("the value is not JSON")
	errObjectTerm  = errors.New("the field is an object; index a field inside it")
	errNestedTerms = errors.New("the field lies inside too many arrays")
)

// JSONTerms returns the terms of one field of JSON values, as table.JSONIndex describes
// them, or nil if the field is no path.
func JSONTerms(field string) func(key string, value []byte) ([]string, error) {
	path := splitField(field)
	if slices.Contains(path, "") {
		return nil
	}
	return func(_ string, value []byte) ([]string, error) {
		if !jsoncheck.Valid(value) {
			return nil, errNotJSON
		}
		return appendJSONTerms(nil, gjson.ParseBytes(value), path, 0)
	}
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
