package integration

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	client "github.com/apache/pulsar-client-go/pulsar"
	clientlog "github.com/apache/pulsar-client-go/pulsar/log"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/tabled/tabled/format/registry"
	"github.com/tabled/tabled/integration/internal/broker"
	"github.com/tabled/tabled/integration/internal/jvm"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar"
	"github.com/tabled/tabled/table"
)

//go:embed testdata/TypedProducer.java
var typedProducerSource string

// The second version puts its new field in the middle, so that neither version
// can read the other's values.
const (
	userSchemaV0 = `{"type":"record","name":"User","fields":[{"name":"age","type":"int"},{"name":"name","type":"string"}]}`
	userSchemaV1 = `{"type":"record","name":"User","fields":[{"name":"age","type":"int"},` +
		`{"name":"email","type":"string","default":""},{"name":"name","type":"string"}]}`
)

type userV0 struct {
	Age  int    `avro:"age"  json:"age"`
	Name string `avro:"name" json:"name"`
}

type userV1 struct {
	Age   int    `avro:"age"   json:"age"`
	Email string `avro:"email" json:"email"`
	Name  string `avro:"name"  json:"name"`
}

// typedUsers is what TypedProducer.java and writeUsers leave.
var typedUsers = []string{
	`a={"age":1,"name":"Ann"}`,
	`b={"age":-4,"email":"bo@example.com","name":"Bö"}`,
	`d={"age":5,"email":"di@example.com","name":"Di"}`,
}

// typed returns the stock Go producer for a schema of kind "avro" or "json".
func (r *readTopic) typed(kind, definition string, batched bool) client.Producer {
	var schema client.Schema = client.NewJSONSchema(definition, nil)
	if kind == "avro" {
		schema = client.NewAvroSchema(definition, nil)
	}
	return r.foreign(client.ProducerOptions{Schema: schema, DisableBatching: !batched, BatchingMaxPublishDelay: time.Hour})
}

// sendTyped writes one batch. A message without a value is a tombstone.
func (r *readTopic) sendTyped(producer client.Producer, messages ...client.ProducerMessage) {
	r.t.Helper()
	outcomes := make(chan error, len(messages))
	for i := range messages {
		producer.SendAsync(r.ctx, &messages[i], func(_ client.MessageID, _ *client.ProducerMessage, err error) { outcomes <- err })
	}
	r.must(producer.FlushWithCtx(r.ctx))
	for range messages {
		r.must(<-outcomes)
	}
}

func keyed[V any](key string, value V) client.ProducerMessage {
	return client.ProducerMessage{Key: key, Value: value}
}

func (r *readTopic) writeUsers(kind string) (first, second client.Producer) {
	r.t.Helper()
	first = r.typed(kind, userSchemaV0, true)
	r.sendTyped(first, keyed("a", userV0{1, "Ann"}), keyed("b", userV0{2, "Bo"}), keyed("c", userV0{3, "Cy"}))
	second = r.typed(kind, userSchemaV1, true)
	r.sendTyped(second, keyed("b", userV1{-4, "bo@example.com", "Bö"}), client.ProducerMessage{Key: "c"}, keyed("d", userV1{5, "di@example.com", "Di"}))
	return first, second
}

// wantVersions reads from the start, and checks each record's "key@version".
func (r *readTopic) wantVersions(want string) {
	r.t.Helper()
	var got []string
	since := time.Now()
	err := r.Read(r.ctx, log.Position{}, nil, func(b *log.Batch) error {
		for _, record := range b.Records {
			got = append(got, string(record.Key)+"@"+record.Schema)
		}
		if b.Exact && b.AsOf.After(since) {
			return errCurrent
		}
		return nil
	})
	r.wantError(err, errCurrent, "")
	r.wantTexts("the read", got, strings.Fields(want))
}

// ownSchemas returns the mapping of a new decoder of the topic's schemas.
func (r *readTopic) ownSchemas() table.Mapping {
	r.t.Helper()
	decoder, err := registry.Open(registry.Config{Schemas: r.Log, Dir: r.t.TempDir()})
	r.must(err)
	r.t.Cleanup(func() { r.must(decoder.Close()) })
	return decoder.Mapping()
}

func openDecoded(ctx context.Context, t *testing.T, lg log.Log, opts table.Options) *table.View[json.RawMessage] {
	t.Helper()
	view, err := table.Open(ctx, lg, table.JSON[json.RawMessage](), opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = view.Close() })
	return view
}

// sortedJSON puts an object's fields in order, as writers differ in theirs.
func sortedJSON(t *testing.T, text []byte) string {
	t.Helper()
	var object map[string]json.RawMessage
	if err := json.Unmarshal(text, &object); err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	sorted, err := json.Marshal(object)
	if err != nil {
		t.Fatal(err)
	}
	return string(sorted)
}

