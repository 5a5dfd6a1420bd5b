package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sync/errgroup"

	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/internal/engine/extsort"
)

// Loader fills a new generation by sorting: it writes Pebble's tables directly,
// and leaves nothing to compact.
type Loader struct {
	// Rows takes each record's row key and cell, in any order.
	Rows *extsort.Sorter

	store      *Store
	generation *Generation // nil once handed over
	dir        string      // for files that Pebble does not own yet
	budget     int
	deadlines  *extsort.Sorter
	indexer    *indexer // nil if there are no indexes

	mu     sync.Mutex
	spills []vfs.File
	tables []string
	counts cell.Counts
}

// NewLoader starts a generation, within a memory budget in bytes. The caller
// closes the loader.
func (s *Store) NewLoader(budget int) (*Loader, error) {
	number := s.nextNumber()
	g, err := s.openGeneration(number, true)
	if err != nil {
		s.remove(number)
		return nil, writeError(err)
	}
	l := s.newLoader(s.fs.PathJoin(s.generationDir(number), "load"), budget)
	l.generation = g
	if err := errors.Join(g.Err(), s.fs.MkdirAll(l.dir, 0o750)); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

func (s *Store) newLoader(dir string, budget int) *Loader {
	l := &Loader{store: s, dir: dir, budget: budget}
	l.Rows, l.deadlines = l.newSorter("runs", budget, cell.Merge), l.newSorter("deadlines", budget/4, nil) // its keys are distinct
	return l
}

// newSorter returns a sorter that spills to the named file.
func (l *Loader) newSorter(name string, budget int, combine func(dst, a, b []byte) []byte) *extsort.Sorter {
	opts := extsort.Options{Budget: budget, Combine: combine}
	if l.store.opts.Dir != "" {
		opts.Spill = func() (extsort.File, error) { return l.createSpill(name) }
	}
	return extsort.New(opts)
}

func (l *Loader) createSpill(name string) (extsort.File, error) {
	file, err := l.store.fs.OpenReadWrite(l.store.fs.PathJoin(l.dir, name), vfs.WriteCategoryUnspecified)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.spills = append(l.spills, file)
	return file, nil
}

// Finish writes the sorted rows with their state, whose counts it sets. It lets
// complete add to the generation, which complete must then flush, and makes it
// current and durable. The caller releases it.
func (l *Loader) Finish(ctx context.Context, state *State, complete func(*Generation) error) (*Generation, error) {
	if err := writeSorted(ctx, l.Rows, l.writeRows); err != nil {
		return nil, err
	}
	if l.counts.Expiring > 0 {
		if err := writeSorted(ctx, l.deadlines, l.writerOf(Deadlines)); err != nil {
			return nil, err
		}
	}
	if x := l.indexer; x != nil {
		if err := writeSorted(ctx, x.entries, l.writerOf(Entries)); err != nil {
			return nil, err
		}
		state.Indexes = x.counts
	}
	state.Format, state.Counts = formatVersion, l.counts
	if err := l.writeState(state); err != nil {
		return nil, err
	}
	g := l.generation
	if err := errors.Join(g.db.Ingest(ctx, l.tables), g.Err()); err != nil {
		return nil, err
	}
	g.state.Store(state)
	g.direct.start(state.Seq)
	if err := complete(g); err != nil {
		return nil, err
	}
	if err := l.store.promote(g); err != nil {
		return nil, writeError(err)
	}
	l.generation = nil
	return g, nil
}

// writeSorted finishes a sort, and writes its ranges side by side.
func writeSorted(ctx context.Context, sorter *extsort.Sorter, write func(context.Context, extsort.Range) error) error {
	ranges, err := sorter.Finish(ctx)
	if err != nil {
		return err
	}
	// One more than the cores, since each waits for its files to be synced.
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(extsort.Workers() + 1)
	for _, r := range ranges {
		group.Go(func() error { return write(ctx, r) })
	}
	return group.Wait()
}

func (l *Loader) writeRows(ctx context.Context, r extsort.Range) (err error) {
	var counts cell.Counts
	rows, tombstones := l.newTableWriter(Rows), l.newTableWriter(Tombstones)
	deadlines := deadlineWriter{sorter: l.deadlines}
	defer deadlines.close()
	write := func(key, value []byte) error {
		expiring := counts.Expiring
		if counts.Add(value, 1); !cell.Cell(value).Live() {
			return tombstones.add(key, value)
		}
		if counts.Expiring > expiring {
			if err := deadlines.add(key, value); err != nil {
				return err
			}
		}
		return rows.add(key, value)
	}
	if l.indexer != nil {
		err = l.indexer.each(ctx, r.Each, write)
	} else {
		err = r.Each(ctx, write)
	}
	l.mu.Lock()
	l.counts = l.counts.Plus(counts)
	l.mu.Unlock()
	return errors.Join(err, rows.close(), tombstones.close())
}

func (l *Loader) writerOf(space Space) func(context.Context, extsort.Range) error {
	return func(ctx context.Context, r extsort.Range) error {
		w := l.newTableWriter(space)
		return errors.Join(r.Each(ctx, w.add), w.close())
	}
}

func (l *Loader) writeState(state *State) error {
	encoded, err := state.encode()
	if err != nil {
		return err
	}
	w := l.newTableWriter(stateSpace)
	return errors.Join(w.add(nil, encoded), w.close())
}

// Close removes the loader's temporary files, and its generation too unless
// Finish returned it.
func (l *Loader) Close() {
	l.Rows.Abandon()
	l.deadlines.Abandon()
	if l.indexer != nil {
		l.indexer.entries.Abandon()
	}
	for _, spill := range l.spills {
		_ = spill.Close() // its contents no longer matter
	}
	_ = l.store.fs.RemoveAll(l.dir)
	if l.generation != nil {
		l.generation.Release()
	}
}

// tableWriter writes ascending keys of one space, as tables of a bounded size.
type tableWriter struct {
	loader *Loader
	key    []byte // starts with the space
	table  *tableEncoder
	file   tableFile
	size   int
}

func (l *Loader) newTableWriter(space Space) *tableWriter {
	return &tableWriter{loader: l, key: []byte{byte(space)}}
}

func (w *tableWriter) add(key, value []byte) error {
	if w.table == nil {
		if err := w.open(); err != nil {
			return writeError(err)
		}
	}
	w.key = append(w.key[:1], key...)
	if err := w.table.add(w.key, value); err != nil {
		return writeError(err)
	}
	if w.size += len(key) + len(value); w.size >= tableBytes {
		return w.close()
	}
	return nil
}

func (w *tableWriter) open() error {
	l := w.loader
	l.mu.Lock()
	path := l.store.fs.PathJoin(l.dir, fmt.Sprintf("%d.sst", len(l.tables)))
	l.tables = append(l.tables, path)
	l.mu.Unlock()
	file, err := l.store.fs.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	// Entries are only scanned, and terms are read only for rows that exist.
	space := Space(w.key[0])
	w.file = tableFile{file: file, buffer: w.file.buffer[:0]}
	w.table, w.size = newTableEncoder(&w.file, space == Rows || space == Tombstones), 0
	return nil
}

func (w *tableWriter) close() error {
	table := w.table
	if w.table = nil; table != nil {
		if err := table.close(); err != nil {
			return writeError(err)
		}
	}
	return nil
}

// tableFile writes a table in large pieces, and has the disk start on each at
// once, so that little is left to wait for at the end.
type tableFile struct {
	file    vfs.File
	buffer  []byte
	written int64
}

// writeBytes is the exact size of a piece, which lets the kernel cache it in
// large pages.
const writeBytes = 1 << 20

func (f *tableFile) Write(data []byte) error {
	for len(f.buffer)+len(data) >= writeBytes {
		room := writeBytes - len(f.buffer)
		f.buffer, data = append(f.buffer, data[:room]...), data[room:]
		if err := f.flush(); err != nil {
			return err
		}
		if _, err := f.file.SyncTo(f.written); err != nil {
			return err
		}
	}
	if len(f.buffer)+len(data) > cap(f.buffer) {
		// Small tables stay small, and large ones copy little on the way up.
		f.buffer = slices.Grow(f.buffer, min(8*(len(f.buffer)+len(data)), writeBytes)-len(f.buffer))
	}
	f.buffer = append(f.buffer, data...)
	return nil
}

func (f *tableFile) flush() error {
	n, err := f.file.Write(f.buffer)
	f.buffer, f.written = f.buffer[:0], f.written+int64(n)
	return err
}

func (f *tableFile) Finish() error { return errors.Join(f.flush(), f.file.Sync(), f.file.Close()) }
func (f *tableFile) Abort()        { _ = f.file.Close() }
