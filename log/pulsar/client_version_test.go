package pulsar

import (
	"os"
	"runtime/debug"
	"strings"
	"testing"
)

func TestUnknownClientIsRefused(t *testing.T) {
	client := func(version string, replace *debug.Module) *debug.Module {
		return &debug.Module{Path: clientModule, Version: version, Replace: replace}
	}
	for name, test := range map[string]struct {
		module  *debug.Module
		refused bool
	}{
		"ours":            {client("v0.20.0", nil), false},
		"newer and known": {client("v0.21.0", nil), false},
		"newer":           {client("v0.22.0", nil), true},
		"a commit":        {client("v0.21.1-0.20260723000000-0123456789ab", nil), true},
		"pinned":          {client("v0.22.0", client("v0.21.0", nil)), false},
		"pinned too old":  {client("v0.20.0", client("v0.19.0", nil)), true},
		"a directory":     {client("v0.22.0", &debug.Module{Path: "../client", Version: "(devel)"}), false},
	} {
		err := checkClient([]*debug.Module{{Path: "golang.org/x/sync", Version: "v0.1.0"}, test.module})
		if refused := err != nil; refused != test.refused {
			t.Errorf("%s: got %v", name, err)
		} else if cure := "-replace " + clientModule + "=" + clientModule + "@v0.21.0"; refused && !strings.HasSuffix(err.Error(), cure) {
			t.Errorf("%s: %q does not end in the cure", name, err)
		}
	}
}

// A test's binary does not list its modules, so no other test would notice.
func TestOurClientIsKnown(t *testing.T) {
	mod, err := os.ReadFile("../../go.mod")
	if err != nil || !strings.Contains(string(mod), "\t"+clientModule+" "+knownClients[0]+"\n") {
		t.Errorf("go.mod does not require the client at %s (error %v); docs/pulsar-reading.md says how to upgrade it", knownClients[0], err)
	}
}
