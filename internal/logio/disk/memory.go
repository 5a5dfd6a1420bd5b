package disk

import (
	"bytes"
	"cmp"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"

	"github.com/tabled/tabled/log"
)

// Memory is a file system in memory.
type Memory struct {
	mu    sync.Mutex
	dirs  map[string]bool // whether it is locked
	files map[string]*memoryFile
}

// NewMemory returns an empty file system.
func NewMemory() *Memory {
	return &Memory{dirs: map[string]bool{}, files: map[string]*memoryFile{}}
}

func missing(op, name string) error { return &fs.PathError{Op: op, Path: name, Err: fs.ErrNotExist} }

func (m *Memory) hasDir(dir string) bool {
	_, ok := m.dirs[dir]
	return ok
}

// MkdirAll implements [FS].
func (m *Memory) MkdirAll(dir string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for dir = filepath.Clean(dir); !m.hasDir(dir); dir = filepath.Dir(dir) {
		m.dirs[dir] = false
	}
	return nil
}

// List implements [FS].
func (m *Memory) List(dir string) ([]Entry, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if dir = filepath.Clean(dir); !m.hasDir(dir) {
		return nil, missing("list", dir)
	}
	var entries []Entry
	for name := range m.dirs {
		if name != dir && filepath.Dir(name) == dir {
			entries = append(entries, Entry{Name: filepath.Base(name)})
		}
	}
	for name, file := range m.files {
		if filepath.Dir(name) == dir {
			size, _ := file.Size()
			entries = append(entries, Entry{filepath.Base(name), size})
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Compare(a.Name, b.Name) })
	return entries, nil
}

// Open implements [FS]. The file stays usable after Close.
func (m *Memory) Open(name string, mode Mode) (File, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	name = filepath.Clean(name)
	file := m.files[name]
	if file == nil {
		if mode != Create || !m.hasDir(filepath.Dir(name)) {
			return nil, missing("open", name)
		}
		file = &memoryFile{}
		m.files[name] = file
	}
	if mode == Create {
		return file, file.Truncate(0)
	}
	return file, nil
}

// Rename implements [FS].
func (m *Memory) Rename(from, to string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	from = filepath.Clean(from)
	file := m.files[from]
	if file == nil {
		return missing("rename", from)
	}
	delete(m.files, from)
	m.files[filepath.Clean(to)] = file
	return nil
}

// Remove implements [FS].
func (m *Memory) Remove(name string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if name = filepath.Clean(name); m.files[name] == nil {
		return missing("remove", name)
	}
	delete(m.files, name)
	return nil
}

// SyncDir implements [FS].
func (m *Memory) SyncDir(string) error { return nil }

// Lock implements [FS].
func (m *Memory) Lock(dir string) (func() error, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if dir = filepath.Clean(dir); m.dirs[dir] {
		return nil, fmt.Errorf("%w: %s is held by this process; close its owner first", log.ErrLocked, dir)
	}
	m.dirs[dir] = true
	return sync.OnceValue(func() error {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.dirs[dir] = false
		return nil
	}), nil
}

type memoryFile struct {
	mu   sync.RWMutex
	data []byte
}

func (f *memoryFile) ReadAt(p []byte, at int64) (int, error) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return bytes.NewReader(f.data).ReadAt(p, at)
}

func (f *memoryFile) WriteAt(p []byte, at int64) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.grow(at + int64(len(p)))
	return copy(f.data[at:], p), nil
}

func (f *memoryFile) Truncate(size int64) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.grow(size)
	f.data = f.data[:size]
	return nil
}

func (f *memoryFile) grow(size int64) {
	f.data = append(f.data, make([]byte, max(0, size-int64(len(f.data))))...)
}

func (f *memoryFile) Size() (int64, error) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return int64(len(f.data)), nil
}

func (*memoryFile) Sync() error  { return nil }
func (*memoryFile) Close() error { return nil }
