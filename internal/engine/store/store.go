// Package store keeps a view's rows in Pebble. No other package imports Pebble.
//
// A [Store] is a directory of generations. A [Generation] is one Pebble
// database: a [Loader] fills it once, commits then change it, and a [Snapshot]
// reads it. The file CURRENT holds the format version and names the generation
// in use; any other is removed once nothing reads it.
//
// Pebble's write-ahead log is off, because the log that the view reads is one.
// Rows and their [State] are committed together, so a crash leaves an earlier
// state that is whole.
package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tabled/tabled/internal/logio/dirlock"
	"github.com/tabled/tabled/log"
)

const (
	formatVersion    = 2
	pointerFile      = "CURRENT"
	pointerFormat    = "tabled view format %d\n"
	generationFormat = "generation-%d"
)

// Options configure a [Store].
type Options struct {
	// Dir is the directory. If it is empty, the store lives in memory.
	Dir string
	// CacheBytes bounds a generation's hot rows and cached blocks together.
	CacheBytes int
	// Shared, unless nil, is the cache of every generation, in place of CacheBytes.
	Shared *Cache
}

// Store is a directory of generations, owned by one process.
type Store struct {
	opts Options
	fs   vfs.FS
	lock *dirlock.Lock // nil unless on the real file system
	// minDirectBytes is the size from which a generation has a direct reader.
	minDirectBytes int64

	mu      sync.Mutex
	current int // 0 if there is none
	latest  int
	open    map[*Generation]bool
	// checkpoints are the open ones. None outlasts the lock, since the next owner reuses their names.
	checkpoints []*Checkpoint
}

type fsKey struct{}

// WithFS makes [Open] use another file system, for tests of crashes and faults.
func WithFS(ctx context.Context, fsys vfs.FS) context.Context {
	return context.WithValue(ctx, fsKey{}, fsys)
}

type directReadsKey struct{}

// WithDirectReads makes [Open] give even a small table a direct reader, for tests of faults.
func WithDirectReads(ctx context.Context) context.Context {
	return context.WithValue(ctx, directReadsKey{}, true)
}

// Open locks a directory, which it creates if needed. It returns
// [log.ErrFormat] for the directory of a newer version.
func Open(ctx context.Context, opts Options) (*Store, error) {
	if opts.Shared != nil {
		opts.CacheBytes = opts.Shared.bytes
	}
	s := &Store{opts: opts, open: map[*Generation]bool{}}
	if ctx.Value(directReadsKey{}) == nil {
		s.minDirectBytes = minDirectBytes
	}
	s.fs, _ = ctx.Value(fsKey{}).(vfs.FS)
	switch {
	case s.fs != nil:
	case opts.Dir == "":
		s.fs = vfs.NewMem()
	default:
		s.fs = vfs.Default
	}
	// The version is read before the lock too, since locking writes a file.
	if err := s.readPointer(); err != nil {
		return nil, err
	}
	if err := s.prepare(); err != nil {
		return nil, errors.Join(fmt.Errorf("open the view's directory: %w", err), s.Close())
	}
	return s, nil
}

// CheckFormat returns [log.ErrFormat] for the directory of a newer version. It
// changes nothing.
func CheckFormat(dir string) error {
	return (&Store{opts: Options{Dir: dir}, fs: vfs.Default}).readPointer()
}

func (s *Store) prepare() (err error) {
	if err := makeDir(s.fs, s.opts.Dir); err != nil {
		return err
	}
	if s.fs == vfs.Default {
		if s.lock, err = dirlock.Acquire(s.opts.Dir); err != nil {
			return err
		}
		if err := s.readPointer(); err != nil {
			return err
		}
	}
	names, err := s.fs.List(s.opts.Dir)
	if err != nil {
		return err
	}
	s.latest = s.current
	for _, name := range names {
		var n int
		if _, err := fmt.Sscanf(name, generationFormat, &n); err != nil || n == s.current {
			continue
		}
		if err := s.fs.RemoveAll(s.generationDir(n)); err != nil {
			return err
		}
	}
	return nil
}

