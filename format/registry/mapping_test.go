package registry_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/tabled/tabled/format/debezium"
	"github.com/tabled/tabled/format/registry"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/embedded"
	"github.com/tabled/tabled/log/memory"
	"github.com/tabled/tabled/table"
)

// row describes what a mapping makes of a record.
func row(t *testing.T, d *registry.Decoder, r log.Record) string {
	m, err := d.Mapping().Map(t.Context(), r)
	switch {
	case errors.Is(err, log.ErrUnavailable):
		return "stall: " + err.Error()
	case err != nil:
		return "stop: " + err.Error()
	case m.Key == nil:
		return "skip"
	case m.Err != nil:
		return fmt.Sprintf("%q fails: %v", m.Key, m.Err)
	case m.Value == nil:
		return fmt.Sprintf("delete %q", m.Key)
	}
	return fmt.Sprintf("%q = %s", m.Key, m.Value)
}

// wantRow lets … in want stand for any text.
func wantRow(t *testing.T, d *registry.Decoder, r log.Record, want string) {
	t.Helper()
	got := row(t, d, r)
	pattern := strings.ReplaceAll(regexp.QuoteMeta(want), "…", ".*")
	if !regexp.MustCompile("^" + pattern + "$").MatchString(got) {
		t.Errorf("key %q, value %q:\ngot  %s\nwant %s", r.Key, r.Value, got, want)
	}
}

func TestMapping(t *testing.T) {
	s := newServer(t)
	narrow, wide := s.add(t, "narrow", sr.TypeAvro, intKey), s.add(t, "wide", sr.TypeAvro, longKey)
	pair := s.add(t, "pair", sr.TypeAvro, `{"type":"record","name":"K","fields":[{"name":"order","type":"string"},{"name":"line","type":"int"}]}`)
	nullable := s.add(t, "nullable", sr.TypeAvro, `["null","string"]`)
	broken := s.add(t, "broken", sr.TypeAvro, `{"type":"array","items":"Missing"}`)
	s.add(t, "proto", sr.TypeProtobuf, `syntax = "proto3"; message K { int64 id = 1; }`)
	ada := framed(s.add(t, "people", sr.TypeAvro, person), text("Ada"))
	d := open(t, registry.Config{URL: s.url})

	for _, c := range []struct {
		key     []byte
		headers []log.Header
		want    string
	}{
		{key: framed(narrow, long(42)), want: "42"},
		{key: framed(wide, long(42)), want: "42"},
		{key: framed(pair, text("A-1")+long(2)), want: "A-1,2"},
		{key: framed(nullable, long(1)+text("")), want: ""},
		{key: []byte(long(42)), headers: []log.Header{s.guidHeader("__key_schema_id", "wide", "")}, want: "42"},
		{key: []byte{}, headers: []log.Header{s.guidHeader("__key_schema_id", "proto", first)}, want: "0"},
		{key: []byte(`{"id": 42}`), want: `{"id": 42}`},
		{key: []byte{}, want: ""},
		{key: []byte{0, 0, 0, 42}, want: "\x00\x00\x00*"},
	} {
		wantRow(t, d, log.Record{Key: c.key, Headers: c.headers, Value: ada}, fmt.Sprintf(`%q = {"name":"Ada"}`, c.want))
		wantRow(t, d, log.Record{Key: c.key, Headers: c.headers}, fmt.Sprintf("delete %q", c.want))
	}

	key := []byte("k")
	wantRow(t, d, log.Record{Value: framed(99, "")}, "skip")
	wantRow(t, d, log.Record{Key: framed(nullable, long(0)), Value: ada}, "skip")
	wantRow(t, d, log.Record{Key: key, Value: []byte(`{"plain":1}`)}, `"k" = {"plain":1}`)
	wantRow(t, d, log.Record{Key: key, Value: []byte{}}, `"k" fails: the value has no schema ID…`)
	wantRow(t, d, log.Record{Key: key, Value: ada[:7]}, `"k" fails: value: schema …ends too soon…`)
	wantRow(t, d, log.Record{Key: key, Value: framed(broken, "")}, `"k" fails: …cannot be used…`)
	wantRow(t, d, log.Record{Key: key, Value: framed(99, "")}, `stall: value: schema 99: …does not know it…`)
	wantRow(t, d, log.Record{Key: framed(broken, ""), Value: ada}, `stop: key: …cannot be used…`)

	// A key that does not fit its schema keeps its bytes, where its tombstone finds it.
	cut := framed(narrow, "")
	wantRow(t, d, log.Record{Key: cut, Value: ada}, fmt.Sprintf("%q fails: key: …RawKeys", cut))
	wantRow(t, d, log.Record{Key: cut}, fmt.Sprintf("delete %q", cut))

	binary := log.Record{Key: must(table.Int64().Encode(42)), Value: ada}
	wantRow(t, d, binary, fmt.Sprintf(`%q = {"name":"Ada"}`, binary.Key)) // no schema has the ID 0
	binary.Key = must(table.Int64().Encode(99 << 24))
	wantRow(t, d, binary, "stall: key: schema 99: …--key-format int64…RawKeys")
	raw := open(t, registry.Config{URL: s.url, RawKeys: true})
	wantRow(t, raw, binary, fmt.Sprintf(`%q = {"name":"Ada"}`, binary.Key))
	if raw.Mapping().Version == d.Mapping().Version {
		t.Error("RawKeys changes rows, and not the mapping's version")
	}
}

