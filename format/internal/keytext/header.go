package keytext

import (
	"bytes"

	"github.com/tabled/tabled/internal/logio/framing"
	"github.com/tabled/tabled/log"
)

// FromHeaders reports whether text came from a record's key by way of what names its
// schema beside it: a header, or on Pulsar the schema's version.
func FromHeaders(r log.Record, text []byte) bool {
	return r.Key != nil && !bytes.Equal(text, r.Key) && (r.Schema != "" || framing.Key.InHeader(r.Headers) != framing.None)
}
