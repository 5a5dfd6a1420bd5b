package compat

import (
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/tabled/tabled/log"
)

// These are the structs that stay comparable.
var (
	_ map[log.Offset]bool
	_ map[log.EventID]bool
)

func TestFrozenAPI(t *testing.T) {
	var paths []string
	// Reading the sources here also tells go test's cache what this depends on.
	for dir, s := range readSources(t, repository()) {
		if s.name != "main" && !under(dir, "integration") && !strings.Contains("/"+dir+"/", "/internal/") {
			paths = append(paths, module+dir)
		}
	}
	files := exportFiles(t, paths)
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(files[path]) })
	var packages []*types.Package
	for _, path := range paths {
		pkg, err := compiled.Import(path)
		must(t, err)
		packages = append(packages, pkg)
	}
	Check(t, "api.txt", describe(packages...))
}

// exportFiles returns the compiler's output for each package. It asks in the mode
// that this test was built in, so that the build cache has the answer.
func exportFiles(t *testing.T, paths []string) map[string]string {
	t.Helper()
	args := []string{"list", "-export", "-f", "{{.ImportPath}} {{.Export}}"}
	info, ok := debug.ReadBuildInfo()
	if !ok {
		t.Fatal("the test does not know how it was built")
	}
	for _, setting := range info.Settings {
		if setting.Key == "-race" || setting.Key == "-trimpath" {
			args = append(args, setting.Key+"="+setting.Value)
		}
	}
	t.Log("running go", args)
	list := exec.CommandContext(t.Context(), "go", append(args, paths...)...)
	list.Stderr = t.Output()
	output, err := list.Output()
	must(t, err)
	files := map[string]string{}
	for line := range strings.Lines(string(output)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		files[path] = file
	}
	return files
}

const plantedAPI = `package p
const ( First = iota; Second )
var Err error
type Reader interface { Read(n int) error }
type base struct { Size int }
func (base) Reset() {}
type hidden struct { Leaked int }
type Options struct { base; Name string "json:\"name\""; secret int }
func (o Options) Valid() bool { return true }
type View[V any] struct{}
func (v *View[V]) Get(keys ...string) (value V) { return }
func Open(o Options) *hidden { return nil }
`

func TestAPIGuardCatchesPlantedBreaks(t *testing.T) {
	factsOf := func(t *testing.T, text string) []string {
		files := token.NewFileSet()
		file, err := parser.ParseFile(files, "p.go", text, 0)
		must(t, err)
		pkg, err := new(types.Config).Check(module+"p", files, []*ast.File{file}, nil)
		must(t, err)
		return describe(pkg)
	}
	for name, c := range map[string]struct{ from, to, want string }{
		"parameter renamed":         {"Read(n int)", "Read(count int)", passes},
		"unexported field changed":  {"secret int", "other string", passes},
		"field added":               {"secret int", "More int", adds},
		"function added":            {"var Err error", "var Err error; func New() {}", adds},
		"method added to a struct":  {"var Err error", "var Err error; func (Options) New() {}", adds},
		"function removed":          {"func Open", "func open", breaks},
		"variable retyped":          {"Err error", "Err string", breaks},
		"constant renumbered":       {"First = iota;", "First = iota; Between;", breaks},
		"interface grown":           {"Read(n int) error", "Read(n int) error; Close()", breaks},
		"interface sealed":          {"Read(n int) error", "Read(n int) error; seal()", breaks},
		"parameter retyped":         {"Read(n int)", "Read(n int64)", breaks},
		"no longer variadic":        {"...string", "[]string", breaks},
		"tag changed":               {`\"name\"`, `\"title\"`, breaks},
		"promoted field removed":    {"Size int", "size int", breaks},
		"promoted method removed":   {"Reset", "reset", breaks},
		"receiver made a pointer":   {"(o Options) Valid", "(o *Options) Valid", breaks},
		"constraint narrowed":       {"[V any]", "[V comparable]", breaks},
		"type with no name changed": {"Leaked int", "Leaked string", breaks},
	} {
		t.Run(name, func(t *testing.T) {
			if !strings.Contains(plantedAPI, c.from) {
				t.Fatalf("the source lacks %q", c.from)
			}
			wantVerdict(t, factsOf(t, plantedAPI), factsOf(t, strings.Replace(plantedAPI, c.from, c.to, 1)), c.want)
		})
	}
}
