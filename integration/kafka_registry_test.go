package integration

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/hamba/avro/v2"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/tabled/tabled/format/registry"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/kafka"
	"github.com/tabled/tabled/table"
)

func TestRegistryOnKafka(t *testing.T) {
	t.Parallel()
	k, ctx := sharedKafka(t), patientContext(t)
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	cfg := createHeldTopic(t, k, log.CreateOptions{Partitions: 2})
	lg, err := kafka.Open(ctx, cfg)
	must(err)
	t.Cleanup(func() { _ = lg.Close() })
	producer, err := kgo.NewClient(kgo.SeedBrokers(k.Brokers()...), kgo.DefaultProduceTopic(cfg.Topic))
	must(err)
	defer producer.Close()

	server := srfake.New()
	defer server.Close()
	register := func(subject, definition string) sr.SubjectSchema {
		_, version, err := server.RegisterSchema(subject, sr.Schema{Schema: definition, Type: sr.TypeAvro})
		must(err)
		schema, _ := server.GetSchema(subject, version)
		return schema
	}
	keySchema := register("users-key", `{"type":"record","name":"Key","fields":[{"name":"id","type":"int"}]}`)
	v0, v1 := register("users-value", userSchemaV0), register("users-value", userSchemaV1)

	// encode names the schema in a prefix or, given one, in a header of record.
	encode := func(record *kgo.Record, header string, schema sr.SubjectSchema, value any) []byte {
		body, err := avro.Marshal(avro.MustParse(schema.Schema.Schema), value)
		must(err)
		if header == "" {
			prefix, err := new(sr.ConfluentHeader).AppendEncode(nil, schema.ID, nil)
			must(err)
			return append(prefix, body...)
		}
		guid, err := new(sr.ConfluentHeader).AppendEncodeGUID(nil, schema.GUID, nil)
		must(err)
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: header, Value: guid})
		return body
	}
	// Even IDs have their schemas in prefixes, and odd ones in headers.
	write := func(id int, schema sr.SubjectSchema, value any) {
		record, headers := new(kgo.Record), [][2]string{{}, {"__key_schema_id", "__value_schema_id"}}[id%2]
		record.Key = encode(record, headers[0], keySchema, map[string]any{"id": id})
		if value != nil {
			record.Value = encode(record, headers[1], schema, value)
		}
		must(producer.ProduceSync(ctx, record).FirstErr())
	}
	schemaDir, viewDir := t.TempDir(), t.TempDir()
	open := func(dir string) (view *table.View[json.RawMessage], closeAll func()) {
		decoder, err := registry.Open(registry.Config{URL: server.URL(), Dir: schemaDir})
		must(err)
		view = openDecoded(ctx, t, lg, table.Options{Dir: dir, Mapping: decoder.Mapping(), Indexes: []table.Index{table.JSONIndex("name", "name")}})
		return view, func() { must(view.Close()); must(decoder.Close()) }
	}
	wantNamed := func(view *table.View[json.RawMessage], name string, want ...string) {
		t.Helper()
		var got []string
		for row, err := range view.Lookup(ctx, "name", name, table.Range{}) {
			must(err)
			got = append(got, row.Key)
		}
		if !slices.Equal(got, want) {
			t.Errorf("the rows named %s are %q, want %q", name, got, want)
		}
	}

	write(1, v0, userV0{1, "Ann"})
	write(2, v0, userV0{2, "Bo"})
	write(3, v1, userV1{3, "cy@example.com", "Ann"})
	write(4, v1, userV1{4, "di@example.com", "Bo"})
	view, closeAll := open(viewDir)
	wantDecoded(ctx, t, view, `1={"age":1,"name":"Ann"}`, `2={"age":2,"name":"Bo"}`,
		`3={"age":3,"email":"cy@example.com","name":"Ann"}`, `4={"age":4,"email":"di@example.com","name":"Bo"}`)
	wantNamed(view, "Ann", "1", "3")
	closeAll()

	server.Close()
	write(1, v1, userV1{5, "ann@example.com", "Bo"})
	write(2, v0, nil)
	write(3, v0, nil)
	write(6, v0, userV0{6, "Ann"})
	for _, dir := range []string{viewDir, t.TempDir()} { // warm, then cold
		view, closeAll := open(dir)
		wantDecoded(ctx, t, view, `1={"age":5,"email":"ann@example.com","name":"Bo"}`,
			`4={"age":4,"email":"di@example.com","name":"Bo"}`, `6={"age":6,"name":"Ann"}`)
		wantNamed(view, "Ann", "6")
		wantNamed(view, "Bo", "1", "4")
		if s := view.Status(); dir == viewDir && (s.Records != 4 || s.Rebuilds != 0) {
			t.Errorf("the warm view read %d records in %d rebuilds, want only the 4 new ones", s.Records, s.Rebuilds)
		}
		closeAll()
	}
}
