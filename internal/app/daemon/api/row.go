package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/tabled/tabled/internal/app/rowio/jsonl"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// Base64 is bytes that are written in standard base64, and read in either alphabet.
type Base64 []byte

// UnmarshalText never leaves b nil.
func (b *Base64) UnmarshalText(text []byte) (err error) {
	if *b, err = jsonl.DecodeBase64(text); err != nil {
		return fmt.Errorf("%.40q %w", text, err)
	}
	return nil
}

// Nullable is a string or null. It tells null, which deletes, from a field
// that was left out, which is its zero value.
type Nullable struct {
	given bool
	text  *string
}

// MarshalJSON implements [json.Marshaler].
func (n Nullable) MarshalJSON() ([]byte, error) { return Marshal(n.text) }

// UnmarshalJSON implements [json.Unmarshaler].
func (n *Nullable) UnmarshalJSON(data []byte) error {
	n.given = true
	return json.Unmarshal(data, &n.text)
}

// Key is a key in one of its two forms.
type Key struct {
	Text   *string `json:"key,omitempty"`
	Base64 Base64  `json:"key_base64,omitempty" doc:"In place of key, for bytes that are not UTF-8."`
}

// KeyOf returns a key as text if it is UTF-8.
func KeyOf(key string) Key {
	if utf8.ValidString(key) {
		return Key{Text: &key}
	}
	return Key{Base64: Base64(key)}
}

// Decode returns the key, which must be there in just one form.
func (k Key) Decode() (string, error) {
	switch {
	case (k.Text == nil) == (k.Base64 == nil):
		return "", errors.New(`give either "key" or "key_base64"`)
	case k.Text != nil:
		return *k.Text, nil
	}
	return string(k.Base64), nil
}

// Pair is a key with a value or a tombstone, or a record's header.
type Pair struct {
	Key
	Value       Nullable `json:"value,omitzero" required:"false" nullable:"true"`
	ValueBase64 Base64   `json:"value_base64,omitempty" doc:"In place of value, for bytes that are not UTF-8."`
}

// PairOf returns a pair. A nil value is null.
func PairOf(key string, value []byte) Pair {
	switch {
	case value == nil:
		return Pair{Key: KeyOf(key), Value: Nullable{given: true}}
	case utf8.Valid(value):
		return Pair{Key: KeyOf(key), Value: Nullable{given: true, text: new(string(value))}}
	}
	return Pair{Key: KeyOf(key), ValueBase64: value}
}

// Decode returns the key and the value, which is nil only for null.
func (p Pair) Decode() (key string, value []byte, err error) {
	switch key, err = p.Key.Decode(); {
	case err != nil:
		return "", nil, err
	case p.Value.given == (p.ValueBase64 != nil):
		return "", nil, errors.New(`give either "value" or "value_base64"; to delete the key, write "value":null`)
	case p.Value.text != nil:
		return key, []byte(*p.Value.text), nil
	}
	return key, p.ValueBase64, nil
}

// Record is one of [Records].
type Record struct {
	Pair
	Time    string `json:"time,omitempty" format:"date-time" doc:"The default is now."`
	Headers []Pair `json:"headers,omitempty"`
}

// RecordOf returns a record that has a key. It may point into the record.
func RecordOf(record log.Record) Record {
	r := Record{Pair: PairOf(string(record.Key), record.Value), Headers: headersOf(record.Headers)}
	if !record.Time.IsZero() {
		r.Time = string(jsonl.AppendTime(nil, record.Time))
	}
	return r
}

// Decode is the reverse of [RecordOf].
func (r Record) Decode() (log.Record, error) {
	row, err := Row{Pair: r.Pair, Time: r.Time, Headers: r.Headers}.Decode()
	return log.Record{Key: []byte(row.Key), Value: row.Value, Time: row.Time, Headers: row.Headers}, err
}

// Row is a row with its record's metadata, as `get --json` prints it.
type Row struct {
	Pair
	Unreadable   *string `json:"unreadable,omitempty" doc:"In place of value: why the table's format cannot read the row."`
	Term         *string `json:"term,omitempty" doc:"What an index has the row under."`
	TermBase64   Base64  `json:"term_base64,omitempty"`
	LogKey       *string `json:"log_key,omitempty" doc:"The record's key, if the table's format gave the row another."`
	LogKeyBase64 Base64  `json:"log_key_base64,omitempty"`

	Version log.EventID `json:"version" doc:"The record's partition and offset."`
	Time    string      `json:"time" format:"date-time"`
	Headers []Pair      `json:"headers" nullable:"false"`
	Expires string      `json:"expires,omitempty" format:"date-time" doc:"The row's deadline, if it has one."`
}

// Decode also reads a row that has no metadata. One that is unreadable comes
// with a [*table.KeyError].
func (r Row) Decode() (row table.Row[[]byte], err error) {
	row.Version, row.LogKey = r.Version, eitherForm(r.LogKey, r.LogKeyBase64)
	if row.Headers, err = decodeHeaders(r.Headers); err == nil && r.Time != "" {
		row.Time, err = jsonl.ParseTime(r.Time)
	}
	if err == nil {
		row.Deadline, err = parseOptionalTime(r.Expires)
	}
	if err == nil {
		row.Key, row.Value, err = r.decodeOr(r.Unreadable, r.Version)
	}
	return row, err
}

// DecodeMatch is [Row.Decode] for a row of an index.
func (r Row) DecodeMatch() (table.Match[[]byte], error) {
	row, err := r.Decode()
	return table.Match[[]byte]{Term: string(eitherForm(r.Term, r.TermBase64)), Row: row}, err
}

// decodeOr is [Pair.Decode], but gives a [*table.KeyError] if there is a reason.
func (p Pair) decodeOr(unreadable *string, version log.EventID) (key string, value []byte, err error) {
	if unreadable == nil {
		return p.Decode()
	}
	if key, err = p.Key.Decode(); err != nil {
		return "", nil, err
	}
	return key, nil, &table.KeyError{Key: key, Version: version, Err: errors.New(*unreadable)}
}

func eitherForm(text *string, binary Base64) []byte {
	if text != nil {
		return []byte(*text)
	}
	return binary
}

func headersOf(headers []log.Header) []Pair {
	pairs := make([]Pair, len(headers))
	for i, header := range headers {
		pairs[i] = PairOf(header.Key, header.Value)
	}
	return pairs
}

func decodeHeaders(pairs []Pair) ([]log.Header, error) {
	var headers []log.Header
	for i, pair := range pairs {
		key, value, err := pair.Decode()
		if err != nil {
			return nil, fmt.Errorf("headers[%d]: %w", i, err)
		}
		headers = append(headers, log.Header{Key: key, Value: value})
	}
	return headers, nil
}
