package registry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hamba/avro/v2"

	"github.com/tabled/tabled/table"
)

// schema is one that is compiled.
type schema struct {
	// decode turns a frame into JSON, or into nil if the bytes stay as they are.
	decode func(frame) ([]byte, error)
	// These are nil but for an Avro record, Protobuf, and Pulsar's KeyValue.
	key   *table.KeyShape
	proto *protoFile
	pair  *keyValue
}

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
	// fetchTimeout bounds the fetch of a schema with its references, and refreshTimeout
	// does so when there is a copy to fall back on.
	fetchTimeout   = 30 * time.Second
	refreshTimeout = 2 * time.Second
)

// load fails only where a retry may succeed. A schema that does not compile is
// loaded, and fails each of its records.
func (d *Decoder) load(ctx context.Context, id schemaID) (*schema, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(d.life, cancel)()

	var s *schema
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
	return &schema{decode: func(frame) ([]byte, error) { return nil, unusable }}, nil
}

// find prefers the registry to the copy on disk: a registry that was emptied
// gives its IDs out again, and a warm view must read as a cold one would.
func (d *Decoder) find(ctx context.Context, id schemaID) (source, error) {
	kept, isKept, err := d.kept.read(id)
	if err != nil {
		return source{}, err
	}
	limit := fetchTimeout
	if isKept {
		if d.registry != nil && d.registry.timedOutLately() {
			return kept, nil
		}
		limit = refreshTimeout
	}
	src, err := d.fetch(ctx, id, limit)
	switch {
	case err == nil && !src.equal(kept):
		return src, d.kept.write(id, src)
	case isKept:
		return kept, ctx.Err()
	case d.kept.has(id):
		return source{}, fmt.Errorf("%w; the copy in %s is damaged or was edited, so it is not used", err, d.kept.path(id))
	}
	return source{}, err
}

func (d *Decoder) fetch(ctx context.Context, id schemaID, limit time.Duration) (source, error) {
	if d.glue == nil {
		return d.registry.fetch(ctx, id, limit)
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	found, err := d.glue.Schema(ctx, id.guid)
	return source{Type: found.Type, Parts: []part{{Text: found.Definition}}}, err
}

func (s source) equal(other source) bool {
	return s.Type == other.Type && slices.Equal(s.Parts, other.Parts)
}

func compile(ctx context.Context, src source) (*schema, error) {
	switch src.Type {
	case "AVRO":
		root, err := compileAvro(src.Parts)
		if err != nil {
			return nil, err
		}
		if root.kind == avro.Bytes { // Confluent's serializers write no length here
			return &schema{decode: func(f frame) ([]byte, error) { return root.appendBytes(nil, f.body) }}, nil
		}
		return &schema{decode: root.decode, key: root.keyShape()}, nil
	case "PROTOBUF":
		file, err := compileProto(ctx, src.Parts)
		if err != nil {
			return nil, err
		}
		return &schema{decode: file.decode, proto: file}, nil
	case "JSON":
		return &schema{decode: decodeJSON}, nil
	}
	return nil, fmt.Errorf("its type is %q, and only AVRO, PROTOBUF and JSON are decoded", src.Type)
}
