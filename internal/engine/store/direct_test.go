package store

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/log"
)

func valueCell(value string) []byte { return cell.Append(nil, &cell.Source{Value: []byte(value)}) }

func openStore(t testing.TB, dir string, cacheBytes int) *Store {
	t.Helper()
	s, err := Open(t.Context(), Options{Dir: dir, CacheBytes: cacheBytes})
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// load writes ascending rows into four or more tables.
func load(t testing.TB, s *Store, n int, row func(int) (key, value string)) *Generation {
	t.Helper()
	l, err := s.NewLoader(1 << 20)
	must(t, err)
	defer l.Close()
	w := l.newTableWriter(Rows)
	for i := range n {
		key, value := row(i)
		must(t, w.add([]byte(key), valueCell(value)))
		if i%(n/4) == 0 {
			must(t, w.close())
		}
	}
	must(t, w.close())
	l.counts.Rows = int64(n)
	g, err := l.Finish(t.Context(), new(State), func(*Generation) error { return nil })
	must(t, err)
	return g
}

const directRows = 1000

// directKey ascends. Some keys share a long prefix, and some are longer than a
// scratch's room for one.
func directKey(i int) string {
	return fmt.Sprintf("%d/shared/%05d%s", i/400, i, strings.Repeat("\xff", i%3*150))
}

// loadDirect loads rows whose values start with the number 0, and returns their reader.
func loadDirect(t *testing.T, s *Store) (*Generation, *directReader) {
	t.Helper()
	g := load(t, s, directRows, func(i int) (string, string) { return directKey(i), "0 " + strings.Repeat("x", i*7%900) })
	if g.direct.row(directKey(1)) != nil {
		t.Fatal("a small table has a direct reader")
	}
	return g, readDirectly(g)
}

// readDirectly has a generation of any size use its direct reader.
func readDirectly(g *Generation) *directReader {
	g.direct.updating.Lock()
	g.direct.minBytes = 0
	g.direct.updating.Unlock()
	g.direct.update()
	return &g.direct
}

// openTables returns those that the direct reader holds a file of.
func openTables(d *directReader) []*directTable {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.DeleteFunc(slices.Concat(d.levels...), func(t *directTable) bool { return t.file == nil })
}

// agree compares with Pebble at and around every key, and returns how many of
// those keys the direct reader declined.
func agree(t *testing.T, g *Generation) int {
	t.Helper()
	declined := map[string]bool{}
	for i := range directRows + 1 {
		key := directKey(i)
		for _, key := range []string{key, key + "\x00", key[:len(key)-1], key[:i%10]} {
			want, err := g.readRow(key)
			must(t, err)
			if got := g.direct.row(key); got == nil {
				declined[key] = true
			} else if *got != *want {
				t.Fatalf("%q is %+v, and in Pebble %+v", key, got, want)
			}
		}
		if i%5 > 0 {
			continue
		}
		// A commit reads the same, also where only some of its keys are declined.
		keys := []string{directKey(i + 1), key, key + "\x00", directKey(i + 2), directKey(i + 3), directKey(i + 4)}
		slots, err := g.Begin().Prefetch(Rows, keys)
		must(t, err)
		for j, slot := range slots {
			want, err := g.Get(Rows, keys[j])
			must(t, err)
			if got := slot.Value(); string(got) != string(want) || (got == nil) != (want == nil) {
				t.Fatalf("a commit reads %q as %q, and Pebble as %q", keys[j], got, want)
			}
		}
	}
	return len(declined)
}

func TestDirectReadsAgreeWithPebble(t *testing.T) {
	dir := t.TempDir()
	s := openStore(t, dir, 8<<20)
	g, _ := loadDirect(t, s)
	restart := func() {
		must(t, g.Flush())
		must(t, s.Close())
		s = openStore(t, dir, 8<<20)
		var err error
		g, err = s.Current()
		must(t, err)
		readDirectly(g)
	}
	if n := agree(t, g); n > 0 {
		t.Errorf("%d gets were declined after a load", n)
	}
	large := State{Counts: cell.Counts{Rows: minDirectCells}}
	must(t, g.Begin().Commit(new(large)))
	restart()
	if n := agree(t, g); n > 0 {
		t.Errorf("%d gets were declined after a warm start", n)
	}
	txn := g.Begin()
	txn.Set(Rows, directKey(7), nil)
	txn.Set(Rows, directKey(8), valueCell("changed"))
	txn.Set(Rows, directKey(9)+"\x00", valueCell("new"))
	must(t, txn.Commit(new(large)))
	if n := agree(t, g); n < 3 || n > 30 {
		t.Errorf("%d gets were declined after 3 writes", n)
	}
	restart()
	if n := agree(t, g); n > 0 {
		t.Errorf("%d gets were declined once the writes were in a table", n)
	}
}

func TestDirectReadsLastThroughFlushesAndCompactions(t *testing.T) {
	g, d := loadDirect(t, openStore(t, t.TempDir(), 8<<20))
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 12 {
		// A snapshot keeps several versions of a key in one table.
		snapshot, err := g.Snapshot()
		must(t, err)
		for range 2 {
			txn := g.Begin()
			for range 200 {
				value := valueCell(fmt.Sprint(round, strings.Repeat("y", random.IntN(2000))))
				if random.IntN(4) == 0 {
					value = nil
				}
				txn.Set(Rows, directKey(random.IntN(directRows)), value)
			}
			must(t, txn.Commit(new(State)))
			if round%2 == 0 {
				snapshot.Close()
				snapshot, err = g.Snapshot()
				must(t, err)
			}
		}
		agree(t, g)
		must(t, g.Flush())
		if round%5 == 4 {
			must(t, g.db.Compact(t.Context(), []byte{0}, []byte{0xff}, false))
		}
		snapshot.Close()
		// The reader follows by itself, and a table that it had yet to open may be gone meanwhile.
		for start := time.Now(); agree(t, g) > 0; {
			if time.Since(start) > time.Minute {
				t.Fatalf("in round %d, gets are still declined", round)
			}
		}
	}
	must(t, g.db.Compact(t.Context(), []byte{0}, []byte{0xff}, false))
	for start := time.Now(); ; time.Sleep(time.Millisecond) {
		levels, err := g.db.SSTables()
		must(t, err)
		replaced := slices.ContainsFunc(openTables(d), func(table *directTable) bool {
			return !slices.ContainsFunc(slices.Concat(levels...), func(info pebble.SSTableInfo) bool { return info.FileNum == table.number })
		})
		if !replaced {
			break
		} else if time.Since(start) > time.Minute {
			t.Fatal("a table was replaced, and is still open")
		}
	}
}

func TestWrittenKeysOutlastTheirSlotsRange(t *testing.T) {
	const flushed = 1<<32 - 2
	g, _ := loadDirect(t, openStore(t, t.TempDir(), 8<<20))
	w, batch := newWrittenKeys(g, 1<<20, flushed), g.db.NewBatch()
	defer w.release()
	must(t, errors.Join(batch.Set([]byte("ra"), nil, nil), w.note(batch, flushed+5), batch.Close()))
	if got := []bool{w.since(flushed, []byte("ra")), w.since(flushed+5, []byte("ra")), w.since(flushed, []byte("rb"))}; !slices.Equal(got, []bool{true, false, false}) {
		t.Errorf("the key before and after its flush, and another, count as written: %v", got)
	}
}

func TestDirectReadsUnderCommits(t *testing.T) {
	for _, end := range []string{"flushed", "compacted"} {
		t.Run(end, func(t *testing.T) {
			s := openStore(t, t.TempDir(), 8<<20)
			g, d := loadDirect(t, s)
			var (
				readers sync.WaitGroup
				done    atomic.Bool
				next    atomic.Int64 // the pair being written
			)
			stop := func() { done.Store(true); readers.Wait() }
			defer stop()
			// Commit n writes its number under the n-th pair of keys, for the first time.
			order := rand.New(rand.NewPCG(1, 2)).Perm(directRows)
			version := func(i int) int {
				row, err := g.Row(directKey(order[i]))
				if err != nil {
					if !errors.Is(err, log.ErrClosed) {
						t.Error(err)
					}
					return directRows
				}
				n, _ := strconv.Atoi(strings.Fields(row.Value + " -1")[0])
				return n
			}
			for reader := range 2 {
				readers.Go(func() {
					for !done.Load() {
						n := int(next.Load())
						seq := g.State().Seq
						if a, b := version(2*n+reader), version(2*n+1-reader); a < 0 || a != directRows && b < a || seq >= uint64(n) && a < n {
							t.Errorf("at commit %d, pair %d is %d and then %d", seq, n, a, b)
							return
						}
					}
				})
			}
			for n := 1; n < directRows/2; n++ {
				next.Store(int64(n))
				txn := g.Begin()
				txn.Set(Rows, directKey(order[2*n]), valueCell(strconv.Itoa(n)))
				txn.Set(Rows, directKey(order[2*n+1]), valueCell(strconv.Itoa(n)))
				must(t, txn.Commit(new(State)))
				switch {
				case n == 200:
					agree(t, g)
				case n%100 == 50 && end == "compacted":
					must(t, g.db.Compact(t.Context(), []byte{0}, []byte{0xff}, false))
				case n%20 == 0:
					must(t, g.Flush())
				}
			}
			must(t, s.Close())
			if stop(); len(openTables(d)) > 0 || g.cache.directRoom.Load() != 8<<20/directShare {
				t.Error("the reader still holds files or memory")
			}
		})
	}
}

func TestACommitNotesItsKeysBeforeItIsVisible(t *testing.T) {
	g, d := loadDirect(t, openStore(t, t.TempDir(), 8<<20))
	txn, committed := g.Begin(), make(chan error)
	txn.Set(Rows, directKey(1), nil)
	g.hot.mu.Lock() // holds the commit up at its last step
	go func() { committed <- txn.Commit(new(State)) }()
	for start := time.Now(); d.row(directKey(1)) != nil; time.Sleep(time.Millisecond) {
		if time.Since(start) > 10*time.Second {
			t.Error("the direct reader still answers")
			break
		}
	}
	g.hot.mu.Unlock()
	must(t, <-committed)
}

func TestDirectReadsOfADamagedTable(t *testing.T) {
	// In the rows, in the filter or the indexes, and in the footer.
	for _, fromEnd := range []int{100_000, 3000, 1500, 900, 300, 50, 1} {
		s := openStore(t, t.TempDir(), 8<<20)
		g, d := loadDirect(t, s)
		path := filepath.Join(s.generationDir(g.number), d.levels[0][1].name)
		data, err := os.ReadFile(path)
		must(t, err)
		data[len(data)-fromEnd] ^= 0x55
		must(t, os.WriteFile(path, data, 0o600))
		declined, failed := 0, 0
		for i := range directRows {
			if row := d.row(directKey(i)); row != nil {
				if row.Value != "0 "+strings.Repeat("x", i*7%900) {
					t.Fatalf("damage %d from the end: row %d is %+v", fromEnd, i, row)
				}
			} else if declined++; declined == 1 {
				if _, err := g.Row(directKey(i)); errors.Is(err, log.ErrCorrupt) {
					failed++
				}
			}
		}
		if fromEnd == 100_000 && failed == 0 {
			t.Errorf("a damaged row was not reported, and %d gets were declined", declined)
		}
	}
}

// BenchmarkRandomRow is best run with -benchtime 200000x.
func BenchmarkRandomRow(b *testing.B) {
	const rows = 2_000_000
	key, value := func(i int) string { return fmt.Sprintf("user-%015d", i) }, strings.Repeat("x", 100)
	g := load(b, openStore(b, b.TempDir(), 64<<20), rows, func(i int) (string, string) { return key(i), value })
	random := rand.New(rand.NewPCG(1, 2))
	for _, kind := range []struct{ name, suffix, want string }{{"present", "", value}, {"absent", "-", ""}} {
		for _, path := range []string{"direct", "pebble"} {
			b.Run(kind.name+"/"+path, func(b *testing.B) {
				keys := make([]string, b.N)
				for i := range keys {
					keys[i] = key(random.IntN(rows)) + kind.suffix
				}
				if g.direct.stop(); path == "direct" {
					g.direct.start(g.State().Seq)
				}
				b.ResetTimer()
				for _, key := range keys {
					if row, err := g.Row(key); err != nil || row.Value != kind.want {
						b.Fatalf("%s is %+v, %v", key, row, err)
					}
				}
			})
		}
	}
}
