package keytext

import (
	"bytes"

	"github.com/tabled/tabled/internal/wire"
	"github.com/tabled/tabled/log"
)

// FromHeaders reports whether text came from a record's key by way of the header
// that names its schema.
func FromHeaders(r log.Record, text []byte) bool {
	return r.Key != nil && !bytes.Equal(text, r.Key) && wire.SchemaHeader(r.Headers, wire.KeySchemaHeader) != nil
}
