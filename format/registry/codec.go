package registry

import (
	"encoding/json"
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/tabled/tabled/internal/logio/framing"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// Codec returns the codec that writes values of a Go type with an encoder. The type's JSON
// must fit the schema, or else it is a pointer to a generated Protobuf message that does.
//
// It also decodes, for a view with no mapping, which conditional writes need. A read there may
// have to wait for the registry, the first time that it meets a schema.
func Codec[V any](e *Encoder) table.Codec[V] { return codec[V]{e} }

type codec[V any] struct{ *Encoder }

func (c codec[V]) Encode(value V) ([]byte, error) {
	if m, ok := any(value).(proto.Message); ok {
		return c.encodeMessage(m)
	}
	text, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return c.encode(text, true)
}

func (e *Encoder) encodeMessage(m proto.Message) ([]byte, error) {
	name := m.ProtoReflect().Descriptor().FullName()
	if e.proto == nil {
		return nil, fmt.Errorf("%s is a Protobuf message, and %v is not Protobuf", name, e)
	}
	as := e.proto.named(string(name))
	if as == nil {
		return nil, fmt.Errorf("%v has no message %s", e, name)
	}
	data, err := e.proto.appendMessage(e.prefix(), as, m)
	if err == nil { // the generated type may be of another version than the registry's
		_, err = e.proto.decode(frame{kind: framing.Confluent, body: data[prefixBytes:]})
	}
	if err != nil {
		return nil, fmt.Errorf("it does not fit %v: %w", e, err)
	}
	return data, nil
}

func (c codec[V]) Decode(data []byte) (value V, _ error) {
	d := c.decoder
	if m, ok := any(value).(proto.Message); ok {
		m = m.ProtoReflect().New().Interface()
		value, _ = m.(V)
		return value, d.decodeMessage(data, m)
	}
	text, ok, err := d.Value(d.life, log.Record{Value: data})
	if err != nil {
		return value, err
	} else if !ok {
		return value, errNoPrefix
	}
	err = json.Unmarshal(text, &value)
	return value, err
}

var errNoPrefix = errors.New("it does not start with a schema's ID; read it through the decoder's mapping, which sees headers too")

func (d *Decoder) decodeMessage(data []byte, into proto.Message) error {
	f, err := d.unframe(framing.Value, data, nil)
	if err != nil || f.kind == framing.None {
		return errNoPrefix
	}
	s, err := d.schema(d.life, f.id)
	if err != nil {
		return err
	} else if s.proto == nil {
		return fmt.Errorf("%v is not Protobuf", f.id)
	}
	m, body, err := s.proto.messageOf(f)
	if want := into.ProtoReflect().Descriptor(); err == nil && m.Name() != want.Name() {
		err = fmt.Errorf("it holds a %s, not a %s", m.FullName(), want.FullName())
	}
	if err != nil {
		return err
	}
	return proto.Unmarshal(body, into)
}