// readPointer finds the current generation. A damaged pointer names none.
func (s *Store) readPointer() error {
	s.current = 0
	file, err := s.fs.Open(s.fs.PathJoin(s.opts.Dir, pointerFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return fmt.Errorf("open the view's directory: %w", err)
	}
	text, err := io.ReadAll(io.LimitReader(file, 1<<10))
	if err = errors.Join(err, file.Close()); err != nil {
		return fmt.Errorf("open the view's directory: %w", err)
	}
	var version, n int
	fields, _ := fmt.Sscanf(string(text), pointerFormat+generationFormat+"\n", &version, &n)
	if version > formatVersion {
		return fmt.Errorf("%w: the view in %s has format %d and this version reads up to %d; upgrade tabled, or use another directory",
			log.ErrFormat, s.opts.Dir, version, formatVersion)
	}
	if fields == 2 && version > 0 && n > 0 {
		s.current = n
	}
	return nil
}

// Current opens the current generation, which the caller releases. It returns
// nil if there is none, and an error if there is one that cannot be used.
func (s *Store) Current() (*Generation, error) {
	if s.current == 0 {
		return nil, nil
	}
	g, err := s.openGeneration(s.current, false)
	if err != nil {
		return nil, err
	}
	if err := g.loadState(); err != nil {
		g.Release()
		return nil, err
	}
	return g, nil
}

// nextNumber names a directory that is removed at the next Open, unless it has become current.
func (s *Store) nextNumber() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.latest++
	return s.latest
}

// promote makes g the current generation, durably.
func (s *Store) promote(g *Generation) error {
	if err := s.writePointer(g); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	previous := s.current
	s.current = g.number
	for other := range s.open {
		if other.number == previous {
			return nil // it goes with its last reader
		}
	}
	s.remove(previous)
	return nil
}

// writePointer names a generation, and this version's format, durably.
func (s *Store) writePointer(g *Generation) error {
	path := s.fs.PathJoin(s.opts.Dir, pointerFile)
	file, err := s.fs.Create(path+".new", vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(file, pointerFormat+generationFormat+"\n", formatVersion, g.number)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := s.fs.Rename(path+".new", path); err != nil {
		return err
	}
	return syncDir(s.fs, s.opts.Dir)
}

// forget is called once g is closed.
func (s *Store) forget(g *Generation) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, g)
	if g.number != s.current || errors.Is(g.Err(), log.ErrCorrupt) {
		s.remove(g.number)
	}
}

// remove deletes a generation. What it fails to delete goes at the next Open.
func (s *Store) remove(number int) { _ = s.fs.RemoveAll(s.generationDir(number)) }

// Close closes every generation, whoever still holds it, and unlocks the
// directory. It does not flush.
func (s *Store) Close() error {
	s.mu.Lock()
	open := slices.Collect(maps.Keys(s.open))
	s.mu.Unlock()
	var err error
	for _, g := range open {
		err = errors.Join(err, g.close())
	}
	s.mu.Lock()
	checkpoints := slices.Clone(s.checkpoints)
	s.mu.Unlock()
	for _, c := range checkpoints {
		c.Close()
	}
	if s.lock != nil {
		err = errors.Join(err, s.lock.Release())
	}
	return err
}

func (s *Store) generationDir(number int) string {
	return s.fs.PathJoin(s.opts.Dir, fmt.Sprintf(generationFormat, number))
}

// makeDir creates a directory and its parents, durably.
func makeDir(fsys vfs.FS, dir string) error {
	parent := fsys.PathDir(dir)
	if _, err := fsys.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := makeDir(fsys, parent); err != nil {
		return err
	}
	if err := fsys.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	return syncDir(fsys, parent)
}

func syncDir(fsys vfs.FS, dir string) error {
	file, err := fsys.OpenDir(dir)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
