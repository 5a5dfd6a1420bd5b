package debezium

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tidwall/gjson"

	"github.com/tabled/tabled/format/internal/keytext"
	"github.com/tabled/tabled/format/internal/logical"
	"github.com/tabled/tabled/table"
)

const (
	maxCacheBytes  = 8 << 20 // of schemas' text; a full cache starts afresh
	maxSchemaDepth = 32
)

// schema is the part of a Connect schema that leads to logical types. A nil
// schema leaves values as they are. Defaults are left out, so a null stays null.
type schema struct {
	name   string             // of a logical type
	scale  string             // of a decimal
	fields map[string]*schema // of a struct
	items  *schema            // of an array, or the values of a map
	keys   *schema            // of a map
	pair   []*schema          // of a map's entry, where that is an array
	isMap  bool
	// isLarge marks a column that SQL Server or Oracle may leave null if it has not changed.
	isLarge bool
	// key is the shape of a struct that has defaults, as a key.
	key *table.KeyShape
	err error // why values of this schema cannot be read
}

// schemaCache holds compiled schemas by their text.
type schemaCache struct {
	mu     sync.RWMutex
	byText map[string]*schema
	bytes  int
	// recent is the last two that records had, which as a rule are a key's and a value's.
	recent atomic.Pointer[[2]cachedSchema]
}

type cachedSchema struct {
	text   []byte // up to the payload
	schema *schema
}

const beforePayload = `,"payload":`

// cut returns the schema that data starts with and what follows, if it has been compiled.
func (c *schemaCache) cut(data []byte) (s *schema, payload []byte, ok bool) {
	var last cachedSchema
	if recent := c.recent.Load(); recent != nil {
		for _, r := range recent {
			if payload, ok := bytes.CutPrefix(data, r.text); ok && r.text != nil {
				return r.schema, payload, true
			}
		}
		last = recent[0]
	}
	text, payload, found := bytes.Cut(data, []byte(beforePayload))
	if s, ok = c.get(text); ok && found {
		c.recent.Store(&[2]cachedSchema{{bytes.Clone(data[:len(text)+len(beforePayload)]), s}, last})
	}
	return s, payload, ok && found
}

func (c *schemaCache) get(text []byte) (*schema, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	s, ok := c.byText[string(text)]
	return s, ok
}

