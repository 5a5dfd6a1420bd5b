package registry

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/tabled/tabled/format/internal/logical"
	"github.com/tabled/tabled/internal/logio/framing"
	"github.com/tabled/tabled/log"
)

// errNoValue is a KeyValue message whose value is null, which deletes its row.
var errNoValue = errors.New("the message has no value")

// compileOwn compiles one of a Pulsar topic's schemas.
func compileOwn(own log.Schema) (*schema, error) {
	if own.Type != "KEY_VALUE" {
		return compilePart(own.Type, own.Definition)
	}
	keyText, valueText, ok := framing.CutKeyValue([]byte(own.Definition))
	if !ok {
		return nil, errors.New("its type is KEY_VALUE, and it does not hold two schemas")
	}
	key, keyErr := compilePart(own.Properties["key.schema.type"], string(keyText))
	value, valueErr := compilePart(own.Properties["value.schema.type"], string(valueText))
	if err := errors.Join(keyErr, valueErr); err != nil {
		return nil, fmt.Errorf("it is a KEY_VALUE schema, and of one part %w", err)
	}
	pair := &keyValue{key, value, own.Properties["kv.encoding.type"] != "SEPARATED"}
	return &schema{decode: pair.decodeValue, pair: pair}, nil
}

func compilePart(kind, definition string) (*schema, error) {
	switch kind {
	case "AVRO":
		root, err := compileAvro([]part{{Text: definition}})
		if err != nil {
			return nil, err
		}
		return &schema{decode: root.decode, key: root.keyShape()}, nil
	case "JSON":
		return &schema{decode: decodeJSON}, nil
	case "INT8", "INT16", "INT32", "INT64":
		return &schema{decode: func(f frame) ([]byte, error) {
			if fmt.Sprint("INT", 8*len(f.body)) != kind {
				return nil, schemaMismatch(fmt.Errorf("the data has %d bytes, and is no %s", len(f.body), kind))
			}
			return logical.AppendDecimal(nil, f.body, 0)
		}}, nil
	case "STRING", "BYTES", "NONE", "":
		return &schema{decode: func(frame) ([]byte, error) { return nil, nil }}, nil
	}
	return nil, fmt.Errorf("its type is %q, and of Pulsar's own only AVRO, JSON, integers and KEY_VALUE are decoded; read the table with no format, and with a codec for this type", kind)
}

// keyValue is a schema of both key and value. The key is the message's own, in base64, or
// if inline comes before the value.
type keyValue struct {
	key, value *schema
	inline     bool
}

var errNoPair = schemaMismatch(errors.New("the data is not a key and a value, each after its length"))

// decodeKey returns nil if the message's key is to stay as it is. That key comes before an
// inline one, since a tombstone has no other.
func (p *keyValue) decodeKey(r log.Record) ([]byte, error) {
	data, err := base64.StdEncoding.AppendDecode(nil, r.Key)
	ownChoice := p.inline && r.Key != nil // any text may then be the message's key
	if r.Key == nil && p.inline {
		data, _, _ = framing.CutKeyValue(r.Value)
	}
	if err != nil || len(data) == 0 {
		return nil, nil //nolint:nilerr // A key that is not base64 is plain text.
	}
	text, err := p.key.decode(frame{body: data})
	switch undecodable := err != nil; {
	case undecodable && ownChoice:
		return nil, nil
	case undecodable:
		return nil, err
	case text != nil:
		return text, nil
	case (data[0] == '{' || data[0] == '"') && json.Valid(data):
		return data, nil
	case ownChoice || !utf8.Valid(data):
		return nil, nil
	}
	return appendQuoted(nil, data), nil
}

func (p *keyValue) decodeValue(f frame) ([]byte, error) {
	if p.inline {
		var ok bool
		if _, f.body, ok = framing.CutKeyValue(f.body); !ok {
			return nil, errNoPair
		} else if len(f.body) == 0 {
			return nil, errNoValue
		}
	}
	text, err := p.value.decode(f)
	if text == nil && err == nil && p.inline {
		text = bytes.Clone(f.body)
	}
	return text, err
}
