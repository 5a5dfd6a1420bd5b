package registry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hamba/avro/v2"

	"github.com/tabled/tabled/log"
)

// schema turns a frame into JSON, or into nil if the bytes stay as they are.
type schema func(frame) ([]byte, error)

// source is a schema's text with all that it refers to.
type source struct {
	Type string `json:"type"`
	// Parts are in an order where each follows those it refers to. The last is
	// the schema itself.
	Parts []part `json:"parts"`
}

type part struct {
	Name string `json:"name,omitzero"` // what it is imported as
	Text string `json:"text"`
}

var errUnusable = errors.New("cannot be used")

const (
	// patience bounds the fetch of a schema with its references, and shortPatience
	// does so when there is a copy to fall back on.
	patience      = 30 * time.Second
	shortPatience = 2 * time.Second
)

// load fails only where a retry may succeed. A schema that does not compile is
// loaded, and fails each of its records.
func (d *Decoder) load(ctx context.Context, id schemaID) (schema, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(d.life, cancel)()

	var s schema
	var unusable error
	if d.topic != nil {
		own, err := d.topic.Schema(ctx, id.version)
		if err != nil {
			return nil, err
		}
		s, unusable = compileOwn(own)
	} else {
		src, err := d.find(ctx, id)
		if err != nil {
			return nil, err
		}
		s, unusable = compile(ctx, src)
	}
	if unusable == nil {
		return s, nil
	} else if err := ctx.Err(); err != nil {
		return nil, err
	}
	unusable = fmt.Errorf("%w: %.500s", errUnusable, unusable.Error())
	return func(frame) ([]byte, error) { return nil, unusable }, nil
}

// find prefers the registry to the copy on disk: a registry that was emptied
// gives its IDs out again, and a warm view must read as a cold one would.
func (d *Decoder) find(ctx context.Context, id schemaID) (source, error) {
	kept, isKept, err := d.kept.read(id)
	if err != nil {
		return source{}, err
	}
	limit := patience
	if isKept {
		if d.registry.wasSilent() {
			return kept, nil
		}
		limit = shortPatience
	}
	src, err := d.registry.fetch(ctx, id, limit)
	switch {
	case err == nil && !src.equal(kept):
		return src, d.kept.write(id, src)
	case isKept:
		return kept, ctx.Err()
	}
	return source{}, err
}

func (s source) equal(other source) bool {
	return s.Type == other.Type && slices.Equal(s.Parts, other.Parts)
}

func compile(ctx context.Context, src source) (schema, error) {
	switch src.Type {
	case "AVRO":
		root, err := compileAvro(src.Parts)
		if err != nil {
			return nil, err
		}
		if root.kind == avro.Bytes { // Confluent's serializers write no length here
			return func(f frame) ([]byte, error) { return root.appendBytes(nil, f.body) }, nil
		}
		return root.decode, nil
	case "PROTOBUF":
		file, err := compileProto(ctx, src.Parts)
		if err != nil {
			return nil, err
		}
		return file.decode, nil
	case "JSON":
		return decodeJSON, nil
	}
	return nil, fmt.Errorf("its type is %q, and only AVRO, PROTOBUF and JSON are decoded", src.Type)
}

func compileOwn(own log.Schema) (schema, error) {
	switch own.Type {
	case "AVRO":
		root, err := compileAvro([]part{{Text: own.Definition}})
		if err != nil {
			return nil, err
		}
		return root.decode, nil
	case "JSON":
		return decodeJSON, nil
	case "STRING", "NONE":
		return func(frame) ([]byte, error) { return nil, nil }, nil
	}
	return nil, fmt.Errorf("its type is %q, and of Pulsar's own only AVRO and JSON are decoded; read the table with no format, and with a codec for this type", own.Type)
}
