package integration

import (
	"context"
	_ "embed"
	"encoding/hex"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tabled/tabled/format/registry"
	"github.com/tabled/tabled/format/registry/glue"
	"github.com/tabled/tabled/format/typedkey"
	"github.com/tabled/tabled/integration/internal/broker"
	"github.com/tabled/tabled/integration/internal/jvm"
	"github.com/tabled/tabled/internal/testkit/sampletest"
	"github.com/tabled/tabled/log"
)

var (
	//go:embed testdata/OtherSerializers.java
	otherSerializersSource string
	//go:embed testdata/KeyValueProducer.java
	keyValueProducerSource string
)

// orFail returns a function that gives a call's value, once it has the test to fail.
func orFail[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if exit, ok := err.(*exec.ExitError); ok { //nolint:errorlint // Output returns it bare.
			t.Fatalf("%v\n%s", err, exit.Stderr)
		} else if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// startApicurio returns the address of a real registry, which keeps its schemas in memory.
func startApicurio(ctx context.Context, t *testing.T) string {
	t.Helper()
	classPath := orFail(jvm.FetchApplication(ctx, "apicurio", "io.apicurio:apicurio-registry-app:2.3.1.Final:tar.gz:all"))(t)
	address := orFail(broker.FreeAddress())(t)
	host, port, _ := net.SplitHostPort(address)
	flags := append([]string{"-Dquarkus.http.host=" + host, "-Dquarkus.http.port=" + port}, jvm.Quick...)
	server := orFail(classPath.Serve(ctx, filepath.Join(t.TempDir(), "log"), flags, "io.quarkus.runner.GeneratedMain"))(t)
	t.Cleanup(server.Kill)
	orFail(0, server.Await(ctx, func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	}))(t)
	return "http://" + address
}

func TestRealRegistry(t *testing.T) {
	t.Parallel()
	need(t, jvm.Installed())
	ctx := t.Context()
	url := startApicurio(ctx, t)
	t.Run("the makers' serializers are read", func(t *testing.T) { readOtherSerializers(ctx, t, url) })
	t.Run("Confluent's deserializers read put", func(t *testing.T) { putForConfluent(ctx, t, url+"/apis/ccompat/v6") })
}

func readOtherSerializers(ctx context.Context, t *testing.T, url string) {
	const schema = `{"type":"record","name":"Row","fields":[{"name":"name","type":"string"}]}`
	mock := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `{"DataFormat":"AVRO","SchemaDefinition":%q}`, schema)
	}))
	defer mock.Close()
	classPath := orFail(jvm.Fetch(ctx, jvm.Artifacts{Name: "serializers", Jars: []string{
		"io.apicurio:apicurio-registry-serdes-avro-serde:2.6.13.Final", "io.apicurio:apicurio-registry-serdes-protobuf-serde:2.6.13.Final",
		"software.amazon.glue:schema-registry-serde:1.1.25",
	}}))(t)
	classPath = orFail(classPath.Compile(ctx, "OtherSerializers", otherSerializersSource))(t)
	java := classPath.Command(ctx, append([]string{"-Daws.disableEc2Metadata=true"}, jvm.Quick...), "OtherSerializers", url+"/apis/registry/v2", mock.URL)
	schemas := orFail(glue.New(aws.Config{Region: "eu-west-1", BaseEndpoint: &mock.URL, Credentials: credentials.NewStaticCredentialsProvider("id", "secret", "")}))(t)

	keys, records := map[string]string{"int32": "-7", "int64": "9007199254740993", "double": "1.5", "uuid": "00000000-0000-0001-0000-000000000002"}, 0
	for line := range strings.Lines(string(orFail(java.Output())(t))) {
		fields := strings.Fields(line)
		if len(fields) < 3 || fields[0] != "record" {
			continue
		}
		records++
		name, r := fields[1], log.Record{Value: orFail(hex.DecodeString(fields[2]))(t)}
		for _, header := range fields[3:] {
			key, value, _ := strings.Cut(header, "=")
			r.Headers = append(r.Headers, log.Header{Key: key, Value: orFail(hex.DecodeString(value))(t)})
		}
		if text, isKey := keys[name]; isKey {
			if got := orFail(orFail(typedkey.ParseFormat(name))(t).Key(text))(t); got != string(r.Value) {
				t.Errorf("the %s key %s is %x, and Java's %x", name, text, got, r.Value)
			}
			continue
		}
		want, configs := `{"name":"Ann"}`, []registry.Config{{URL: url + "/apis/registry/v2"}, {URL: url + "/apis/ccompat/v6"}}
		if strings.HasPrefix(name, "glue") {
			configs = []registry.Config{{Glue: schemas}}
		} else if strings.Contains(name, "protobuf") {
			want = `{"file_name":"Ann"}`
		}
		for _, cfg := range configs {
			decoder := orFail(registry.Open(cfg))(t)
			if got, _, err := decoder.Value(ctx, r); string(got) != want || decoder.Close() != nil {
				t.Errorf("%s from %q: %s, %v\n%s", name, cfg.URL, got, err, line)
			}
		}
	}
	if records != 11 {
		t.Errorf("got %d records", records)
	}
}

