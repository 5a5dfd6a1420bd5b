package store

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
)

const (
	// minDirectBytes is the size of rows below which Pebble's cache does well.
	minDirectBytes = 8 << 20
	// directShare is the most of Options.CacheBytes that direct readers may
	// borrow from Pebble's blocks: one in this many.
	directShare = 2
	// minDirectCells is how many cells make a generation likely to reach that size.
	minDirectCells = 10_000
	// indexShare is about how much smaller a table's index is than the table.
	indexShare = 160
)

// directReader reads single cells from Pebble's tables, without Pebble. That takes a
// third of the time or less, as BenchmarkRandomRow shows.
//
// It holds the tables as of some flush, and answers only for keys that no commit has
// written since. A commit notes its keys before it becomes visible, so an answer is what
// Pebble would have given when the key was found not to be noted. It reports no errors:
// in any doubt it declines, and Pebble finds the fault for itself.
type directReader struct {
	generation *Generation
	minBytes   int64

	// mu is held for reading while a table is in use.
	mu sync.RWMutex
	// levels come newest first. The tables of one are disjoint, and in key order.
	levels  [][]*directTable
	flushed uint64       // the Seq of the last commit that they are known to have
	written *writtenKeys // nil while the reader answers nothing

	answers atomic.Bool // written is not nil

	// committing is held throughout a commit, and guards last, the latest one's Seq.
	committing sync.Mutex
	last       uint64

	updating sync.Mutex // held while the tables are replaced
	updates  sync.WaitGroup
	starting sync.Mutex // guards the two below
	running  bool       // updates may start
	pending  bool       // one has, and is yet to look at the tables
}

// start lets the reader answer, and follow Pebble's tables until stop. It reads no rows.
func (d *directReader) start(seq uint64) {
	if d.generation.store.opts.Dir == "" {
		return
	}
	d.last = seq
	d.starting.Lock()
	d.running = true
	d.starting.Unlock()
	d.update()
}

// wantsRows reports whether Pebble's next table should have blocks of rows, not of columns.
// Its writer of rows pools channels, which ends a process that uses it both in and out of
// a synctest bubble, so the small tables of tests are kept from it.
func (d *directReader) wantsRows() bool {
	state := d.generation.state.Load()
	return d.answers.Load() || state == nil || state.Rows+state.Tombstones >= minDirectCells
}

// tablesChanged is called by Pebble, under its own lock.
func (d *directReader) tablesChanged() {
	d.starting.Lock()
	defer d.starting.Unlock()
	if d.running && !d.pending {
		d.pending = true
		d.updates.Go(d.update)
	}
}

// stop frees what the reader holds. It must come before Pebble is closed.
func (d *directReader) stop() {
	d.starting.Lock()
	d.running = false
	d.starting.Unlock()
	d.updates.Wait()
	d.replace(nil, 0, 0)
}

// update takes up the tables that Pebble has now.
func (d *directReader) update() {
	d.updating.Lock()
	defer d.updating.Unlock()
	d.starting.Lock()
	d.pending = false
	d.starting.Unlock()

	_ = d.generation.using(func() error { // a closed generation answers nothing
		db := d.generation.db
		flushed, known := flushedSeq(db) // first, so that the tables have at least that
		levels, err := db.SSTables(pebble.WithKeyRangeFilter([]byte{byte(Rows)}, []byte{byte(Tombstones) + 1}))
		var size int64
		for i := range levels {
			levels[i] = slices.DeleteFunc(levels[i], func(info pebble.SSTableInfo) bool {
				return Space(info.Smallest.UserKey[0]) > Rows && Space(info.Largest.UserKey[0]) < Tombstones
			})
			for _, info := range levels[i] {
				size += int64(info.Size)
			}
		}
		budget := int64(d.generation.store.opts.CacheBytes / directShare)
		writtenBytes := writtenBytesFor(size, budget)
		if room := budget - size/indexShare - writtenBytes; !known || err != nil || size < d.minBytes || room < 0 {
			d.replace(nil, 0, 0)
		} else {
			d.replace(d.arrange(levels, size, room), flushed, writtenBytes)
		}
		return nil
	})
}

