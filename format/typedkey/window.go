package typedkey

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/tabled/tabled/internal/engine/keyshape"
)

// Window is a key of one of Kafka Streams' windowed aggregates.
type Window[K any] struct {
	Key K
	// Start and End count to the millisecond. Only a session's key has an End.
	Start, End time.Time
	// Sequence tells apart the entries of a store that keeps duplicates, as a join's does.
	Sequence int32
}

// Windowed returns the codec of TimeWindowedSerializer: the key, then the window's
// start. Its text is page-1,2023-11-14T22:14:00Z.
func Windowed[K any](key Codec[K]) Codec[Window[K]] {
	return windowLayout[K]{key: key}.codec("windowed")
}

// WindowStore returns the codec of a window store's changelog, which adds a sequence to
// [Windowed]. Its text has that as a third part, unless it is zero.
func WindowStore[K any](key Codec[K]) Codec[Window[K]] {
	return windowLayout[K]{key: key, hasSequence: true}.codec("window-store")
}

// Session returns the codec of SessionWindowedSerializer. Its text is the key, the
// start and the end.
func Session[K any](key Codec[K]) Codec[Window[K]] {
	return windowLayout[K]{key: key, hasEnd: true}.codec("session")
}

// windowLayout is what follows the key: the end if there is one, the start, and any sequence.
type windowLayout[K any] struct {
	key                 Codec[K]
	hasEnd, hasSequence bool
}

func (l windowLayout[K]) codec(name string) Codec[Window[K]] {
	if l.key.name != String().name {
		name += ":" + l.key.name
	}
	return Codec[Window[K]]{name, conversion[Window[K]]{l.encode, l.decode}, conversion[Window[K]]{l.format, l.parse}}
}

func (l windowLayout[K]) encode(w Window[K]) string {
	key := []byte(l.key.Key(w.Key))
	if l.hasEnd {
		key = binary.BigEndian.AppendUint64(key, uint64(w.End.UnixMilli()))
	}
	key = binary.BigEndian.AppendUint64(key, uint64(w.Start.UnixMilli()))
	if l.hasSequence {
		key = binary.BigEndian.AppendUint32(key, uint32(w.Sequence))
	}
	return string(key)
}

func (l windowLayout[K]) decode(key string) (w Window[K], err error) {
	size := 8
	if l.hasEnd {
		size += 8
	} else if l.hasSequence {
		size += 4
	}
	if len(key) < size {
		return w, fmt.Errorf("it has %d bytes, and the window alone takes %d", len(key), size)
	}
	key, rest := key[:len(key)-size], []byte(key[len(key)-size:])
	nextTime := func() time.Time {
		t := time.UnixMilli(int64(binary.BigEndian.Uint64(rest))).UTC()
		if rest = rest[8:]; t.Year() < 1970 || t.Year() > 9999 {
			err = errors.New("its window is at no time between 1970 and 9999")
		}
		return t
	}
	if l.hasEnd {
		w.End = nextTime()
	}
	if w.Start = nextTime(); l.hasSequence {
		w.Sequence = int32(binary.BigEndian.Uint32(rest))
	}
	err = cmp.Or(err, l.key.bytes.read(&w.Key, key))
	return w, err
}

func (l windowLayout[K]) format(w Window[K]) string {
	parts := []string{l.key.text.to(w.Key), instant.to(w.Start)}
	if l.hasEnd {
		parts = append(parts, instant.to(w.End))
	} else if l.hasSequence && w.Sequence != 0 {
		parts = append(parts, Int32().text.to(w.Sequence))
	}
	return keyshape.Join(parts...)
}

func (l windowLayout[K]) parse(text string) (w Window[K], _ error) {
	count := 2
	if l.hasEnd || l.hasSequence && len(keyshape.Split(text)) == 3 {
		count = 3
	}
	parts, err := split(text, count)
	if err != nil {
		return w, fmt.Errorf("%w: the key, then the window's time", err)
	}
	if l.hasEnd {
		err = instant.read(&w.End, parts[2])
	} else if count == 3 {
		err = Int32().text.read(&w.Sequence, parts[2])
	}
	err = cmp.Or(l.key.text.read(&w.Key, parts[0]), instant.read(&w.Start, parts[1]), err)
	return w, err
}

// instant also reads milliseconds since 1970, which is how Kafka Streams prints a window.
var instant = conversion[time.Time]{
	func(t time.Time) string { return t.UTC().Truncate(time.Millisecond).Format(time.RFC3339Nano) },
	func(text string) (time.Time, error) {
		t, err := time.Parse(time.RFC3339, text)
		if millis, bad := strconv.ParseInt(text, 10, 64); bad == nil {
			t, err = time.UnixMilli(millis), nil
		}
		if t = t.UTC(); err != nil || t.Year() < 1970 || t.Year() > 9999 || t.Nanosecond()%1e6 != 0 {
			return t, errors.New("write a time to the millisecond, such as 2023-11-14T22:14:00Z")
		}
		return t, nil
	},
}
