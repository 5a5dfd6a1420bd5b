package registry_test

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"os"
	"os/exec"
	"path"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/tabled/tabled/format/registry"
	"github.com/tabled/tabled/internal/testkit/effort"
	"github.com/tabled/tabled/internal/testkit/sampletest"
	"github.com/tabled/tabled/log"
)

// vector is a record that Confluent's serializers wrote, in hex.
type vector struct {
	Name, Key, Hex, Want string
	Headers              [][2]string
}

func readVectors(t *testing.T, data []byte, count int) (vectors []vector) {
	t.Helper()
	for line := range bytes.Lines(data) {
		var v vector
		if err := json.Unmarshal(line, &v); err != nil {
			t.Fatal(err)
		}
		vectors = append(vectors, v)
	}
	if len(vectors) != count {
		t.Fatalf("got %d records, want %d", len(vectors), count)
	}
	return vectors
}

func (v vector) record() log.Record {
	r := log.Record{Key: must(hex.DecodeString(v.Key)), Value: must(hex.DecodeString(v.Hex))}
	for _, h := range v.Headers {
		r.Headers = append(r.Headers, log.Header{Key: h[0], Value: must(hex.DecodeString(h[1]))})
	}
	return r
}

func TestSamples(t *testing.T) {
	var schemas []sr.SubjectSchema
	if err := json.Unmarshal(must(os.ReadFile(sampletest.Path(t, "registry/schemas.json"))), &schemas); err != nil {
		t.Fatal(err)
	}
	s := newServer(t)
	for _, schema := range schemas {
		s.SeedSchema(schema.Subject, schema.Version, schema.ID, schema.Schema)
	}
	d := open(t, registry.Config{URL: s.url})
	for _, v := range readVectors(t, must(os.ReadFile(sampletest.Path(t, "registry/vectors.jsonl"))), 14) {
		want := `"" = {"id":42}`
		if path.Base(v.Name) == "proto-A-0" {
			want = `"" = {"id":0}`
		}
		t.Run(v.Name, func(t *testing.T) { wantRow(t, d, v.record(), want) })
	}
}

func TestConfluentSerializers(t *testing.T) {
	if !effort.Soak() {
		t.Skip("installs Confluent's Python client; set TABLED_SOAK=1")
	}
	packages := t.TempDir()
	pip := exec.CommandContext(t.Context(), "python3", "-m", "pip", "install", "--quiet", "--no-compile", "--target", packages,
		"confluent-kafka[avro,json,protobuf,schemaregistry]==2.16.1", "grpcio-tools")
	if out, err := pip.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	s := srfake.New()
	defer s.Close()
	var stderr strings.Builder
	python := exec.CommandContext(t.Context(), "python3", "testdata/serialize.py", s.URL(), t.TempDir())
	python.Stderr, python.Env = &stderr, append(os.Environ(), "PYTHONPATH="+packages)
	out, err := python.Output()
	if err != nil {
		t.Fatalf("%v\n%s", err, &stderr)
	}
	d := open(t, registry.Config{URL: s.URL()})
	for _, v := range readVectors(t, out, 10) {
		t.Run(v.Name, func(t *testing.T) { wantRow(t, d, v.record(), `"42" = `+v.Want) })
	}
}
