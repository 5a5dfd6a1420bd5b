package store

import (
	"hash/maphash"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tabled/tabled/internal/engine/cell"
)

const (
	// hotShare is the part of Options.CacheBytes that goes to hot rows: one in
	// this many. Pebble's blocks get the rest.
	hotShare = 4
	// hotOverhead is what a row costs beyond its key and cell: its hotRow, and the
	// rounding of small allocations.
	hotOverhead = 136
	slotBytes   = 8
	// minHotRows keeps one large row from displacing many.
	minHotRows = 16
	missSlots  = 1 << 13
)

// Row is what a generation holds under a row's key. Readers share it, and must
// not change it. Its parts are strings, so they are safe to hand on.
type Row struct {
	// Cell is empty if there is none.
	Cell string
	// Value is the payload if HasValue, which holds for the usual cell: one source,
	// neither deleted nor failed.
	Value    string
	HasValue bool
	// Deadline is the cell's.
	Deadline int64
	// decoded is nil unless the row is hot.
	decoded *atomic.Value
}

// IsHot reports whether [KeepDecoded] may take the row.
func (r *Row) IsHot() bool { return r.decoded != nil }

// Decoded returns what [KeepDecoded] was given, or nil.
func Decoded[V any](r *Row) (value *V) {
	if r.decoded != nil {
		value, _ = r.decoded.Load().(*V)
	}
	return value
}

// KeepDecoded keeps a hot row's decoded value, of about some bytes, for as long as the
// row stays hot. All values of one generation must be of one type.
func KeepDecoded[V any](g *Generation, key string, row *Row, value *V, bytes int) {
	h := g.hot
	if !h.mu.TryLock() {
		return
	}
	defer h.mu.Unlock()
	_, hot := h.slots.Load().search(maphash.String(h.seed, key), key)
	if hot == nil || &hot.Row != row || hot.value.Load() != nil {
		return
	}
	h.room.Add(-int64(bytes))
	hot.size, h.size = hot.size+bytes, h.size+bytes
	for hot.value.Store(value); h.room.Load() < 0 && h.count > 0; {
		h.remove(rand.Uint64())
	}
}

// noRow stands for every key that has no cell.
var noRow Row

// newRow copies c.
func newRow(c cell.Cell) *Row {
	row := &Row{Cell: string(c), Deadline: c.Deadline()}
	if c.Live() && c.Single() {
		if value, failed := c.Payload(); !failed {
			row.Value, row.HasValue = row.Cell[len(c)-len(value):], true
		}
	}
	return row
}

// hotRows keeps the rows that are read again and again, and answers without a
// lock. A sync.Map would take twice as long.
//
// It holds only what Pebble would answer at that moment. A commit removes its
// keys before it becomes visible, and a row that was read before a commit ended
// is not added after that commit began.
type hotRows struct {
	limit int
	room  *atomic.Int64 // the bytes that the generations of a pool have left
	seed  maphash.Seed
	slots atomic.Pointer[hotSlots]

	// misses has the hashes of some keys that were lately not found here. Only
	// such a key is added, so that reads all over a large table add next to none.
	// A table that fits whole never needs them.
	misses func() *[missSlots]atomic.Uint32

	// mu is held to add or remove rows, and throughout a commit.
	mu      sync.Mutex
	commits atomic.Uint64 // that have ended
	count   int
	size    int // of the rows
}

type hotRow struct {
	hash uint64
	key  string
	Row
	value atomic.Value // what Row.decoded points to
	size  int
}

// hotSize allows for allocations being rounded up, by at most a quarter.
func hotSize(key string, row *Row) int { return (len(key)+len(row.Cell))*5/4 + hotOverhead }

func newHotRows(limit int, room *atomic.Int64) *hotRows {
	h := &hotRows{limit: limit, room: room, seed: maphash.MakeSeed()}
	h.misses = sync.OnceValue(func() *[missSlots]atomic.Uint32 { return new([missSlots]atomic.Uint32) })
	h.clear()
	return h
}

// find returns a key's row, or nil.
func (h *hotRows) find(key string) *Row {
	if _, row := h.slots.Load().search(maphash.String(h.seed, key), key); row != nil {
		return &row.Row
	}
	return nil
}

