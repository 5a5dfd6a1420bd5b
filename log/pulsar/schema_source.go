package pulsar

import (
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar/internal/wire"
)

// Schema returns a version of the topic's schema, as [log.SchemaSource]
// describes. version is a [log.Record.Schema], or Pulsar's number for the
// version, such as "0". It needs no admin URL, and no permission but consume.
func (l *Log) Schema(ctx context.Context, version string) (log.Schema, error) {
	ctx, done, err := l.enter(ctx)
	if err != nil {
		return log.Schema{}, err
	}
	defer done()
	digits, _, _ := strings.Cut(version, ".")
	var s topicSchema
	if number, err := strconv.ParseUint(digits, 10, 63); err == nil {
		if s, err = l.fetchSchema(ctx, number); err != nil {
			return log.Schema{}, l.explain(ctx, err)
		}
	}
	if s.version == "" {
		return log.Schema{}, fmt.Errorf("%w: topic %q has no version %.40q of its schema; if it was deleted, write its keys again, compact the topic, and load the view afresh",
			errNoSchema, l.cfg.Topic, digits)
	}
	return log.Schema{Type: s.kind.String(), Definition: s.definition, Properties: s.properties}, nil
}

// errNoSchema is [log.ErrNotFound] in other words, since the table does exist.
var errNoSchema error = noSchemaError{}

type noSchemaError struct{}

func (noSchemaError) Error() string { return "no such schema" }
func (noSchemaError) Unwrap() error { return log.ErrNotFound }

// fetchSchema returns the zero schema if the topic has no such version.
func (l *Log) fetchSchema(ctx context.Context, number uint64) (s topicSchema, err error) {
	s, err = l.askSchema(ctx, binary.BigEndian.AppendUint64(nil, number))
	if err == nil {
		l.versions.note(number, s)
	}
	return s, err
}

// askSchema returns a version of the topic's schema, or for nil the latest.
func (l *Log) askSchema(ctx context.Context, version []byte) (s topicSchema, err error) {
	err = l.ask(ctx, fmt.Sprintf("read the schema of topic %q", l.topic), func(conn *wire.Conn) error {
		reply, err := conn.Schema(ctx, l.topic.String(), version)
		if body := reply.GetSchema(); body != nil {
			s = topicSchema{version: string(reply.Version), kind: schemaKind(body.Kind), name: string(body.Name), definition: string(body.Definition), properties: map[string]string{}}
			for _, p := range body.Properties {
				s.properties[string(p.Name)] = string(p.Value)
			}
		}
		return err
	})
	return s, err
}

// recheckSchemas asks again for each version that Schema has given out, so a
// reader that decodes nothing pays nothing.
func (l *Log) recheckSchemas(ctx context.Context) error {
	for _, number := range l.versions.given() {
		if _, err := l.fetchSchema(ctx, number); err != nil {
			return err
		}
	}
	return nil
}

// versionNames gives each [log.Record.Schema] its text. A topic that is deleted
// and made again counts from zero, while callers still hold the old schemas. So
// a number whose schema has changed gets a new name: "3", then "3.1".
type versionNames struct {
	mu      sync.Mutex
	schemas map[uint64]topicSchema // as last fetched
	changes map[uint64]int
}

// note takes what the broker now has under number, which is zero for nothing.
func (v *versionNames) note(number uint64, s topicSchema) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.schemas == nil {
		v.schemas, v.changes = map[uint64]topicSchema{}, map[uint64]int{}
	}
	if old, ok := v.schemas[number]; ok && !old.equal(s) {
		v.changes[number]++
	}
	s.properties = maps.Clone(s.properties) // the caller of Schema owns them
	if v.schemas[number] = s; s.version == "" {
		delete(v.schemas, number)
	}
}

func (v *versionNames) given() []uint64 {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Collect(maps.Keys(v.schemas))
}

// name takes a version as a message has it.
func (v *versionNames) name(version []byte) string {
	if len(version) == 0 {
		return ""
	} else if len(version) != 8 {
		return fmt.Sprintf("%#.16x", version) // no broker gave this out
	}
	number := binary.BigEndian.Uint64(version)
	v.mu.Lock()
	defer v.mu.Unlock()
	if n := v.changes[number]; n > 0 {
		return fmt.Sprintf("%d.%d", number, n)
	}
	return strconv.FormatUint(number, 10)
}
