package store

import (
	"math/rand/v2"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/tabled/tabled/internal/cell"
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
	txn := g.Begin(1)
	txn.Set(Rows, key, cell.Append(nil, &cell.Source{Value: []byte(value)}))
	if err := txn.Commit(&State{}); err != nil {
		t.Fatal(err)
	}
}

func heat(t *testing.T, g *Generation, key, want string) {
	t.Helper()
	for range hotReads {
		if row, err := g.Row(key); row.Value != want || err != nil {
			t.Fatalf("%s is %q, %v; want %q", key, row.Value, err, want)
		}
	}
	if g.hot.find(key) == nil {
		t.Fatalf("%s did not become hot", key)
	}
}

func TestACommitRemovesOnlyItsHotRows(t *testing.T) {
	g := emptyGeneration(t)
	setRow(t, g, "a", "1")
	heat(t, g, "a", "1")
	heat(t, g, "b", "")
	if setRow(t, g, "b", "2"); g.hot.find("a") == nil {
		t.Error("a commit of b removed a")
	}
	heat(t, g, "b", "2")
}

func TestARowReadBeforeACommitIsNotKept(t *testing.T) {
	g := emptyGeneration(t)
	before := g.hot.commits.Load()
	setRow(t, g, "a", "new")
	for range hotReads {
		g.hot.offer("a", Row{}, before)
	}
	heat(t, g, "a", "new")
}

func TestScatteredReadsAreNotKept(t *testing.T) {
	const reads = 100_000
	h, random := newHotRows(1<<30), rand.New(rand.NewPCG(1, 2))
	for range reads {
		h.offer(strconv.Itoa(random.IntN(2_000_000)), Row{}, 0)
	}
	if len(h.list) > reads/100 {
		t.Errorf("%d reads left %d rows", reads, len(h.list))
	}
}

func TestHotRowsStayWithinTheirLimit(t *testing.T) {
	const limit = 2 << 20
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	for _, size := range []int{0, 100, 1025, 33 << 10, limit} {
		h := newHotRows(limit)
		before := heap()
		for i := range 3 * limit / (size + hotOverhead) {
			// The key is a small part of a large string, which must not be kept.
			key, row := (strconv.Itoa(i) + strings.Repeat(" ", 1000))[:8], Row{Cell: strings.Repeat("x", size)}
			for range 10 {
				h.offer(key, row, 0)
			}
		}
		if held := heap() - before; held > limit || size < limit && h.size < limit*9/10 {
			t.Errorf("rows of %d bytes take %d and count as %d, with a limit of %d", size, held, h.size, limit)
		}
		runtime.KeepAlive(h)
	}
}
