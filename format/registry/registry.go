// Package registry decodes records whose schemas are in a schema registry.
package registry

import (
	"context"
	"crypto/tls"
	"errors"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// Config says where schemas come from and where they are kept.
type Config struct {
	URL, Username, Password string
	Token                   func(ctx context.Context) (string, error)
	TLS                     *tls.Config
	Dir                     string
	RawKeys                 bool
	Schemas                 log.SchemaSource
}

// Decoder turns keys and values into JSON.
type Decoder struct{}

// Open returns a decoder.
func Open(Config) (*Decoder, error) { return nil, errors.ErrUnsupported }

// Close releases the decoder.
func (*Decoder) Close() error { return nil }

// Mapping returns the decoder as a view's mapping.
func (*Decoder) Mapping() table.Mapping { return table.Mapping{} }

// Key returns a record's key as JSON.
func (*Decoder) Key(context.Context, log.Record) (json []byte, ok bool, err error) {
	return nil, false, errors.ErrUnsupported
}

// Value returns a record's value as JSON.
func (*Decoder) Value(context.Context, log.Record) (json []byte, ok bool, err error) {
	return nil, false, errors.ErrUnsupported
}
