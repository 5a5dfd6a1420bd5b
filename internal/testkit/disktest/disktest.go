// Package disktest is a file system in memory that fails and loses power on
// request.
package disktest

import (
	"errors"
	"maps"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"github.com/tabled/tabled/internal/logio/disk"
)

// ErrInjected is the error of an operation that was told to fail.
var ErrInjected = errors.New("injected disk failure")

// Forever is a number of failures that lasts until the next call of [FS.Fail].
const Forever = math.MaxInt32

// sectorBytes is the unit in which unsynced data survives. It is small, so that
// small records get torn too.
const sectorBytes = 32

// FS is a [disk.FS] that knows what was synced.
type FS struct {
	mu       sync.Mutex
	live     *disk.Memory
	dirs     []string
	names    map[string]*inode // as a process sees them
	durable  map[string]*inode // as a power cut leaves them
	pending  []change          // from durable to names
	releases []func() error
	boot     int // files of an earlier boot are dead
	open     int
	full     bool

	ops, failFrom, failTo int
}

type inode struct {
	file   disk.File
	synced []byte
}

// change is a creation, a renaming or a removal. One of its names may be empty.
type change struct {
	dir, from, to string
	node          *inode
}

func (c change) apply(names map[string]*inode) {
	if names[c.from] == c.node {
		delete(names, c.from)
	}
	if c.to != "" {
		names[c.to] = c.node
	}
}

// New returns an empty file system.
func New() *FS {
	return &FS{live: disk.NewMemory(), names: map[string]*inode{}, durable: map[string]*inode{}}
}

// Ops returns how many operations were tried. Closing and unlocking, which
// never fail, do not count.
func (f *FS) Ops() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.ops
}

// OpenFiles returns how many files are open.
func (f *FS) OpenFiles() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.open
}

// Fail lets the next skip operations succeed, and fails the count after them.
// A failed write stores half of its data. Fail(0, 0) heals the disk. To crash
// at an operation, fail [Forever] from there, and call [FS.Crash] or [FS.Kill].
func (f *FS) Fail(skip, count int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.failFrom, f.failTo = f.ops+skip, f.ops+skip+count
}

// SetFull fills the disk, or makes room. On a full disk, a write stores what lies
// within its file and fails with [syscall.ENOSPC] for the rest.
func (f *FS) SetFull(full bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.full = full
}

// Kill acts as the death of the process: files are closed, locks are released
// and failures end. Unsynced data stays, and stays unsynced. Close the old
// owner first, while its operations fail.
func (f *FS) Kill() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.killLocked()
}

func (f *FS) killLocked() {
	for _, release := range f.releases {
		_ = release() // cannot fail in memory
	}
	f.releases, f.open, f.failTo = nil, 0, 0
	f.boot++
}

// Crash acts as a power cut. It is [FS.Kill], and it drops all unsynced data
// and directory entries or, if random is not nil, any part of them.
func (f *FS) Crash(random *rand.Rand) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.killLocked()
	survives := func() bool { return random != nil && random.IntN(2) == 0 }
	for _, c := range f.pending {
		if survives() {
			c.apply(f.durable)
		}
	}
	// Nothing below can fail in memory.
	f.live, f.pending = disk.NewMemory(), nil
	for _, dir := range f.dirs {
		_ = f.live.MkdirAll(dir)
	}
	for _, name := range slices.Sorted(maps.Keys(f.durable)) {
		old := f.durable[name]
		data, latest := slices.Clone(old.synced), contents(old.file, nil)
		if survives() {
			data = append(data, make([]byte, max(0, len(latest)-len(data)))...)[:len(latest)]
		}
		keepAll := survives()
		for at, end := 0, min(len(data), len(latest)); at < end; at += sectorBytes {
			if keepAll || survives() {
				copy(data[at:], latest[at:min(at+sectorBytes, end)])
			}
		}
		file, _ := f.live.Open(name, disk.Create)
		_, _ = file.WriteAt(data, 0)
		f.durable[name] = &inode{file, data}
	}
	f.names = maps.Clone(f.durable)
}

// contents reads a file into a buffer, which it grows as needed.
func contents(file disk.File, buffer []byte) []byte {
	size, _ := file.Size()
	data := slices.Grow(buffer[:0], int(size))[:size]
	_, _ = file.ReadAt(data, 0) // cannot fail in memory
	return data
}

