// Package disk is the seam between the embedded log and the file system.
package disk

import (
	"context"
	"errors"
	"io"
	"path/filepath"
)

// FS is a file system, safe for concurrent use. A missing file or directory is
// [io/fs.ErrNotExist]. A file's contents survive a crash once the file is
// synced, and its creation, renaming or removal once its directory is.
type FS interface {
	// MkdirAll durably makes a directory and its parents.
	MkdirAll(dir string) error
	// List returns what dir holds, by name.
	List(dir string) ([]Entry, error)
	// Open opens a file.
	Open(name string, mode Mode) (File, error)
	// Rename moves a file within its directory, replacing any other.
	Rename(from, to string) error
	// Remove removes a file.
	Remove(name string) error
	// SyncDir makes the entries of dir durable.
	SyncDir(dir string) error
	// Lock takes dir for one owner, or fails with log.ErrLocked.
	Lock(dir string) (release func() error, err error)
}

// Mode is a way to open a file.
type Mode int

// The modes of [FS.Open].
const (
	Read   Mode = iota // an existing file, to read
	Write              // an existing file, to read and write
	Create             // a new or emptied file, to read and write
)

// Entry is a file or a directory in a listing.
type Entry struct {
	Name string
	Size int64 // of a file
}

// File is an open file.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	Truncate(size int64) error
	// Sync makes the contents and the size durable.
	Sync() error
}

type contextKey struct{}

// With returns a context that makes a log opened with it use fsys.
func With(ctx context.Context, fsys FS) context.Context {
	return context.WithValue(ctx, contextKey{}, fsys)
}

// From returns the file system given to [With], or else [OS].
func From(ctx context.Context) FS {
	if fsys, ok := ctx.Value(contextKey{}).(FS); ok {
		return fsys
	}
	return OS{}
}

// ReadFile returns the contents of a file.
func ReadFile(fsys FS, name string) ([]byte, error) {
	file, err := fsys.Open(name, Read)
	if err != nil {
		return nil, err
	}
	size, err := file.Size()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	data, err := io.ReadAll(io.NewSectionReader(file, 0, size))
	return data, errors.Join(err, file.Close())
}

// ReplaceFile durably sets the contents of a file. After an error or a crash,
// the file is whole, and either old or new.
func ReplaceFile(fsys FS, name string, data []byte) error {
	temporary := name + ".tmp"
	file, err := fsys.Open(temporary, Create)
	if err != nil {
		return err
	}
	if _, err = file.WriteAt(data, 0); err == nil {
		err = file.Sync()
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	if err := fsys.Rename(temporary, name); err != nil {
		return err
	}
	return fsys.SyncDir(filepath.Dir(name))
}
