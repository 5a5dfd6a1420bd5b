package integration

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestOneBackendLinksNothingOfAnother(t *testing.T) {
	const module = "github.com/tabled/tabled/"
	// What belongs to each broker: our backend, and its client.
	owned := map[string][]string{
		"log/kafka":  {module + "log/kafka", "github.com/segmentio/kafka-go"},
		"log/pulsar": {module + "log/pulsar", "github.com/apache/pulsar-client-go"},
	}
	for _, backend := range []string{"log/embedded", "log/kafka", "log/pulsar"} {
		list := exec.CommandContext(t.Context(), "go", "list", "-deps", module+"table", module+backend)
		list.Dir, list.Stderr = "..", t.Output()
		output, err := list.Output()
		if err != nil {
			t.Fatal(err)
		}
		linked := strings.Fields(string(output))
		for owner, prefixes := range owned {
			for _, prefix := range prefixes {
				// Finding a backend's own packages shows that the prefixes are right.
				found := slices.ContainsFunc(linked, func(path string) bool { return strings.HasPrefix(path, prefix) })
				if want := owner == backend; found != want {
					t.Errorf("a program with table and %s links %s: %t, want %t", backend, prefix, found, want)
				}
			}
		}
	}
}
