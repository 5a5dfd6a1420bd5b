package jsonl

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/tabled/tabled/statestore"
)

// AppendState appends a line such as {"version":0,"state":{"a":"1"}}. An entry
// that is not UTF-8 goes under "state_base64", with its key and value in base64.
func AppendState(dst []byte, state statestore.State) []byte {
	var text, binary []byte
	for _, key := range slices.Sorted(maps.Keys(state.Values)) {
		if value := state.Values[key]; utf8.ValidString(key) && utf8.ValidString(value) {
			text = appendEntry(text, key, value)
		} else {
			binary = appendEntry(binary, base64.StdEncoding.EncodeToString([]byte(key)), base64.StdEncoding.EncodeToString([]byte(value)))
		}
	}
	dst = fmt.Appendf(dst, `{"version":%d,"state":{%s}`, state.Version, text)
	if len(binary) > 0 {
		dst = fmt.Appendf(dst, `,"state_base64":{%s}`, binary)
	}
	return append(dst, "}\n"...)
}

func appendEntry(dst []byte, key, value string) []byte {
	if len(dst) > 0 {
		dst = append(dst, ',')
	}
	dst = appendEscaped(append(dst, '"'), []byte(key))
	return append(appendEscaped(append(dst, `":"`...), []byte(value)), '"')
}

// ParseStatePatch reads an object whose values are strings, or null to remove a key.
func ParseStatePatch(text []byte) (statestore.Patch, error) {
	parsed, err := ParsePatch(text)
	if err != nil {
		return nil, err
	}
	patch := statestore.Patch{}
	for key, value := range parsed.Set {
		patch[key] = new(string(value))
	}
	for _, key := range parsed.Delete {
		patch[key] = nil
	}
	return patch, nil
}

// ParseStateValues reads an object whose values are strings.
func ParseStateValues(text []byte) (map[string]string, error) {
	patch, err := ParseStatePatch(text)
	if err != nil {
		return nil, err
	}
	for _, key := range slices.Sorted(maps.Keys(patch)) {
		if patch[key] == nil {
			return nil, fmt.Errorf("the value of %.80q is null, which only a patch takes; leave the key out", key)
		}
	}
	return patch.Apply(nil), nil
}