// confluentPython returns a command that has Confluent's Python client, which it installs once.
func confluentPython(ctx context.Context, t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	need(t, exec.CommandContext(ctx, "python3", "-m", "pip", "--version").Run())
	dir := orFail(jvm.Cached(ctx, "confluent-python", "2.16.1", func(dir string) error {
		return exec.CommandContext(ctx, "python3", "-m", "pip", "install", "--quiet", "--no-compile", "--target", dir, "confluent-kafka[avro,json,protobuf,schemaregistry]==2.16.1").Run()
	}))(t)
	cmd := exec.CommandContext(ctx, "python3", args...)
	cmd.Env = append(os.Environ(), "PYTHONPATH="+dir, "PYTHONUTF8=1")
	return cmd
}

func putForConfluent(ctx context.Context, t *testing.T, url string) {
	k := sharedKafka(t)
	tabled := kafkaCLI(t, k.Brokers()...)
	const message = `syntax = "proto3"; message Other {} message SourceContext { string file_name = 1; }`
	var records, want strings.Builder
	for _, c := range []struct{ kind, keySchema, schema, value, want string }{
		{
			"avro", `{"type":"record","name":"Key","fields":[{"name":"id","type":"long"}]}`,
			`{"type":"record","name":"Order","fields":[{"name":"to","type":["null","string"]},{"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}},` +
				`{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"n","type":"long","default":3}]}`,
			`{"to":"Köln","price":-12.5,"at":"2024-02-29T12:00:01Z"}`, `[{"id":42},{"to":"Köln","price":"-12.50","at":"2024-02-29 12:00:01+00:00","n":3}]`,
		},
		{"json", `{"type":"object","properties":{"id":{"type":"integer"}}}`, `{"type":"object","properties":{"n":{"type":"integer"}},"required":["n"]}`, `{"n":9007199254740993}`, `[{"id":42},{"n":9007199254740993}]`},
		{"protobuf", `syntax = "proto3"; message SourceContext { string file_name = 1; }`, message, `{"file_name":"Köln"}`, `[{"file_name":"42"},{"file_name":"Köln"}]`},
	} {
		topic, dir := topicName(t), t.TempDir()
		keyFile, valueFile := filepath.Join(dir, "key"), filepath.Join(dir, "value")
		orFail(0, os.WriteFile(keyFile, []byte(c.keySchema), 0o600))(t)
		orFail(0, os.WriteFile(valueFile, []byte(c.schema), 0o600))(t)
		tabled.run(0, "create", topic)
		tabled.write("put", topic, "42", c.value, "--format", "registry", "--registry", url, "--proto-message", "SourceContext", "--register-schema", valueFile, "--register-key-schema", keyFile)
		tabled.fails([]string{"wire format", "--any-encoding"}, "put", topic, "42", c.value)

		consumer := orFail(kgo.NewClient(kgo.SeedBrokers(k.Brokers()...), kgo.ConsumeTopics(topic)))(t)
		for _, r := range consumer.PollFetches(patientContext(t)).Records() {
			fmt.Fprintf(&records, "%s %x %x\n", c.kind, r.Key, r.Value)
		}
		consumer.Close()
		fmt.Fprintln(&want, c.want)
	}
	python := confluentPython(ctx, t, "testdata/deserialize.py", url)
	python.Stdin = strings.NewReader(records.String())
	if got := orFail(python.Output())(t); string(got) != want.String() {
		t.Errorf("Confluent's deserializers read\n%s\nwant\n%s", got, &want)
	}
}

