package doctor

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"

	"github.com/tabled/tabled/internal/engine/sniff"
	"github.com/tabled/tabled/internal/logio/framing"
)

// spellings are the JSON of the placeholder in a column of text, and of bytes in
// each of Debezium's modes.
var spellings = [][]byte{
	[]byte(`"` + framing.Placeholder + `"`),
	[]byte(`"` + base64.StdEncoding.EncodeToString([]byte(framing.Placeholder)) + `"`),
	[]byte(`"` + hex.EncodeToString([]byte(framing.Placeholder)) + `"`),
}

// findPlaceholder looks for a column, or an element of one, that is the placeholder.
// Text that only mentions it does not count. In a registry's binary encodings the
// column has no name.
func findPlaceholder(value []byte, framed bool) (column string, ok bool) {
	if framed && !json.Valid(value) {
		return "", bytes.Contains(value, []byte(framing.Placeholder))
	}
	if !slices.ContainsFunc(spellings, func(s []byte) bool { return bytes.Contains(value, s) }) {
		return "", false
	}
	columns := members(value)
	if columns["schema"] != nil && columns["payload"] != nil && len(columns) == 2 {
		columns = members(columns["payload"])
	}
	if sniff.Operation(value) != "" {
		columns = members(columns["after"])
	}
	for _, name := range slices.Sorted(maps.Keys(columns)) {
		var elements []json.RawMessage
		_ = json.Unmarshal(columns[name], &elements) // most columns are no array
		if isPlaceholder(columns[name]) || slices.ContainsFunc(elements, isPlaceholder) {
			return name, true
		}
	}
	return "", false
}

func isPlaceholder(value json.RawMessage) bool {
	return slices.ContainsFunc(spellings, func(s []byte) bool { return bytes.Equal(value, s) })
}

// members returns those of a JSON object, and nil for anything else.
func members(value []byte) map[string]json.RawMessage {
	var object map[string]json.RawMessage
	_ = json.Unmarshal(value, &object)
	return object
}
