package registry

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"

	"github.com/tabled/tabled/internal/cure"
	"github.com/tabled/tabled/internal/wire"
	"github.com/tabled/tabled/log"
)

// Config says where schemas come from. Give URL or Schemas.
type Config struct {
	// URL is the registry's address, such as https://registry.example:8081. It may
	// have a path, and a user and password.
	URL string
	// Username and Password are for basic authentication.
	Username, Password string
	// Token, unless nil, gives the bearer token for each request. Its errors are
	// passed on, so they must hold no secret.
	Token func(ctx context.Context) (string, error)
	// TLS is for an https URL. Nil trusts the system's roots.
	TLS *tls.Config

	// Dir keeps the registry's schemas, for when it does not give them. Decoders
	// may share it, across registries and processes. If it is empty, schemas live
	// in memory.
	Dir string

	// RawKeys says that keys are never in wire format. Set it for binary keys,
	// such as integers, whose first byte may be zero as a schema ID's prefix is.
	RawKeys bool

	// Schemas is a log that has its own schemas, as on Pulsar. They describe values
	// only. They come from the same broker as the records, so Dir is not used.
	Schemas log.SchemaSource
}

// Decoder turns keys and values into JSON. It is safe for concurrent use.
type Decoder struct {
	registry *client          // nil with topic
	topic    log.SchemaSource // nil with registry
	kept     shelf
	rawKeys  bool
	loaded   cache

	life context.Context // ends at Close
	stop context.CancelFunc
}

// Open returns a decoder. It makes no request. It fails with [log.ErrFormat] if
// a newer version wrote to Dir.
func Open(cfg Config) (*Decoder, error) {
	if (cfg.URL == "") == (cfg.Schemas == nil) {
		return nil, errors.New("registry: give either the URL of a schema registry, or a Pulsar topic that has its own schemas")
	}
	d := &Decoder{topic: cfg.Schemas, rawKeys: cfg.RawKeys}
	if cfg.URL != "" {
		var err error
		if d.registry, err = newClient(cfg); err != nil {
			return nil, fmt.Errorf("registry: %w", err)
		}
		if d.kept, err = openShelf(cfg.Dir, d.registry.base); err != nil {
			return nil, fmt.Errorf("registry: %w", err)
		}
	}
	d.life, d.stop = context.WithCancel(context.Background())
	return d, nil
}

// Close ends the requests in progress. Close the views that use the decoder
// first: later calls fail with [log.ErrClosed]. It may be called more than once.
func (d *Decoder) Close() error {
	d.stop()
	if d.registry != nil {
		d.registry.http.CloseIdleConnections()
	}
	return nil
}

// Key returns a record's key as JSON, which the caller owns. ok is false, and
// there is no error, if the key is nil or names no schema.
//
// An error that matches [log.ErrUnavailable] means that the schema cannot be had
// now, and says nothing about the record. Any other is about the record, and
// would come again.
func (d *Decoder) Key(ctx context.Context, r log.Record) (json []byte, ok bool, err error) {
	if r.Key == nil || d.rawKeys || d.registry == nil {
		return nil, false, nil
	}
	f, ok, err := unframe(r.Key, r.Headers, wire.KeySchemaHeader)
	if ok && err == nil {
		json, err = d.decode(ctx, f)
	}
	switch {
	case err == nil:
		return json, ok, nil
	case f.prefixed && (errors.Is(err, errUnknown) || !errors.Is(err, log.ErrUnavailable)):
		return nil, true, fmt.Errorf("key: %w; if keys are plain bytes that may start with a zero, %w", err, cure.ErrRawKeys)
	}
	return nil, true, fmt.Errorf("key: %w", err)
}

// Value is as [Decoder.Key], for a record's value. ok is false for a tombstone,
// and for a value whose Pulsar schema is text or bytes.
func (d *Decoder) Value(ctx context.Context, r log.Record) (json []byte, ok bool, err error) {
	if r.Value == nil {
		return nil, false, nil
	}
	f, ok := frame{id: schemaID{version: r.Schema}, body: r.Value}, r.Schema != ""
	if d.registry != nil {
		f, ok, err = unframe(r.Value, r.Headers, wire.ValueSchemaHeader)
	}
	if ok && err == nil {
		json, err = d.decode(ctx, f)
	}
	if err != nil {
		return nil, true, fmt.Errorf("value: %w", err)
	}
	return json, json != nil, nil
}

// decode returns nil if the schema leaves the bytes as they are.
func (d *Decoder) decode(ctx context.Context, f frame) ([]byte, error) {
	if d.life.Err() != nil {
		return nil, passing(fmt.Errorf("the decoder is %w", log.ErrClosed))
	}
	s, err := d.loaded.get(ctx, f.id, d.load)
	if err != nil {
		return nil, passing(fmt.Errorf("%v: %w", f.id, err))
	}
	json, err := s(f)
	if err != nil {
		return nil, fmt.Errorf("%v: %w", f.id, err)
	}
	return json, nil
}

// passing marks an error that must never be stored as a row's.
func passing(err error) error { return passingError{err} }

// passingError is [log.ErrUnavailable] in other words, since the log is well.
type passingError struct{ error }

func (e passingError) Unwrap() []error { return []error{e.error, log.ErrUnavailable} }
