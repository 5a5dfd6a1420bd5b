// Package sniff guesses from one record who wrote it. It serves hints and
// diagnoses, never decoding, and would rather say nothing than guess wrong.
package sniff

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tabled/tabled/log"
)

// The formats, as the command line names them.
const (
	Debezium = "debezium"
	Registry = "registry"
)

// The headers in which Confluent's serializers can name a schema.
const (
	KeySchemaHeader   = "__key_schema_id"
	ValueSchemaHeader = "__value_schema_id"
)

// Format returns [Debezium], [Registry], or "" if the record looks like neither.
// Debezium's Avro is [Debezium] only where its headers give it away.
func Format(key, value []byte, headers []log.Header) string {
	for _, h := range headers {
		if strings.HasPrefix(h.Key, "__debezium.") {
			return Debezium
		}
	}
	switch {
	case Operation(value) != "":
		return Debezium
	case NeedsRegistry(key, value, headers):
		return Registry
	}
	return ""
}

// NeedsRegistry reports whether the key or the value seems to name a schema in a
// registry.
func NeedsRegistry(key, value []byte, headers []log.Header) bool {
	// A big-endian 64-bit number starts as the wire format does, and is common. So
	// is a binary key, which is thus believed only if no value can tell.
	switch {
	case inHeader(headers, KeySchemaHeader) != "" || inHeader(headers, ValueSchemaHeader) != "":
		return true
	case value != nil:
		return len(value) != 8 && inPrefix(value) != ""
	}
	return len(key) != 8 && inPrefix(key) != ""
}

// KeySchema returns the ID or GUID of the schema that a key names, if it is in the
// wire format at all, or else "".
func KeySchema(key []byte, headers []log.Header) string {
	if id := inHeader(headers, KeySchemaHeader); id != "" {
		return id
	}
	return inPrefix(key)
}

func inPrefix(b []byte) string {
	// Registries count from 1 or from 100,001, so the ID's top byte is zero too.
	if len(b) < 6 || b[0] != 0 || b[1] != 0 || binary.BigEndian.Uint32(b[1:]) == 0 {
		return ""
	}
	return fmt.Sprint(binary.BigEndian.Uint32(b[1:]))
}

func inHeader(headers []log.Header, name string) string {
	for _, h := range headers {
		switch v := h.Value; {
		case h.Key != name:
		case len(v) >= 17 && v[0] == 1:
			return fmt.Sprintf("%x-%x-%x-%x-%x", v[1:5], v[5:7], v[7:9], v[9:11], v[11:17])
		case len(v) >= 5 && v[0] == 0:
			return fmt.Sprint(binary.BigEndian.Uint32(v[1:]))
		}
	}
	return ""
}

// Operation returns the op of a Debezium change event in JSON, with or without
// its schema: "c", "u", "d", "r", "t" or "m". For any other value it returns "".
func Operation(value []byte) string {
	if !bytes.Contains(value, []byte(`"op"`)) || !bytes.Contains(value, []byte(`"connector"`)) {
		return ""
	}
	type event struct {
		Op     string
		Source struct{ Connector string }
	}
	var outer struct {
		event
		Payload *event
		Schema  json.RawMessage
	}
	_ = json.Unmarshal(value, &outer) // a field of another type stays empty
	e := outer.event
	if outer.Schema != nil && outer.Payload != nil {
		e = *outer.Payload
	}
	if len(e.Op) != 1 || !strings.Contains("cudrtm", e.Op) || e.Source.Connector == "" {
		return ""
	}
	return e.Op
}
