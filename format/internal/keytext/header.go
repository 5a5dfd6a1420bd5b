package keytext

import (
	"bytes"
	"slices"

	"github.com/tabled/tabled/log"
)

// SchemaHeader is where Confluent's serializers may put the ID of a key's schema.
const SchemaHeader = "__key_schema_id"

// FromHeaders reports whether text came from a record's key by way of that header.
func FromHeaders(r log.Record, text []byte) bool {
	return r.Key != nil && !bytes.Equal(text, r.Key) &&
		slices.ContainsFunc(r.Headers, func(h log.Header) bool { return h.Key == SchemaHeader && h.Value != nil })
}
