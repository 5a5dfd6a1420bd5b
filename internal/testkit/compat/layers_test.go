package compat

import (
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

// layers are the folders of docs/architecture.md. A package imports only from its own
// line and those below it.
var layers = [][]string{
	{"cmd/tabled"},
	{"internal/app"},
	{"statestore", "lease", "metrics", "snapshot", "format"},
	{"table"},
	{"internal/engine"},
	{"log/embedded", "log/kafka", "log/pulsar", "log/memory"},
	{"compactor"},
	{"internal/logio"},
	{"log"},
}

// testSupport may import any layer, and no layer may import it.
var testSupport = []string{"internal/testkit", "statestore/providertest"}

// importers names the only packages that may import each of these. Since they
// hold for every package, they also decide what a user's program links.
var importers = map[string][]string{
	"./log/embedded":                     {"internal/app/backend", "examples", "log/embedded", "log/memory"},
	"./log/kafka":                        {"internal/app/backend", "examples", "log/kafka"},
	"./log/pulsar":                       {"internal/app/backend", "examples", "log/pulsar"},
	"./log/memory":                       {"examples"},
	"./format":                           {"internal/app/shape", "examples", "format"},
	"./integration":                      nil,
	"github.com/cockroachdb/pebble":      {"internal/engine/store"},
	"github.com/segmentio/kafka-go":      {"log/kafka"},
	"github.com/twmb/franz-go/pkg/kmsg":  {"log/kafka"},
	"github.com/apache/pulsar-client-go": {"log/pulsar"},
	"github.com/twmb/franz-go/pkg/sr":    {"format/registry"},
	"github.com/hamba/avro":              {"format/registry"},
	"github.com/bufbuild/protocompile":   {"format/registry"},
	"github.com/prometheus":              {"metrics/prom", "internal/app/daemon", "log/pulsar"}, // Pulsar's client needs a registry, or takes the global one
	"go.opentelemetry.io":                {"metrics/otel"},
	"github.com/minio/minio-go":          {"snapshot/s3"},
	"./snapshot":                         {"internal/app/backend", "examples"},
	"github.com/aws/aws-sdk-go-v2":       {"format/registry/glue", "log/kafka/msk", "internal/app/backend", "internal/app/shape"},
	"./format/registry/glue":             {"internal/app/shape"},
	"./log/kafka/msk":                    {"internal/app/backend"},
	"testing":                            testSupport,
}

var replaceDirective = regexp.MustCompile(`(?m)^\s*replace\b`)

// layerOf returns -1 for a package that is in none.
func layerOf(dir string) int {
	if under(dir, testSupport...) {
		return -1
	}
	return slices.IndexFunc(layers, func(layer []string) bool { return under(dir, layer...) })
}

func violations(t *testing.T, fsys fs.FS) (found []string) {
	t.Helper()
	report := func(format string, args ...any) { found = append(found, fmt.Sprintf(format, args...)) }
	goMod, err := fs.ReadFile(fsys, "go.mod")
	must(t, err)
	if replaceDirective.Match(goMod) {
		report("go.mod has a replace, which go install refuses")
	}
	for dir, s := range readSources(t, fsys) {
		if s.doc == "" || s.name != "main" && !strings.HasPrefix(s.doc, "Package "+s.name+" ") {
			report("%s has no doc comment", dir)
		}
		if under(dir, "integration") || under(dir, testSupport...) {
			continue
		}
		if layerOf(dir) < 0 && !under(dir, "examples") {
			report("%s is in no layer", dir)
		}
		for _, imported := range s.imports {
			if why := forbidden(dir, imported); why != "" {
				report("%s imports %s, %s", dir, imported, why)
			}
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// forbidden returns why a package may not have an import, or "".
func forbidden(dir, imported string) string {
	for root, allowed := range importers {
		if under(imported, root) && !under(dir, allowed...) {
			return fmt.Sprint("which is only for ", allowed)
		}
	}
	first, _, _ := strings.Cut(imported, "/")
	target, ours := strings.CutPrefix(imported, "./")
	switch {
	case dir == "log" && strings.Contains(first, "."):
		return "which is not the standard library"
	case ours && under(dir, "examples") && strings.Contains(imported, "/internal/"):
		return "which users cannot"
	case ours && layerOf(dir) >= 0 && layerOf(target) < layerOf(dir):
		return "which is not below it"
	}
	return ""
}

func TestLayers(t *testing.T) {
	for _, violation := range violations(t, repository()) {
		t.Error(violation)
	}
	sources := readSources(t, repository())
	for _, dir := range append(slices.Concat(layers...), testSupport...) {
		if !slices.ContainsFunc(slices.Collect(maps.Keys(sources)), func(found string) bool { return under(found, dir) }) {
			t.Errorf("%s is placed, and does not exist", dir)
		}
	}
	// A rule for a path that has moved would guard nothing.
	for root, allowed := range importers {
		used := slices.ContainsFunc(slices.Collect(maps.Values(sources)), func(s *source) bool {
			return slices.ContainsFunc(s.imports, func(imported string) bool { return under(imported, root) })
		})
		if !used && allowed != nil && !strings.HasPrefix(root, "./") {
			t.Errorf("%s has a rule, and nothing imports it", root)
		}
	}
}

func TestLayersCatchPlantedViolations(t *testing.T) {
	importing := func(imported string) string {
		return fmt.Sprintf("// Package p is planted.\npackage p\nimport _ %q\n", imported)
	}
	for _, c := range []struct{ file, text, want string }{
		{"table/x.go", importing(module + "log"), ""},
		{"table/x_test.go", importing(module + "log/kafka"), ""},
		{"table/x.go", importing(module + "statestore"), "not below it"},
		{"internal/engine/store/x.go", importing(module + "table"), "not below it"},
		{"table/x.go", importing(module + "internal/testkit/logtest"), "not below it"},
		{"table/x_windows.go", importing("github.com/cockroachdb/pebble/v2/vfs"), "only for [internal/engine/store]"},
		{"statestore/x.go", importing(module + "log/embedded"), "only for [internal/app"},
		{"internal/app/doctor/x.go", importing(module + "format/debezium"), "only for [internal/app"},
		{"log/kafka/x.go", importing("github.com/apache/pulsar-client-go/pulsar"), "only for [log/pulsar]"},
		{"internal/logio/batch/x.go", importing("github.com/segmentio/kafka-go"), "only for [log/kafka]"},
		{"log/memory/x.go", importing("testing"), "only for [internal/testkit"},
		{"log/x.go", importing("golang.org/x/sync/errgroup"), "not the standard library"},
		{"examples/e/x.go", importing(module + "internal/engine/cell"), "users cannot"},
		{"internal/fresh/x.go", importing("fmt"), "in no layer"},
		{"table/x.go", "package p\n", "no doc comment"},
		{"go.mod", "module m\nreplace a => ../a\n", "has a replace"},
	} {
		fsys := fstest.MapFS{"go.mod": {Data: []byte("module m\n")}}
		fsys[c.file] = &fstest.MapFile{Data: []byte(c.text)}
		if got := strings.Join(violations(t, fsys), "\n"); !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s with\n%sgives %q, want %q", c.file, c.text, got, c.want)
		}
	}
}
