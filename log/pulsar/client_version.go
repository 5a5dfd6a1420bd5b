package pulsar

import (
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
)

const clientModule = "github.com/apache/pulsar-client-go"

// knownClients are the versions whose source has been checked, as
// docs/pulsar-reading.md describes. The first is the one in go.mod. With
// another, a delete that the client drops could go unseen.
var knownClients = []string{"v0.20.0", "v0.21.0"}

var checkLinkedClient = sync.OnceValue(func() error {
	build, ok := debug.ReadBuildInfo()
	if !ok {
		return nil
	}
	return checkClient(build.Deps)
})

// checkClient passes a fork or a directory, which is its user's own choice, and
// a build that does not list its modules.
func checkClient(modules []*debug.Module) error {
	for _, m := range modules {
		if m.Replace != nil {
			m = m.Replace
		}
		if m.Path == clientModule && !slices.Contains(knownClients, m.Version) {
			return fmt.Errorf("this program is built with pulsar-client-go %s, which this version of tabled is not known to read correctly with; "+
				"upgrade tabled, or run: go mod edit -replace %s=%[2]s@%s", m.Version, clientModule, knownClients[len(knownClients)-1])
		}
	}
	return nil
}
