package keytext

import (
	"encoding/base64"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tabled/tabled/format/internal/logical"
)

// maxWrappers bounds those around one value.
const maxWrappers = 4

// branches are the names under which Avro's JSON has a union's value.
var branches = []string{"int", "long", "float", "double", "boolean", "string"}

// Unwrap returns what a part of a key stands for, where its members say so without a schema.
func Unwrap(v gjson.Result) gjson.Result {
	for i := 0; i < maxWrappers && v.IsObject(); i++ {
		inner, ok := unwrapOnce(v)
		if !ok {
			break
		}
		v = inner
	}
	return v
}

func unwrapOnce(v gjson.Result) (gjson.Result, bool) {
	var first string
	var firstValue gjson.Result
	members := 0
	v.ForEach(func(name, member gjson.Result) bool {
		if members++; members == 1 {
			first, firstValue = name.Str, member
		}
		return true
	})
	switch {
	case strings.HasPrefix(first, "$"):
		text, ok := logical.AppendMongoValue(nil, v)
		return gjson.ParseBytes(text), ok
	case members == 1 && (first == "value" || slices.Contains(branches, first)):
		return firstValue, true
	case members == 2 && v.Get("scale").Type == gjson.Number && v.Get("value").Type == gjson.String:
		scale, badScale := strconv.Atoi(v.Get("scale").Raw)
		unscaled, badBytes := base64.StdEncoding.Strict().DecodeString(v.Get("value").Str)
		text, err := logical.AppendDecimal(nil, unscaled, scale)
		return gjson.ParseBytes(text), badScale == nil && badBytes == nil && err == nil
	}
	value, _, ok := Cell(v)
	return value, ok
}

// Cell reads a column as the connectors of YugabyteDB and Cassandra wrap it: its value,
// and whether the change set it.
func Cell(v gjson.Result) (value gjson.Result, set, ok bool) {
	if !v.IsObject() {
		return v, false, false
	}
	v.ForEach(func(name, member gjson.Result) bool {
		switch name.Str {
		case "value":
			value = member
		case "set":
			set, ok = member.Type == gjson.True, member.IsBool()
		case "deletion_ts":
		default:
			ok = false
			return false
		}
		return true
	})
	return value, set, ok && value.Exists()
}

// Default returns a default as it would stand in a key.
func Default(v gjson.Result) string {
	return strings.TrimSuffix(string(FromParts(v, gjson.Parse(`""`))), ",")
}
