package registry

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tabled/tabled/internal/engine/keyshape"
	"github.com/tabled/tabled/log"
)

// prefixBytes is the length of Confluent's prefix.
const prefixBytes = 5

// ErrNoSchema means that the registry has no such subject, or no such schema under it.
var ErrNoSchema = errors.New("no such schema")

// Subject says which schema to write with.
type Subject struct {
	// Name is the subject. By convention it is the topic's name and "-value" or "-key".
	Name string
	// Schema, unless empty, is the text of the subject's version to use: Avro, a .proto
	// file or a JSON Schema. Otherwise the latest is used.
	Schema string
	// Register adds Schema to the subject if it is not there. Nothing else in this package
	// changes a registry.
	Register bool
	// Message names the Protobuf message to write. The default is the file's first.
	Message string
}

// Encoder writes keys or values of one schema, in Confluent's wire format. It is safe for
// concurrent use, and makes no requests.
type Encoder struct {
	decoder *Decoder
	subject string
	found   answer
	writer
}

// Encoder looks a subject's schema up. The error matches [ErrNoSchema] if the registry lacks
// it, and [log.ErrUnavailable] if the registry gave no answer.
func (d *Decoder) Encoder(ctx context.Context, subject Subject) (*Encoder, error) {
	switch {
	case d.registry == nil || d.registry.base == d.registry.apicurio:
		return nil, fmt.Errorf("%w: only a registry with Confluent's API is written with; give its URL, which for Apicurio ends in /apis/ccompat/v6 or v7", log.ErrRefused)
	case subject.Name == "" || subject.Register && subject.Schema == "":
		return nil, errors.New("registry: give the subject's name, and a schema if one is to be registered")
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	defer context.AfterFunc(d.life, cancel)()
	if subject.Register { // a subject keeps what it is given, and its other producers would take that up
		src := source{Type: typeOf(subject.Schema), Parts: []part{{Text: subject.Schema}}}
		if _, err := writerOf(ctx, src, subject.Message); err != nil {
			return nil, fmt.Errorf("%w: the schema for %.200q %w, and was not registered: %.500s", log.ErrRefused, subject.Name, errUnusable, err.Error())
		}
	}
	found, src, err := d.registry.lookUp(ctx, subject)
	if err != nil {
		return nil, fmt.Errorf("subject %.200q: %w", subject.Name, err)
	}
	e := &Encoder{decoder: d, subject: subject.Name, found: found}
	if e.writer, err = writerOf(ctx, src, subject.Message); err != nil {
		return nil, fmt.Errorf("%w: %v %w: %.500s", log.ErrRefused, e, errUnusable, err.Error())
	}
	return e, nil
}

func writerOf(ctx context.Context, src source, message string) (writer, error) {
	switch src.Type {
	case "AVRO":
		return avroWriterOf(src.Parts)
	case "JSON":
		return jsonWriterOf(src.Parts)
	case "PROTOBUF":
		file, err := compileProto(ctx, src.Parts)
		if err != nil {
			return writer{}, err
		}
		return protoWriterOf(file, message)
	}
	return writer{}, fmt.Errorf("its type is %.40q", src.Type)
}

// String names the schema.
func (e *Encoder) String() string { return fmt.Sprintf("schema %d of %.200q", e.found.ID, e.subject) }

// Canonical reports whether every producer of the subject writes the same bytes for the same
// key. That is not so if it has several versions, or is a JSON Schema. An existing row's
// key is then best taken from its LogKey.
func (e *Encoder) Canonical() bool { return e.found.Version == 1 && e.found.Type != "JSON" }

// Encode returns the record's bytes for a value in JSON, written as the [Decoder] would give
// it. A value that does not fit the schema is an error that names the field.
func (e *Encoder) Encode(value []byte) ([]byte, error) { return e.encode(value, false) }

func (e *Encoder) encode(text []byte, fromGo bool) ([]byte, error) {
	if !utf8.Valid(text) || !json.Valid(text) {
		return nil, fmt.Errorf("it is not JSON, which %v is written from; put text in double quotes", e)
	}
	data, err := e.write(e.prefix(), text, fromGo)
	if err != nil {
		return nil, fmt.Errorf("it does not fit %v: %w", e, err)
	}
	return data, nil
}

func (e *Encoder) prefix() []byte {
	return binary.BigEndian.AppendUint32(make([]byte, 1, 128), uint32(e.found.ID))
}

// Key returns the key to write for the row that [Decoder.Mapping] has under a text, such as
// 42 or A-1,2.
func (e *Encoder) Key(text string) (string, error) {
	var names []string
	for _, p := range e.parts {
		names = append(names, p.name)
	}
	order := names
	if e.decoder.keys.Orders(names) {
		order = e.decoder.keys.Order
	}
	given := keyshape.Split(text)
	if len(names) == 1 {
		given = []string{string(keyshape.AppendEscaped(nil, text))}
	} else if len(given) != len(names) {
		return "", fmt.Errorf("the key %.80q does not fit %v: write its parts %.200q with commas between", text, e, strings.Join(order, ","))
	}
	object := []byte{'{'}
	for _, p := range e.parts {
		part := given[slices.Index(order, p.name)]
		value, _ := keyshape.Unescape(part)
		if part == keyshape.Null {
			value = "null"
		} else if p.isText || !json.Valid([]byte(value)) {
			value = string(appendQuoted(nil, value))
		}
		if p.name == "" {
			return e.key(text, []byte(value))
		}
		object = append(append(appendQuoted(separate(object), p.name), ':'), value...)
	}
	return e.key(text, append(object, '}'))
}

func (e *Encoder) key(text string, value []byte) (string, error) {
	key, err := e.Encode(value)
	if err != nil {
		return "", fmt.Errorf("the key %.80q: %w", text, err)
	}
	return string(key), nil
}
