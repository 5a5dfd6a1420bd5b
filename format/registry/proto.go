package registry

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/tabled/tabled/format/internal/logical"
)

func (p *protoFile) decode(f frame) ([]byte, error) {
	descriptor, body, err := p.messageOf(f)
	if err != nil {
		return nil, schemaMismatch(err)
	}
	m := dynamicpb.NewMessage(descriptor)
	if err := (proto.UnmarshalOptions{Resolver: p.extensions, RecursionLimit: maxDepth}).Unmarshal(body, m); err != nil {
		return nil, schemaMismatch(fmt.Errorf("the data is no %s: %w", descriptor.FullName(), err))
	}
	out, err := appendMessage(make([]byte, 0, 64+3*len(body)), m)
	if err != nil {
		return nil, schemaMismatch(err)
	}
	return out, nil
}

// appendMessage differs from protojson in that its bytes never vary, and 64-bit
// integers are numbers, as they are from Avro.
func appendMessage(dst []byte, m protoreflect.Message) (_ []byte, err error) {
	descriptor := m.Descriptor()
	if len(m.GetUnknown()) > 0 {
		// The schema is the writer's own. To drop these bytes would show a default in
		// place of a value.
		return nil, fmt.Errorf("the data has fields that %s does not declare", descriptor.FullName())
	}
	if out, ok, err := appendWellKnown(dst, m); ok {
		return out, err
	}
	dst = append(dst, '{')
	for i := range descriptor.Fields().Len() {
		field := descriptor.Fields().Get(i)
		if oneof := field.ContainingOneof(); oneof != nil && !oneof.IsSynthetic() && !m.Has(field) {
			continue
		}
		if dst, err = appendField(dst, m, string(field.Name()), field); err != nil {
			return nil, err
		}
	}
	for _, field := range extensionsOf(m) {
		if dst, err = appendField(dst, m, "["+string(field.FullName())+"]", field); err != nil {
			return nil, err
		}
	}
	return append(dst, '}'), nil
}

func extensionsOf(m protoreflect.Message) (fields []protoreflect.FieldDescriptor) {
	if m.Descriptor().ExtensionRanges().Len() == 0 {
		return nil
	}
	for field := range m.Range {
		if field.IsExtension() {
			fields = append(fields, field)
		}
	}
	slices.SortFunc(fields, func(a, b protoreflect.FieldDescriptor) int { return cmp.Compare(a.Number(), b.Number()) })
	return fields
}

// appendWellKnown writes the messages that stand for one value. It checks their
// fields, as a registry may hold any message under these names.
func appendWellKnown(dst []byte, m protoreflect.Message) (_ []byte, ok bool, err error) {
	descriptor := m.Descriptor()
	fields := descriptor.Fields()
	if descriptor.FullName() == "confluent.type.Decimal" {
		value, scale := fields.ByName("value"), fields.ByName("scale")
		if !isSingle(value, protoreflect.BytesKind) || !isSingle(scale, protoreflect.Int32Kind) {
			return nil, false, nil
		}
		unscaled := m.Get(value).Bytes()
		if len(unscaled) == 0 {
			unscaled = []byte{0}
		}
		dst, err = logical.AppendDecimal(dst, unscaled, int(m.Get(scale).Int()))
		return dst, true, err
	}
	if !isStandard(descriptor.ParentFile().Path()) {
		return nil, false, nil
	}
	switch descriptor.Name() {
	case "BoolValue", "BytesValue", "DoubleValue", "FloatValue", "Int32Value", "Int64Value", "StringValue", "UInt32Value", "UInt64Value":
		dst, err = appendSingle(dst, fields.Get(0), m.Get(fields.Get(0)))
		return dst, true, err
	case "Timestamp", "Duration", "FieldMask", "Struct", "Value", "ListValue":
		text, err := protojson.Marshal(m.Interface())
		if err != nil {
			return nil, true, err
		}
		out := bytes.NewBuffer(dst)
		err = json.Compact(out, text) // protojson varies its spaces on purpose
		return out.Bytes(), true, err
	}
	return nil, false, nil
}

func isSingle(field protoreflect.FieldDescriptor, kind protoreflect.Kind) bool {
	return field != nil && field.Kind() == kind && !field.IsList()
}

func appendField(dst []byte, m protoreflect.Message, name string, field protoreflect.FieldDescriptor) (_ []byte, err error) {
	dst = append(appendQuoted(separate(dst), name), ':')
	switch {
	case field.HasPresence() && !field.HasDefault() && !m.Has(field):
		return append(dst, "null"...), nil
	case field.IsMap():
		return appendProtoMap(dst, field.MapValue(), m.Get(field).Map())
	case field.IsList():
		dst = append(dst, '[')
		list := m.Get(field).List()
		for i := range list.Len() {
			if dst, err = appendSingle(separate(dst), field, list.Get(i)); err != nil {
				return nil, err
			}
		}
		return append(dst, ']'), nil
	}
	return appendSingle(dst, field, m.Get(field))
}

func appendProtoMap(dst []byte, values protoreflect.FieldDescriptor, m protoreflect.Map) (_ []byte, err error) {
	keys := make([]protoreflect.MapKey, 0, m.Len())
	for key := range m.Range {
		keys = append(keys, key)
	}
	slices.SortFunc(keys, func(a, b protoreflect.MapKey) int { return cmp.Compare(a.String(), b.String()) })
	dst = append(dst, '{')
	for _, key := range keys {
		if dst, err = appendText(separate(dst), []byte(key.String())); err != nil {
			return nil, err
		}
		if dst, err = appendSingle(append(dst, ':'), values, m.Get(key)); err != nil {
			return nil, err
		}
	}
	return append(dst, '}'), nil
}

func appendSingle(dst []byte, field protoreflect.FieldDescriptor, v protoreflect.Value) ([]byte, error) {
	if len(dst) > maxJSONBytes {
		return nil, errTooLarge
	}
	switch field.Kind() {
	case protoreflect.MessageKind, protoreflect.GroupKind:
		return appendMessage(dst, v.Message())
	case protoreflect.BoolKind:
		return strconv.AppendBool(dst, v.Bool()), nil
	case protoreflect.StringKind:
		return appendText(dst, []byte(v.String()))
	case protoreflect.BytesKind:
		return appendBase64(dst, v.Bytes()), nil
	case protoreflect.FloatKind:
		return appendFloat(dst, v.Float(), 32), nil
	case protoreflect.DoubleKind:
		return appendFloat(dst, v.Float(), 64), nil
	case protoreflect.EnumKind:
		if symbol := field.Enum().Values().ByNumber(v.Enum()); symbol != nil {
			return appendQuoted(dst, string(symbol.Name())), nil
		}
		return strconv.AppendInt(dst, int64(v.Enum()), 10), nil
	case protoreflect.Uint32Kind, protoreflect.Uint64Kind, protoreflect.Fixed32Kind, protoreflect.Fixed64Kind:
		return strconv.AppendUint(dst, v.Uint(), 10), nil
	}
	return strconv.AppendInt(dst, v.Int(), 10), nil
}