// do runs one operation, unless it is to fail.
func (f *FS) do(op func() error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.failsLocked() {
		return ErrInjected
	}
	return op()
}

func (f *FS) failsLocked() bool {
	f.ops++
	return f.ops > f.failFrom && f.ops <= f.failTo
}

func (f *FS) record(c change) {
	c.apply(f.names)
	f.pending = append(f.pending, c)
}

// MkdirAll implements [disk.FS].
func (f *FS) MkdirAll(dir string) error {
	return f.do(func() error {
		f.dirs = append(f.dirs, dir)
		return f.live.MkdirAll(dir)
	})
}

// List implements [disk.FS].
func (f *FS) List(dir string) (entries []disk.Entry, err error) {
	err = f.do(func() error {
		entries, err = f.live.List(dir)
		return err
	})
	return entries, err
}

// Open implements [disk.FS].
func (f *FS) Open(name string, mode disk.Mode) (opened disk.File, err error) {
	name = filepath.Clean(name)
	err = f.do(func() error {
		live, err := f.live.Open(name, mode)
		if err != nil {
			return err
		}
		if f.names[name] == nil {
			f.record(change{dir: filepath.Dir(name), to: name, node: &inode{file: live}})
		}
		f.open++
		opened = &file{fs: f, node: f.names[name], boot: f.boot}
		return nil
	})
	return opened, err
}

// Rename implements [disk.FS].
func (f *FS) Rename(from, to string) error {
	from, to = filepath.Clean(from), filepath.Clean(to)
	return f.do(func() error {
		err := f.live.Rename(from, to)
		if err == nil {
			f.record(change{filepath.Dir(from), from, to, f.names[from]})
		}
		return err
	})
}

// Remove implements [disk.FS].
func (f *FS) Remove(name string) error {
	name = filepath.Clean(name)
	return f.do(func() error {
		err := f.live.Remove(name)
		if err == nil {
			f.record(change{dir: filepath.Dir(name), from: name, node: f.names[name]})
		}
		return err
	})
}

// SyncDir implements [disk.FS].
func (f *FS) SyncDir(dir string) error {
	return f.do(func() error {
		var others []change
		for _, c := range f.pending {
			if c.dir == filepath.Clean(dir) {
				c.apply(f.durable)
			} else {
				others = append(others, c)
			}
		}
		f.pending = others
		return nil
	})
}

// Lock implements [disk.FS].
func (f *FS) Lock(dir string) (release func() error, err error) {
	err = f.do(func() error {
		if release, err = f.live.Lock(dir); err == nil {
			f.releases = append(f.releases, release)
		}
		return err
	})
	return release, err
}

type file struct {
	fs   *FS
	node *inode
	boot int // -1 once closed
}

var errClosed = errors.New("the file is closed")

func (f *file) do(op func() error) error {
	return f.fs.do(func() error {
		if f.boot != f.fs.boot {
			return errClosed
		}
		return op()
	})
}

func (f *file) ReadAt(p []byte, at int64) (n int, err error) {
	err = f.do(func() error {
		n, err = f.node.file.ReadAt(p, at)
		return err
	})
	return n, err
}

func (f *file) WriteAt(p []byte, at int64) (int, error) {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if f.boot != f.fs.boot {
		return 0, errClosed
	}
	if f.fs.failsLocked() {
		n, _ := f.node.file.WriteAt(p[:len(p)/2], at)
		return n, ErrInjected
	}
	if size, _ := f.node.file.Size(); f.fs.full && at+int64(len(p)) > size {
		n, _ := f.node.file.WriteAt(p[:max(0, size-at)], min(at, size))
		return n, syscall.ENOSPC
	}
	return f.node.file.WriteAt(p, at)
}

func (f *file) Size() (size int64, err error) {
	err = f.do(func() error {
		size, err = f.node.file.Size()
		return err
	})
	return size, err
}

func (f *file) Truncate(size int64) error {
	return f.do(func() error { return f.node.file.Truncate(size) })
}

func (f *file) Sync() error {
	return f.do(func() error {
		f.node.synced = contents(f.node.file, f.node.synced)
		return nil
	})
}

func (f *file) Close() error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if f.boot != f.fs.boot {
		return errClosed
	}
	f.boot = -1
	f.fs.open--
	return nil
}
