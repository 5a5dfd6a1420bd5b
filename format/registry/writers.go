package registry

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/hamba/avro/v2"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/tabled/tabled/format/internal/logical"
)

// writer writes the data of one schema.
type writer struct {
	// write appends what follows the schema's ID, for valid JSON. fromGo says that
	// encoding/json wrote that.
	write func(dst, text []byte, fromGo bool) ([]byte, error)
	// parts are those of a key of the schema. One with no name is the whole key.
	parts []keyPart
	// proto is nil unless the schema is Protobuf.
	proto *protoFile
}

type keyPart struct {
	name   string
	isText bool
}

func avroWriterOf(parts []part) (writer, error) {
	root, err := compileAvro(parts)
	if err != nil {
		return writer{}, err
	}
	w := writer{parts: []keyPart{{isText: root.isText()}}}
	if root.kind == avro.Record {
		w.parts = nil
		for i, name := range root.fields {
			w.parts = append(w.parts, keyPart{name, root.children[i].isText()})
		}
	}
	w.write = func(dst, text []byte, fromGo bool) ([]byte, error) {
		a := avroWriter{out: dst, steps: 64*len(text) + maxEmptyItems, nullIsEmpty: fromGo}
		if root.kind == avro.Bytes { // Confluent's serializers write no length here
			data, err := a.bytesOf(root, gjson.ParseBytes(text))
			return append(dst, data...), err
		}
		err := a.value(root, gjson.ParseBytes(text), 0)
		return a.out, err
	}
	return w, nil
}

// isText reports whether the type's JSON is a string, even if that looks like a number.
func (t *avroType) isText() bool {
	for i := 0; t.kind == avro.Union && i < len(t.children); i++ {
		if t.children[i].kind != avro.Null {
			return t.children[i].isText()
		}
	}
	return t.kind == avro.String || t.kind == avro.Enum || t.logical == "" && (t.kind == avro.Bytes || t.kind == avro.Fixed)
}

func protoWriterOf(file *protoFile, name string) (writer, error) {
	m, err := file.message([]int{0})
	if name != "" {
		if m = file.named(name); m == nil {
			err = fmt.Errorf("it has no message %.200q", name)
		}
	}
	if err != nil {
		return writer{}, err
	}
	w := writer{proto: file}
	for i := range m.Fields().Len() {
		field := m.Fields().Get(i)
		w.parts = append(w.parts, keyPart{string(field.Name()), field.Kind() == protoreflect.StringKind || field.Kind() == protoreflect.BytesKind})
	}
	w.write = func(dst, text []byte, _ bool) ([]byte, error) {
		message := dynamicpb.NewMessage(m)
		text = spellDecimals(nil, m, gjson.ParseBytes(text), 0)
		if err := (protojson.UnmarshalOptions{Resolver: file.extensions, RecursionLimit: maxDepth}).Unmarshal(text, message); err != nil {
			return nil, fmt.Errorf("it is no %s: %w", m.FullName(), err)
		}
		return file.appendMessage(dst, m, message)
	}
	return w, nil
}

// appendMessage appends the indexes of one of the file's types, and a message of it.
func (p *protoFile) appendMessage(dst []byte, as protoreflect.MessageDescriptor, m proto.Message) ([]byte, error) {
	framed, err := confluent.AppendEncode(nil, 0, p.indexesOf(as))
	if err != nil {
		return nil, err
	}
	return proto.MarshalOptions{Deterministic: true}.MarshalAppend(append(dst, framed[prefixBytes:]...), m)
}

// spellDecimals appends a message's JSON, or that of a list of them, with each number that
// stands for one of Confluent's decimals as that message.
func spellDecimals(dst []byte, m protoreflect.MessageDescriptor, v gjson.Result, depth int) []byte {
	if m != nil && m.FullName() == "confluent.type.Decimal" {
		if unscaled, scale, err := logical.ParseDecimal(numberText(v)); err == nil {
			dst = appendBase64(append(dst, `{"value":`...), logical.TwosComplement(unscaled, 0))
			return fmt.Appendf(dst, `,"precision":%d,"scale":%d}`, len(strings.TrimPrefix(unscaled.String(), "-")), scale)
		}
	}
	if m == nil || v.Type != gjson.JSON || depth > maxDepth {
		return append(dst, v.Raw...)
	}
	dst = append(dst, v.Raw[0])
	v.ForEach(func(name, item gjson.Result) bool {
		inner := m
		if dst = separate(dst); v.IsObject() {
			field := m.Fields().ByName(protoreflect.Name(name.Str))
			if m.IsMapEntry() {
				field = m.Fields().ByName("value")
			}
			if dst, inner = append(append(dst, name.Raw...), ':'), nil; field != nil {
				inner = field.Message()
			}
		}
		dst = spellDecimals(dst, inner, item, depth+1)
		return true
	})
	if v.IsObject() {
		return append(dst, '}')
	}
	return append(dst, ']')
}

// schemaBase is what a JSON Schema's references are relative to. Nothing is ever loaded from it.
const schemaBase = "registry:///"

// references gives the compiler a schema's references, and no file or other address.
type references []part

func (r references) Load(address string) (any, error) {
	for _, p := range r {
		if p.Name != "" && (p.Name == address || strings.HasSuffix(address, "/"+strings.TrimLeft(p.Name, "./"))) {
			return jsonschema.UnmarshalJSON(strings.NewReader(p.Text))
		}
	}
	return nil, errors.New("the schema has no reference of that name")
}

func jsonWriterOf(parts []part) (writer, error) {
	own := parts[len(parts)-1].Text
	tree, err := jsonschema.UnmarshalJSON(strings.NewReader(own))
	if err != nil {
		return writer{}, err
	}
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft7) // as Confluent's serializers have it
	compiler.UseLoader(references(parts))
	added := compiler.AddResource(schemaBase+"schema", tree)
	compiled, err := compiler.Compile(schemaBase + "schema")
	if err = cmp.Or(added, err); err != nil {
		return writer{}, err
	}
	var w writer
	isText := func(schema gjson.Result) bool { return strings.Contains(schema.Get("type").Raw, "string") }
	gjson.Get(own, "properties").ForEach(func(name, property gjson.Result) bool {
		w.parts = append(w.parts, keyPart{name.Str, isText(property)})
		return true
	})
	if w.parts == nil {
		w.parts = []keyPart{{isText: isText(gjson.Parse(own))}}
	}
	w.write = func(dst, text []byte, _ bool) ([]byte, error) {
		value, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
		if err == nil {
			err = compiled.Validate(value)
		}
		if err != nil {
			_, faults, _ := strings.Cut(err.Error(), "\n- ") // the first line only names the schema
			return nil, fmt.Errorf("%.500s", cmp.Or(strings.ReplaceAll(faults, "\n", " "), err.Error()))
		}
		out := bytes.NewBuffer(dst)
		err = json.Compact(out, text)
		return out.Bytes(), err
	}
	return w, nil
}
