// Package framing knows the marks that serializers, registries and Debezium's
// connectors leave in records. The formats decode by them, writers compare their own
// records with the log's by them, and the hints and the doctor look for them.
package framing

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/tabled/tabled/log"
)

// Part is a record's key or its value, and has the names of that part's headers.
type Part struct {
	// Confluent holds a schema's ID. Apicurio starts the names of several headers.
	Confluent, Apicurio string
}

// The parts of a record.
var (
	Key   = Part{"__key_schema_id", "apicurio.key."}
	Value = Part{"__value_schema_id", "apicurio.value."}
)

// Kind is a way to name a record's schema, in words for people.
type Kind string

// The kinds that package registry reads. Apicurio 3 has Confluent's prefix.
const (
	None            Kind = ""
	Confluent       Kind = "a schema registry's wire format"
	ConfluentHeader Kind = "a schema registry's wire format, with the schema's ID in a header"
	Apicurio        Kind = "Apicurio's framing"
	ApicurioHeader  Kind = "Apicurio's framing, with the schema's ID in a header"
	Glue            Kind = "AWS Glue's framing"
)

// The kinds that are only named.
const (
	apicurioArtifact Kind = "Apicurio's framing, with an artifact's name or hash in place of an ID"
	apicurioJSON     Kind = "Apicurio's framing, with Avro's JSON encoding"
	azure            Kind = "Azure Schema Registry's framing"
	singleObject     Kind = "Avro's single-object encoding"
	container        Kind = "Avro's container format"
)

// GlueBytes is the length of Glue's prefix: a 3, a 0 or for zlib a 5, and a UUID.
const GlueBytes = 18

// Identify returns how a key or a value names its schema, if it is taken to name one. As
// in the makers' deserializers, a header wins over a prefix.
func (p Part) Identify(data []byte, headers []log.Header) Kind {
	if kind := p.InHeader(headers); kind != None || len(data) < 5 {
		return kind
	}
	switch {
	case data[0] == 0 && binary.BigEndian.Uint32(data[1:]) != 0:
		return Confluent
	case data[0] == 0 && len(data) >= 9 && binary.BigEndian.Uint64(data[1:]) != 0:
		return Apicurio
	case data[0] == 3 && len(data) >= GlueBytes && (data[1] == 0 || data[1] == 5):
		return Glue
	case p == Value && len(data) >= 10 && data[0] == 0xc3 && data[1] == 1:
		return singleObject
	case p == Value && bytes.HasPrefix(data, []byte("Obj\x01")):
		return container
	}
	return None
}

// InHeader is [Part.Identify] for the headers alone.
func (p Part) InHeader(headers []log.Header) (kind Kind) {
	if len(headers) == 0 {
		return None
	} else if Header(headers, p.Confluent) != nil {
		return ConfluentHeader
	}
	for _, h := range headers {
		switch name, ours := strings.CutPrefix(h.Key, p.Apicurio); {
		case p == Value && h.Key == "content-type" && bytes.HasPrefix(h.Value, []byte("avro/binary+")):
			return azure
		case !ours:
		case name == "encoding" && string(h.Value) == "JSON":
			return apicurioJSON
		case name == "globalId" || name == "contentId":
			kind = ApicurioHeader
		case kind == None && (name == "artifactId" || name == "contentHash"):
			kind = apicurioArtifact
		}
	}
	return kind
}

// Likely is [Part.Identify] for data that may be anything, and would rather say [None].
func (p Part) Likely(data []byte, headers []log.Header) Kind {
	switch kind := p.Identify(data, headers); {
	// Registries count from 1 or from 100,001, so an ID's top byte is zero. Bytes that
	// follow their own length start alike, and so does a 64-bit number.
	case kind == Confluent && (data[1] != 0 || len(data) == 5 || len(data) == 8 || int(binary.BigEndian.Uint32(data)) == len(data)-4),
		kind == Apicurio && (data[5] != 0 || len(data) == 9 || len(data) == 12 || len(data) == 16):
		return None
	default:
		return kind
	}
}

// Readable reports whether package registry decodes the kind.
func (k Kind) Readable() bool {
	return k == Confluent || k == ConfluentHeader || k == Apicurio || k == ApicurioHeader || k == Glue
}

// Registry returns what --registry looks like for the kind.
func (k Kind) Registry() string {
	switch k {
	case Glue:
		return "glue://REGION"
	case Apicurio, ApicurioHeader:
		return "URL/apis/registry/v2"
	}
	return "URL"
}

// Cure tells what to do about data of the kind that has no decoder.
func (k Kind) Cure() string {
	switch {
	case k == Glue:
		return "it is in " + string(k) + ": give --registry " + k.Registry() + ", or in Go a decoder with Config.Glue"
	case k.Readable():
		return "it looks like " + string(k) + ": give --registry " + k.Registry() + ", or in Go a decoder with the registry's URL"
	}
	return "it is in " + string(k) + ", which tabled does not read: have the producer write a schema's ID and binary data, or give --format none for the bytes"
}

// Header returns the value of the last header of a name, or nil.
func Header(headers []log.Header, name string) []byte {
	for _, h := range slices.Backward(headers) {
		if h.Key == name {
			return h.Value
		}
	}
	return nil
}

// CutPrefix splits data into a schema's ID and the rest, if it starts with a zero
// byte and four more.
func CutPrefix(data []byte) (id int, body []byte, ok bool) {
	if len(data) < 5 || data[0] != 0 {
		return 0, nil, false
	}
	return int(binary.BigEndian.Uint32(data[1:])), data[5:], true
}
