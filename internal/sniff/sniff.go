// Package sniff guesses from one record who wrote it. It serves hints and
// diagnoses, never decoding, and would rather say nothing than guess wrong.
package sniff

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tabled/tabled/internal/wire"
	"github.com/tabled/tabled/log"
)

// The formats, as the command line names them.
const (
	Debezium = "debezium"
	Registry = "registry"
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

// NeedsRegistry reports whether the record seems to name a schema in a registry.
func NeedsRegistry(key, value []byte, headers []log.Header) bool {
	if KeySchemaInHeader(headers) || len(wire.SchemaHeader(headers, wire.ValueSchemaHeader)) > 0 {
		return true
	}
	// Binary keys are common, so one is believed only if no value can tell.
	if value == nil {
		value = key
	}
	// A big-endian 64-bit number starts as the wire format does, and so do bytes
	// that follow their own length.
	return SchemaID(value) != 0 && len(value) != 8 && int(binary.BigEndian.Uint32(value)) != len(value)-4
}

// SchemaID returns the ID in b's prefix if b could be in Confluent's wire format,
// or else zero.
func SchemaID(b []byte) int {
	// Registries count from 1 or from 100,001, so the ID's top byte is zero too.
	if id, body, ok := wire.CutPrefix(b); ok && b[1] == 0 && len(body) > 0 {
		return id
	}
	return 0
}

// KeySchemaInHeader reports whether a header names the key's schema, which leaves
// the key without a prefix.
func KeySchemaInHeader(headers []log.Header) bool {
	return len(wire.SchemaHeader(headers, wire.KeySchemaHeader)) > 0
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
	if !slices.Contains([]string{"c", "u", "d", "r", "t", "m"}, e.Op) || e.Source.Connector == "" {
		return ""
	}
	return e.Op
}