type topicSchemas map[string]log.Schema

func (s topicSchemas) Schema(_ context.Context, version string) (log.Schema, error) {
	if schema, ok := s[version]; ok {
		return schema, nil
	}
	return log.Schema{}, log.ErrNotFound
}

func TestTopicsOwnSchemas(t *testing.T) {
	schemas := topicSchemas{
		"0": {Type: "AVRO", Definition: intKey}, "1": {Type: "AVRO", Definition: person},
		"2": {Type: "JSON", Definition: person}, "3": {Type: "STRING"}, "4": {Type: "PROTOBUF_NATIVE"},
	}
	d := open(t, registry.Config{Schemas: schemas, Dir: t.TempDir()})
	check := func(version, value, want string) {
		t.Helper()
		wantRow(t, d, log.Record{Key: []byte("k"), Schema: version, Value: []byte(value)}, want)
	}
	check("0", long(4), `"k" = {"id":4}`)
	check("1", text("Ada"), `"k" = {"name":"Ada"}`)
	check("1", text("Ada")+"x", `"k" fails: …left over…`)
	check("2", `{"name": "Ada"}`, `"k" = {"name":"Ada"}`)
	check("3", "plain text", `"k" = plain text`)
	check("", "\x00\x00\x00\x00\x01", `"k" fails: …names no version…`)
	check("", `{"id":4}`, `"k" = {"id":4}`)
	check("4", "x", `"k" fails: …"PROTOBUF_NATIVE"…only AVRO, JSON…`)
	check("5", long(4), `stall: schema version "5"…`)
	schemas["5"] = schemas["0"]
	check("5", long(4), `"k" = {"id":4}`)
	wantRow(t, d, log.Record{Key: framed(1, ""), Schema: "4"}, fmt.Sprintf("delete %q", framed(1, "")))
}

// withSchemas is a log whose records all have version "0" of its schemas, as on Pulsar.
type withSchemas struct{ log.Log }

func (l withSchemas) Read(ctx context.Context, from log.Position, partitions []int, fn func(*log.Batch) error) error {
	return l.Log.Read(ctx, from, partitions, func(b *log.Batch) error {
		for i := range b.Records {
			b.Records[i].Schema = "0"
		}
		return fn(b)
	})
}

