package compat

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tabled/tabled/internal/logio/dirlock"
)

// File returns a fixture that is one file. If it is missing while tests record,
// produce makes it first.
func File(t *testing.T, name string, produce func() []byte) []byte {
	t.Helper()
	path := dataPath(t, "fixtures/"+name)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if !recording() || produce == nil {
			t.Fatalf("the fixture %s is missing; restore it or, if it is new, %s", name, howToRecord)
		}
		if data = produce(); t.Failed() {
			t.FailNow()
		}
		err = write(path, data)
	}
	must(t, err)
	return data
}

// Expect fails unless text is what the named fixture says.
func Expect(t *testing.T, name, text string) {
	t.Helper()
	want := strings.ReplaceAll(string(File(t, name, func() []byte { return []byte(text) })), "\r\n", "\n")
	if text != want {
		t.Errorf("the contents differ from %s; they are\n%s\nand should be\n%s", name, text, want)
	}
}

// Dir returns a copy of a fixture that is a directory. It is kept as a zip file,
// so that no tool drops an empty file or changes a line ending. If it is missing
// while tests record, fill makes it first.
func Dir(t *testing.T, name string, fill func(dir string)) string {
	t.Helper()
	data := File(t, name+".zip", func() []byte {
		dir := t.TempDir()
		fill(dir)
		return pack(t, dir)
	})
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	must(t, err)
	dir := t.TempDir()
	must(t, os.CopyFS(dir, archive))
	return dir
}

func pack(t *testing.T, dir string) []byte {
	t.Helper()
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	walk(t, dir, func(name string, data []byte) {
		if filepath.Base(name) == dirlock.OwnerFile {
			return // it names a process
		}
		if bytes.Contains(data, []byte(dir)) {
			t.Errorf("%s holds its own path, so the data could not be moved", name)
		}
		w, err := archive.Create(name)
		must(t, err)
		_, err = w.Write(data)
		must(t, err)
	})
	must(t, archive.Close())
	return packed.Bytes()
}

// Untouched fails if fn adds, removes or changes anything under dir.
func Untouched(t *testing.T, dir string, fn func()) {
	t.Helper()
	before := digests(t, dir)
	fn()
	if after := digests(t, dir); !slices.Equal(before, after) {
		t.Errorf("the directory was changed:\n%s%s", marked("- ", lacking(after, before)), marked("+ ", lacking(before, after)))
	}
}

func digests(t *testing.T, dir string) (lines []string) {
	t.Helper()
	walk(t, dir, func(name string, data []byte) { lines = append(lines, fmt.Sprintf("%s %x", name, sha256.Sum256(data))) })
	slices.Sort(lines)
	return lines
}

// Replace changes the first from in a file, as a newer version might have.
func Replace(t *testing.T, path, from, to string) {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	if !bytes.Contains(data, []byte(from)) {
		t.Fatalf("%s lacks %q", path, from)
	}
	must(t, write(path, bytes.Replace(data, []byte(from), []byte(to), 1)))
}

// walk visits all that is under dir. A directory's name ends in a slash.
func walk(t *testing.T, dir string, visit func(name string, data []byte)) {
	t.Helper()
	fsys := os.DirFS(dir)
	must(t, fs.WalkDir(fsys, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		if entry.IsDir() {
			visit(name+"/", nil)
			return nil
		}
		data, err := fs.ReadFile(fsys, name)
		visit(name, data)
		return err
	}))
}
