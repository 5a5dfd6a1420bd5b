package registry

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/hamba/avro/v2"
	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding/charmap"

	"github.com/tabled/tabled/format/internal/logical"
)

// avroWriter writes a datum from the JSON that [avroReader] would give for it.
type avroWriter struct {
	out []byte
	// steps bounds the work, since each union may try all of its branches.
	steps int
	// isDefault means that the JSON is a field's default, whose bytes are characters.
	isDefault bool
	// nullIsEmpty takes null for an empty array, map or bytes, as Go writes its nil ones.
	nullIsEmpty bool
}

// fieldError names where in a value a fault is.
type fieldError struct {
	path string
	err  error
}

func (e *fieldError) Error() string { return fmt.Sprintf("field %.200q: %v", e.path, e.err) }

func inField(name string, err error) error {
	if inner, ok := errors.AsType[*fieldError](err); ok {
		return &fieldError{name + "." + inner.path, inner.err}
	}
	return &fieldError{name, err}
}

func (w *avroWriter) value(t *avroType, v gjson.Result, depth int) error {
	if w.steps--; depth > maxDepth || w.steps < 0 {
		return errTooDeep
	}
	empty := w.nullIsEmpty && v.Type == gjson.Null
	switch {
	case t.kind == avro.Union:
		return w.union(t, v, depth)
	case t.kind == avro.Null && v.Type == gjson.Null:
	case t.kind == avro.Boolean && v.Type == gjson.True:
		w.out = append(w.out, 1)
	case t.kind == avro.Boolean && v.Type == gjson.False, empty && t.logical == "" && (t.kind == avro.Array || t.kind == avro.Map || t.kind == avro.Bytes):
		w.out = append(w.out, 0)
	case t.kind == avro.Int, t.kind == avro.Long:
		return w.integer(t, v)
	case t.kind == avro.Float, t.kind == avro.Double:
		return w.float(t, v)
	case t.kind == avro.String && t.logical == logical.JSON && !w.isDefault:
		w.sized(v.Raw)
	case t.kind == avro.String && v.Type == gjson.String:
		w.sized(v.Str)
	case t.kind == avro.Bytes, t.kind == avro.Fixed:
		return w.bytes(t, v)
	case t.kind == avro.Enum:
		i := slices.Index(t.labels, string(appendQuoted(nil, v.Str)))
		if i < 0 {
			return fmt.Errorf("it takes one of %.200s", strings.Join(t.labels, ", "))
		}
		w.long(int64(i))
	case t.kind == avro.Array && v.IsArray(), t.kind == avro.Map && v.IsObject():
		return w.block(t, v, depth+1)
	case t.logical == logical.VariableScaleDecimal && !v.IsObject():
		unscaled, scale, err := logical.ParseDecimal(numberText(v))
		if err != nil {
			return err
		}
		w.long(int64(scale))
		w.sized(string(logical.TwosComplement(unscaled, 0)))
	case t.kind == avro.Record && v.IsObject():
		return w.record(t, v, depth+1)
	default:
		return errTakes(string(t.kind), v)
	}
	return nil
}

func errTakes(what string, v gjson.Result) error {
	given := map[gjson.Type]string{gjson.Null: "null", gjson.Number: "this number", gjson.String: "this text", gjson.JSON: "an object"}[v.Type]
	if v.IsArray() {
		given = "an array"
	}
	return fmt.Errorf("it takes the type %s, not %s", what, cmp.Or(given, v.Raw))
}

// numberText is a number's own digits, or those of a string.
func numberText(v gjson.Result) string {
	if v.Type == gjson.String {
		return v.Str
	}
	return v.Raw
}

func (w *avroWriter) long(n int64) { w.out = binary.AppendVarint(w.out, n) }

func (w *avroWriter) sized(data string) {
	w.long(int64(len(data)))
	w.out = append(w.out, data...)
}

// union takes the first branch that fits. Those that could lose digits, or take text for
// base64, come last.
func (w *avroWriter) union(t *avroType, v gjson.Result, depth int) (err error) {
	rank := func(branch *avroType) int {
		switch {
		case branch.kind == avro.Null && v.Type == gjson.Null:
			return 0
		case branch.kind == avro.Null:
			return 4
		case branch.kind == avro.Float, branch.kind == avro.Bytes, branch.kind == avro.Fixed:
			return 3
		case branch.kind == avro.Double:
			return 2
		}
		return 1
	}
	start := len(w.out)
	for turn := range 4 {
		for i, branch := range t.children {
			if rank(branch) != turn {
				continue
			}
			w.long(int64(i))
			failure := w.value(branch, v, depth)
			if failure == nil {
				return nil
			}
			w.out, err = w.out[:start], cmp.Or(err, failure)
		}
	}
	return cmp.Or(err, errTakes("null", v))
}

