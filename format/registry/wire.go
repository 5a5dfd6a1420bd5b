package registry

import (
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/tabled/tabled/internal/wire"
	"github.com/tabled/tabled/log"
)

var confluent sr.ConfluentHeader

// schemaID names a schema in one of three ways.
type schemaID struct {
	number  int
	guid    string
	version string // of the topic's own schema
}

func (id schemaID) String() string {
	switch {
	case id.version != "":
		return fmt.Sprintf("schema version %q", id.version)
	case id.guid != "":
		return "schema " + id.guid
	}
	return "schema " + strconv.Itoa(id.number)
}

// frame is a key or a value, apart from its schema's ID.
type frame struct {
	id   schemaID
	body []byte
	// Protobuf's message indexes follow the ID: they start body if prefixed, and
	// are afterID otherwise.
	prefixed bool
	afterID  []byte
}

// unframe reports whether data names a schema. As in Confluent's Java
// deserializers, a header wins over the prefix.
func unframe(data []byte, headers []log.Header, name string) (frame, bool, error) {
	if header := wire.SchemaHeader(headers, name); header != nil {
		number, guid, rest, err := confluent.DecodeIDOrGUID(header)
		if err != nil {
			return frame{}, true, fmt.Errorf("the header %s holds no schema ID; check what wrote the record", name)
		}
		return frame{id: schemaID{number: number, guid: guid}, body: data, afterID: rest}, true, nil
	}
	number, body, ok := wire.CutPrefix(data)
	return frame{id: schemaID{number: number}, body: body, prefixed: true}, ok, nil
}
