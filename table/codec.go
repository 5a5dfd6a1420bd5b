package table

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"reflect"
	"time"
)

// Codec converts between values and their bytes in the log. It must be safe for
// concurrent use. It never sees a tombstone.
type Codec[V any] interface {
	// Encode returns a value's bytes. A nil result is stored as an empty value.
	Encode(value V) ([]byte, error)
	// Decode must not change data, and must copy what it keeps of it.
	Decode(data []byte) (V, error)
}

// Bytes returns the codec that leaves values as they are.
func Bytes() Codec[[]byte] { return bytesCodec{} }

// String returns the codec for text. It keeps any bytes, UTF-8 or not.
func String() Codec[string] { return stringCodec{} }

// Int32 returns the codec for four big-endian bytes, as in Kafka's
// IntegerSerializer and Pulsar's Schema.INT32.
func Int32() Codec[int32] { return intCodec[int32]{4} }

// Int64 returns the codec for eight big-endian bytes, as in Kafka's
// LongSerializer and Pulsar's Schema.INT64.
func Int64() Codec[int64] { return intCodec[int64]{8} }

// JSON returns the codec of package encoding/json. If V has no pointer, slice, map or
// interface in it, a view decodes a row that is read often only once.
func JSON[V any]() Codec[V] { return jsonCodec[V]{} }

// shortcut returns what decodes a stored string without a copy of it being made
// first, or nil if the codec has no such way.
func shortcut[V any](codec Codec[V]) func(string) V {
	if c, ok := codec.(interface{ fromString(string) V }); ok {
		return c.fromString
	}
	return nil
}

// sharesValues reports whether a codec's values are worth keeping, and a caller who
// changes a copy of one changes no other.
func sharesValues[V any](codec Codec[V]) bool {
	_, isJSON := codec.(jsonCodec[V])
	return isJSON && isCopiedWhole(reflect.TypeFor[V]())
}

func isCopiedWhole(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return isCopiedWhole(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			if !isCopiedWhole(field.Type) {
				return t == reflect.TypeFor[time.Time]() // whose location never changes
			}
		}
		return true
	case reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface, reflect.Chan, reflect.Func, reflect.UnsafePointer:
		return false
	default:
		return true
	}
}

type bytesCodec struct{}

func (bytesCodec) Encode(value []byte) ([]byte, error) { return value, nil }
func (bytesCodec) Decode(data []byte) ([]byte, error)  { return bytes.Clone(data), nil }
func (bytesCodec) fromString(data string) []byte       { return []byte(data) }

type stringCodec struct{}

func (stringCodec) Encode(value string) ([]byte, error) { return []byte(value), nil }
func (stringCodec) Decode(data []byte) (string, error)  { return string(data), nil }
func (stringCodec) fromString(data string) string       { return data }

type intCodec[V int32 | int64] struct{ size int }

func (c intCodec[V]) Encode(value V) ([]byte, error) {
	return binary.BigEndian.AppendUint64(nil, uint64(value))[8-c.size:], nil
}

func (c intCodec[V]) Decode(data []byte) (V, error) {
	if len(data) != c.size {
		return 0, fmt.Errorf("a %d-bit integer has %d bytes and this value has %d; use the codec that wrote it", 8*c.size, c.size, len(data))
	}
	var padded [8]byte
	copy(padded[8-c.size:], data)
	return V(binary.BigEndian.Uint64(padded[:])), nil
}

type jsonCodec[V any] struct{}

func (jsonCodec[V]) Encode(value V) ([]byte, error) { return json.Marshal(value) }

func (jsonCodec[V]) Decode(data []byte) (V, error) {
	var value V
	err := json.Unmarshal(data, &value)
	return value, err
}