func (w *avroWriter) integer(t *avroType, v gjson.Result) error {
	n, err := strconv.ParseInt(v.Raw, 10, 64)
	if v.Type == gjson.String && logical.IsInt(t.logical) {
		if n, err = logical.ParseInt(t.logical, v.Str); err != nil {
			return err
		}
	}
	if err != nil || t.kind == avro.Int && n != int64(int32(n)) {
		return errTakes(string(t.kind), v)
	}
	w.long(n)
	return nil
}

func (w *avroWriter) float(t *avroType, v gjson.Result) error {
	bits := 64
	if t.kind == avro.Float {
		bits = 32
	}
	n, err := strconv.ParseFloat(numberText(v), bits)
	switch {
	case err != nil, v.Type == gjson.String && !slices.Contains([]string{"NaN", "Infinity", "-Infinity"}, v.Str):
		return errTakes(string(t.kind), v)
	case bits == 32:
		w.out = binary.LittleEndian.AppendUint32(w.out, math.Float32bits(float32(n)))
	default:
		w.out = binary.LittleEndian.AppendUint64(w.out, math.Float64bits(n))
	}
	return nil
}

func (w *avroWriter) bytes(t *avroType, v gjson.Result) error {
	data, err := w.bytesOf(t, v)
	switch {
	case err != nil:
		return err
	case t.kind == avro.Bytes:
		w.sized(string(data))
	case len(data) != t.size:
		return fmt.Errorf("it takes %d bytes, not %d", t.size, len(data))
	default:
		w.out = append(w.out, data...)
	}
	return nil
}

func (w *avroWriter) bytesOf(t *avroType, v gjson.Result) ([]byte, error) {
	switch {
	case w.isDefault && v.Type == gjson.String:
		return charmap.ISO8859_1.NewEncoder().Bytes([]byte(v.Str))
	case t.logical == logical.Decimal:
		unscaled, scale, err := logical.ParseDecimal(numberText(v))
		if err == nil {
			unscaled, err = logical.Rescale(unscaled, scale, t.scale)
		}
		if err != nil {
			return nil, err
		} else if t.precision > 0 && len(new(big.Int).Abs(unscaled).String()) > t.precision {
			return nil, fmt.Errorf("it takes at most %d digits, %d of them after the point", t.precision, t.scale)
		}
		return logical.TwosComplement(unscaled, t.size), nil
	}
	data, err := base64.StdEncoding.DecodeString(v.Str)
	if err != nil || v.Type != gjson.String {
		return nil, errors.New("it takes bytes in base64")
	}
	return data, nil
}

func (w *avroWriter) block(t *avroType, v gjson.Result, depth int) (err error) {
	var count int64
	v.ForEach(func(_, _ gjson.Result) bool { count++; return true })
	if count > 0 {
		w.long(count)
	}
	v.ForEach(func(name, item gjson.Result) bool {
		if t.kind == avro.Map {
			w.sized(name.Str)
		}
		if err = w.value(t.children[0], item, depth); err != nil {
			err = inField(name.String(), err)
		}
		return err == nil
	})
	w.long(0)
	return err
}

// record refuses a member that it would have to drop.
func (w *avroWriter) record(t *avroType, v gjson.Result, depth int) (err error) {
	given := make([]gjson.Result, len(t.fields))
	v.ForEach(func(name, member gjson.Result) bool {
		switch i := slices.Index(t.fields, name.Str); {
		case i < 0:
			err = inField(name.Str, fmt.Errorf("the schema has no such field, only %.300q", strings.Join(t.fields, ",")))
		case given[i].Exists():
			err = inField(name.Str, errors.New("it is given twice"))
		default:
			given[i] = member
		}
		return err == nil
	})
	for i := 0; i < len(given) && err == nil; i++ {
		switch field, wasDefault := t.children[i], w.isDefault; {
		case given[i].Exists():
			err = w.value(field, given[i], depth)
		case t.defaults[i] != "":
			w.isDefault = true
			err, w.isDefault = w.value(field, gjson.Parse(t.defaults[i]), depth), wasDefault
		case field.kind != avro.Union || w.union(field, gjson.Parse("null"), depth) != nil:
			err = errors.New("it is missing, and has no default")
		}
		if err != nil {
			err = inField(t.fields[i], err)
		}
	}
	return err
}
