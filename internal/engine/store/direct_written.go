package store

import (
	"hash/maphash"
	"math/bits"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
)

const (
	// The notes of written keys take at most these shares of the tables and of the direct
	// readers' memory. At the most, a full memtable then takes an eighth of the keys from them.
	writtenShareOfTables = 32
	writtenShareOfMemory = 8
	maxWrittenBytes      = 4 << 20
	writtenSlotBytes     = 4
)

// writtenKeys tells which keys may have been written since a commit. Each slot holds the
// low bits of the last Seq that wrote a key of its hash, so no slot is ever cleared.
type writtenKeys struct {
	seed    maphash.Seed
	slots   []atomic.Uint32 // a power of two
	latest  atomic.Uint64   // the highest Seq in a slot
	release func()          // gives its memory back to Pebble's cache
}

func writtenBytesFor(tables, memory int64) int64 {
	size := max(min(tables/writtenShareOfTables, memory/writtenShareOfMemory, maxWrittenBytes), writtenSlotBytes)
	return 1 << (bits.Len64(uint64(size)) - 1)
}

// newWrittenKeys counts every key as written by a commit. It returns nil if there is no room.
func newWrittenKeys(g *Generation, size int64, seq uint64) *writtenKeys {
	if size == 0 {
		return nil
	}
	release := g.cache.lendToDirect(g.blocks, int(size))
	if release == nil {
		return nil
	}
	w := &writtenKeys{seed: maphash.MakeSeed(), slots: make([]atomic.Uint32, size/writtenSlotBytes), release: release}
	for i := 0; i < len(w.slots) && seq != 0; i++ {
		w.slots[i].Store(uint32(seq))
	}
	w.latest.Store(seq)
	return w
}

func (w *writtenKeys) bytes() int64 { return int64(len(w.slots)) * writtenSlotBytes }

func (w *writtenKeys) slot(key []byte) *atomic.Uint32 {
	return &w.slots[maphash.Bytes(w.seed, key)&uint64(len(w.slots)-1)]
}

// note is for the goroutine that commits.
func (w *writtenKeys) note(batch *pebble.Batch, seq uint64) error {
	for changes := batch.Reader(); ; {
		_, key, _, ok, err := changes.Next()
		if !ok {
			return err
		}
		if space := Space(key[0]); space == Rows || space == Tombstones {
			if w.latest.Load() != seq {
				w.latest.Store(seq)
			}
			w.slot(key).Store(uint32(seq))
		}
	}
}

// since reports whether a key may have been written after a commit.
func (w *writtenKeys) since(seq uint64, key []byte) bool {
	if w.latest.Load() <= seq {
		return false
	}
	// A slot from billions of commits ago may pass for a recent one, which is safe.
	age := uint64(w.slot(key).Load() - uint32(seq))
	return age > 0 && age <= w.latest.Load()-seq
}
