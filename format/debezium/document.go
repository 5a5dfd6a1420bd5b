package debezium

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/tidwall/gjson"

	"github.com/tabled/tabled/format/internal/keytext"
	"github.com/tabled/tabled/internal/cure"
	"github.com/tabled/tabled/internal/jsoncheck"
	"github.com/tabled/tabled/internal/wire"
	"github.com/tabled/tabled/log"
)

// document is a key or a value, with its converter's wrapping taken off.
type document struct {
	gjson.Result
	schema  *schema // nil if nothing is left to convert
	decoded bool    // by the registry, which has converted it
}

// key is a record's key.
type key struct {
	text []byte   // nil if there is none
	doc  document // does not exist if the key is plain text
}

func (m *mapper) key(ctx context.Context, r log.Record) (key, error) {
	if r.Key == nil || m.opts.RawKeys {
		return key{text: r.Key}, nil
	}
	if m.opts.Registry != nil {
		if doc, ok, err := decoded(m.opts.Registry.Key(ctx, r)); err != nil {
			return key{}, err
		} else if ok {
			return keyFrom(doc)
		}
	} else if wire.NamesSchema(r.Key, r.Headers, wire.KeySchemaHeader) {
		return key{}, errNoRegistry
	}
	// The text of a number is the same whether or not it is JSON.
	if start := bytes.TrimLeft(r.Key, " \t\r\n"); len(start) > 0 && (start[0] == '{' || start[0] == '"') {
		if doc, ok := m.parse(r.Key); ok {
			return keyFrom(doc)
		}
	}
	return key{text: r.Key}, nil
}

func keyFrom(doc document) (key, error) {
	v, err := doc.schema.convert(doc.Result)
	if err != nil {
		return key{}, err
	}
	return key{text: keytext.FromValue(v), doc: doc}, nil
}

func (m *mapper) value(ctx context.Context, r log.Record) (document, error) {
	if m.opts.Registry != nil {
		if doc, ok, err := decoded(m.opts.Registry.Value(ctx, r)); ok || err != nil {
			return doc, err
		}
	}
	if doc, ok := m.parse(r.Value); ok {
		return doc, nil
	}
	if m.opts.Registry == nil && wire.NamesSchema(r.Value, r.Headers, wire.ValueSchemaHeader) {
		return document{}, fmt.Errorf("cannot read the value: %w", errNoRegistry)
	}
	return document{}, notDebezium("it is not JSON")
}

var errNoRegistry = fmt.Errorf("it looks like a schema registry's wire format, such as Avro: %w", cure.ErrRegistry)

// decoded takes what a [Decoder] returned.
func decoded(data []byte, ok bool, err error) (document, bool, error) {
	switch {
	case err != nil || !ok:
		return document{}, false, err
	case !jsoncheck.Valid(data):
		return document{}, false, errors.New("the registry's decoder did not give JSON")
	}
	return document{Result: gjson.ParseBytes(data), decoded: true}, true, nil
}

// parse reads what JsonConverter wrote, and reports whether it is JSON.
func (m *mapper) parse(data []byte) (document, bool) {
	// A schema is most of a record, and seldom changes. If the bytes before the
	// payload are one that we have seen, they need not be read again.
	if rest, ok := bytes.CutPrefix(data, []byte(`{"schema":`)); ok {
		text, rest, _ := bytes.Cut(rest, []byte(`,"payload":`))
		if payload, ok := bytes.CutSuffix(rest, []byte("}")); ok {
			if s, ok := m.schemas.get(text); ok && jsoncheck.Valid(payload) {
				return document{Result: gjson.ParseBytes(payload), schema: s}, true
			}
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
