package registry

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"

	"github.com/tabled/tabled/format/internal/keytext"
	"github.com/tabled/tabled/internal/logio/framing"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// Config says where schemas come from. Give one of URL, Glue and Schemas.
type Config struct {
	// URL is the registry's address, such as https://registry.example:8081. It may
	// have a path, and a user and password. Apicurio's ends in /apis/registry/v2 or v3,
	// or in /apis/ccompat/ and a version.
	URL string
	// Username and Password are for basic authentication.
	Username, Password string
	// Token, unless nil, gives the bearer token for each request. Its errors are
	// passed on, so they must hold no secret.
	Token func(ctx context.Context) (string, error)
	// Headers go with each request, as Confluent Cloud's target-sr-cluster must.
	Headers map[string]string
	// IDs is for Apicurio, if its serializers were told to write the other numbering.
	IDs IDs
	// TLS is for an https URL. Nil trusts the system's roots.
	TLS *tls.Config

	// Dir keeps the registry's schemas, for when it does not give them. Decoders
	// may share it, across registries and processes. If it is empty, schemas live
	// in memory.
	Dir string

	// RawKeys says that keys are never in wire format. Set it for binary keys,
	// such as integers, whose first byte may be zero as a schema ID's prefix is.
	RawKeys bool
	// KeyColumns is the order of the parts of each key that has just these fields.
	// Otherwise a key's parts are in the order in which it was written.
	KeyColumns []string

	// Glue gives the schemas of records in AWS Glue's framing. Package glue has one.
	Glue log.SchemaSource

	// Schemas is a log that has its own schemas, as on Pulsar. They come from the
	// same broker as the records, so Dir is not used.
	Schemas log.SchemaSource
}

// Decoder turns keys and values into JSON. It is safe for concurrent use.
type Decoder struct {
	// One of these three is set.
	registry    *client
	glue, topic log.SchemaSource
	source      string // names it, with no secret

	kept    schemaDir
	rawKeys bool
	keys    keytext.Reader
	// shortIDs and longIDs are what a prefix of four bytes and of eight holds.
	shortIDs, longIDs IDs
	loaded            cache

	life context.Context // ends at Close
	stop context.CancelFunc
}

