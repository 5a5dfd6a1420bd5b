package registry

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/tabled/tabled/internal/logio/framing"
	"github.com/tabled/tabled/log"
)

var confluent sr.ConfluentHeader

// IDs says which of Apicurio's two numberings a prefix holds. The bytes do not tell.
type IDs string

// The numberings. The zero IDs is each version's default: global IDs in eight bytes, and
// content IDs in four.
const (
	GlobalIDs  IDs = "global"
	ContentIDs IDs = "content"
)

// schemaID names a schema in one of three ways.
type schemaID struct {
	number  int
	ids     IDs // if the number is known to be one of Apicurio's
	guid    string
	version string // of the topic's own schema
}

func (id schemaID) String() string {
	switch {
	case id.version != "":
		return fmt.Sprintf("schema version %q", id.version)
	case id.guid != "":
		return "schema " + id.guid
	case id.ids != "":
		return fmt.Sprintf("Apicurio's %s ID %d", id.ids, id.number)
	}
	return "schema " + strconv.Itoa(id.number)
}

// frame is a key or a value, apart from its schema's ID.
type frame struct {
	kind framing.Kind
	id   schemaID
	body []byte
	// message is what a header says of a Protobuf message's type. A prefix has that at the
	// start of body.
	message []byte
}

func (f frame) prefixed() bool {
	return f.kind == framing.Confluent || f.kind == framing.Apicurio || f.kind == framing.Glue
}

// errFraming marks data that this decoder can never read.
var errFraming = errors.New("its framing is not the registry's")

// unframe returns a frame of the kind None if data names no schema.
func (d *Decoder) unframe(part framing.Part, data []byte, headers []log.Header) (f frame, err error) {
	f = frame{kind: part.Identify(data, headers), body: data}
	switch {
	case f.kind == framing.None:
		return f, nil
	case !f.kind.Readable(), (f.kind == framing.Glue) != (d.glue != nil):
		return f, fmt.Errorf("%w: %s", errFraming, f.kind.Cure())
	}
	switch f.kind {
	case framing.Confluent:
		f.id.number, f.body, _ = framing.CutPrefix(data)
		f.id.ids = d.shortIDs
	case framing.ConfluentHeader:
		if f.id.number, f.id.guid, f.message, err = confluent.DecodeIDOrGUID(framing.Header(headers, part.Confluent)); err != nil {
			err = errBadHeader(part.Confluent)
		}
	case framing.Apicurio:
		f.id, f.body = schemaID{number: int(binary.BigEndian.Uint64(data[1:])), ids: d.longIDs}, data[9:]
	case framing.ApicurioHeader:
		f.id, err = apicurioHeaderID(part, headers)
		f.message = framing.Header(headers, part.Apicurio+"msgType")
	case framing.Glue:
		id := data[2:framing.GlueBytes]
		f.id.guid, f.body = fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:]), data[framing.GlueBytes:]
		if data[1] != 0 {
			f.body, err = inflate(f.body)
		}
	}
	return f, err
}

func errBadHeader(name string) error {
	return fmt.Errorf("the header %s holds no schema ID; check what wrote the record", name)
}

func apicurioHeaderID(part framing.Part, headers []log.Header) (schemaID, error) {
	ids, name := GlobalIDs, part.Apicurio+"globalId"
	if framing.Header(headers, name) == nil {
		ids, name = ContentIDs, part.Apicurio+"contentId"
	}
	number := framing.Header(headers, name)
	if len(number) != 8 {
		return schemaID{}, errBadHeader(name)
	}
	return schemaID{number: int(binary.BigEndian.Uint64(number)), ids: ids}, nil
}

func inflate(data []byte) ([]byte, error) {
	r, err := zlib.NewReader(bytes.NewReader(data))
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(r, maxJSONBytes+1))
	}
	if err != nil {
		return nil, schemaMismatch(fmt.Errorf("the data cannot be decompressed: %w", err))
	} else if len(data) > maxJSONBytes {
		return nil, errTooLarge
	}
	return data, nil
}
