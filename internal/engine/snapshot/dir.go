package snapshot

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/tabled/tabled/internal/logio/disk"
)

// Dir is a [Store] in a directory, which may be on a shared file system.
type Dir string

func (d Dir) String() string { return string(d) }

func (d Dir) path(name string) string { return filepath.Join(string(d), filepath.FromSlash(name)) }

// Put makes the file appear whole, and durably, or not at all.
func (d Dir) Put(_ context.Context, name string, data io.Reader) error {
	target := d.path(name)
	if err := os.MkdirAll(filepath.Dir(target), 0o750); err != nil {
		return err
	}
	file, err := os.OpenFile(target+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o640)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, data)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(err, d.Delete(context.Background(), name+".new"))
	}
	if err := os.Rename(file.Name(), target); err != nil {
		return err
	}
	for dir := name; dir != "." && err == nil; {
		dir = path.Dir(dir)
		err = disk.From(context.Background()).SyncDir(d.path(dir))
	}
	return err
}

// Get implements [Store].
func (d Dir) Get(_ context.Context, name string) (io.ReadCloser, error) { return os.Open(d.path(name)) }

// List implements [Store]. A directory that does not exist is empty.
func (d Dir) List(_ context.Context, prefix string) (names []string, _ error) {
	err := fs.WalkDir(os.DirFS(string(d)), path.Clean(prefix), func(name string, entry fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist): // another process prunes
			return nil
		case err == nil && !entry.IsDir():
			names = append(names, name)
		case err == nil && strings.Count(name, "/") > 1:
			return fs.SkipDir
		}
		return err
	})
	return names, err
}

// Delete also removes the file's directory, once that is empty.
func (d Dir) Delete(_ context.Context, name string) error {
	if err := os.Remove(d.path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	_ = os.Remove(filepath.Dir(d.path(name)))
	return nil
}
