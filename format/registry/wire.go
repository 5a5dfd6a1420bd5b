package registry

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/tabled/tabled/format/internal/keytext"
	"github.com/tabled/tabled/log"
)

const (
	keyHeader   = keytext.SchemaHeader
	valueHeader = "__value_schema_id"
)

var wire sr.ConfluentHeader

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
// deserializers, the last header of that name wins, and then the prefix.
func unframe(data []byte, headers []log.Header, name string) (frame, bool, error) {
	for _, h := range slices.Backward(headers) {
		if h.Key != name {
			continue
		}
		if h.Value == nil {
			break
		}
		number, guid, rest, err := wire.DecodeIDOrGUID(h.Value)
		if err != nil {
			return frame{}, true, fmt.Errorf("the header %s holds no schema ID; check what wrote the record", name)
		}
		return frame{id: schemaID{number: number, guid: guid}, body: data, afterID: rest}, true, nil
	}
	number, body, err := wire.DecodeID(data)
	return frame{id: schemaID{number: number}, body: body, prefixed: true}, err == nil, nil
}
