package catalog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tabled/tabled/internal/logio/framing"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// Encoder is the way back through a table's [Format], from rows to records. It is safe for
// concurrent use. What does not fit fails with [log.ErrRefused].
type Encoder interface {
	// Key returns the record's key for a row's. Unless that is canonical, an existing row
	// may have another.
	Key(ctx context.Context, key string) (logKey string, canonical bool, err error)
	Value(ctx context.Context, key string, value []byte) ([]byte, error)
	Close() error
}

// encodedWriter takes keys and values as the table's reads give them.
type encodedWriter struct {
	plain   writer
	encoder Encoder
}

func (l *Local) encodedWriter(ctx context.Context, plain writer) (Writer, error) {
	held, err := l.peek(plain.name), error(nil)
	if held.encoder == nil {
		held, err = l.change(ctx, plain.name, func(_ context.Context, held *opened) (err error) {
			if held.encoder == nil {
				held.encoder, err = l.viewOf(plain.name).Encoder(tableOf(plain.name))
			}
			return err
		})
	}
	return encodedWriter{plain, held.encoder}, err
}

// logKeys returns a function that gives each row's key in the log. An existing row keeps the
// one that it has, or else compaction would keep its old record.
func (w encodedWriter) logKeys(ctx context.Context) func(key string) (string, error) {
	var view *table.View[[]byte]
	return func(key string) (string, error) {
		logKey, canonical, err := w.encoder.Key(ctx, key)
		if canonical || err != nil {
			return logKey, err
		}
		if view == nil {
			if view, err = w.plain.catalog.view(ctx, w.plain.name); err == nil {
				err = view.Refresh(ctx)
			}
			if err != nil {
				view = nil
				return "", fmt.Errorf("find how the log has the key %.200q: %w", key, err)
			}
		}
		row, _, err := view.Row(key)
		if err != nil && !errors.As(err, new(*table.KeyError)) {
			return "", err
		} else if len(row.LogKey) > 0 && framing.Key.InHeader(row.Headers) == framing.None {
			logKey = string(row.LogKey)
		}
		return logKey, nil
	}
}

func (w encodedWriter) Patch(ctx context.Context, patch table.Patch[[]byte], conditions map[string]table.Condition, meta Metadata) (log.Position, error) {
	find, logKeys, rowKeys := w.logKeys(ctx), map[string]string{}, map[string]string{}
	for _, key := range slices.Concat(slices.Sorted(maps.Keys(patch.Set)), patch.Delete, slices.Sorted(maps.Keys(conditions))) {
		logKey, err := find(key)
		if other, taken := rowKeys[logKey]; err == nil && taken && other != key {
			err = fmt.Errorf("%w: %.200q and %.200q are one key; give it once", log.ErrRefused, other, key)
		}
		if err != nil {
			return log.Position{}, err
		}
		logKeys[key], rowKeys[logKey] = logKey, key
	}
	encoded, checks := table.Patch[[]byte]{Set: map[string][]byte{}}, map[string]table.Condition{}
	for key, value := range patch.Set {
		var err error
		if encoded.Set[logKeys[key]], err = w.encoder.Value(ctx, key, value); err != nil {
			return log.Position{}, err
		}
	}
	for _, key := range patch.Delete {
		encoded.Delete = append(encoded.Delete, logKeys[key])
	}
	for key, condition := range conditions {
		checks[logKeys[key]] = condition
	}
	position, err := w.plain.Patch(ctx, encoded, checks, meta)
	if conflict, ok := errors.AsType[*table.ConflictError](err); ok {
		err = &table.ConflictError{Key: rowKeys[conflict.Key], Want: conflict.Want, Found: conflict.Found}
	} else if partial, ok := errors.AsType[*table.PartialError](err); ok {
		for i, logKey := range partial.Stored {
			partial.Stored[i] = rowKeys[logKey]
		}
	}
	return position, err
}

func (w encodedWriter) Pipeline(ctx context.Context) Pipeline {
	logKeyOf := w.logKeys(ctx)
	return encodedPipeline{w.plain.Pipeline(ctx), func(r log.Record) (log.Record, error) {
		if r.Key == nil {
			return r, nil // which the pipeline refuses
		}
		logKey, err := logKeyOf(string(r.Key))
		if err == nil && r.Value != nil {
			r.Value, err = w.encoder.Value(ctx, string(r.Key), r.Value)
		}
		// An exported row has the headers of its record, which may name another schema.
		r.Key, r.Headers = []byte(logKey), slices.DeleteFunc(slices.Clone(r.Headers), w.namesSchema)
		return r, err
	}}
}

func (w encodedWriter) namesSchema(h log.Header) bool {
	one := []log.Header{h}
	return w.plain.catalog.viewOf(w.plain.name).Shape[ShapeFormat] != "" &&
		(framing.Key.InHeader(one) != framing.None || framing.Value.InHeader(one) != framing.None)
}

type encodedPipeline struct {
	Pipeline
	encode func(log.Record) (log.Record, error)
}

func (p encodedPipeline) Append(record log.Record) error {
	record, err := p.encode(record)
	if err != nil {
		return err
	}
	return p.Pipeline.Append(record)
}

// keyedReader reads a table whose keys have a format, so that 42.0 finds the double 42.
type keyedReader struct {
	Reader
	spell func(key string) (string, error)
}

// Speller is a [Reader] that takes several spellings of a key.
type Speller interface {
	// Spell returns the one that rows and changes have.
	Spell(key string) string
}

func (r keyedReader) Spell(asked string) string {
	if key, err := r.spell(asked); err == nil {
		return key
	}
	return asked
}

func (r keyedReader) Row(ctx context.Context, key string) (table.Row[[]byte], bool, error) {
	return r.Reader.Row(ctx, r.Spell(key))
}

func (r keyedReader) GetMany(ctx context.Context, keys ...string) (map[string]table.Row[[]byte], error) {
	spelled := make([]string, len(keys))
	for i, key := range keys {
		spelled[i] = r.Spell(key)
	}
	found, err := r.Reader.GetMany(ctx, spelled...)
	rows := make(map[string]table.Row[[]byte], len(found))
	for i, key := range keys {
		if row, ok := found[spelled[i]]; ok {
			rows[key] = row
		}
	}
	return rows, err
}

func (r keyedReader) ExplainMiss(ctx context.Context, key string) string {
	if _, err := r.spell(key); err != nil {
		return err.Error()
	}
	return r.Reader.ExplainMiss(ctx, r.Spell(key))
}

// WithKeyFormat implements [Sharded].
func (l *Local) WithKeyFormat(name string, r Reader) Reader {
	spell := l.viewOf(name).SpellKey
	if spell == nil {
		return r
	} else if forwarding, ok := r.(Forwarding); ok {
		return struct {
			keyedReader
			Forwarding
		}{keyedReader{r, spell}, forwarding}
	}
	return keyedReader{r, spell}
}