func TestKeylessTopicIsNoTable(t *testing.T) {
	t.Parallel()
	k, topic := sharedKafka(t), topicName(t)
	tabled := kafkaCLI(t, k.Brokers()...)
	tabled.run(0, "create", topic, "--set", "cleanup.policy=delete")
	producer := orFail(kgo.NewClient(kgo.SeedBrokers(k.Brokers()...), kgo.DefaultProduceTopic(topic)))(t)
	defer producer.Close()
	for line := range strings.Lines(string(orFail(os.ReadFile(sampletest.Path(t, "cases/keyless-topic-reads-empty/values.jsonl")))(t))) {
		orFail(0, producer.ProduceSync(t.Context(), kgo.StringRecord(line)).FirstErr())(t)
	}
	tabled.fails([]string{"none of the 3 records", "--format debezium --key-columns"}, "get", topic, "1")
	tabled.prints(`{"id":1,"name":"Ann"}`+"\n", "get", topic, "1", "--format", "debezium", "--key-columns", "id")
	tabled.write("put", topic, "a", "1")
	if _, said := tabled.run(1, "get", topic, "1"); !strings.Contains(said, "records with no key: 3") {
		t.Errorf("a miss says %q", said)
	}
}

func TestDebeziumOnPulsar(t *testing.T) {
	t.Parallel()
	p, prefix := sharedPulsar(t), topicName(t)
	classPath := orFail(p.ClassPath().Compile(t.Context(), "KeyValueProducer", keyValueProducerSource))(t)
	orFail(classPath.Command(t.Context(), jvm.Quick, "KeyValueProducer", p.URL(), prefix).Output())(t)
	tabled := pulsarCLI(t, p)
	for _, layout := range []string{"SEPARATED", "INLINE"} {
		for _, encoding := range []string{"avro", "json", "bytes", "none"} {
			topic := prefix + "-" + layout + "-" + encoding
			tabled.prints(`{"key":"42","value":"{\"id\":42,\"name\":\"Ann\"}"}`+"\n", "scan", topic, "--format", "debezium")
			if said, _ := tabled.run(0, "doctor", topic); !strings.Contains(said, "scan "+topic+" --format debezium\n") {
				t.Errorf("doctor says %s", said)
			}
		}
		tabled.prints("2\n", "count", prefix+"-"+layout+"-avro", "--format", "registry")
	}

	// What the errors advise gives the rows.
	bare, plain := prefix+"-INLINE-none", prefix+"-plain"
	tabled.fails([]string{"give --format debezium"}, "get", bare, "eyJpZCI6NDJ9", "--format", "registry")
	tabled.prints(`{"id":42,"name":"Ann"}`+"\n", "get", bare, "42", "--format", "debezium")
	tabled.run(0, "create", plain)
	tabled.write("put", plain, "42", "Ann")
	tabled.fails([]string{"names no version", "--format none"}, "get", plain, "42", "--format", "registry")
	tabled.prints("Ann\n", "get", plain, "42", "--format", "none")
}
