package debezium

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tabled/tabled/format/internal/keytext"
)

// deletedColumn is what ExtractNewRecordState adds to rows in its rewrite modes.
const deletedColumn = "__deleted"

type operation int

const (
	opSet operation = iota
	opDelete
	opTruncate
	opMessage // from pg_logical_emit_message; it touches no row
)

// change is what a value says happened.
type change struct {
	op            operation
	before, after gjson.Result
	schema        *schema // of the row
	unwrapped     bool
}

// outline holds the members of a value that tell what it is.
type outline struct {
	op, before, after, source gjson.Result
	foreign                   bool // it has a member that no envelope has
	marked, deleted           bool // by ExtractNewRecordState
}

func outlineOf(value gjson.Result) (o outline) {
	value.ForEach(func(name, v gjson.Result) bool {
		switch name.Str {
		case "op":
			o.op = v
		case "before":
			o.before = v
		case "after":
			o.after = v
		case "source":
			o.source = v
		case "ts_ms", "ts_us", "ts_ns", "transaction":
		case deletedColumn:
			o.foreign, o.marked = true, true
			o.deleted = o.deleted || v.Str == "true" || v.Type == gjson.True
		case "__op":
			o.foreign, o.marked = true, true
			o.deleted = o.deleted || v.Str == "d"
		default:
			o.foreign = true
		}
		return true
	})
	return o
}

func notDebezium(why string) error {
	return fmt.Errorf("the value is neither a change event nor an unwrapped row: %s; check the table's format", why)
}

func (m *mapper) change(value document, k key) (change, error) {
	switch {
	case value.Type == gjson.Null:
		return change{op: opDelete}, nil
	case !value.IsObject():
		return change{}, notDebezium("it is not a JSON object")
	}
	o := outlineOf(value.Result)
	if !m.opts.Unwrapped && o.isEnvelope(value, k) {
		return o.envelope(value.schema)
	}
	if o.deleted {
		return change{op: opDelete, before: value.Result, schema: value.schema, unwrapped: true}, nil
	}
	// Any object could pass for a row, but a real one holds its own key.
	if !m.opts.Unwrapped && !o.marked && k.text != nil && !holdsKey(value, k) {
		return change{}, notDebezium("it has no columns that match its key")
	}
	return change{after: value.Result, schema: value.schema, unwrapped: true}, nil
}

// isEnvelope tells an envelope from the row of a table whose columns have the
// names of an envelope's members.
func (o *outline) isEnvelope(value document, k key) bool {
	hasRow := o.after.IsObject() || o.before.IsObject()
	signed := o.op.Exists() && member(o.source, "connector").Exists()
	switch {
	case o.marked:
		return false
	case signed && !o.foreign:
		return true
	case k.doc.IsObject():
		// A row holds its key's columns, and an envelope holds them further in.
		return (signed || hasRow || o.op.Exists() && o.after.Raw == "null") && !holdsKey(value, k)
	default:
		return signed || !o.foreign && (hasRow || o.op.Exists() && o.after.Raw == "null")
	}
}

func (o *outline) envelope(s *schema) (change, error) {
	c := change{before: o.before, after: o.after, schema: s.field("after")}
	switch o.op.Str {
	case "c", "r", "u":
		if o.after.Type == gjson.String {
			return c, errors.New("the event's after is text, as MongoDB's is: unwrap it with ExtractNewDocumentState")
		}
		if !o.after.IsObject() {
			return c, errors.New("the event sets a row, but its after holds none")
		}
	case "d":
		c.op = opDelete
	case "t":
		c.op = opTruncate
	case "m":
		c.op = opMessage
	default:
		return c, notDebezium("its op is none of c, r, u, d, t and m")
	}
	return c, nil
}

// holdsKey reports whether a value has the columns that its key was made of.
func holdsKey(value document, k key) bool {
	// A registry has converted logical types, so its text may differ from JSON's.
	sameForm := value.decoded == k.doc.decoded
	if k.doc.IsObject() {
		holds := true
		k.doc.ForEach(func(name, part gjson.Result) bool {
			if !strings.HasPrefix(name.Str, "__dbz__") { // topic routing adds these to the key alone
				v := member(value.Result, name.Str)
				holds = v.Exists() && (!sameForm || keytext.Part(v) == keytext.Part(part))
			}
			return holds
		})
		return holds
	}
	// The key has lost its column's name, and StringConverter has a text of its own
	// for structs and logical types.
	if value.decoded || value.schema != nil || !sameForm || bytes.HasPrefix(k.text, []byte("Struct{")) {
		return true
	}
	holds := false
	value.ForEach(func(_, v gjson.Result) bool {
		text := keytext.Part(v)
		holds = text == string(k.text) || k.doc.Exists() && text == keytext.Part(k.doc.Result)
		return !holds
	})
	return holds
}
