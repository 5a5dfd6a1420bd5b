// Package wire knows the marks that Confluent's serializers and Debezium's
// connectors leave in records. The formats decode by them, and the hints and the
// doctor look for them.
package wire

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/tabled/tabled/log"
)

// The headers in which a serializer may name the schema of a key or a value.
const (
	KeySchemaHeader   = "__key_schema_id"
	ValueSchemaHeader = "__value_schema_id"
)

// Placeholder is what Debezium sends, by default, for a TOASTed value that an
// update left alone.
const Placeholder = "__debezium_unavailable_value"

// The faults of a Debezium topic that the doctor tells from the others. They are
// in the errors that the mapping returns; a stored row keeps only the text.
var (
	ErrTruncated   = errors.New("the table was truncated")
	ErrPlaceholder = errors.New("the placeholder of an unchanged TOAST value")
)

// SchemaHeader returns the value of the header that names a schema, or nil. As in
// Confluent's Java deserializers, the last of that name wins.
func SchemaHeader(headers []log.Header, name string) []byte {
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

// NamesSchema reports whether a key or a value has a schema's ID, in its prefix or
// in the header of a name.
func NamesSchema(data []byte, headers []log.Header, name string) bool {
	_, _, prefixed := CutPrefix(data)
	return prefixed || SchemaHeader(headers, name) != nil
}
