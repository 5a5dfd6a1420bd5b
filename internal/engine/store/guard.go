package store

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tabled/tabled/log"
)

// Pebble retries failed background work at once, so failures are made slow.
const retryPause = 50 * time.Millisecond

// guardFS stands between Pebble and a disk that may fail.
//
// Pebble ends the process if it cannot write its manifest, and spins and blocks
// commits if it cannot flush. So the first failed write detaches the generation
// from the disk, which is left as a crash would leave it. From then on the
// manifest goes nowhere, flushes go to memory and compactions fail slowly.
// Reads go on, and the view replaces the generation.
type guardFS struct {
	vfs.FS
	overflow *vfs.MemFS // files made after the failure, by base name
	failed   chan struct{}
	closed   chan struct{}

	mu  sync.Mutex
	err error
}

func newGuardFS(disk vfs.FS) *guardFS {
	return &guardFS{FS: disk, overflow: vfs.NewMem(), failed: make(chan struct{}), closed: make(chan struct{})}
}

func (g *guardFS) fail(err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.err == nil {
		close(g.failed)
	}
	if g.err == nil || errors.Is(err, log.ErrCorrupt) {
		g.err = err
	}
}

func (g *guardFS) failure() error {
	select {
	case <-g.failed:
		g.mu.Lock()
		defer g.mu.Unlock()
		return g.err
	default:
		return nil
	}
}

func (g *guardFS) close() { close(g.closed) }

func (g *guardFS) pause() {
	select {
	case <-time.After(retryPause):
	case <-g.closed:
	}
}

// attempt runs a change to the disk, unless one has failed, and reports whether
// it was made.
func (g *guardFS) attempt(change func() error) bool {
	if g.failure() != nil {
		return false
	}
	err := change()
	if err != nil {
		g.fail(writeError(err))
	}
	return err == nil
}

func writeError(cause error) error {
	return fmt.Errorf("write the view's files: %w; check the disk and its free space", cause)
}

func (g *guardFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if strings.HasPrefix(g.PathBase(name), "marker.manifest.") {
		// Pebble syncs the directory only after the marker, so a crash could keep
		// that and lose the manifest that it names.
		g.attempt(func() error { return syncDir(g.FS, g.PathDir(name)) })
	}
	var file vfs.File
	if g.attempt(func() (err error) { file, err = g.FS.Create(name, category); return err }) {
		return &guardFile{File: file, fs: g, table: strings.HasSuffix(name, ".sst")}, nil
	}
	if category == "pebble-compaction" {
		g.pause()
		return nil, g.failure()
	}
	return g.overflow.Create(g.PathBase(name), category)
}

func (g *guardFS) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	if g.failure() != nil {
		if file, err := g.overflow.Open(g.PathBase(name)); err == nil {
			return file, nil
		}
	}
	file, err := g.FS.Open(name, opts...)
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			g.pause()
		}
		return nil, err
	}
	return &guardFile{File: file, fs: g}, nil
}

func (g *guardFS) OpenDir(name string) (vfs.File, error) {
	file, err := g.FS.OpenDir(name)
	if err != nil {
		return nil, err
	}
	return &guardFile{File: file, fs: g}, nil
}

func (g *guardFS) Rename(from, to string) error {
	g.attempt(func() error { return g.FS.Rename(from, to) })
	return nil
}

// Remove spares the disk after a failure: its manifest may still name the file.
func (g *guardFS) Remove(name string) error {
	if g.failure() == nil {
		return g.FS.Remove(name)
	}
	_ = g.overflow.Remove(g.PathBase(name))
	return nil
}

func (g *guardFS) Unwrap() vfs.FS { return g.FS }

// guardFile hides failures from Pebble, except in a table, which Pebble would
// read back, and which it can write again.
type guardFile struct {
	vfs.File
	fs    *guardFS
	table bool
}

func (f *guardFile) change(change func() error) error {
	if !f.fs.attempt(change) && f.table {
		return f.fs.failure()
	}
	return nil
}

func (f *guardFile) Write(data []byte) (int, error) {
	if err := f.change(func() error { _, err := f.File.Write(data); return err }); err != nil {
		return 0, err
	}
	return len(data), nil
}

func (f *guardFile) Sync() error     { return f.change(f.File.Sync) }
func (f *guardFile) SyncData() error { return f.change(f.File.SyncData) }

func (f *guardFile) SyncTo(length int64) (full bool, err error) {
	err = f.change(func() (err error) { full, err = f.File.SyncTo(length); return err })
	return full, err
}

func (f *guardFile) ReadAt(data []byte, at int64) (int, error) {
	n, err := f.File.ReadAt(data, at)
	if n < len(data) {
		f.fs.pause()
	}
	return n, err
}
