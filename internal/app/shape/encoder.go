package shape

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/spf13/pflag"

	"github.com/tabled/tabled/format/registry"
	"github.com/tabled/tabled/format/typedkey"
	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/credential"
	"github.com/tabled/tabled/log"
)

// subjectAge is how long a table writes with a subject's version before it asks for the latest.
const subjectAge = time.Minute

// Writing says how a table's rows become records.
type Writing struct {
	Subject, KeySubject, Message string
	AnyEncoding                  bool
}

// Register adds the flags that fill w.
func (w *Writing) Register(flags *pflag.FlagSet) {
	flags.StringVar(&w.Subject, "subject", "", "with --format registry, write values with the latest schema of the subject `NAME` (default TABLE-value)")
	flags.StringVar(&w.KeySubject, "key-subject", "", "the same `NAME` for keys (default TABLE-key, or plain keys if there is none)")
	flags.StringVar(&w.Message, "proto-message", "", "write values as the Protobuf message `NAME` (default: the schema's first)")
	flags.BoolVar(&w.AnyEncoding, "any-encoding", false, "write records even if their encoding plainly differs from the topic's")
}

func (w Writing) settings() map[string]string {
	return map[string]string{"subject": w.Subject, "key-subject": w.KeySubject, "proto-message": w.Message, "any-encoding": textIf(w.AnyEncoding)}
}

func (w Writing) subjects(table string) (key, value registry.Subject) {
	return registry.Subject{Name: cmp.Or(w.KeySubject, table+"-key")}, registry.Subject{Name: cmp.Or(w.Subject, table+"-value"), Message: w.Message}
}

// encoder is a [catalog.Encoder].
type encoder struct {
	keyFormat *typedkey.Format
	// These are nil where keys or values have no schema.
	decoder      *registry.Decoder
	keys, values *subject
}

// subject keeps the encoder of a subject's latest version.
type subject struct {
	registry.Subject
	decoder *registry.Decoder
	// optional means that the data is plain if the subject does not exist.
	optional bool
	// flags are those that name another subject, and that register a schema.
	flags string

	mu      sync.Mutex
	encoder *registry.Encoder
	at      time.Time
}

// latest returns the encoder as of at most age ago. It keeps the one that it has while the
// registry is out of reach.
func (s *subject) latest(ctx context.Context, age time.Duration) (*registry.Encoder, error) {
	s.mu.Lock()
	known, at := s.encoder, s.at
	s.mu.Unlock()
	if time.Since(at) < age {
		return known, nil
	}
	found, err := s.decoder.Encoder(ctx, s.Subject)
	switch {
	case errors.Is(err, log.ErrUnavailable) && !at.IsZero():
		found = known
	case errors.Is(err, registry.ErrNoSchema) && !s.optional:
		return nil, fmt.Errorf("%w, with %s", err, s.flags)
	case err != nil && !errors.Is(err, registry.ErrNoSchema):
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.encoder, s.at = found, time.Now()
	return found, nil
}

// encode tries a newer version, if there is one, before it refuses. It does not call fn if the
// data is plain.
func (s *subject) encode(ctx context.Context, fn func(*registry.Encoder) error) (err error) {
	for _, age := range []time.Duration{subjectAge, time.Second} {
		e, lookupErr := s.latest(ctx, age)
		if e == nil {
			return lookupErr
		} else if err = fn(e); err == nil {
			return nil
		}
	}
	return fmt.Errorf("%w: %w", log.ErrRefused, err)
}

func (e *encoder) Key(ctx context.Context, key string) (logKey string, canonical bool, err error) {
	logKey, canonical = key, true
	if e.keyFormat != nil {
		if logKey, err = e.keyFormat.Key(key); err != nil {
			err = fmt.Errorf("%w: %w", log.ErrRefused, err)
		}
	} else if e.keys != nil {
		err = e.keys.encode(ctx, func(schema *registry.Encoder) (err error) {
			logKey, err = schema.Key(key)
			canonical = schema.Canonical()
			return err
		})
	}
	return logKey, canonical, err
}

func (e *encoder) Value(ctx context.Context, key string, value []byte) (data []byte, err error) {
	if e.values == nil {
		return value, nil
	}
	err = e.values.encode(ctx, func(schema *registry.Encoder) (err error) {
		if data, err = schema.Encode(value); err != nil {
			err = fmt.Errorf("the value of key %.200q: %w", key, err)
		}
		return err
	})
	return data, err
}

func (e *encoder) Close() error {
	if e.decoder == nil {
		return nil
	}
	return e.decoder.Close()
}

// newEncoder takes a config with no URL for values that stay as they are.
func (f Format) newEncoder(table string, config registry.Config, keyFormat *typedkey.Format) (catalog.Encoder, error) {
	e := &encoder{keyFormat: keyFormat}
	if config.URL == "" {
		return e, nil
	}
	var err error
	if e.decoder, err = registry.Open(config); err != nil {
		return nil, err
	}
	key, value := f.Writing.subjects(table)
	if e.values = (&subject{Subject: value, decoder: e.decoder, flags: "--subject NAME or --register-schema FILE"}); !config.RawKeys {
		e.keys = &subject{Subject: key, decoder: e.decoder, optional: f.Writing.KeySubject == "", flags: "--key-subject NAME or --register-key-schema FILE"}
	}
	return e, nil
}

// Registration is the schemas that a command is asked to register before it writes.
type Registration struct{ key, value credential.Source }

// Register adds the flags that fill r.
func (r *Registration) Register(flags *pflag.FlagSet) {
	r.value.RegisterFile(flags, "register-schema", "first register the schema in `FILE` for the table's values: Avro, Protobuf or JSON Schema")
	r.key.RegisterFile(flags, "register-key-schema", "first register the schema in `FILE` for its keys")
}

// lineEnds makes a schema the same text however its file was saved.
var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Do registers them for a table of a format.
func (r Registration) Do(ctx context.Context, table string, f Format) error {
	if !r.key.IsSet() && !r.value.IsSet() {
		return nil
	}
	config, err := f.registryConfig()
	if err != nil {
		return err
	} else if config.URL == "" || !f.encodesValues() {
		return errors.New("a schema is to be registered; give --format registry --registry URL")
	}
	decoder, err := registry.Open(config)
	if err != nil {
		return err
	}
	defer decoder.Close()
	key, value := f.Writing.subjects(table)
	register := func(subject registry.Subject, file credential.Source) error {
		text, err := file.Text()
		if err != nil || !file.IsSet() {
			return err
		} else if strings.TrimSpace(text) == "" {
			return fmt.Errorf("%s: the file is empty; put the schema in it", file)
		}
		subject.Schema, subject.Register = lineEnds.Replace(text), true
		_, err = decoder.Encoder(ctx, subject)
		return err
	}
	if err := register(value, r.value); err != nil {
		return err
	}
	return register(key, r.key)
}
