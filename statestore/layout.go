package statestore

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"

	"github.com/tabled/tabled/log"
)

// A state table has three kinds of row:
//
//	tabled-state   {"format":1,"partitions":1}                     the pin
//	NAME/          {"format":1,"version":4,"keys":1,"bytes":17}    a component's header
//	NAME/:KEY      =VALUE                                          one of its entries
//
// NAME and KEY are percent-encoded, and no key or value is empty, as Pulsar's
// compactor needs. A header shares the prefix of its entries, so one scan reads
// a state as of one moment. Every write rewrites the header under a condition
// on it, which makes it the lock of all the entries.
const (
	formatVersion = 1
	pinKey        = "tabled-state"
	entryMark     = ":"
	valueMark     = "="

	// maxHeaderBytes bounds an encoded header.
	maxHeaderBytes = 128
)

// pin marks a table as a state table. Components are routed by its partition
// count, so they stay where they are when the log grows.
type pin struct {
	Format     int `json:"format"`
	Partitions int `json:"partitions"`
}

type header struct {
	Format int `json:"format"`
	// Version is the last that was given out, also once the state is removed.
	Version int64 `json:"version"`
	tally
	Removed bool `json:"removed,omitzero"`
}

// noHeader stands for the header of a component that was never written.
var noHeader = header{Format: formatVersion, Version: Unset}

// visible returns the version that readers see.
func (h header) visible() int64 {
	if h.Removed {
		return Unset
	}
	return h.Version
}

// tally counts a component's entries, and their encoded keys and values.
type tally struct {
	Keys  int `json:"keys"`
	Bytes int `json:"bytes"`
}

// add counts an entry n times.
func (t *tally) add(n int, key, value string) {
	t.Keys += n
	t.Bytes += n * (len(key) + len(value))
}

func tallyOf(entries map[string]string) (t tally) {
	for key, value := range entries {
		t.add(1, key, value)
	}
	return t
}

func headerKey(component string) string { return url.PathEscape(component) + "/" }

func isHeaderKey(key string) bool { return strings.HasSuffix(key, "/") }

func entryKey(headerKey, key string) string { return headerKey + entryMark + url.PathEscape(key) }

func encodeEntries(component string, values map[string]string) map[string]string {
	prefix, entries := headerKey(component), make(map[string]string, len(values))
	for key, value := range values {
		entries[entryKey(prefix, key)] = valueMark + value
	}
	return entries
}

// parseKey returns the component of a header or an entry, and the entry's key.
// It takes only the one spelling that a write would use.
func parseKey(rowKey string) (component, key string, err error) {
	name, rest, _ := strings.Cut(rowKey, "/")
	component, nameErr := url.PathUnescape(name)
	key, keyErr := url.PathUnescape(strings.TrimPrefix(rest, entryMark))
	if prefix := headerKey(component); nameErr != nil || keyErr != nil || rowKey != prefix && rowKey != entryKey(prefix, key) {
		return "", "", foreignRow(rowKey)
	}
	return component, key, nil
}

func parseValue(rowKey, rowValue string) (string, error) {
	value, ok := strings.CutPrefix(rowValue, valueMark)
	if !ok {
		return "", foreignRow(rowKey)
	}
	return value, nil
}

func parsePin(text string) (pin, error) {
	p, err := parseJSON[pin](pinKey, text)
	if err == nil && p.Partitions < 1 {
		err = foreignRow(pinKey)
	}
	return p, err
}

func parseHeader(rowKey, text string) (header, error) {
	h, err := parseJSON[header](rowKey, text)
	if err == nil && (h.Version < Unset || h.Keys < 0 || h.Bytes < 0) {
		err = foreignRow(rowKey)
	}
	return h, err
}

// parseJSON looks at the format first, as a newer one may have any other fields.
func parseJSON[T pin | header](rowKey, text string) (row T, err error) {
	var stamp struct {
		Format int `json:"format"`
	}
	if json.Unmarshal([]byte(text), &stamp) == nil && stamp.Format > formatVersion {
		return row, fmt.Errorf("%w: row %.200q has state format %d, and this version reads %d; upgrade tabled",
			log.ErrFormat, rowKey, stamp.Format, formatVersion)
	}
	if stamp.Format != formatVersion || json.Unmarshal([]byte(text), &row) != nil {
		return row, foreignRow(rowKey)
	}
	return row, nil
}

func encodeJSON[T pin | header](row T) string {
	text, _ := json.Marshal(row) // numbers and booleans always encode
	return string(text)
}

func foreignRow(rowKey string) error {
	return fmt.Errorf("%w: row %.200q was not written by a state store; restore or delete it", log.ErrCorrupt, rowKey)
}
