package integration

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestOneBackendLinksNothingOfAnother(t *testing.T) {
	// What belongs to each broker: our backend, and its client.
	owned := map[string][]string{
		"log/kafka":  {ourModule + "log/kafka", "github.com/segmentio/kafka-go"},
		"log/pulsar": {ourModule + "log/pulsar", "github.com/apache/pulsar-client-go"},
	}
	for _, backend := range []string{"log/embedded", "log/kafka", "log/pulsar"} {
		links := linkedBy(t, "table", backend)
		for owner, prefixes := range owned {
			for _, prefix := range prefixes {
				// Finding a backend's own packages shows that the prefixes are right.
				if found, want := links(prefix), owner == backend; found != want {
					t.Errorf("a program with table and %s links %s: %t, want %t", backend, prefix, found, want)
				}
			}
		}
	}
}

func TestAKafkaViewLinksNoOptionalLibrary(t *testing.T) {
	view := linkedBy(t, "table", "log/kafka")
	// Each library, with a package of ours that links it, which shows that its prefix is right.
	for library, user := range map[string]string{
		"github.com/apache/pulsar-client-go": "log/pulsar",
		"github.com/aws/":                    "log/kafka/msk",
		"github.com/minio/minio-go":          "snapshot/s3",
		"go.opentelemetry.io/":               "metrics/otel",
		ourModule + "metrics":                "metrics/prom",
	} {
		if view(library) {
			t.Errorf("a program that only opens a Kafka view links %s", library)
		}
		if !linkedBy(t, user)(library) {
			t.Errorf("%s does not link %s, so its absence proves nothing", user, library)
		}
	}
}

// Pebble's own API has Prometheus's types, so every view links that client. Nothing else may add to it.
func TestAKafkaViewLinksPrometheusOnlyThroughPebble(t *testing.T) {
	const prometheus = "github.com/prometheus/"
	byPebble := false
	for line := range strings.Lines(listDeps(t, `{{.ImportPath}} {{join .Imports " "}}`, "table", "log/kafka")) {
		importer, imports, _ := strings.Cut(line, " ")
		switch {
		case !strings.Contains(imports, prometheus) || strings.HasPrefix(importer, prometheus):
		case strings.HasPrefix(importer, "github.com/cockroachdb/pebble/"):
			byPebble = true
		default:
			t.Errorf("%s imports Prometheus's client", importer)
		}
	}
	if !byPebble {
		t.Error("Pebble does not import Prometheus's client; forbid it outright, and correct docs/install.md")
	}
}

const ourModule = "github.com/tabled/tabled/"

// listDeps prints, in a format of go list, each package that some of ours link.
func listDeps(t *testing.T, format string, packages ...string) string {
	t.Helper()
	args := []string{"list", "-deps", "-f", format}
	for _, name := range packages {
		args = append(args, ourModule+name)
	}
	list := exec.CommandContext(t.Context(), "go", args...)
	list.Dir, list.Stderr = "..", t.Output()
	output, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	return string(output)
}

// linkedBy returns whether a program that imports some of our packages links any with a prefix.
func linkedBy(t *testing.T, packages ...string) func(prefix string) bool {
	t.Helper()
	linked := strings.Fields(listDeps(t, "{{.ImportPath}}", packages...))
	return func(prefix string) bool {
		return slices.ContainsFunc(linked, func(path string) bool { return strings.HasPrefix(path, prefix) })
	}
}
