package store

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tabled/tabled/log"
)

// Generation is one Pebble database. Its methods are safe for concurrent use,
// but only one goroutine may commit. Once it is closed they return
// [log.ErrClosed]: Pebble itself would panic.
type Generation struct {
	store  *Store
	number int
	fs     *guardFS
	refs   atomic.Int64

	state      atomic.Pointer[State]
	committing atomic.Bool
	flushed    atomic.Uint64 // a commit's Seq that is known to be durable
	unflushed  atomic.Int64  // about how many bytes the memtable has taken
	deleted    atomic.Int64  // see [State.DeletedBytes]
	hot        *hotRows
	direct     directReader
	cache      *Cache
	blocks     *pebble.Cache // which db keeps alive

	// use is held for reading around each call into Pebble, and never while
	// a caller's code runs.
	use       sync.RWMutex
	db        *pebble.DB // nil once closed
	snapshots sync.Map   // of *pebble.Snapshot
	closing   sync.Once
}

func (s *Store) openGeneration(number int, create bool) (*Generation, error) {
	g := &Generation{store: s, number: number, fs: newGuardFS(s.fs), cache: cmp.Or(s.opts.Shared, NewCache(s.opts.CacheBytes))}
	g.hot = newHotRows(s.opts.CacheBytes/hotShare, &g.cache.hotRoom)
	g.direct.generation, g.direct.minBytes = g, s.minDirectBytes
	g.refs.Store(1)
	dir := s.generationDir(number)
	if create {
		if err := makeDir(s.fs, dir); err != nil {
			return nil, err
		}
	}
	g.blocks = g.cache.acquire()
	compactions := newScheduler()
	opts := g.pebbleOptions(compactions)
	opts.ErrorIfNotExists = !create
	db, err := pebble.Open(dir, opts)
	if err != nil {
		g.cache.release()
		return nil, errors.Join(g.Err(), err)
	}
	g.db = db
	compactions.start()
	openGenerations.Add(1)
	s.mu.Lock()
	s.open[g] = true
	s.mu.Unlock()
	return g, nil
}

func (g *Generation) loadState() error {
	state, err := readState(g.db, nil)
	if err != nil {
		return g.translate(err)
	}
	g.state.Store(state)
	g.deleted.Store(state.DeletedBytes)
	g.direct.start(state.Seq)
	return nil
}

// Failed is closed once the generation can take no more commits, because a file
// is damaged or could not be written. Reads go on as far as they can.
func (g *Generation) Failed() <-chan struct{} { return g.fs.failed }

// Err returns why the generation failed, or nil. It wraps [log.ErrCorrupt] if a
// file is damaged.
func (g *Generation) Err() error { return g.fs.failure() }

// State returns the state of the last commit: never one before a row that was
// already read. The caller must not change it.
func (g *Generation) State() *State {
	if !g.committing.Load() {
		return g.state.Load()
	}
	// The commit in progress may be visible already.
	g.use.RLock()
	defer g.use.RUnlock()
	if g.db != nil {
		if state, err := readState(g.db, g.state.Load()); err == nil {
			return state
		}
	}
	return g.state.Load()
}

// Hot is [Generation.Row] for a key that is read often, and nil for any other.
func (g *Generation) Hot(key string) *Row { return g.hot.find(key) }

// Row reads what is under a key in [Rows], and may make the key hot.
func (g *Generation) Row(key string) (*Row, error) {
	g.use.RLock()
	defer g.use.RUnlock()
	if g.db == nil {
		return nil, log.ErrClosed
	}
	commits := g.hot.commits.Load()
	row := g.direct.row(key)
	if row == nil {
		var err error
		if row, err = g.readRow(key); err != nil {
			return nil, g.translate(err)
		}
	}
	g.hot.offer(key, row, g.state.Load().Rows, commits)
	return row, nil
}