func TestAdviceOnATopicsOwnSchemasGivesTheRows(t *testing.T) {
	get := func(value []byte, m table.Mapping) (string, error) {
		lg := must(memory.New(log.CreateOptions{}))
		defer lg.Close()
		must(lg.Append(t.Context(), 0, []log.Record{{Key: []byte("k"), Value: value}}, nil))
		view, err := table.Open(t.Context(), withSchemas{lg}, table.String(), table.Options{Mapping: m})
		if err != nil {
			return "", err
		}
		defer view.Close()
		row, _, err := view.Get("k")
		return row, err
	}
	decoder := func(s log.Schema) *registry.Decoder { return open(t, registry.Config{Schemas: topicSchemas{"0": s}}) }
	for advice, c := range map[string]struct {
		value         []byte
		before, after table.Mapping
		want          string
	}{
		"set Options.Registry": {
			[]byte(text("Ada")), debezium.Mapping(debezium.Options{Unwrapped: true}),
			debezium.Mapping(debezium.Options{Unwrapped: true, Registry: decoder(log.Schema{Type: "AVRO", Definition: person})}), `{"name":"Ada"}`,
		},
		"with no format, and with a codec": {[]byte("\x0a\x03Ada"), decoder(log.Schema{Type: "PROTOBUF_NATIVE"}).Mapping(), table.Mapping{}, "\x0a\x03Ada"},
	} {
		if _, err := get(c.value, c.before); err == nil || !strings.Contains(err.Error(), advice) {
			t.Errorf("the error does not say %q: %v", advice, err)
		}
		if row, err := get(c.value, c.after); row != c.want || err != nil {
			t.Errorf("after %q the row is %q, %v", advice, row, err)
		}
	}
}

func TestViewOutlastsTheRegistry(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	s := newServer(t)
	keys, people := s.add(t, "keys", sr.TypeAvro, intKey), s.add(t, "people", sr.TypeAvro, person)
	lg := must(embedded.Open(ctx, embedded.Config{Dir: t.TempDir()}))
	defer lg.Close()
	put := func(id int64, value []byte) log.Position {
		must(lg.Append(ctx, 0, []log.Record{{Key: framed(keys, long(id)), Value: value}}, nil))
		return must(lg.End(ctx))
	}
	schemaDir, viewDir := t.TempDir(), t.TempDir()
	start := func(dir string) *table.View[string] {
		mapping := open(t, registry.Config{URL: s.url, Dir: schemaDir}).Mapping()
		return must(table.Open(ctx, lg, table.String(), table.Options{Dir: dir, Mapping: mapping}))
	}
	check := func(when string, v *table.View[string], want map[string]string) {
		t.Helper()
		got := map[string]string{}
		for r, err := range v.Scan(ctx, table.Range{}) {
			if err != nil {
				t.Fatalf("%s: %v", when, err)
			}
			got[r.Key] = r.Value
		}
		if !maps.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", when, got, want)
		}
		if err := v.Close(); err != nil {
			t.Error(err)
		}
	}

	put(1, framed(people, text("Ada")))
	put(2, framed(people, text("Bo")))
	check("cold", start(viewDir), map[string]string{"1": `{"name":"Ada"}`, "2": `{"name":"Bo"}`})

	s.down.Store(true)
	put(2, nil)
	put(3, framed(people, text("Cy")))
	want := map[string]string{"1": `{"name":"Ada"}`, "3": `{"name":"Cy"}`}
	check("warm, with the registry down", start(viewDir), want)
	check("loaded afresh, with the registry down", start(t.TempDir()), want)

	v := start(viewDir)
	defer v.Close()
	end := put(1, framed(s.add(t, "newer", sr.TypeJSON, `{}`), `{"name":"Di"}`))
	for !strings.Contains(v.Status().Error, "out of reach") {
		if ctx.Err() != nil {
			t.Fatalf("the view did not report its stall: %+v", v.Status())
		}
		time.Sleep(5 * time.Millisecond)
	}
	if got, _, err := v.Get("1"); got != want["1"] || err != nil {
		t.Errorf("stalled: got %s, %v; want the row as it was", got, err)
	}
	s.down.Store(false)
	if err := v.WaitFor(ctx, end); err != nil {
		t.Fatal(err)
	}
	want["1"] = `{"name":"Di"}`

	if err := v.WaitFor(ctx, put(3, framed(people, "\x7f"))); err != nil {
		t.Fatal(err)
	}
	if _, _, err := v.Get("3"); !errors.As(err, new(*table.KeyError)) {
		t.Errorf("a damaged row gave %v", err)
	}
	if err := v.WaitFor(ctx, put(3, nil)); err != nil {
		t.Fatal(err)
	}
	delete(want, "3")
	check("after the stall", v, want)
}
