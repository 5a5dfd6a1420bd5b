package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tabled/tabled/integration/internal/product"
)

// manualPage is one Markdown file of the manual.
type manualPage struct {
	path string // from this directory
	text string
}

func readPage(t *testing.T, path string) manualPage {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return manualPage{path, string(text)}
}

// manual returns every page, the README first.
func manual(t *testing.T) (pages []manualPage) {
	t.Helper()
	docs, err := filepath.Glob("../docs/*.md")
	if err != nil || len(docs) == 0 {
		t.Fatalf("no pages in docs/: %v", err)
	}
	for _, path := range append([]string{"../README.md", "../CONTRIBUTING.md"}, docs...) {
		pages = append(pages, readPage(t, path))
	}
	return pages
}

var fence = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")

// blocks returns the fenced blocks in one language.
func (p manualPage) blocks(language string) (found []string) {
	for _, match := range fence.FindAllStringSubmatch(p.text, -1) {
		if match[1] == language {
			found = append(found, match[2])
		}
	}
	return found
}

func (p manualPage) prose() string { return fence.ReplaceAllString(p.text, "") }

const goRun = "go run ./cmd/tabled"

// shell runs a script in dir, with the built command as `tabled` and in place of `go run`.
func shell(t *testing.T, dir, script string) (string, error) {
	t.Helper()
	cmd := product.Command(t.Context(), "sh", "-ec", strings.ReplaceAll(script, goRun, "tabled"))
	path := filepath.Dir(tabledBinary(t)) + string(os.PathListSeparator) + os.Getenv("PATH")
	cmd.Dir, cmd.Env = dir, append(cmd.Env, "PATH="+path, "no_proxy=127.0.0.1")
	output, err := cmd.CombinedOutput()
	return string(output), err
}

// existingTopics has the script that makes what a page's reader is said to have.
var existingTopics = map[string]string{
	"../README.md": `tabled --log kafka://localhost:9092 create members --partitions 3
printf '%s\n' '42={"name":"Ada","city":"Bern"}' '7={"name":"Bob","city":"Oslo"}' | kcat -b localhost:9092 -P -K= -t members
`,
}

// Each page's console blocks run in one shell, beside the daemon of the README's
// first command. A free port stands in for the default one.
func TestManualsConsoleBlocks(t *testing.T) {
	t.Parallel()
	pages := manual(t)
	first, _, _ := strings.Cut(strings.Join(pages[0].blocks("sh"), ""), "#")
	serve, ok := strings.CutPrefix(first, goRun)
	if !ok || len(pages[0].blocks("console")) == 0 {
		t.Fatalf("the README lacks its commands, and starts with %q", first)
	}
	for _, p := range pages {
		transcript := strings.Join(p.blocks("console"), "")
		if transcript == "" || p.path == "../docs/debezium.md" || p.path == "../docs/redis.md" { // TestDebezium runs those
			continue
		}
		t.Run(filepath.Base(p.path), func(t *testing.T) {
			if strings.Contains(transcript, "| jq") {
				_, err := exec.LookPath("jq")
				need(t, err)
			}
			const afterStep = "<end of step>"
			script := existingTopics[p.path]
			var commands, wants []string
			for _, step := range strings.Split("\n"+strings.TrimSuffix(transcript, "\n"), "\n$ ")[1:] {
				command, want, _ := strings.Cut(step, "\n")
				commands, wants = append(commands, command), append(wants, want)
				script += command + "\nprintf '" + afterStep + "'\n"
			}
			d := launchDaemon(t, []string{"TABLED_LISTEN=127.0.0.1:0"}, strings.Fields(serve)...)
			output, err := shell(t, d.dir, withRealBrokers(t, strings.ReplaceAll(script, "http://127.0.0.1:7070", d.url)))
			if err != nil {
				t.Fatalf("%v, after\n%s", err, output)
			}
			for i, got := range strings.Split(output, afterStep)[:len(wants)] {
				if strings.TrimSuffix(got, "\n") != wants[i] {
					t.Errorf("$ %s\ngave %q, want %q", commands[i], got, wants[i])
				}
			}
		})
	}
}

// withRealBrokers puts the shared brokers in place of the default addresses. All
// pages share their topics, so each page needs table names of its own.
func withRealBrokers(t *testing.T, script string) string {
	t.Helper()
	if strings.Contains(script, "kcat ") {
		needKcat(t)
	}
	if strings.Contains(script, "localhost:9092") {
		script = strings.ReplaceAll(script, "localhost:9092", sharedKafka(t).Brokers()[0])
	}
	if strings.Contains(script, "pulsar://localhost:6650") {
		p := sharedPulsar(t)
		script = strings.NewReplacer("pulsar://localhost:6650", p.URL(), "http://localhost:8080", p.AdminURL()).Replace(script)
	}
	return script
}

