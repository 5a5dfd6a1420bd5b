package store

import (
	"hash/maphash"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tabled/tabled/internal/cell"
)

const (
	// hotShare is the part of Options.CacheBytes that goes to hot rows: one in
	// this many. Pebble's blocks get the rest.
	hotShare = 4
	// hotOverhead is what a row costs beyond its key and cell: its hotRow, and its
	// part of the map and the list.
	hotOverhead = 256
	// minHotRows keeps one large row from displacing many.
	minHotRows = 16
	missSlots  = 1 << 13
)

// Row is what a generation holds under a row's key. Being strings, its parts can
// be shared by all readers.
type Row struct {
	// Cell is empty if there is none.
	Cell string
	// Value is the payload if HasValue, which holds for the usual cell: one source,
	// neither deleted nor failed.
	Value    string
	HasValue bool
}

// newRow copies c.
func newRow(c cell.Cell) Row {
	row := Row{Cell: string(c)}
	if c.Live() && c.Single() {
		if value, failed := c.Payload(); !failed {
			row.Value, row.HasValue = row.Cell[len(c)-len(value):], true
		}
	}
	return row
}

// hotRows keeps the rows that are read again and again, and answers without a
// lock.
//
// It holds only what Pebble would answer at that moment. A commit removes its
// keys before it becomes visible, and a row that was read before a commit ended
// is not added after that commit began.
type hotRows struct {
	limit int
	rows  sync.Map // of *hotRow, by key

	// misses has the hashes of some keys that were lately not found here. Only
	// such a key is added, so that reads all over a large table add next to none.
	seed   maphash.Seed
	misses [missSlots]atomic.Uint32

	// mu is held to add or remove rows, and throughout a commit.
	mu      sync.Mutex
	commits atomic.Uint64 // that have ended
	list    []*hotRow
	size    int
}

type hotRow struct {
	Row
	key  string
	size int
	at   int // in the list
}

func newHotRows(limit int) *hotRows { return &hotRows{limit: limit, seed: maphash.MakeSeed()} }

func (h *hotRows) find(key string) *hotRow {
	found, _ := h.rows.Load(key)
	row, _ := found.(*hotRow)
	return row
}

// offer may keep a row. commits is their count from before the row was read.
func (h *hotRows) offer(key string, row Row, commits uint64) {
	// Allocations are rounded up by at most a quarter.
	size := (len(key)+len(row.Cell))*5/4 + hotOverhead
	if size > h.limit/minHotRows || !h.missedBefore(key) || !h.mu.TryLock() {
		return
	}
	defer h.mu.Unlock()
	if h.commits.Load() != commits || h.find(key) != nil {
		return
	}
	// Evicting at random spares reads all bookkeeping, and a hot row is soon back.
	for h.size+size > h.limit {
		h.remove(h.list[rand.IntN(len(h.list))])
	}
	added := &hotRow{Row: row, key: strings.Clone(key), size: size, at: len(h.list)}
	h.list, h.size = append(h.list, added), h.size+size
	h.rows.Store(added.key, added)
}

func (h *hotRows) missedBefore(key string) bool {
	hash := maphash.String(h.seed, key)
	slot, tag := &h.misses[hash%missSlots], uint32(hash>>32)
	if slot.Load() == tag {
		return true
	}
	// Not always, or two keys that take turns in a slot would keep each other out.
	if rand.N(2) == 0 {
		slot.Store(tag)
	}
	return false
}

func (h *hotRows) remove(row *hotRow) {
	h.rows.Delete(row.key)
	last := len(h.list) - 1
	h.list[row.at] = h.list[last]
	h.list[row.at].at, h.list[last] = row.at, nil
	h.list, h.size = h.list[:last], h.size-row.size
}

// commit commits a batch. Every change to a generation that is being read must
// pass through here.
func (h *hotRows) commit(batch *pebble.Batch) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	defer h.commits.Add(1)
	for changes := batch.Reader(); len(h.list) > 0; {
		_, key, _, ok, err := changes.Next()
		if err != nil {
			return err
		} else if !ok {
			break
		}
		if Space(key[0]) == Rows {
			if row := h.find(string(key[1:])); row != nil {
				h.remove(row)
			}
		}
	}
	return batch.Commit(pebble.NoSync)
}

// clear removes all rows, once none can be offered any more.
func (h *hotRows) clear() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.rows.Clear()
	h.list, h.size = nil, 0
}
