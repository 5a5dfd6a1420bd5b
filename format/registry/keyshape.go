package registry

import (
	"github.com/hamba/avro/v2"
	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/tabled/tabled/format/internal/keytext"
	"github.com/tabled/tabled/table"
)

// keyShape returns the shape of keys of this type, or nil if it is no record.
func (t *avroType) keyShape() *table.KeyShape {
	if t.kind != avro.Record {
		return nil
	}
	shape := &table.KeyShape{Type: t.name, Parts: t.fields, Defaults: map[string]string{}}
	for i, name := range t.fields {
		// A default reads as the same value would in a record.
		w := avroWriter{isDefault: true, steps: maxEmptyItems}
		if t.defaults[i] == "" || w.value(t.children[i], gjson.Parse(t.defaults[i]), 0) != nil {
			continue
		}
		if text, err := t.children[i].decode(frame{body: w.out}); err == nil {
			shape.Defaults[name] = keytext.Default(gjson.ParseBytes(text))
		}
	}
	return shape
}

// protoKeyShape has a default for every field, since an older key's bytes are a message of
// the newer type too.
func protoKeyShape(m protoreflect.MessageDescriptor) *table.KeyShape {
	shape := &table.KeyShape{Type: string(m.FullName()), Defaults: map[string]string{}}
	if empty, err := appendMessage(nil, dynamicpb.NewMessage(m)); err == nil {
		gjson.ParseBytes(empty).ForEach(func(name, v gjson.Result) bool {
			shape.Parts, shape.Defaults[name.Str] = append(shape.Parts, name.Str), keytext.Default(v)
			return true
		})
	}
	return shape
}