func (c *schemaCache) compile(text gjson.Result) *schema {
	if s, ok := c.get([]byte(text.Raw)); ok {
		return s
	}
	own := strings.Clone(text.Raw) // or the cache would keep the payload too
	s := compile(gjson.Parse(own), 0)
	if len(own) > maxCacheBytes {
		return s
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byText == nil || c.bytes+len(own) > maxCacheBytes {
		c.byText, c.bytes = map[string]*schema{}, 0
	}
	c.byText[own] = s
	c.bytes += len(own)
	return s
}

func compile(text gjson.Result, depth int) *schema {
	if depth > maxSchemaDepth {
		return &schema{err: fmt.Errorf("its schema is nested more than %d deep", maxSchemaDepth)}
	}
	// Avro's names, such as date, have no dot, and mean nothing to Connect.
	if name := member(text, "name").Str; logical.Known(name) && strings.Contains(name, ".") {
		return &schema{name: name, scale: member(member(text, "parameters"), "scale").String()}
	}
	var s schema
	switch member(text, "type").Str {
	case "struct":
		s.fields = map[string]*schema{}
		for _, field := range member(text, "fields").Array() {
			if inner := compile(field, depth+1); inner != nil {
				s.fields[member(field, "field").Str] = inner
			}
			if depth == 0 {
				s.noteDefault(field)
			}
		}
	case "string", "bytes":
		if isLarge(member(text, "parameters")) {
			return &schema{isLarge: true}
		}
	case "array":
		s.items = compile(member(text, "items"), depth+1)
	case "map":
		s.isMap, s.keys, s.items = true, compile(member(text, "keys"), depth+1), compile(member(text, "values"), depth+1)
	}
	if len(s.fields) == 0 && s.items == nil && s.keys == nil && s.key == nil {
		return nil
	}
	return &s
}

func (s *schema) noteDefault(field gjson.Result) {
	name, given := member(field, "field").Str, member(field, "default")
	if value, err := s.fields[name].convert(given); err == nil && given.Exists() {
		if s.key == nil {
			s.key = &table.KeyShape{Defaults: map[string]string{}}
		}
		s.key.Defaults[name] = keytext.Default(value)
	}
}

// isLarge goes by the column's own type, which column.propagate.source.type adds to a schema.
func isLarge(parameters gjson.Result) bool {
	switch strings.ToUpper(member(parameters, "__debezium.source.column.type").Str) {
	case "VARCHAR", "NVARCHAR", "VARBINARY":
		return member(parameters, "__debezium.source.column.length").Int() >= math.MaxInt32/2 // (max)
	case "CLOB", "NCLOB", "BLOB", "XMLTYPE":
		return true
	}
	return false
}

func (s *schema) field(name string) *schema {
	if s == nil {
		return nil
	}
	return s.fields[name]
}

// convert is render for callers that go on to read the result.
func (s *schema) convert(v gjson.Result) (gjson.Result, error) {
	if s == nil {
		return v, nil
	}
	text, err := s.render(nil, v)
	return gjson.ParseBytes(text), err
}

// render appends v as the database has it.
func (s *schema) render(dst []byte, v gjson.Result) ([]byte, error) {
	switch {
	case s == nil || s.isLarge || v.Type == gjson.Null:
		return append(dst, v.Raw...), nil
	case s.err != nil:
		return dst, s.err
	case s.name != "":
		return s.renderLogical(dst, v)
	case s.fields != nil && v.IsObject():
		return renderEach(dst, v, func(name gjson.Result) *schema { return s.fields[name.Str] })
	case s.isMap && v.IsArray(): // of pairs, since its keys are not strings
		pair := &schema{pair: []*schema{s.keys, s.items}}
		return renderEach(dst, v, func(gjson.Result) *schema { return pair })
	case s.pair != nil && v.IsArray():
		return renderEach(dst, v, func(index gjson.Result) *schema { return s.pair[min(index.Int(), 1)] })
	case s.isMap && v.IsObject(), s.fields == nil && v.IsArray():
		return renderEach(dst, v, func(gjson.Result) *schema { return s.items })
	}
	return dst, errMismatch
}

var errMismatch = errors.New("the value does not fit its schema")

// renderEach appends an object or array, given the schema for each name or index.
func renderEach(dst []byte, v gjson.Result, schemaOf func(gjson.Result) *schema) (_ []byte, err error) {
	dst = append(dst, v.Raw[0])
	start := len(dst)
	v.ForEach(func(name, item gjson.Result) bool {
		if len(dst) > start {
			dst = append(dst, ',')
		}
		if v.IsObject() {
			dst = append(append(dst, name.Raw...), ':')
		}
		dst, err = schemaOf(name).render(dst, item)
		return err == nil
	})
	if v.IsObject() {
		return append(dst, '}'), err
	}
	return append(dst, ']'), err
}

func (s *schema) renderLogical(dst []byte, v gjson.Result) ([]byte, error) {
	switch {
	case s.name == logical.Decimal && v.Type == gjson.Number: // decimal.format=NUMERIC
		return append(dst, v.Raw...), nil
	case s.name == logical.Decimal:
		return renderDecimal(dst, v, s.scale)
	case s.name == logical.VariableScaleDecimal:
		return renderDecimal(dst, member(v, "value"), member(v, "scale").Raw)
	case logical.IsInt(s.name):
		n, err := strconv.ParseInt(v.Raw, 10, 64)
		if err != nil {
			// Early releases of Debezium send durations as floats.
			if v.Type != gjson.Number || !strings.HasSuffix(s.name, "Duration") || math.Abs(v.Num) >= math.MaxInt64 {
				return dst, errMismatch
			}
			n = int64(math.Round(v.Num))
		}
		dst, _ = logical.AppendInt(dst, s.name, n)
		return dst, nil
	case v.Type != gjson.String:
		return dst, errMismatch
	}
	if out, ok := logical.AppendString(dst, s.name, v.Str); ok {
		return out, nil
	}
	return append(dst, v.Raw...), nil
}

func renderDecimal(dst []byte, v gjson.Result, scale string) ([]byte, error) {
	var buf [32]byte
	unscaled, err := base64.StdEncoding.AppendDecode(buf[:0], []byte(v.Str))
	if err != nil || v.Type != gjson.String {
		return dst, errMismatch
	}
	n, err := strconv.Atoi(scale)
	if err != nil {
		return dst, errors.New("a decimal has no scale")
	}
	return logical.AppendDecimal(dst, unscaled, n)
}
