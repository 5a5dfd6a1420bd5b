package integration

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tabled/tabled/integration/internal/product"
)

// The built command stands in for `go run`, and a free port for the default one.
func TestTheReadmesShellSteps(t *testing.T) {
	t.Parallel()
	const goRun, defaultURL = "go run ./cmd/tabled", "http://127.0.0.1:7070"
	readme, err := os.ReadFile(filepath.Join("..", "README.md"))
	if err != nil {
		t.Fatal(err)
	}
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)\n.*?```console\n\\$ (.*?)\n```").FindStringSubmatch(string(readme))
	if blocks == nil {
		t.Fatal("the README has no commands")
	}
	first, _, _ := strings.Cut(blocks[1], "#")
	args, ok := strings.CutPrefix(first, goRun)
	if !ok {
		t.Fatalf("the first command is %q", first)
	}
	d := launchDaemon(t, []string{"TABLED_LISTEN=127.0.0.1:0"}, strings.Fields(args)...)

	local := strings.NewReplacer(goRun, `"$0"`, defaultURL, d.url)
	for step := range strings.SplitSeq(blocks[2], "\n$ ") {
		line, want, _ := strings.Cut(step, "\n")
		cmd := product.Command(t.Context(), "sh", "-c", local.Replace(line), tabledBinary(t))
		cmd.Dir, cmd.Env = d.dir, append(cmd.Env, "no_proxy=127.0.0.1")
		if got, err := cmd.CombinedOutput(); err != nil || strings.TrimSuffix(string(got), "\n") != want {
			t.Errorf("$ %s\ngave %q and %v, want %q", line, got, err, want)
		}
	}
}
