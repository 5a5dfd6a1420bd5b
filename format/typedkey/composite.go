package typedkey

import (
	"cmp"
	"fmt"

	"github.com/tabled/tabled/internal/engine/keyshape"
)

// Pair is a composite key of two parts.
type Pair[A, B any] struct {
	First  A
	Second B
}

// PairCodec is the codec of a [Pair].
type PairCodec[A, B any] struct {
	Codec[Pair[A, B]]
	first conversion[A]
}

// PairOf returns the codec for keys of two parts. It writes the parts' text with a comma
// between, as in A-1,2, which is also how Debezium's and a registry's keys read.
func PairOf[A, B any](a Codec[A], b Codec[B]) PairCodec[A, B] {
	text := conversion[Pair[A, B]]{
		func(k Pair[A, B]) string { return keyshape.Join(a.text.to(k.First), b.text.to(k.Second)) },
		func(key string) (k Pair[A, B], _ error) {
			parts, err := split(key, 2)
			if err != nil {
				return k, err
			}
			err = cmp.Or(a.text.read(&k.First, parts[0]), b.text.read(&k.Second, parts[1]))
			return k, err
		},
	}
	return PairCodec[A, B]{Codec[Pair[A, B]]{a.name + "," + b.name, text, text}, a.text}
}

// Of is [Codec.Key] for the parts themselves.
func (c PairCodec[A, B]) Of(a A, b B) string { return c.Key(Pair[A, B]{a, b}) }

// Prefix returns what starts the keys that have this first part, and no others.
func (c PairCodec[A, B]) Prefix(a A) string { return keyshape.Prefix(c.first.to(a)) }

// Triple is a composite key of three parts.
type Triple[A, B, C any] struct {
	First  A
	Second B
	Third  C
}

// TripleCodec is the codec of a [Triple].
type TripleCodec[A, B, C any] struct {
	Codec[Triple[A, B, C]]
	first  conversion[A]
	second conversion[B]
}

// TripleOf is [PairOf] for three parts. For more, make the last a pair or a triple.
func TripleOf[A, B, C any](a Codec[A], b Codec[B], c Codec[C]) TripleCodec[A, B, C] {
	text := conversion[Triple[A, B, C]]{
		func(k Triple[A, B, C]) string {
			return keyshape.Join(a.text.to(k.First), b.text.to(k.Second), c.text.to(k.Third))
		},
		func(key string) (k Triple[A, B, C], _ error) {
			parts, err := split(key, 3)
			if err != nil {
				return k, err
			}
			err = cmp.Or(a.text.read(&k.First, parts[0]), b.text.read(&k.Second, parts[1]), c.text.read(&k.Third, parts[2]))
			return k, err
		},
	}
	return TripleCodec[A, B, C]{Codec[Triple[A, B, C]]{a.name + "," + b.name + "," + c.name, text, text}, a.text, b.text}
}

// Of is [Codec.Key] for the parts themselves.
func (t TripleCodec[A, B, C]) Of(a A, b B, c C) string { return t.Key(Triple[A, B, C]{a, b, c}) }

// Prefix returns what starts the keys that have this first part, and no others.
func (t TripleCodec[A, B, C]) Prefix(a A) string { return keyshape.Prefix(t.first.to(a)) }

// PairPrefix is [TripleCodec.Prefix] for the first two parts.
func (t TripleCodec[A, B, C]) PairPrefix(a A, b B) string {
	return keyshape.Prefix(t.first.to(a), t.second.to(b))
}

func (c conversion[K]) read(into *K, text string) (err error) {
	*into, err = c.from(text)
	return err
}

func split(key string, count int) ([]string, error) {
	parts := keyshape.Split(key)
	if len(parts) != count {
		return nil, fmt.Errorf("write %d parts with commas between, not %d", count, len(parts))
	}
	for i, part := range parts {
		var ok bool
		if parts[i], ok = keyshape.Unescape(part); !ok {
			return nil, fmt.Errorf("part %d is null, or has a lone ~; write ~~ for a tilde", i+1)
		}
	}
	return parts, nil
}
