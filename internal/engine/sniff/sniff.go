// Package sniff guesses from one record who wrote it. It serves hints and
// diagnoses, never decoding, and would rather say nothing than guess wrong.
package sniff

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tabled/tabled/internal/logio/framing"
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
	case Operation(framing.UnpackJSON(log.Record{Value: value}).Value) != "":
		return Debezium
	case NeedsRegistry(key, value, headers):
		return Registry
	}
	return ""
}

// NeedsRegistry reports whether the record seems to name a schema in a registry.
func NeedsRegistry(key, value []byte, headers []log.Header) bool {
	keyKind, valueKind := framing.Kinds(&log.Record{Key: key, Value: value, Headers: headers})
	return keyKind.Readable() || valueKind.Readable()
}

// SchemaID returns the ID in b's prefix if b could be in Confluent's wire format,
// or else zero.
func SchemaID(b []byte) int {
	// Registries count from 1 or from 100,001, so the ID's top byte is zero too.
	if id, body, ok := framing.CutPrefix(b); ok && b[1] == 0 && len(body) > 0 {
		return id
	}
	return 0
}

// KeySchemaInHeader reports whether a header names the key's schema, which leaves
// the key without a prefix.
func KeySchemaInHeader(headers []log.Header) bool {
	return framing.Key.InHeader(headers) != framing.None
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