// flushedSeq returns the Seq of the last commit that is in a table.
func flushedSeq(db *pebble.DB) (seq uint64, known bool) {
	it, err := db.NewIter(&pebble.IterOptions{OnlyReadGuaranteedDurable: true})
	if err != nil {
		return 0, false
	}
	if known = it.SeekPrefixGE(stateKey) && len(it.Value()) >= 8; known {
		seq = binary.BigEndian.Uint64(it.Value())
	}
	return seq, it.Close() == nil && known
}

// arrange orders Pebble's tables, of some size in all, and keeps those that are open
// already. The newest have the first claim to the room for filters.
func (d *directReader) arrange(levels [][]pebble.SSTableInfo, size, room int64) (arranged [][]*directTable) {
	old := map[pebble.TableNum]*directTable{}
	for _, t := range slices.Concat(d.levels...) {
		old[t.number] = t
	}
	// The tables of level 0 overlap, so each is a level to itself.
	slices.SortFunc(levels[0], func(a, b pebble.SSTableInfo) int { return cmp.Compare(b.LargestSeqNum, a.LargestSeqNum) })
	filterShare := float64(d.generation.filterBytes()) / float64(max(size, 1))
	for _, infos := range append(slices.Collect(slices.Chunk(levels[0], 1)), levels[1:]...) {
		var level []*directTable
		for i := range infos {
			room -= int64(filterShare * float64(infos[i].Size))
			t := old[infos[i].FileNum]
			if t == nil {
				t = newDirectTable(&infos[i], room >= 0)
			}
			level = append(level, t)
		}
		if level != nil {
			arranged = append(arranged, level)
		}
	}
	return arranged
}

// replace makes some tables the reader's, and closes the others. With no bytes for written
// keys, the reader then answers nothing.
func (d *directReader) replace(levels [][]*directTable, flushed uint64, writtenBytes int64) {
	old, written := d.levels, d.written
	if writtenBytes == 0 && written == nil {
		return
	}
	if writtenBytes == 0 || written == nil || writtenBytes > written.bytes() {
		d.committing.Lock()
		defer d.committing.Unlock()
		if written != nil {
			written.release()
		}
		if written = newWrittenKeys(d.generation, writtenBytes, d.last); written == nil {
			levels = nil
		}
	}
	d.mu.Lock()
	d.levels, d.flushed, d.written = levels, flushed, written
	d.mu.Unlock()
	d.answers.Store(written != nil)

	kept := map[*directTable]bool{}
	for _, t := range slices.Concat(levels...) {
		kept[t] = true
	}
	for _, t := range slices.Concat(old...) {
		if !kept[t] {
			t.close()
		}
	}
}

// commit takes a batch's cells out of the reader's hands, and then has it made visible.
func (d *directReader) commit(batch *pebble.Batch, seq uint64, commit func(*pebble.Batch) error) error {
	d.committing.Lock()
	defer d.committing.Unlock()
	d.mu.RLock()
	written := d.written
	d.mu.RUnlock()
	if d.last = seq; written != nil {
		if err := written.note(batch, seq); err != nil {
			return err
		}
	}
	return commit(batch)
}

// get returns the cell under a key of [Rows] or [Tombstones], or nil if there is none. The
// cell lies in s. Unless it reports true, Pebble must be asked.
func (d *directReader) get(space Space, rowKey string, s *scratch) (c []byte, answered bool) {
	key := space.key(s.key[:0], rowKey)
	d.mu.RLock()
	defer d.mu.RUnlock()
	if d.written == nil || d.written.since(d.flushed, key) {
		return nil, false
	}
	for _, level := range d.levels {
		i, _ := slices.BinarySearchFunc(level, key, func(t *directTable, key []byte) int { return bytes.Compare(t.largest, key) })
		if i == len(level) || bytes.Compare(key, level[i].smallest) < 0 {
			continue
		}
		t := level[i]
		t.opening.Do(func() { t.open(d.generation) })
		if c, result := t.get(key, s); result != notInTable {
			return c, result == inTable
		}
	}
	return nil, true
}

// row is get for a reader. It returns nil if Pebble must be asked.
func (d *directReader) row(key string) *Row {
	s := takeScratch()
	defer s.release()
	switch c, answered := d.get(Rows, key, s); {
	case !answered:
		return nil
	case c == nil:
		return &noRow
	default:
		return newRow(c)
	}
}
