package debezium

import (
	"bytes"
	"context"
	"errors"

	"github.com/tidwall/gjson"

	"github.com/tabled/tabled/internal/engine/jsoncheck"
	"github.com/tabled/tabled/internal/logio/framing"
	"github.com/tabled/tabled/log"
)

// document is a key or a value, with its converter's wrapping taken off.
type document struct {
	gjson.Result
	schema  *schema // nil if nothing is left to convert
	decoded bool    // by the registry, which has converted it
	printed bool    // by StringConverter, which has a text of its own for each type
}

func (m *mapper) value(ctx context.Context, r log.Record) (document, error) {
	// With its schema's ID in a header, a Protobuf row can be empty.
	if isNothing(r.Value) && r.Schema == "" && framing.Value.InHeader(r.Headers) == framing.None {
		return document{}, nil
	}
	if m.opts.Registry != nil {
		if doc, ok, err := m.decoded(m.opts.Registry.Value(ctx, r)); ok || err != nil {
			return doc, err
		}
	}
	if doc, ok := m.parse(r.Value); ok {
		return doc, nil
	}
	switch kind := framing.Value.Identify(r.Value, r.Headers); {
	case kind != framing.None:
		return document{}, errors.New("cannot read the value: " + kind.Cure())
	case r.Schema != "" && m.opts.Registry == nil:
		return document{}, errNoSchemas
	case isNothing(r.Value):
		return document{}, nil
	}
	return document{}, notDebezium("it is not JSON", noFormat)
}

var errNoSchemas = errors.New("the value has a schema of its Pulsar topic, such as a KeyValue: set Options.Registry to a decoder whose Schemas is the log")

// decoded takes what a [Decoder] returned.
func (m *mapper) decoded(data []byte, ok bool, err error) (document, bool, error) {
	if err != nil || !ok {
		return document{}, false, err
	}
	doc, ok := m.parse(data) // Pulsar's KeyValue may hold what JsonConverter wrote
	if !ok {
		return document{}, false, notDebezium("the registry's decoder did not give JSON", noFormat)
	}
	doc.decoded = doc.schema == nil
	return doc, true, nil
}

// parse reads what JsonConverter wrote, and reports whether it is JSON.
func (m *mapper) parse(data []byte) (document, bool) {
	// A schema is most of a record, and seldom changes. If the bytes before the
	// payload are one that we have seen, they need not be read again.
	if rest, ok := bytes.CutPrefix(data, []byte(`{"schema":`)); ok {
		s, rest, known := m.schemas.cut(rest)
		if payload, ok := bytes.CutSuffix(rest, []byte("}")); ok && known && jsoncheck.Valid(payload) {
			return document{Result: gjson.ParseBytes(payload), schema: s}, true
		}
	}
	if !jsoncheck.Valid(data) {
		return document{}, false
	}
	whole := gjson.ParseBytes(data)
	text, payload := wrapping(whole)
	// A table may have just these two columns, but neither would be an object.
	switch {
	case !payload.Exists():
	case !text.Exists() && payload.Type == gjson.Null:
		return document{Result: payload}, true
	case text.IsObject() && member(text, "type").Type == gjson.String:
		return document{Result: payload, schema: m.schemas.compile(text)}, true
	case text.Raw == "null" && (payload.IsObject() || payload.Type == gjson.Null):
		return document{Result: payload}, true
	}
	return document{Result: whole}, true
}

// wrapping returns the members schema and payload, if v has no others.
func wrapping(v gjson.Result) (schema, payload gjson.Result) {
	v.ForEach(func(name, v gjson.Result) bool {
		switch name.Str {
		case "schema":
			schema = v
		case "payload":
			payload = v
		default:
			payload = gjson.Result{}
			return false
		}
		return true
	})
	return schema, payload
}

// member finds an object's member by its exact name, where Get would take a path.
func member(object gjson.Result, name string) (found gjson.Result) {
	if object.IsObject() {
		object.ForEach(func(n, v gjson.Result) bool {
			if n.Str == name {
				found = v
			}
			return n.Str != name
		})
	}
	return found
}
