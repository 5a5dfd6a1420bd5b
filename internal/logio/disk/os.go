package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/tabled/tabled/internal/logio/dirlock"
)

// OS is the operating system's file system.
type OS struct{}

// MkdirAll implements [FS].
func (o OS) MkdirAll(dir string) error {
	dir = filepath.Clean(dir)
	parent := filepath.Dir(dir)
	if _, err := os.Stat(dir); err == nil {
		// Whoever made it may not have synced it. The parent may not be ours.
		_ = o.SyncDir(parent)
		return nil
	} else if !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := o.MkdirAll(parent); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	return o.SyncDir(parent)
}

// List implements [FS].
func (OS) List(dir string) ([]Entry, error) {
	found, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, 0, len(found))
	for _, entry := range found {
		info, err := os.Stat(filepath.Join(dir, entry.Name()))
		if errors.Is(err, fs.ErrNotExist) {
			continue // removed meanwhile
		} else if err != nil {
			return nil, err
		}
		entries = append(entries, Entry{entry.Name(), info.Size()})
	}
	return entries, nil
}

// Open implements [FS].
func (OS) Open(name string, mode Mode) (File, error) {
	flags := [...]int{Read: os.O_RDONLY, Write: os.O_RDWR, Create: os.O_RDWR | os.O_CREATE | os.O_TRUNC}
	file, err := os.OpenFile(name, flags[mode], 0o600)
	if err != nil {
		return nil, err
	}
	return osFile{file}, nil
}

// Rename implements [FS].
func (OS) Rename(from, to string) error { return os.Rename(from, to) }

// Remove implements [FS].
func (OS) Remove(name string) error { return os.Remove(name) }

// SyncDir implements [FS].
func (OS) SyncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // a directory opened for reading cannot be flushed there
	}
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// Lock implements [FS].
func (OS) Lock(dir string) (func() error, error) {
	lock, err := dirlock.Acquire(dir)
	if err != nil {
		return nil, err
	}
	return lock.Release, nil
}

type osFile struct{ *os.File }

func (f osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}
