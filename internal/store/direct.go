package store

import (
	"bytes"
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
)

const (
	// minDirectBytes is the size of rows below which Pebble's cache does well.
	minDirectBytes = 8 << 20
	// directShare is the most of Options.CacheBytes that a direct reader may
	// borrow from Pebble's blocks: one in this many.
	directShare = 2
	// writtenShare is the part of that, or of the rows' size if less, which notes
	// the keys written.
	writtenShare = 64
	// keysPerWord is how full that filter may get. It then errs for 4% of keys.
	keysPerWord = 8
	// indexShare is about how much smaller a table's index is than the table.
	indexShare = 128
)

// directReader reads rows from the tables that a load wrote, without Pebble.
//
// It answers only for keys that no commit has written since it started. A commit
// notes its keys before it becomes visible, so an answer is what Pebble would
// have given when the key was found not to be noted. It reports no errors: in
// any doubt it declines, and Pebble finds the fault for itself.
type directReader struct {
	generation *Generation
	tables     []*directTable // in key order, and disjoint
	room       atomic.Int64   // bytes left for indexes and filters

	seed    maphash.Seed
	written []atomic.Uint64 // a Bloom filter, with each key's bits in one word
	noted   int             // by the goroutine that commits
	release func()          // gives the filter's memory back to Pebble's cache

	mu      sync.RWMutex // held for reading while a table is in use
	retired bool
}

// startDirect gives the generation a direct reader, if that is worthwhile. It
// reads no file. The memtable must hold no rows, and no commit may be under way.
func (g *Generation) startDirect(minBytes int64) {
	levels, err := g.db.SSTables(pebble.WithKeyRangeFilter([]byte{byte(Rows)}, []byte{byte(Rows) + 1}))
	if err != nil || g.store.opts.Dir == "" {
		return
	}
	infos := slices.Concat(levels...)
	slices.SortFunc(infos, func(a, b pebble.SSTableInfo) int { return bytes.Compare(a.Smallest.UserKey, b.Smallest.UserKey) })
	d := &directReader{generation: g, seed: maphash.MakeSeed()}
	var size int64
	for i, info := range infos {
		if info.Virtual || i > 0 && bytes.Compare(infos[i-1].Largest.UserKey, info.Smallest.UserKey) >= 0 {
			return // a key may have several versions
		}
		d.tables = append(d.tables, newDirectTable(&info))
		size += int64(info.Size)
	}
	budget := int64(g.store.opts.CacheBytes / directShare)
	words := max(1, min(budget, size)/writtenShare/8)
	if size < minBytes || 8*words+size/indexShare+g.filterBytes() > budget {
		return
	}
	d.written = make([]atomic.Uint64, words)
	d.release = sync.OnceFunc(g.cache.Reserve(int(8 * words)))
	d.room.Store(budget - 8*words)
	g.direct.Store(d)
}

// bits returns a key's place in the filter of written keys.
func (d *directReader) bits(key []byte) (word *atomic.Uint64, mask uint64) {
	hash := maphash.Bytes(d.seed, key)
	return &d.written[(hash>>32)*uint64(len(d.written))>>32], 1<<(hash&63) | 1<<(hash>>6&63) | 1<<(hash>>12&63)
}

// note takes a batch's rows out of the reader's hands, before the batch commits.
func (d *directReader) note(batch *pebble.Batch) {
	for changes := batch.Reader(); len(changes) > 0; {
		_, key, _, ok, _ := changes.Next()
		if !ok || d.noted >= keysPerWord*len(d.written) {
			d.retire()
			return
		}
		if Space(key[0]) != Rows {
			continue
		}
		if word, mask := d.bits(key); word.Load()&mask != mask {
			word.Or(mask)
			d.noted++
		}
	}
}

// row returns a key's row, or nil if Pebble must be asked.
func (d *directReader) row(rowKey string) *Row {
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	key := Rows.key(s.key[:0], rowKey)
	d.mu.RLock()
	defer d.mu.RUnlock()
	if word, mask := d.bits(key); d.retired || word.Load()&mask == mask {
		return nil
	}
	i, _ := slices.BinarySearchFunc(d.tables, key, func(t *directTable, key []byte) int { return bytes.Compare(t.largest, key) })
	if i == len(d.tables) || bytes.Compare(key, d.tables[i].smallest) < 0 {
		return &noRow
	}
	t := d.tables[i]
	t.opening.Do(func() { d.open(t) })
	if t.file == nil {
		return nil
	}
	return t.row(key, s)
}

// open readies a table, or leaves it to Pebble for good.
func (d *directReader) open(t *directTable) {
	g := d.generation
	if t.open(g.store.fs, g.store.generationDir(g.number)) != nil {
		t.close()
	} else if size := t.memory(); d.room.Add(-int64(size)) < 0 {
		d.room.Add(int64(size))
		t.close()
	} else {
		t.release = g.cache.Reserve(size)
	}
}

// compacted retires the reader if Pebble is about to delete one of its tables,
// whose space an open file would keep.
func (d *directReader) compacted(info pebble.CompactionInfo) {
	for _, level := range info.Input {
		for _, input := range level.Tables {
			if slices.ContainsFunc(d.tables, func(t *directTable) bool { return t.number == input.FileNum }) {
				d.retire()
				return
			}
		}
	}
}

// retire ends the reader for good, and frees what it holds.
func (d *directReader) retire() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.retired = true
	d.release()
	for _, t := range d.tables {
		t.close()
	}
	// Only now, since commits stop noting their keys.
	d.generation.direct.Store(nil)
}
