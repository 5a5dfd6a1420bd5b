package registry

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/hamba/avro/v2"

	"github.com/tabled/tabled/format/internal/logical"
)

// maxEmptyItems bounds a record's array items that take no bytes, such as nulls.
const maxEmptyItems = 1 << 16

var errTruncated = errors.New("the data ends too soon")

// avroReader writes JSON as it reads a datum. The library's own reader allocates
// whatever length the data claims, and cannot tell whether bytes are left over.
type avroReader struct {
	in    []byte
	out   []byte
	items int64 // how many more the datum can hold
	err   error // the first; after it, reads give zeros
}

func (t *avroType) decode(f frame) ([]byte, error) {
	r := avroReader{in: f.body, out: make([]byte, 0, 64+3*len(f.body)), items: int64(len(f.body))*maxDepth + maxEmptyItems}
	r.value(t, 0)
	if r.err == nil && len(r.in) > 0 {
		r.err = fmt.Errorf("%d of the data's %d bytes are left over", len(r.in), len(f.body))
	}
	if r.err != nil {
		return nil, schemaMismatch(r.err)
	}
	return r.out, nil
}

func (r *avroReader) value(t *avroType, depth int) {
	if depth > maxDepth {
		r.fail(errTooDeep)
	} else if len(r.out) > maxJSONBytes {
		r.fail(errTooLarge)
	}
	if r.err != nil {
		return
	}
	switch t.kind {
	case avro.Null:
		r.out = append(r.out, "null"...)
	case avro.Boolean:
		b := r.word(1)
		if b > 1 {
			r.fail(fmt.Errorf("the data has %d for a boolean", b))
		}
		r.out = strconv.AppendBool(r.out, b == 1)
	case avro.Int:
		r.integer(t, r.int())
	case avro.Long:
		r.integer(t, r.long())
	case avro.Float:
		r.out = appendFloat(r.out, float64(math.Float32frombits(uint32(r.word(4)))), 32)
	case avro.Double:
		r.out = appendFloat(r.out, math.Float64frombits(r.word(8)), 64)
	case avro.String:
		r.string(t)
	case avro.Bytes:
		r.keep(t.appendBytes(r.out, r.take(r.long())))
	case avro.Fixed:
		r.keep(t.appendBytes(r.out, r.take(int64(t.size))))
	case avro.Enum:
		if i, ok := r.choice(len(t.labels)); ok {
			r.out = append(r.out, t.labels[i]...)
		}
	case avro.Union: // holds no union, so it adds no depth
		if i, ok := r.choice(len(t.children)); ok {
			r.value(t.children[i], depth)
		}
	case avro.Array:
		r.out = append(r.out, '[')
		r.blocks(func() {
			r.out = separate(r.out)
			r.value(t.children[0], depth+1)
		})
		r.out = append(r.out, ']')
	case avro.Map:
		r.entries(t.children[0], depth+1)
	case avro.Record:
		r.record(t, depth+1)
	default:
		r.fail(fmt.Errorf("the type %q is unknown", t.kind))
	}
}

func (r *avroReader) integer(t *avroType, n int64) {
	if t.logical != "" {
		if out, ok := logical.AppendInt(r.out, t.logical, n); ok {
			r.out = out
			return
		}
	}
	r.out = strconv.AppendInt(r.out, n, 10)
}

func (r *avroReader) string(t *avroType) {
	text := r.text()
	if t.logical != "" {
		if out, ok := logical.AppendString(r.out, t.logical, string(text)); ok {
			r.out = out
			return
		}
	}
	r.out = appendQuoted(r.out, text)
}

func (t *avroType) appendBytes(dst, data []byte) ([]byte, error) {
	if t.logical == logical.Decimal {
		return logical.AppendDecimal(dst, data, t.scale)
	}
	return appendBase64(dst, data), nil
}

func (r *avroReader) record(t *avroType, depth int) {
	if t.logical == logical.VariableScaleDecimal {
		scale := int(r.int())
		r.keep(logical.AppendDecimal(r.out, r.take(r.long()), scale))
		return
	}
	r.out = append(r.out, '{')
	for i, field := range t.children {
		r.out = append(append(separate(r.out), t.labels[i]...), ':')
		r.value(field, depth)
	}
	r.out = append(r.out, '}')
}

// entries sorts a map by key, since writers order theirs by chance. Of two
// entries with one key, the later wins.
func (r *avroReader) entries(values *avroType, depth int) {
	start := len(r.out)
	spans := map[string][2]int{}
	r.blocks(func() {
		key, from := r.text(), len(r.out)-start
		r.out = append(appendQuoted(r.out, key), ':')
		r.value(values, depth)
		spans[string(key)] = [2]int{from, len(r.out) - start}
	})
	if r.err != nil {
		return
	}
	unsorted := slices.Clone(r.out[start:])
	r.out = append(r.out[:start], '{')
	for _, key := range slices.Sorted(maps.Keys(spans)) {
		r.out = append(separate(r.out), unsorted[spans[key][0]:spans[key][1]]...)
	}
	r.out = append(r.out, '}')
}

// blocks calls item for each item of an array or a map.
func (r *avroReader) blocks(item func()) {
	for count := r.long(); count != 0; count = r.long() {
		if count < 0 {
			count = -count
			r.long() // the block's size, for those who skip it
		}
		if count < 0 || count > r.items {
			r.fail(errors.New("the data claims more items than it can hold"))
			return
		}
		for r.items -= count; count > 0 && r.err == nil; count-- {
			item()
		}
	}
}

func (r *avroReader) choice(choices int) (int, bool) {
	i := r.long()
	if i < 0 || i >= int64(choices) {
		r.fail(fmt.Errorf("the data picks choice %d of a union or an enum that has %d", i, choices))
	}
	return int(i), r.err == nil
}

func (r *avroReader) text() []byte {
	text := r.take(r.long())
	if !utf8.Valid(text) {
		r.fail(errNotUTF8)
	}
	return text
}

func (r *avroReader) int() int64 {
	n := r.long()
	if n != int64(int32(n)) {
		r.fail(errors.New("the data has an int of more than 32 bits"))
	}
	return n
}

func (r *avroReader) long() int64 {
	n, size := binary.Varint(r.in)
	switch {
	case size == 0:
		r.fail(errTruncated)
	case size < 0:
		r.fail(errors.New("the data has a long of more than 64 bits"))
	default:
		r.in = r.in[size:]
	}
	return n
}

// word reads a little-endian number of up to eight bytes.
func (r *avroReader) word(size int64) uint64 {
	var padded [8]byte
	copy(padded[:], r.take(size))
	return binary.LittleEndian.Uint64(padded[:])
}

func (r *avroReader) take(size int64) []byte {
	if size < 0 || size > int64(len(r.in)) {
		r.fail(errTruncated)
		return nil
	}
	taken := r.in[:size]
	r.in = r.in[size:]
	return taken
}

func (r *avroReader) keep(out []byte, err error) {
	if err != nil {
		r.fail(err)
		return
	}
	r.out = out
}

func (r *avroReader) fail(err error) {
	if r.err == nil {
		r.err, r.in = err, nil
	}
}
