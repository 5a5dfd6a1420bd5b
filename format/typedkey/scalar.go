package typedkey

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// String returns the codec of Java's StringSerializer, which leaves a key as it is.
func String() Codec[string] {
	same := conversion[string]{func(k string) string { return k }, func(key string) (string, error) { return key, nil }}
	return Codec[string]{"string", same, same}
}

// Int16 returns the codec of Java's ShortSerializer.
func Int16() Codec[int16] { return integer[int16](16) }

// Int32 returns the codec of Java's IntegerSerializer.
func Int32() Codec[int32] { return integer[int32](32) }

// Int64 returns the codec of Java's LongSerializer.
func Int64() Codec[int64] { return integer[int64](64) }

func integer[K int16 | int32 | int64](bits int) Codec[K] {
	return Codec[K]{
		name:  "int" + strconv.Itoa(bits),
		bytes: bigEndian(bits/8, func(k K) uint64 { return uint64(k) }, func(word uint64) K { return K(word) }),
		text: conversion[K]{
			func(k K) string { return strconv.FormatInt(int64(k), 10) },
			func(text string) (K, error) {
				n, err := strconv.ParseInt(text, 10, bits)
				if err != nil {
					return 0, fmt.Errorf("write a whole number that fits %d bits, such as 42", bits)
				}
				return K(n), nil
			},
		},
	}
}

// Float32 returns the codec of Java's FloatSerializer.
func Float32() Codec[float32] {
	return Codec[float32]{"float", bigEndian(4,
		func(k float32) uint64 { return uint64(math.Float32bits(k)) },
		func(word uint64) float32 { return math.Float32frombits(uint32(word)) }), floatText[float32](32)}
}

// Float64 returns the codec of Java's DoubleSerializer.
func Float64() Codec[float64] {
	const javaNaN = 0x7ff8 << 48 // Go's has other bits
	return Codec[float64]{"double", bigEndian(8, func(k float64) uint64 {
		if math.IsNaN(k) {
			return javaNaN
		}
		return math.Float64bits(k)
	}, math.Float64frombits), floatText[float64](64)}
}

func floatText[K float32 | float64](bits int) conversion[K] {
	return conversion[K]{
		func(k K) string {
			if size := math.Abs(float64(k)); size != 0 && (size < 1e-6 || size >= 1e21) {
				return strconv.FormatFloat(float64(k), 'e', -1, bits)
			}
			return strconv.FormatFloat(float64(k), 'f', -1, bits)
		},
		func(text string) (K, error) {
			n, err := strconv.ParseFloat(text, bits)
			if err != nil {
				return 0, errors.New("write a number, such as 1.5")
			}
			return K(n), nil
		},
	}
}

func bigEndian[K any](size int, toWord func(K) uint64, fromWord func(uint64) K) conversion[K] {
	return conversion[K]{
		func(k K) string {
			var word [8]byte
			binary.BigEndian.PutUint64(word[:], toWord(k))
			return string(word[8-size:])
		},
		func(key string) (k K, _ error) {
			if len(key) != size {
				return k, errSize(key, size)
			}
			var word [8]byte
			copy(word[8-size:], key)
			return fromWord(binary.BigEndian.Uint64(word[:])), nil
		},
	}
}

func errSize(key string, size int) error {
	return fmt.Errorf("it has %d bytes, not %d", len(key), size)
}

// UUID returns the codec of Java's UUIDSerializer, which writes 36 characters in lower
// case. The UUID types of the common packages can be assigned to and from its keys.
func UUID() Codec[[16]byte] {
	return Codec[[16]byte]{"uuid", conversion[[16]byte]{formatUUID, func(key string) ([16]byte, error) {
		id, err := parseUUID(key)
		if err != nil || formatUUID(id) != key {
			return id, errors.New("it is not 36 characters in lower case")
		}
		return id, nil
	}}, conversion[[16]byte]{formatUUID, parseUUID}}
}

// UUIDBytes returns the codec for a UUID as its 16 bytes.
func UUIDBytes() Codec[[16]byte] {
	return Codec[[16]byte]{"uuid-bytes", conversion[[16]byte]{
		func(id [16]byte) string { return string(id[:]) },
		func(key string) (id [16]byte, _ error) {
			if copy(id[:], key); len(key) != len(id) {
				return id, errSize(key, len(id))
			}
			return id, nil
		},
	}, conversion[[16]byte]{formatUUID, parseUUID}}
}

func formatUUID(id [16]byte) string {
	return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}

func parseUUID(text string) (id [16]byte, _ error) {
	raw, err := hex.DecodeString(strings.ReplaceAll(text, "-", ""))
	if err != nil || len(raw) != len(id) {
		return id, errors.New("write a UUID, such as 123e4567-e89b-12d3-a456-426614174000")
	}
	return [16]byte(raw), nil
}