func (g *Generation) readRow(key string) (*Row, error) {
	// Unlike Get, an iterator can use the filters of the lowest level.
	it, err := g.db.NewIter(&pebble.IterOptions{UseL6Filters: g.filtersFit()})
	if err != nil {
		return nil, err
	}
	row := &noRow
	if it.SeekPrefixGE(Rows.key(make([]byte, 0, 1+len(key)), key)) {
		row = newRow(it.Value())
	}
	return row, it.Close()
}

// filtersFit reports whether all rows' filters can stay in the cache. Reading one
// from disk costs far more than the block that it might save.
func (g *Generation) filtersFit() bool { return g.filterBytes() <= int64(g.store.opts.CacheBytes/2) }

func (g *Generation) filterBytes() int64 {
	state := g.state.Load()
	return (state.Rows + state.Tombstones) * int64(filterPolicy) / 8
}

// Get returns a copy of the value under a key, or nil if there is none.
func (g *Generation) Get(space Space, key string) ([]byte, error) {
	g.use.RLock()
	defer g.use.RUnlock()
	if g.db == nil {
		return nil, log.ErrClosed
	}
	return g.get(g.db, space, key)
}

func (g *Generation) get(r pebble.Reader, space Space, key string) ([]byte, error) {
	value, closer, err := r.Get(space.key(make([]byte, 0, 1+len(key)), key))
	if err != nil {
		if errors.Is(err, pebble.ErrNotFound) {
			return nil, nil
		}
		return nil, g.translate(err)
	}
	value = bytes.Clone(value)
	if value == nil {
		value = []byte{}
	}
	return value, g.translate(closer.Close())
}

// Flush makes the commits so far durable. It does not hang on a failing disk.
func (g *Generation) Flush() error {
	g.use.RLock()
	defer g.use.RUnlock()
	if g.db == nil {
		return log.ErrClosed
	}
	seq := g.state.Load().Seq
	if seq == g.flushed.Load() {
		return g.Err()
	}
	g.unflushed.Store(0)
	flushed, err := g.db.AsyncFlush()
	if err != nil {
		return g.translate(err)
	}
	select {
	case <-flushed:
		g.flushed.Store(seq)
	case <-g.Failed():
	}
	return g.Err()
}

// DiskBytes returns the size of the generation's files.
func (g *Generation) DiskBytes() int64 {
	g.use.RLock()
	defer g.use.RUnlock()
	if g.db == nil || g.store.opts.Dir == "" {
		return 0
	}
	return int64(g.db.Metrics().DiskSpaceUsage())
}

// retain adds a reference, unless the last one is gone.
func (g *Generation) retain() bool {
	for n := g.refs.Load(); n > 0; n = g.refs.Load() {
		if g.refs.CompareAndSwap(n, n+1) {
			return true
		}
	}
	return false
}

// Release gives up the caller's reference. The last one closes the generation,
// and removes it unless it is current.
func (g *Generation) Release() {
	if g.refs.Add(-1) == 0 {
		_ = g.close() // nothing depends on a generation that nobody holds
	}
}

func (g *Generation) close() (err error) {
	g.closing.Do(func() {
		g.use.Lock()
		db := g.db
		g.db = nil
		g.use.Unlock()
		g.hot.clear()
		g.direct.stop()
		openGenerations.Add(-1)
		for snapshot := range g.snapshots.Range {
			err = errors.Join(err, snapshot.(*pebble.Snapshot).Close())
		}
		g.fs.close()
		err = errors.Join(err, db.Close())
		g.cache.release()
		g.store.forget(g)
	})
	return err
}

// translate turns Pebble's errors into ours, and notes damage.
func (g *Generation) translate(err error) error {
	if err == nil {
		return nil
	}
	if pebble.IsCorruptionError(err) {
		err = damaged(err)
	}
	if errors.Is(err, log.ErrCorrupt) {
		g.fs.fail(err)
		return err
	}
	return fmt.Errorf("read the view's files: %w", err)
}

func damaged(cause error) error {
	return fmt.Errorf("%w in the view's files, which are rebuilt from the log: %s", log.ErrCorrupt, cause.Error())
}