// Open returns a decoder. It makes no request. It fails with [log.ErrFormat] if
// a newer version wrote to Dir.
func Open(cfg Config) (*Decoder, error) {
	d := &Decoder{glue: cfg.Glue, topic: cfg.Schemas, rawKeys: cfg.RawKeys, shortIDs: cfg.IDs, longIDs: cmp.Or(cfg.IDs, GlobalIDs)}
	d.keys.Order = slices.Clone(cfg.KeyColumns)
	var err error
	switch {
	case cfg.IDs != "" && cfg.IDs != GlobalIDs && cfg.IDs != ContentIDs:
		err = fmt.Errorf("the IDs are %.40q; give global or content", cfg.IDs)
	case cfg.URL != "" && cfg.Glue == nil && cfg.Schemas == nil:
		if d.registry, err = newClient(cfg); err == nil {
			if d.source = d.registry.base; d.source == d.registry.apicurio {
				d.shortIDs = cmp.Or(cfg.IDs, ContentIDs)
			}
		}
	case cfg.URL == "" && cfg.Glue != nil && cfg.Schemas == nil:
		d.source = "AWS Glue" // whose IDs are the same in no two accounts
	case cfg.URL == "" && cfg.Glue == nil && cfg.Schemas != nil:
		d.source, cfg.Dir = "the topic", ""
	default:
		err = errors.New("give one of the URL of a schema registry, AWS Glue, and a Pulsar topic that has its own schemas")
	}
	if err == nil {
		d.kept, err = openSchemaDir(cfg.Dir, d.source)
	}
	if err != nil {
		return nil, fmt.Errorf("registry: %w", err)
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
	json, _, err = d.ShapedKey(ctx, r)
	return json, json != nil || err != nil, err
}

// ShapedKey is [Decoder.Key] with what the schema declares of the key's parts, if anything.
// json is nil where ok would be false.
func (d *Decoder) ShapedKey(ctx context.Context, r log.Record) (json []byte, declared *table.KeyShape, err error) {
	switch {
	case d.topic != nil && !d.rawKeys:
		return d.pairKey(ctx, r)
	case d.rawKeys || r.Key == nil:
		return nil, nil, nil
	}
	f, err := d.unframe(framing.Key, r.Key, r.Headers)
	var s *schema
	if f.kind != framing.None && err == nil {
		json, s, err = d.decode(ctx, f)
	}
	switch {
	case err != nil && f.prefixed() && (errors.Is(err, errUnknown) || !errors.Is(err, log.ErrUnavailable)):
		return nil, nil, fmt.Errorf("key: %w; %s", err, framing.PlainKeyCure(r.Key))
	case err != nil:
		return nil, nil, fmt.Errorf("key: %w", err)
	case s == nil:
		return nil, nil, nil
	case s.proto != nil:
		m, _, _ := s.proto.messageOf(f) // it has just been decoded
		return json, s.proto.keys[m.FullName()], nil
	}
	return json, s.key, nil
}

func (d *Decoder) pairKey(ctx context.Context, r log.Record) ([]byte, *table.KeyShape, error) {
	if r.Schema == "" {
		return nil, nil, nil
	}
	s, err := d.schema(ctx, schemaID{version: r.Schema})
	if err != nil || s.pair == nil {
		return nil, nil, err
	}
	json, err := s.pair.decodeKey(r)
	if err != nil {
		err = fmt.Errorf("key: %w", err)
	}
	return json, s.pair.key.key, err
}

// Value is as [Decoder.Key], for a record's value. ok is false for a tombstone,
// and for a value whose Pulsar schema is text or bytes. From an inline KeyValue such a value
// comes as it is, and a missing one as null.
func (d *Decoder) Value(ctx context.Context, r log.Record) (json []byte, ok bool, err error) {
	if json, err = d.value(ctx, r); errors.Is(err, errNoValue) {
		return []byte("null"), true, nil
	}
	return json, json != nil || err != nil, err
}

func (d *Decoder) value(ctx context.Context, r log.Record) (json []byte, err error) {
	if r.Value == nil {
		return nil, nil
	}
	f, named := frame{id: schemaID{version: r.Schema}, body: r.Value}, r.Schema != ""
	if d.topic == nil {
		f, err = d.unframe(framing.Value, r.Value, r.Headers)
		named = f.kind != framing.None
	}
	if named && err == nil {
		json, _, err = d.decode(ctx, f)
	}
	if err != nil {
		return nil, fmt.Errorf("value: %w", err)
	}
	return json, nil
}

// decode returns nil if the schema leaves the bytes as they are.
func (d *Decoder) decode(ctx context.Context, f frame) ([]byte, *schema, error) {
	s, err := d.schema(ctx, f.id)
	if err != nil {
		return nil, nil, err
	}
	json, err := s.decode(f)
	if err != nil {
		return nil, nil, fmt.Errorf("%v: %w", f.id, err)
	}
	return json, s, nil
}

func (d *Decoder) schema(ctx context.Context, id schemaID) (*schema, error) {
	if d.life.Err() != nil {
		return nil, transient(fmt.Errorf("the decoder is %w", log.ErrClosed))
	}
	s, err := d.loaded.get(ctx, id, d.load)
	if err != nil {
		return nil, transient(fmt.Errorf("%v: %w", id, err))
	}
	return s, nil
}

// transient marks an error that must never be stored as a row's.
func transient(err error) error { return transientError{err} }

// transientError is [log.ErrUnavailable] in other words, since the log is well.
type transientError struct{ error }

func (e transientError) Unwrap() []error { return []error{e.error, log.ErrUnavailable} }