// The commands of sh blocks name other people's brokers and files. With --help
// they reach none, and still fail for an unknown command, flag or flag value.
func TestManualsOtherCommandsParse(t *testing.T) {
	t.Parallel()
	command := regexp.MustCompile(`(?m)^(?:tabled|` + goRun + `) [^#\n]*`)
	target := regexp.MustCompile("(?m)(?:^|`)make ([a-z-]+)")
	makefile := readPage(t, "../Makefile").text
	parsed := 0
	for _, p := range manual(t) {
		scripts := strings.Join(p.blocks("sh"), "")
		for _, line := range command.FindAllString(scripts, -1) {
			parsed++
			if output, err := shell(t, t.TempDir(), line+" --help"); err != nil {
				t.Errorf("%s: %s: %v\n%s", p.path, line, err, output)
			}
		}
		for _, match := range target.FindAllStringSubmatch(scripts+p.prose(), -1) {
			if !strings.Contains(makefile, "\n"+match[1]+":") {
				t.Errorf("%s: the Makefile has no target %s", p.path, match[1])
			}
		}
	}
	if _, err := shell(t, t.TempDir(), "tabled get users 42 --no-such-flag --help"); err == nil || parsed == 0 {
		t.Errorf("this proves nothing: %d commands, and an unknown flag gives %v", parsed, err)
	}
}

// A Go block that is a whole program is built and run. It must print what the
// text block after it has, on its first run and on a second in the same directory.
func TestManualsPrograms(t *testing.T) {
	t.Parallel()
	programs := 0
	for _, p := range manual(t) {
		blocks := fence.FindAllStringSubmatch(p.text, -1)
		for i, block := range blocks {
			if block[1] != "go" || !strings.HasPrefix(block[2], "package main\n") {
				continue
			}
			programs++
			if i+1 == len(blocks) || blocks[i+1][1] != "text" {
				t.Fatalf("%s does not say what its program prints", p.path)
			}
			dir := t.TempDir()
			source := writeDaemonFile(t, filepath.Join(dir, "main.go"), block[2])
			build := exec.CommandContext(t.Context(), "go", "build", "-o", filepath.Join(dir, "program"), source)
			build.Dir = ".."
			if output, err := build.CombinedOutput(); err != nil {
				t.Fatalf("%s: %v\n%s", p.path, err, output)
			}
			for range 2 {
				if got, err := shell(t, dir, "./program"); err != nil || got != blocks[i+1][2] {
					t.Errorf("%s: the program gave %q and %v, want %q", p.path, got, err, blocks[i+1][2])
				}
			}
		}
	}
	if programs == 0 {
		t.Error("the manual has no program")
	}
}

func (p manualPage) anchors() (found []string) {
	dropped := regexp.MustCompile(`[^\w -]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(p.prose(), -1) {
		found = append(found, strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return found
}

// Links to other sites are not followed.
func TestManualsLinks(t *testing.T) {
	t.Parallel()
	link := regexp.MustCompile(`\]\(([^):]+)\)`)
	pages, index := manual(t), readPage(t, "../docs/README.md")
	for _, p := range pages {
		from, name := pages[0], strings.TrimPrefix(p.path, "../")
		if page, inDocs := strings.CutPrefix(name, "docs/"); inDocs && p != index {
			from, name = index, page
		}
		if p != pages[0] && !strings.Contains(from.text, "("+name+")") {
			t.Errorf("%s does not link to %s", from.path, name)
		}
		for _, match := range link.FindAllStringSubmatch(p.prose(), -1) {
			file, anchor, _ := strings.Cut(match[1], "#")
			path := p.path
			if file != "" {
				path = filepath.Join(filepath.Dir(p.path), file)
			}
			if _, err := os.Stat(path); err != nil {
				t.Errorf("%s: %v", p.path, err)
			} else if anchor != "" && !slices.Contains(readPage(t, path).anchors(), anchor) {
				t.Errorf("%s: %s has no heading #%s", p.path, path, anchor)
			}
		}
	}
}

// A name such as table.Open or View.Get must be in the recorded API, if what
// stands before its dot is one of our packages or types.
func TestManualsGoNames(t *testing.T) {
	t.Parallel()
	owners, names := map[string]bool{}, map[string]bool{}
	recorded := regexp.MustCompile(`(?m)^\S*?(\w+): ([A-Z]\w*)(\.\w+)? `)
	for _, match := range recorded.FindAllStringSubmatch(readPage(t, "../internal/testkit/compat/testdata/api.txt").text, -1) {
		pkg, name, member := match[1], match[2], match[3]
		owners[pkg], names[pkg+"."+name], names[name+member] = true, true, true
		owners[name] = owners[name] || member != ""
	}
	if !names["table.Open"] || !owners["View"] {
		t.Fatal("the record of the API was not understood")
	}
	dotted := regexp.MustCompile(`\w+(\.[A-Z]\w*)+`)
	for _, p := range manual(t) {
		for _, mention := range dotted.FindAllString(p.text, -1) {
			parts := strings.Split(mention, ".")
			for i, owner := range parts[:len(parts)-1] {
				if name := owner + "." + parts[i+1]; owners[owner] && !names[name] {
					t.Errorf("%s: the API has no %s", p.path, name)
				}
			}
		}
	}
}