// wantDecoded refreshes a view, and checks its rows.
func wantDecoded(ctx context.Context, t *testing.T, view *table.View[json.RawMessage], want ...string) {
	t.Helper()
	var got []string
	err := errors.Join(view.Refresh(ctx), view.ForEach(ctx, func(key string, value json.RawMessage) error {
		got = append(got, key+"="+sortedJSON(t, value))
		return nil
	}))
	if err != nil || !slices.Equal(got, want) {
		t.Fatalf("the view has %q, %v, want %q", got, err, want)
	}
}

func (r *readTopic) decoded(dir string) *table.View[json.RawMessage] {
	r.t.Helper()
	return openDecoded(r.ctx, r.t, r.Log, table.Options{Dir: dir, Mapping: r.ownSchemas()})
}

func TestPulsarSchemasOfGoProducers(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"avro", "json"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			r, dir := newReadTopic(t, sharedPulsar(t), 1, false), t.TempDir()
			tailing := r.decoded("")
			first, second := r.writeUsers(kind)
			r.wantVersions("a@0 b@0 c@0 b@1 c@1 d@1")
			wantDecoded(r.ctx, t, tailing, typedUsers...)
			saved := r.decoded(dir)
			wantDecoded(r.ctx, t, saved, typedUsers...)
			r.must(saved.Close())

			r.sendTyped(first, keyed("e", userV0{6, "Ed"}))
			r.sendTyped(second, client.ProducerMessage{Key: "d"})
			want := []string{typedUsers[0], typedUsers[1], `e={"age":6,"name":"Ed"}`}
			r.compact()
			warm := r.decoded(dir)
			wantDecoded(r.ctx, t, warm, want...)
			if s := warm.Status(); s.Rebuilds != 0 || s.Records != 2 {
				t.Errorf("the warm view read %d records in %d rebuilds, want only the 2 new ones", s.Records, s.Rebuilds)
			}
			wantDecoded(r.ctx, t, tailing, want...)

			r.trim()
			r.wantVersions("a@0 b@1 e@0")
			wantDecoded(r.ctx, t, r.decoded(""), want...)
		})
	}
}

