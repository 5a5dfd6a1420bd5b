package store

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sync/errgroup"

	"github.com/tabled/tabled/log"
)

// File is one of a generation's files.
type File struct {
	Name string `json:"name"`
	Size int64  `json:"size"`
}

// Checkpoint is a copy of a generation that no commit changes. Its tables are hard links,
// so it takes space only as the generation replaces them.
type Checkpoint struct {
	State *State
	Files []File

	store  *Store
	dir    string
	mu     sync.Mutex
	closed bool
}

// Checkpoint copies the snapshot's generation, as of the snapshot or later. The caller closes it.
func (s *Snapshot) Checkpoint() (*Checkpoint, error) {
	g := s.generation
	c := &Checkpoint{State: g.State(), store: g.store, dir: g.store.generationDir(g.store.nextNumber()), closed: true}
	err := g.Flush() // without a write-ahead log, only tables are copied
	if err == nil {
		err = g.using(func() error { return c.copy(g) })
	}
	if err != nil {
		c.Close()
		return nil, fmt.Errorf("copy the view's files: %w", err)
	}
	return c, nil
}

func (c *Checkpoint) copy(g *Generation) error {
	s := c.store
	s.mu.Lock()
	c.closed, s.checkpoints = false, append(s.checkpoints, c)
	s.mu.Unlock()
	if err := errors.Join(g.db.Checkpoint(c.dir), g.Err()); err != nil {
		return err
	}
	names, err := s.fs.List(c.dir)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(slices.Values(names)) {
		info, err := s.fs.Stat(s.fs.PathJoin(c.dir, name))
		if err != nil {
			return err
		}
		c.Files = append(c.Files, File{name, info.Size()})
	}
	// Commits have gone on, so only the copy knows its position.
	reader := &Generation{fs: newGuardFS(s.fs), blocks: g.blocks}
	opts := reader.pebbleOptions(newScheduler())
	opts.ReadOnly = true
	defer reader.fs.close()
	db, err := pebble.Open(c.dir, opts)
	if err != nil {
		return err
	}
	c.State, err = readState(db, c.State)
	return errors.Join(err, db.Close())
}

// Open opens one of the files.
func (c *Checkpoint) Open(name string) (io.ReadCloser, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, log.ErrClosed
	}
	return c.store.fs.Open(c.store.fs.PathJoin(c.dir, name))
}

// Close removes the copy. What it fails to remove goes at the next Open.
func (c *Checkpoint) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return
	}
	c.closed = true
	_ = c.store.fs.RemoveAll(c.dir)
	c.store.mu.Lock()
	defer c.store.mu.Unlock()
	c.store.checkpoints = slices.DeleteFunc(c.store.checkpoints, func(other *Checkpoint) bool { return other == c })
}

var fileNamePattern = regexp.MustCompile(`^(\d+\.(sst|log|blob)|(MANIFEST|OPTIONS)-\d+|marker(\.[\w-]+)+)$`)

// checkFiles refuses names that Pebble does not give, and sizes that the disk has no room for.
func (s *Store) checkFiles(files []File) error {
	free := int64(math.MaxInt64)
	if usage, err := s.fs.GetDiskUsage(s.opts.Dir); err == nil {
		free = int64(usage.AvailBytes - usage.AvailBytes/10)
	}
	const pageBytes = 4 << 10
	for _, f := range files {
		if !fileNamePattern.MatchString(f.Name) || f.Size < 0 {
			return fmt.Errorf("%w: it lists the file %.80q, which no view has", log.ErrCorrupt, f.Name)
		} else if f.Size > free-pageBytes {
			return errors.New("it would take over nine tenths of the disk's free space; make room, or use another directory")
		}
		free -= f.Size + pageBytes
	}
	return nil
}

// Restore makes the files of a checkpoint the current generation, which the caller releases.
// fill writes each in turn. The generation before stays current unless accept returns nil.
func (s *Store) Restore(files []File, fill func(File, io.Writer) error, accept func(*Generation) error) (*Generation, error) {
	if err := s.checkFiles(files); err != nil {
		return nil, err
	}
	number := s.nextNumber()
	err := s.writeFiles(s.generationDir(number), files, fill)
	var g *Generation
	if err == nil {
		g, err = s.openGeneration(number, false)
	}
	if err != nil {
		s.remove(number)
		return nil, err
	}
	if err = g.loadState(); err == nil && g.State().Format > formatVersion {
		err = fmt.Errorf("%w: its view has format %d and this version reads up to %d; upgrade tabled", log.ErrFormat, g.State().Format, formatVersion)
	}
	if err == nil {
		err = accept(g)
	}
	if err == nil {
		err = s.promote(g)
	}
	if err != nil {
		g.Release()
		return nil, err
	}
	return g, nil
}

func (s *Store) writeFiles(dir string, files []File, fill func(File, io.Writer) error) (err error) {
	if err := makeDir(s.fs, dir); err != nil {
		return writeError(err)
	}
	var syncs errgroup.Group
	syncs.SetLimit(2)
	for i := 0; i < len(files) && err == nil; i++ {
		var file vfs.File
		if file, err = s.fs.Create(s.fs.PathJoin(dir, files[i].Name), vfs.WriteCategoryUnspecified); err == nil {
			w := &tableFile{file: file}
			err = fill(files[i], writerFunc(w.Write))
			syncs.Go(w.Finish)
		}
	}
	return cmp.Or(err, syncs.Wait(), syncDir(s.fs, dir))
}

type writerFunc func([]byte) error

func (f writerFunc) Write(data []byte) (int, error) { return len(data), f(data) }
