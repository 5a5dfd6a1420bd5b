package debezium

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tabled/tabled/format/internal/keytext"
	"github.com/tabled/tabled/format/internal/logical"
	"github.com/tabled/tabled/internal/engine/jsoncheck"
	"github.com/tabled/tabled/internal/logio/framing"
)

// deletedColumn is what ExtractNewRecordState adds to rows in its rewrite modes.
const deletedColumn = "__deleted"

type operation int

const (
	opSet operation = iota
	opDelete
	opTruncate
	opControl // it touches no row
)

// change is what a value says happened.
type change struct {
	op            operation
	before, after gjson.Result
	source        gjson.Result
	isUpdate      bool
	hasCells      bool    // each column is wrapped with whether it was set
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
		case "ts_ms", "ts_us", "ts_ns", "transaction", "updateDescription":
		case deletedColumn:
			o.foreign, o.marked = true, true
			o.deleted = o.deleted || strings.EqualFold(v.Str, "true") || v.Type == gjson.True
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

const noFormat = "give --format none to read it as it is, or have `tabled doctor` find its format"

func notDebezium(why, cure string) error {
	return fmt.Errorf("the value is neither a change event nor an unwrapped row: %s; %s", why, cure)
}

func (m *mapper) change(value document, k key) (change, error) {
	switch {
	case value.Type == gjson.Null:
		return change{op: opDelete}, nil
	case !value.IsObject():
		return change{}, notDebezium("it is not a JSON object", noFormat)
	}
	o := outlineOf(value.Result)
	if op, ok := o.control(value, k); ok {
		return change{op: op}, nil
	}
	if !m.opts.Unwrapped && o.isEnvelope(value, k) {
		return o.envelope(value.schema)
	}
	if o.deleted {
		return change{op: opDelete, before: value.Result, schema: value.schema, unwrapped: true}, nil
	}
	// Any object could pass for a row, but a real one holds its own key.
	if !m.opts.Unwrapped && !o.marked && k.Text != nil && !holdsKey(value, k) {
		return change{}, notDebezium("it has no columns that match its key", "if it is a row all the same, give --unwrapped or set Unwrapped")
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
	case signed && !o.foreign, !o.foreign && o.saysNothing() && !holdsKeyExactly(value, k):
		return true
	case k.doc.IsObject():
		// A row holds its key's columns, and an envelope holds them further in.
		return (signed || hasRow || o.op.Exists() && o.after.Raw == "null") && !holdsKey(value, k)
	default:
		return signed || !o.foreign && (hasRow || o.op.Exists() && o.after.Raw == "null")
	}
}

// saysNothing reports an envelope with neither an op nor a row, as CockroachDB writes a delete.
func (o *outline) saysNothing() bool { return !o.op.Exists() && o.after.Raw == "null" }

func (o *outline) envelope(s *schema) (change, error) {
	c := change{before: o.before, after: o.after, source: o.source, schema: s.field("after"), isUpdate: o.op.Str == "u"}
	if o.saysNothing() {
		c.op = opDelete
		return c, nil
	}
	switch o.op.Str {
	case "c", "i", "r", "u":
		if o.after.Type == gjson.String && jsoncheck.Valid([]byte(o.after.Str)) { // as MongoDB's is
			c.after, c.schema = gjson.ParseBytes(logical.AppendMongo(nil, gjson.Parse(o.after.Str))), nil
		} else if o.after.IsObject() {
			c.hasCells = hasCells(o.after) || strings.Contains(o.source.Raw, `"scylla"`) && c.connector() == "scylla"
		}
		if !c.after.IsObject() && c.isUpdate {
			return c, fmt.Errorf("the event sets a row, but its after holds none, since the update was partial: %s", c.cure())
		} else if !c.after.IsObject() {
			return c, errors.New("the event sets a row, but its after holds none")
		}
	case "d":
		c.op = opDelete
	case "t":
		c.op = opTruncate
	case "m":
		c.op = opControl
	default:
		return c, notDebezium("its op is none of c, r, u, d, t and m", noFormat)
	}
	return c, nil
}

// holdsKey reports whether a value may have the columns that its key was made of.
func holdsKey(value document, k key) bool {
	// A key that has lost its column's name may be a converter's own text for a logical type.
	unsure := value.decoded || value.schema != nil || k.doc.decoded || bytes.HasPrefix(k.Text, []byte("Struct{")) || !framing.IsText(k.Text)
	return !k.doc.IsObject() && unsure || holdsKeyExactly(value, k)
}

func holdsKeyExactly(value document, k key) (holds bool) {
	textOf := func(v gjson.Result) string { return keytext.Part(keytext.Unwrap(v)) }
	if !k.doc.IsObject() {
		value.ForEach(func(_, v gjson.Result) bool {
			text := textOf(v)
			holds = text == string(k.Text) || k.doc.Exists() && text == textOf(k.doc.Result)
			return !holds
		})
		return holds
	}
	// A registry has converted logical types, so its text may differ from JSON's.
	sameForm := value.decoded == k.doc.decoded && !k.doc.printed
	holds = true
	k.doc.ForEach(func(name, part gjson.Result) bool {
		if !strings.HasPrefix(name.Str, "__dbz__") { // topic routing adds these to the key alone
			matches := func(v gjson.Result) bool { return v.Exists() && (!sameForm || textOf(v) == textOf(part)) }
			holds = matches(member(value.Result, name.Str)) || name.Str == "id" && matches(member(value.Result, "_id")) // MongoDB's
		}
		return holds
	})
	return holds
}