func TestPulsarSchemasOfJavaProducers(t *testing.T) {
	t.Parallel()
	p := sharedPulsar(t)
	topics, args := map[string]*readTopic{}, []string{p.URL()}
	for _, spec := range []string{"avro,true", "avro,false", "json,true", "json,false"} {
		topics[spec] = newReadTopic(t, p, 1, false)
		args = append(args, topics[spec].cfg.Topic+","+spec)
	}
	classPath, err := p.ClassPath().Compile(t.Context(), "TypedProducer", typedProducerSource)
	if err != nil {
		t.Fatal(err)
	}
	if out, err := classPath.Command(patientContext(t), slices.Concat(jvm.Quick, broker.PulsarOpens()), "TypedProducer", args...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for spec, shared := range topics {
		t.Run(spec, func(t *testing.T) {
			t.Parallel()
			r := *shared
			r.t, r.ctx = t, patientContext(t) // the wait for a turn does not count
			r.wantVersions("a@0 b@0 c@0 b@1 c@1 d@1")
			wantDecoded(r.ctx, t, r.decoded(""), typedUsers...)
			r.trim()
			r.wantVersions("a@0 b@1 d@1")
			wantDecoded(r.ctx, t, r.decoded(""), typedUsers...)
		})
	}
}

func TestPulsarSchemaVersionOfAMendedEntry(t *testing.T) {
	t.Parallel()
	p := sharedPulsar(t)
	java := startJavaPeer(t, p)
	// The client drops the first kind of empty value, and garbles the second.
	for _, compression := range []string{"NONE", "LZ4"} {
		r := newReadTopic(t, p, 1, false)
		java.ask(t, javaRequest{Topic: r.cfg.Topic, Schema: "string", Compression: compression, Writes: []javaWrite{{"a", new("1")}, {"a", new("")}}})
		r.wantTexts("the read", r.readAll().texts, []string{"a=1", "a"})
		r.wantVersions("a@0 a@0")
	}
}

func TestPulsarSchemaByVersion(t *testing.T) {
	t.Parallel()
	r := newReadTopic(t, sharedPulsar(t), 1, false)
	_, err := r.Schema(r.ctx, "0")
	r.wantError(err, log.ErrNotFound, "no such schema")
	r.writeUsers("avro")
	for version, hasEmail := range map[string]bool{"0": false, "1": true} {
		schema, err := r.Schema(r.ctx, version)
		if err != nil || schema.Type != "AVRO" || !json.Valid([]byte(schema.Definition)) || strings.Contains(schema.Definition, "email") != hasEmail {
			t.Errorf("version %s is %+v, %v", version, schema, err)
		}
	}
	for _, version := range []string{"2", "9223372036854775807", "18446744073709551615", "-1", "", "0x0102"} {
		_, err := r.Schema(r.ctx, version)
		r.wantError(err, log.ErrNotFound, "no such schema")
	}
	_, err = r.broker.Admin(r.ctx, http.MethodDelete, "schemas/public/default/"+r.cfg.Topic+"/schema?force=true", nil)
	r.must(err)
	_, err = r.Schema(r.ctx, "0")
	r.wantError(err, log.ErrNotFound, "no such schema")
	r.must(r.Close())
	_, err = r.Schema(r.ctx, "0")
	r.wantError(err, log.ErrClosed, "")
}

// The Go client's typed producer leaves the version out unless it batches.
func TestPulsarSchemaIsNeverGuessed(t *testing.T) {
	t.Parallel()
	text := newReadTopic(t, sharedPulsar(t), 1, false)
	text.sendTyped(text.typed("json", userSchemaV0, false), keyed("a", userV0{1, "Ann"}))
	text.wantVersions("a@")
	wantDecoded(text.ctx, t, text.decoded(""), typedUsers[0])

	r := newReadTopic(t, sharedPulsar(t), 1, false)
	r.sendTyped(r.typed("avro", userSchemaV0, false), keyed("a", userV0{1, "Ann"}))
	r.wantVersions("a@")
	view := r.decoded("")
	_, _, err := view.Get("a")
	if _, ok := errors.AsType[*table.KeyError](err); !ok {
		t.Errorf("an Avro value without a version gives %v", err)
	}
	if n := view.Status().Unreadable; n != 1 {
		t.Errorf("%d rows count as unreadable, want 1", n)
	}

	// The remedy in docs/pulsar.md.
	mapping := r.ownSchemas()
	decode := mapping.Map
	mapping.Map = func(ctx context.Context, record log.Record) (table.Mapped, error) {
		if record.Schema == "" {
			record.Schema = "0"
		}
		return decode(ctx, record)
	}
	wantDecoded(r.ctx, t, openDecoded(r.ctx, t, r.Log, table.Options{Mapping: mapping}), typedUsers[0])
}

func TestPulsarSchemaOfARecreatedTopic(t *testing.T) {
	t.Parallel()
	r := newReadTopic(t, sharedPulsar(t), 1, false)
	opts := table.Options{Dir: t.TempDir(), Mapping: r.ownSchemas()}
	producer := r.typed("avro", userSchemaV0, true)
	r.sendTyped(producer, keyed("a", userV0{1, "Ann"}))
	producer.Close()
	view := openDecoded(r.ctx, t, r.Log, opts)
	wantDecoded(r.ctx, t, view, typedUsers[0])
	r.must(view.Close())

	r.admin(http.MethodDelete, "/partitions?force=true", "")
	r.must(pulsar.Create(r.ctx, r.full, log.CreateOptions{}))
	// The old schema would read this value without an error.
	type town struct {
		Zip  int    `avro:"zip"`
		Town string `avro:"town"`
	}
	definition := strings.NewReplacer(`"age"`, `"zip"`, `:"name"`, `:"town"`).Replace(userSchemaV0)
	r.sendTyped(r.typed("avro", definition, true), keyed("t", town{7, "Ulm"}))
	r.wantVersions("t@0.1")
	wantDecoded(r.ctx, t, openDecoded(r.ctx, t, r.Log, opts), `t={"town":"Ulm","zip":7}`)
}

func TestPulsarSchemasInTheCLI(t *testing.T) {
	t.Parallel()
	p := sharedPulsar(t)
	r := newReadTopic(t, p, 1, false)
	r.writeUsers("avro")
	tabled := cliAt(t, p.URL()).withState(t.TempDir())
	for range 2 { // cold, then warm
		for _, row := range typedUsers {
			key, value, _ := strings.Cut(row, "=")
			tabled.prints(value+"\n", "get", r.cfg.Topic, key, "--format", "registry")
		}
		tabled.run(1, "get", r.cfg.Topic, "c", "--format", "registry")
		r.compact()
	}
}

func (s securedPulsar) testSchemas(t *testing.T) {
	superuser := s.Token(broker.PulsarSuperuser, 0)
	s.topic = fmt.Sprint("typed-", topics.Add(1))
	r := &readTopic{t: t, ctx: patientContext(t), cfg: s.config(s.Token("reader", 0))}
	r.must(pulsar.Create(r.ctx, s.config(superuser), log.CreateOptions{}))
	c, err := client.NewClient(client.ClientOptions{
		URL: s.TLSURL(), TLSConfig: r.cfg.TLS, Authentication: client.NewAuthenticationToken(superuser),
		Logger: clientlog.DefaultNopLogger(), MetricsRegisterer: prometheus.NewRegistry(),
	})
	r.must(err)
	defer c.Close()
	producer, err := c.CreateProducer(client.ProducerOptions{Topic: s.topic, Schema: client.NewAvroSchema(userSchemaV0, nil)})
	r.must(err)
	r.sendTyped(producer, keyed("a", userV0{1, "Ann"}))

	r.cfg.AdminURL = ""
	r.Log = r.open(r.cfg)
	wantDecoded(r.ctx, t, r.decoded(""), typedUsers[0])
}
