package debezium

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tabled/tabled/format/internal/keytext"
	"github.com/tabled/tabled/format/internal/logical"
	"github.com/tabled/tabled/internal/engine/jsoncheck"
	"github.com/tabled/tabled/internal/logio/framing"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// key is a record's key. Its Text is nil if there is none.
type key struct {
	keytext.Key
	doc document // does not exist if the key is plain text
}

func plainKey(text []byte) key { return key{Key: keytext.Key{Text: text}} }

// wholeKey stands for the names of columns where a key that is null has none.
const wholeKey = "(all)"

// lostColumn reports whether a delete's key is what JsonConverter, without schemas, makes of a
// null that was extracted from the key. A row may have that text too.
func (k key) lostColumn(c change) bool {
	return string(k.Text) == "null" && !k.doc.Exists() && c.before.IsObject() && !strings.Contains(c.before.Raw, `"null"`)
}

var (
	// onePart is the shape of a key that has lost its column's name.
	onePart = &table.KeyShape{Parts: []string{""}}
	// noParts is that of a delete with no key, as StringConverter writes a null column.
	noParts = &table.KeyShape{}
)

// shapedDecoder is a [Decoder] that knows the defaults of a key's parts.
type shapedDecoder interface {
	ShapedKey(ctx context.Context, r log.Record) (json []byte, declared *table.KeyShape, err error)
}

func (m *mapper) key(ctx context.Context, r log.Record) (key, error) {
	if m.opts.RawKeys {
		return plainKey(r.Key), nil
	}
	if doc, declared, err := m.decodeKey(ctx, r); err != nil {
		return key{}, err
	} else if doc.Exists() {
		return m.keyFrom(doc, declared)
	} else if kind := framing.Key.Identify(r.Key, r.Headers); kind != framing.None && r.Key != nil {
		return key{}, fmt.Errorf("%s; %s", kind.Cure(), framing.PlainKeyCure(r.Key))
	}
	// The text of a number is the same whether or not it is JSON.
	if start := bytes.TrimLeft(r.Key, " \t\r\n"); len(start) > 0 && (start[0] == '{' || start[0] == '"') {
		if doc, ok := m.parse(r.Key); ok {
			k, err := m.keyFrom(doc, nil)
			if k.Text == nil && gjson.GetBytes(r.Key, "schema.type").Exists() {
				k.Null = wholeKey // a table with no key would have no schema for it
			}
			return k, err
		}
	}
	if fields, ok := parseStruct(r.Key); ok {
		return m.keyFrom(document{Result: fields, printed: true}, nil)
	}
	return plainKey(r.Key), nil
}

func (m *mapper) decodeKey(ctx context.Context, r log.Record) (doc document, declared *table.KeyShape, err error) {
	var text []byte
	var ok bool
	if shaped, is := m.opts.Registry.(shapedDecoder); is {
		text, declared, err = shaped.ShapedKey(ctx, r)
		ok = text != nil
	} else if m.opts.Registry != nil && r.Key != nil {
		text, ok, err = m.opts.Registry.Key(ctx, r)
	}
	doc, _, err = m.decoded(text, ok, err)
	return doc, declared, err
}

func (m *mapper) keyFrom(doc document, declared *table.KeyShape) (key, error) {
	v, err := doc.schema.convert(doc.Result)
	if err != nil {
		return key{}, err
	}
	if doc.schema != nil && doc.schema.key != nil {
		declared = doc.schema.key
	}
	if id, ok := mongoID(v); ok {
		v, doc.Result = id, id
	}
	return key{m.keys.Read(v, declared), doc}, nil
}

// mongoID returns the key of a MongoDB event with plain JSON for its one field, id, which
// the connector gives the text of the document's _id in Extended JSON. Where that
// text was extracted from the key, only a wrapper such as $oid gives it away.
func mongoID(key gjson.Result) (_ gjson.Result, ok bool) {
	if !strings.Contains(key.Raw, `\"`) {
		return key, false
	}
	if key.Type == gjson.String && strings.HasPrefix(key.Str, `{"$`) && jsoncheck.Valid([]byte(key.Str)) {
		return gjson.ParseBytes(logical.AppendMongo(nil, gjson.Parse(key.Str))), true
	}
	var id gjson.Result
	key.ForEach(func(name, v gjson.Result) bool {
		id, ok = v, name.Str == "id" && !id.Exists()
		return ok
	})
	if !ok || !strings.HasPrefix(id.Str, "{") && !strings.HasPrefix(id.Str, `"`) || !jsoncheck.Valid([]byte(id.Str)) {
		return key, false
	}
	return gjson.ParseBytes(append(logical.AppendMongo([]byte(`{"id":`), gjson.Parse(id.Str)), '}')), true
}

var structField = regexp.MustCompile(`(?:^|,)([\pL_][\pL\pN_$]*)=`)

// parseStruct reads what StringConverter makes of a struct, such as Struct{id=42}, as an
// object of strings. That leaves out the fields that are null.
func parseStruct(key []byte) (gjson.Result, bool) {
	inner, opens := bytes.CutPrefix(key, []byte("Struct{"))
	inner, closes := bytes.CutSuffix(inner, []byte("}"))
	if !opens || !closes {
		return gjson.Result{}, false
	} else if len(inner) == 0 {
		return gjson.Parse(`{"` + wholeKey + `":null}`), true
	}
	fields := structField.FindAllSubmatchIndex(inner, -1)
	if fields == nil || fields[0][0] != 0 || bytes.Contains(inner, []byte("=Struct{")) || !framing.IsText(inner) {
		return gjson.Result{}, false
	}
	object := []byte{'{'}
	for i, at := range fields {
		end := len(inner)
		if i+1 < len(fields) {
			end = fields[i+1][0]
		}
		value, _ := json.Marshal(string(inner[at[1]:end])) // a string always has JSON
		object = append(append(append(append(append(object, '"'), inner[at[2]:at[3]]...), `":`...), value...), ',')
	}
	object[len(object)-1] = '}'
	return gjson.ParseBytes(object), true
}
