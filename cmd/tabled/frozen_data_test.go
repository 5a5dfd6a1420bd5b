package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tabled/tabled/internal/testkit/compat"
	"github.com/tabled/tabled/log"
)

// Each of these reads leaves a view behind.
var frozenReads = []string{
	"tables",
	"scan users",
	"lookup users city Oslo --index city=city",
	"scan users --subset 1",
	"scan orders --format debezium",
	"state get job --scope local",
	"state get job --scope cluster",
}

// runIn runs a command on a data directory, and returns what it printed.
func runIn(t *testing.T, dir, line string, wantStatus int) string {
	t.Helper()
	out, err := os.Create(filepath.Join(t.TempDir(), "output"))
	if err != nil {
		t.Fatal(err)
	}
	defer out.Close()
	status := run(t.Context(), &app{stdin: os.Stdin, stdout: out, stderr: out}, append(strings.Fields(line), "--log", dir))
	text, err := os.ReadFile(out.Name())
	if status != wantStatus || err != nil {
		t.Fatalf("tabled %s exits with %d, want %d: %s (%v)", line, status, wantStatus, text, err)
	}
	return string(text)
}

func frozenData(t *testing.T) string {
	return compat.Dir(t, "data-1", func(dir string) {
		for _, line := range append([]string{
			"create users --partitions 2",
			`put users a {"city":"Oslo"}`, `put users b {"city":"Lima"}`, `put users c {"city":"Oslo"}`, `put users d {"city":"Oslo"}`,
			"delete users c",
			`put orders {"id":7} {"before":null,"after":{"id":7,"item":"tea"},"source":{"connector":"postgresql"},"op":"c","ts_ms":1}`,
			`state set job {"cursor":"17"} --scope local`,
			`state set job {"leader":"a"} --scope cluster`,
		}, frozenReads...) {
			runIn(t, dir, line, exitOK)
		}
	})
}

// generations lists every view's. A view that is loaded again gets another.
func generations(t *testing.T, dir string) (found []string) {
	for depth := range 6 {
		matches, err := filepath.Glob(dir + strings.Repeat("/*", depth) + "/generation-*")
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range matches {
			found = append(found, filepath.ToSlash(strings.TrimPrefix(match, dir)))
		}
	}
	return found
}

func TestFrozenDataDirectory(t *testing.T) {
	dir := frozenData(t)
	var text strings.Builder
	for _, line := range frozenReads {
		fmt.Fprintf(&text, "$ tabled %s\n%s", line, runIn(t, dir, line, exitOK))
	}
	views := strings.Join(generations(t, dir), "\n")
	// The Debezium format now reads keys otherwise, so that view alone must load again.
	const formatted = "/views/@shapes/orders/d7b6119aa9c920a4/generation-"
	if !strings.Contains(views, formatted+"2") {
		t.Errorf("the Debezium view was not loaded again; there are\n%s", views)
	}
	views = strings.Replace(views, formatted+"2", formatted+"1", 1)
	if before := strings.Join(generations(t, frozenData(t)), "\n"); views != before {
		t.Errorf("views were loaded again; there were\n%s\nand there are\n%s", before, views)
	}
	compat.Expect(t, "data-1.txt", text.String()+"\nviews:\n"+views+"\n")
}

func TestFrozenNewerViewsAreNeitherUsedNorEvicted(t *testing.T) {
	dir := frozenData(t)
	shaped, _ := filepath.Glob(filepath.Join(dir, "views", "@shapes", "users", "*"))
	if len(shaped) != 2 {
		t.Fatalf("the views with a shape are %q", shaped)
	}
	for _, view := range shaped {
		compat.Replace(t, filepath.Join(view, "CURRENT"), "format 1", "format 3")
	}
	compat.Untouched(t, shaped[0], func() {
		compat.Untouched(t, shaped[1], func() {
			if said := runIn(t, dir, "scan users --subset 1", exitError); !strings.Contains(said, log.ErrFormat.Error()) {
				t.Errorf("the command says %q", said)
			}
			for n := range 4 {
				runIn(t, dir, fmt.Sprintf("count users --index other%d=city", n), exitOK)
			}
		})
	})
}
