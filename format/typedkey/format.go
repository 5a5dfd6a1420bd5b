package typedkey

import (
	"context"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/tabled/tabled/internal/logio/framing"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// Format converts between a log's keys and their text. It is a [Codec] for programs
// that learn the type when they run. The zero Format does not work.
type Format struct {
	name          string
	toText, toKey func(string) (string, error)
}

// Format returns the format of the codec's keys.
func (c Codec[K]) Format() Format {
	convert := func(from, to Codec[K]) func(string) (string, error) {
		return func(key string) (string, error) {
			k, err := from.Parse(key)
			if err != nil {
				return "", err
			}
			return to.Key(k), nil
		}
	}
	return Format{c.name, convert(c, c.Text()), convert(c.Text(), c)}
}

// ParseFormat returns a format by its name: string, int16, int32, int64, float, double,
// uuid or uuid-bytes; or windowed, window-store or session, with one of the others after a
// colon unless the key is a string, as in windowed:int64.
func ParseFormat(name string) (Format, error) {
	for _, formats := range [][]Format{
		formatsOf(String()), formatsOf(Int16()), formatsOf(Int32()), formatsOf(Int64()),
		formatsOf(Float32()), formatsOf(Float64()), formatsOf(UUID()), formatsOf(UUIDBytes()),
	} {
		for _, f := range formats {
			if f.name == strings.TrimSuffix(strings.ToLower(name), ":string") {
				return f, nil
			}
		}
	}
	return Format{}, fmt.Errorf("%.40q is not a key format; give string, int16, int32, int64, float, double, uuid or uuid-bytes, "+
		"or for Kafka Streams windowed, window-store or session, as in windowed or windowed:int64", name)
}

func formatsOf[K any](c Codec[K]) []Format {
	return []Format{c.Format(), Windowed(c).Format(), WindowStore(c).Format(), Session(c).Format()}
}

// String returns the format's name.
func (f Format) String() string { return f.name }

// Text returns the text of a log's key.
func (f Format) Text(key string) (string, error) { return f.toText(key) }

// Key returns the log's key that has a text.
func (f Format) Key(text string) (string, error) { return f.toKey(text) }

// Mapping returns the mapping that puts each row under its key's text. A key of another
// format gives an unreadable row, under 0x and its bytes in hex.
func (f Format) Mapping() table.Mapping {
	return table.Mapping{Name: f.name + " keys", Version: "1", Map: func(_ context.Context, r log.Record) (table.Mapped, error) {
		if r.Key == nil {
			return table.Mapped{Value: r.Value}, nil
		}
		text, err := f.Text(string(r.Key))
		if err == nil {
			return table.Mapped{Key: []byte(text), Value: r.Value}, nil
		}
		row := table.Mapped{Key: hex.AppendEncode([]byte("0x"), r.Key), KeyUnreadable: true}
		if r.Value != nil {
			row.Err = fmt.Errorf("%w; %s", err, f.advice(r.Key))
		}
		return row, nil
	}}
}

func (f Format) advice(key []byte) string {
	switch fits := framing.KeyFormat(key); {
	case fits != "" && fits != f.name:
		return "give --key-format " + fits
	case framing.IsText(key):
		return "give --key-format string"
	case framing.Key.Likely(key, nil).Readable():
		return "`tabled doctor` finds the flags that read a table"
	}
	return "give --key-format string, and such a key with --key-base64"
}
