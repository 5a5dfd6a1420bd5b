package store

import (
	"math/rand/v2"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/tabled/tabled/internal/engine/cell"
)

// hotReads is far more than it takes to make a key hot.
const hotReads = 100

func emptyGeneration(t *testing.T) *Generation {
	t.Helper()
	s, err := Open(t.Context(), Options{CacheBytes: 1 << 20})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	g, err := s.openGeneration(1, true)
	if err != nil {
		t.Fatal(err)
	}
	g.state.Store(&State{})
	return g
}

func setRow(t *testing.T, g *Generation, key, value string) {
	t.Helper()
	txn := g.Begin()
	txn.Set(Rows, key, cell.Append(nil, &cell.Source{Value: []byte(value)}))
	if err := txn.Commit(&State{}); err != nil {
		t.Fatal(err)
	}
}

func heat(t *testing.T, g *Generation, key, want string) {
	t.Helper()
	for range hotReads {
		if row, err := g.Row(key); err != nil || row.Value != want {
			t.Fatalf("%s is %+v, %v; want %q", key, row, err, want)
		}
	}
	if row := g.Hot(key); row == nil || row.Value != want {
		t.Fatalf("%s is hot as %+v, want %q", key, row, want)
	}
}

func TestACommitRemovesOnlyItsHotRows(t *testing.T) {
	g := emptyGeneration(t)
	setRow(t, g, "a", "1")
	heat(t, g, "a", "1")
	heat(t, g, "b", "")
	if setRow(t, g, "b", "2"); g.Hot("a") == nil {
		t.Error("a commit of b removed a")
	}
	heat(t, g, "b", "2")
}

func TestARowReadBeforeACommitIsNotKept(t *testing.T) {
	g := emptyGeneration(t)
	before := g.hot.commits.Load()
	setRow(t, g, "a", "new")
	for range hotReads {
		g.hot.offer("a", &noRow, 2_000_000, before)
	}
	if row := g.Hot("a"); row != nil {
		t.Errorf("a is hot as %+v", row)
	}
}

func TestScatteredReadsAreNotKept(t *testing.T) {
	const reads = 100_000
	h, random := newHotRows(1<<30, &NewCache(hotShare<<30).hotRoom), rand.New(rand.NewPCG(1, 2))
	for range reads {
		h.offer(strconv.Itoa(random.IntN(2_000_000)), &noRow, 2_000_000, 0)
	}
	if h.count > reads/100 {
		t.Errorf("%d reads left %d rows", reads, h.count)
	}
}

func TestASmallTablesRowsAreKeptAtOnce(t *testing.T) {
	h, row := newHotRows(1<<20, &NewCache(hotShare<<20).hotRoom), newRow(valueCell("1"))
	h.offer("small", row, 1000, 0)
	h.offer("large", row, 100_000, 0)
	h.offer("absent", &noRow, 1000, 0)
	if kept := h.find("small"); kept == nil || kept.Value != "1" || kept.Cell != row.Cell || h.count != 1 {
		t.Errorf("%d rows are kept, and the small table's is %+v", h.count, kept)
	}
}

func TestHotRowsStayWithinTheirLimit(t *testing.T) {
	const limit = 512 << 10
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	for _, size := range []int{0, 100, 1025, 17 << 10, limit} {
		h := newHotRows(limit, &NewCache(hotShare*limit).hotRoom)
		before := heap()
		for i := range 3 * limit / (size + hotOverhead) {
			// The key is a small part of a large string, which must not be kept.
			key, row := (strconv.Itoa(i) + strings.Repeat(" ", 1000))[:8], &Row{Cell: strings.Repeat("x", size)}
			for range 10 {
				h.offer(key, row, 2_000_000, 0)
			}
		}
		held, counted := heap()-before, h.size+slotBytes*len(*h.slots.Load())
		if held > limit || size < limit && counted < limit*9/10 {
			t.Errorf("rows of %d bytes take %d and count as %d, with a limit of %d", size, held, counted, limit)
		}
		runtime.KeepAlive(h)
	}
}

// A row that a search lost would be out of a commit's reach too.
func TestHotSlotsAgreeWithAMap(t *testing.T) {
	slots, model, random := make(hotSlots, 32), map[string]bool{}, rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		n := random.Uint64N(16)
		key, hash := strconv.Itoa(int(n)), n%5-3 // they collide, and wrap around
		at, row := slots.search(hash, key)
		if (row != nil) != model[key] {
			t.Fatalf("%s is %+v, and held: %t", key, row, model[key])
		}
		if model[key] = row == nil; model[key] {
			slots.add(&hotRow{hash: hash, key: key})
		} else {
			slots.vacate(at)
		}
	}
}

func TestASmallTableAmongManyKeepsASmallMemtable(t *testing.T) {
	openGenerations.Add(100)
	defer openGenerations.Add(-100)
	g := emptyGeneration(t)
	for i := range 2000 {
		setRow(t, g, strconv.Itoa(i%10), strings.Repeat("x", 2000))
	}
	if err := g.Flush(); err != nil {
		t.Fatal(err)
	}
	if size := g.db.Metrics().MemTable.Size; size > 512<<10 {
		t.Errorf("the memtable has %d bytes", size)
	}
}