// offer may keep one of a table's rows. commits is their count from before the row was read.
func (h *hotRows) offer(key string, row *Row, rows int64, commits uint64) {
	hash, size := maphash.String(h.seed, key), hotSize(key, row)
	// Of a table that fits whole, each row is kept at once, unless others need the room.
	fits := row.HasValue && rows*int64(size) <= int64(h.limit/2) && h.room.Load() > int64(h.limit/2)
	if size > h.limit/minHotRows || !fits && !h.missedBefore(hash) || !h.mu.TryLock() {
		return
	}
	defer h.mu.Unlock()
	if h.commits.Load() != commits || h.find(key) != nil {
		return
	}
	slots := *h.slots.Load()
	if 2*h.count >= len(slots) {
		slots = slots.doubled()
		h.slots.Store(new(slots))
	}
	// Evicting at random spares reads all bookkeeping, and a hot row is soon back.
	for int64(size+slotBytes*len(slots)) > h.room.Load() {
		if h.count == 0 {
			return // other generations have the room
		}
		h.remove(rand.Uint64())
	}
	h.room.Add(-int64(size))
	// The key and the cell lie side by side, so that a read misses the processor's cache less.
	text := key + "\x00" + row.Cell
	hot := &hotRow{hash: hash, key: text[:len(key)], Row: *row, size: size}
	hot.Cell, hot.Value = text[len(key)+1:], text[len(text)-len(row.Value):]
	hot.decoded = &hot.value
	slots.add(hot)
	h.count, h.size = h.count+1, h.size+size
}

func (h *hotRows) missedBefore(hash uint64) bool {
	slot, tag := &h.misses()[hash%missSlots], uint32(hash>>32)
	if slot.Load() == tag {
		return true
	}
	// Not always, or two keys that take turns in a slot would keep each other out.
	if rand.N(2) == 0 {
		slot.Store(tag)
	}
	return false
}

// remove empties a slot, which may be empty already.
func (h *hotRows) remove(at uint64) {
	slots := *h.slots.Load()
	if row := slots.at(at).Load(); row != nil {
		slots.vacate(at)
		h.room.Add(int64(row.size))
		h.count, h.size = h.count-1, h.size-row.size
	}
}

// commit commits a batch. Every change to a generation that is being read must
// pass through here.
func (h *hotRows) commit(batch *pebble.Batch) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	defer h.commits.Add(1)
	for changes := batch.Reader(); h.count > 0; {
		_, key, _, ok, err := changes.Next()
		if err != nil {
			return err
		} else if !ok {
			break
		}
		if Space(key[0]) == Rows {
			at, _ := h.slots.Load().search(maphash.Bytes(h.seed, key[1:]), string(key[1:]))
			h.remove(at)
		}
	}
	return batch.Commit(pebble.NoSync)
}

func (h *hotRows) clear() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.slots.Store(new(make(hotSlots, 4)))
	h.room.Add(int64(h.size))
	h.count, h.size = 0, 0
}

// hotSlots is a hash table with linear probing. Its length is a power of two, and
// it is at most half full. One goroutine changes it at a time. Others may search
// it meanwhile, and at worst miss a row that is being moved.
type hotSlots []atomic.Pointer[hotRow]

func (s hotSlots) at(i uint64) *atomic.Pointer[hotRow] { return &s[i&uint64(len(s)-1)] }

// search returns a key's slot and row, or an empty slot and nil.
func (s hotSlots) search(hash uint64, key string) (uint64, *hotRow) {
	for i := hash; ; i++ {
		if row := s.at(i).Load(); row == nil || row.hash == hash && row.key == key {
			return i, row
		}
	}
}

func (s hotSlots) add(row *hotRow) {
	i, _ := s.search(row.hash, row.key)
	s.at(i).Store(row)
}

// vacate empties a slot, and moves back the rows that a search would then miss.
func (s hotSlots) vacate(hole uint64) {
	mask := uint64(len(s) - 1)
	for i := hole + 1; s.at(i).Load() != nil; i++ {
		if row := s.at(i).Load(); (i-row.hash)&mask >= i-hole {
			s.at(hole).Store(row)
			hole = i
		}
	}
	s.at(hole).Store(nil)
}

func (s hotSlots) doubled() hotSlots {
	larger := make(hotSlots, 2*len(s))
	for i := range s {
		if row := s[i].Load(); row != nil {
			larger.add(row)
		}
	}
	return larger
}
