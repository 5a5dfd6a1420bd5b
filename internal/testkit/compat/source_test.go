package compat

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/tabled/tabled/"

func repository() fs.FS { return os.DirFS("../../..") }

// source is a package without its tests, for all platforms at once.
type source struct {
	name, doc string
	imports   []string // ours are relative to the module, after "./"
}

// readSources returns the packages of both modules, by directory.
func readSources(t *testing.T, fsys fs.FS) map[string]*source {
	t.Helper()
	sources := map[string]*source{}
	must(t, fs.WalkDir(fsys, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (entry.Name() == "testdata" || strings.ContainsAny(entry.Name()[:1], "._")):
			return fs.SkipDir
		case entry.IsDir() || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		text, err := fs.ReadFile(fsys, name)
		must(t, err)
		file, err := parser.ParseFile(token.NewFileSet(), name, text, parser.ImportsOnly|parser.ParseComments)
		must(t, err)
		s := sources[path.Dir(name)]
		if s == nil {
			s = &source{name: file.Name.Name}
			sources[path.Dir(name)] = s
		}
		s.doc += file.Doc.Text()
		for _, spec := range file.Imports {
			imported, err := strconv.Unquote(spec.Path.Value)
			must(t, err)
			s.imports = append(s.imports, strings.Replace(imported, module, "./", 1))
		}
		return nil
	}))
	return sources
}

// under reports whether a path is one of the roots, or below one.
func under(name string, roots ...string) bool {
	for _, root := range roots {
		if name == root || strings.HasPrefix(name, root+"/") {
			return true
		}
	}
	return false
}
