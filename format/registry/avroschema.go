package registry

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/hamba/avro/v2"

	"github.com/tabled/tabled/format/internal/logical"
)

// avroType is a type of an Avro schema, with all that decoding needs at hand.
type avroType struct {
	kind      avro.Type
	logical   string      // a name that package logical knows, or empty
	scale     int         // of a decimal
	precision int         // of a decimal, or zero
	name      string      // of a record
	fields    []string    // a record's field names
	defaults  []string    // their defaults as JSON, or ""
	size      int         // of a fixed
	labels    []string    // a record's field names, or an enum's symbols, as JSON
	children  []*avroType // a record's fields, a union's branches, or the one type of items
}

// compileAvro compiles the last part, which may use the types of the others.
func compileAvro(parts []part) (*avroType, error) {
	var parsed avro.Schema
	named := new(avro.SchemaCache) // the default one is shared by the whole process
	for _, p := range parts {
		var tree any
		decoder := json.NewDecoder(strings.NewReader(p.Text))
		decoder.UseNumber() // a default keeps its digits
		if err := decoder.Decode(&tree); err != nil {
			return nil, fmt.Errorf("it is not JSON: %w", err)
		}
		text, err := json.Marshal(loosen(tree))
		if err != nil {
			return nil, err
		}
		if parsed, err = avro.ParseBytesWithCache(text, "", named); err != nil {
			return nil, err
		}
	}
	return avroCompiler{}.compile(parsed)
}

// After loosen, originalProp holds a field's name or an enum's symbols, and defaultProp the
// JSON of a field's default.
const (
	originalProp = "tabled.original"
	defaultProp  = "tabled.default"
)

// loosen rewrites a schema in place, so that the parser takes what Java's does:
// defaults of the wrong type, and names beyond ASCII. Neither bears on decoding.
func loosen(schema any) any {
	switch s := schema.(type) {
	case string:
		return plainName(s)
	case []any:
		for i := range s {
			s[i] = loosen(s[i])
		}
	case map[string]any:
		if value, ok := s["default"]; ok {
			text, _ := json.Marshal(value) // it came from JSON
			s[defaultProp] = string(text)
		}
		for _, unused := range []string{"default", "aliases", "doc", "order"} {
			delete(s, unused)
		}
		s[originalProp] = s["name"]
		if symbols, ok := s["symbols"].([]any); ok {
			s[originalProp] = append([]any(nil), symbols...)
		}
		for _, key := range []string{"name", "namespace", "symbols", "type", "fields", "items", "values"} {
			if child, ok := s[key]; ok {
				s[key] = loosen(child)
			}
		}
	}
	return schema
}

// plainName escapes all but dots and the ASCII letters and digits that the
// specification allows. Different names stay different.
func plainName(name string) string {
	var plain []byte
	for i, c := range []byte(name) {
		isFirst := i == 0 || name[i-1] == '.'
		if c == '.' || 'a' <= c|0x20 && c|0x20 <= 'z' || '0' <= c && c <= '9' && !isFirst ||
			c == '_' && !strings.HasPrefix(name[i:], "_0x") {
			plain = append(plain, c)
		} else {
			plain = fmt.Appendf(plain, "_0x%02x", c)
		}
	}
	return string(plain)
}

// avroCompiler remembers records, which may contain themselves.
type avroCompiler map[*avro.RecordSchema]*avroType

func (c avroCompiler) compile(schema avro.Schema) (*avroType, error) {
	t := &avroType{kind: schema.Type()}
	var children []avro.Schema
	switch s := schema.(type) {
	case *avro.RefSchema:
		return c.compile(s.Schema())
	case *avro.RecordSchema:
		if known, ok := c[s]; ok {
			return known, nil
		}
		c[s], t.kind, t.name = t, avro.Record, s.FullName()
		for _, field := range s.Fields() {
			t.addLabel(field.Prop(originalProp))
			text, _ := field.Prop(defaultProp).(string)
			t.fields, t.defaults = append(t.fields, fmt.Sprint(field.Prop(originalProp))), append(t.defaults, text)
			children = append(children, field.Type())
		}
	case *avro.EnumSchema:
		symbols, _ := s.Prop(originalProp).([]any)
		for _, symbol := range symbols {
			t.addLabel(symbol)
		}
	case *avro.UnionSchema:
		children = s.Types()
	case *avro.ArraySchema:
		children = []avro.Schema{s.Items()}
	case *avro.MapSchema:
		children = []avro.Schema{s.Values()}
	case *avro.FixedSchema:
		t.size = s.Size()
	}
	for _, child := range children {
		compiled, err := c.compile(child)
		if err != nil {
			return nil, err
		}
		t.children = append(t.children, compiled)
	}
	return t, t.setLogical(schema)
}

func (t *avroType) addLabel(name any) {
	t.labels = append(t.labels, string(appendQuoted(nil, fmt.Sprint(name))))
}

// setLogical prefers Connect's name to Avro's, so that Debezium gives the same
// row in Avro as in JSON. A name that does not fit the type is ignored.
func (t *avroType) setLogical(schema avro.Schema) error {
	props, ok := schema.(avro.PropertySchema)
	if !ok {
		return nil
	}
	connectName, _ := props.Prop("connect.name").(string)
	avroName, _ := props.Prop("logicalType").(string) // there only if the parser did not take it
	scale := props.Prop("scale")
	if typed, ok := schema.(avro.LogicalTypeSchema); ok && typed.Logical() != nil {
		avroName = string(typed.Logical().Type())
		if decimal, ok := typed.Logical().(*avro.DecimalLogicalSchema); ok {
			scale, t.precision = decimal.Scale(), decimal.Precision()
		}
	}
	name := avroName
	if logical.Known(connectName) {
		name = connectName
	}

	switch t.kind {
	case avro.Int, avro.Long, avro.String:
		if logical.Known(name) {
			t.logical = name
		}
	case avro.Bytes, avro.Fixed:
		if name != logical.Decimal && name != string(avro.Decimal) {
			break
		}
		parameters, _ := props.Prop("connect.parameters").(map[string]any)
		n, err := strconv.Atoi(fmt.Sprint(firstSet(parameters["scale"], scale, 0)))
		if err != nil {
			return errors.New("a decimal's scale is not an integer")
		}
		t.logical, t.scale = logical.Decimal, n
	case avro.Record:
		if record, ok := schema.(avro.NamedSchema); ok && cmp.Or(connectName, record.FullName()) == logical.VariableScaleDecimal &&
			len(t.children) == 2 && t.labels[0] == `"scale"` && t.children[0].kind == avro.Int && t.children[1].kind == avro.Bytes {
			t.logical = logical.VariableScaleDecimal
		}
	}
	return nil
}

// firstSet is [cmp.Or] for JSON values, which may not be comparable.
func firstSet(values ...any) any {
	for _, v := range values {
		if v != nil {
			return v
		}
	}
	return nil
}
