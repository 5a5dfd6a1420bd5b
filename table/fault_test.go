package table_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tabled/tabled/internal/engine/store"
	"github.com/tabled/tabled/internal/testkit/effort"
	"github.com/tabled/tabled/internal/testkit/storetest"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/embedded"
	"github.com/tabled/tabled/table"
)

// The budget is small, so that loads spill.
var onDisk = table.Options{Dir: "/view", MemoryBudget: 64 << 10}

func openOn(t *testing.T, disk *storetest.Disk, lg log.Log, opts table.Options) (*table.View[string], error) {
	return table.Open(disk.With(patient(t)), lg, table.String(), opts)
}

func manyRows(n int, value string) rows {
	all := rows{}
	for i := range n {
		all[fmt.Sprint("key", i)] = strings.Repeat(value, 100)
	}
	return all
}

// eventually waits for something that no call waits for.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for ctx := patient(t); !holds(); time.Sleep(2 * time.Millisecond) {
		if ctx.Err() != nil {
			t.Fatalf("never: %s", what)
		}
	}
}

// life takes a view through a load, live changes, a restart and a rebuild, as
// far as its disk allows. It returns the log's table, and the earlier ones.
func life(t *testing.T, disk *storetest.Disk, lg *embedded.Log) (tables []rows) {
	want := manyRows(400, "a")
	write := func(set rows, remove ...string) log.Position {
		maps.Copy(want, set)
		for _, key := range remove {
			delete(want, key)
		}
		tables = append(tables, maps.Clone(want))
		return patch(t, lg, set, remove...)
	}
	session := func() {
		v, err := openOn(t, disk, lg, onDisk)
		position := write(rows{"live": fmt.Sprint(len(tables))}, fmt.Sprint("key", len(tables)))
		if err == nil {
			if err = v.WaitFor(patient(t), position); err == nil {
				if got, err := tryContents(t, v); err == nil && !maps.Equal(got, want) {
					t.Fatal("a running view has a wrong table")
				}
			}
			_ = v.Close() // it fails if the disk does
		}
	}
	write(want)
	session()
	write(rows{"away": "1"}, "key100")
	check(t, lg.Compact(t.Context()))
	session()
	return tables
}

func tryContents(t *testing.T, v *table.View[string]) (rows, error) {
	got := rows{}
	return got, v.ForEach(t.Context(), func(key, value string) error { got[key] = value; return nil })
}

// downLog is a log whose broker is down.
type downLog struct{ log.Log }

func (downLog) End(context.Context) (log.Position, error) { return log.Position{}, log.ErrUnavailable }

// awaitsRebuild reports whether a disk has a whole view that was found stale.
func awaitsRebuild(t *testing.T, disk *storetest.Disk) bool {
	s := must(store.Open(disk.With(t.Context()), store.Options{Dir: onDisk.Dir}))
	defer s.Close()
	g, err := s.Current()
	return err == nil && g != nil && g.State().Stale
}

func TestCrashAtEveryWriteOfLoadAndSwap(t *testing.T) {
	rng, disk, lg := rand.New(rand.NewPCG(1, 2)), storetest.New(), newLog(t, 1)
	var images []*storetest.Disk
	disk.Before(func(write bool) error {
		if write {
			images = append(images, disk.Crash(rng))
		}
		return nil
	})
	tables := life(t, disk, lg)
	disk.Before(nil)
	t.Logf("%d crashes", len(images))

	offline, stored := onDisk, -1
	offline.StartOffline = true
	for i, image := range append(images, disk.Crash(rng)) {
		// What the crash left is, on its own, a table that the log once had.
		if v, err := openOn(t, image, downLog{lg}, offline); err == nil {
			got := contents(t, v)
			stored = len(tables) - 1
			for stored >= 0 && !maps.Equal(got, tables[stored]) {
				stored--
			}
			if check(t, v.Close()); stored < 0 {
				t.Fatalf("crash %d left a table that never was", i)
			}
		} else if !errors.Is(err, log.ErrUnavailable) || stored > 0 && !awaitsRebuild(t, image) {
			t.Fatalf("crash %d lost the view: %v", i, err)
		}
		if i%4 == 0 || effort.Soak() {
			v := must(openOn(t, image, lg, table.Options{Dir: onDisk.Dir}))
			expect(t, v, tables[len(tables)-1])
			check(t, v.Close())
		}
	}
	if stored != len(tables)-1 {
		t.Errorf("Close left table %d of %d on disk", stored+1, len(tables))
	}
}

func TestErrorAtEachOperation(t *testing.T) {
	step := 11
	if effort.Soak() {
		step = 1
	}
	for at, fired := 0, true; fired; at += step {
		disk, lg, n := storetest.New(), newLog(t, 1), 0
		disk.Before(func(bool) error {
			if n++; n > at && n <= at+1+at%3 {
				return syscall.EIO
			}
			return nil
		})
		tables := life(t, disk, lg)
		disk.Before(nil)
		fired = n > at
		v, err := openOn(t, disk, lg, onDisk)
		if err != nil {
			t.Fatalf("after an error at operation %d: %v", at, err)
		}
		expect(t, v, tables[len(tables)-1])
		check(t, v.Close())
	}
}

func TestFullDiskIsAnErrorAndThenARecovery(t *testing.T) {
	disk, lg, want := storetest.New(), newLog(t, 1), manyRows(10, "a")
	patch(t, lg, want)
	disk.Fill()
	if _, err := openOn(t, disk, lg, onDisk); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("opening on a full disk: %v", err)
	}
	disk.Before(nil)
	v := must(openOn(t, disk, lg, onDisk))
	defer v.Close()
	changes := listen(t, v, table.WatchOptions{})

	disk.Fill()
	want["large"] = strings.Repeat("v", 4<<20)
	for range 5 { // enough to need a flush
		patch(t, lg, rows{"large": want["large"]})
	}
	eventually(t, "status tells of the full disk", func() bool {
		s := v.Status()
		return s.State == table.StateStale && strings.Contains(s.Error, "free space")
	})
	if value, _, err := v.Get("key1"); err != nil || value != want["key1"] {
		t.Errorf("a read on a full disk: %v", err)
	}
	want["later"] = "v"
	position := patch(t, lg, rows{"later": "v"})

	disk.Before(nil)
	check(t, v.WaitFor(patient(t), position))
	expect(t, v, want)
	for key := ""; key != "later"; {
		key = receive(t, changes).Key
	}
}

func TestDamagedFilesNeverGiveAWrongTable(t *testing.T) {
	rng, sound, lg := rand.New(rand.NewPCG(5, 6)), storetest.New(), newLog(t, 1)
	tables := life(t, sound, lg)
	want, rounds, rebuilt := tables[len(tables)-1], 6, 0
	if effort.Soak() {
		rounds = 400
	}
	for _, path := range sound.Files(onDisk.Dir) {
		for round := range rounds {
			disk := sound.Crash(rng)
			if round == 0 {
				_ = disk.Remove(path) // a file that was never synced may be gone already
			} else if disk.FlipBit(path, rng) != nil {
				continue
			}
			v, err := openOn(t, disk, lg, table.Options{Dir: onDisk.Dir})
			if errors.Is(err, log.ErrFormat) && strings.HasSuffix(path, "CURRENT") {
				continue // it now claims a newer version
			} else if err != nil {
				t.Fatalf("%s, round %d: %v", path, round, err)
			}
			got, err := tryContents(t, v)
			if errors.Is(err, log.ErrCorrupt) {
				check(t, v.Refresh(patient(t)))
				got, err = tryContents(t, v)
			}
			if err != nil || !maps.Equal(got, want) || must(v.Len()) != len(want) {
				t.Fatalf("%s, round %d: %d rows of %d, %v", path, round, len(got), len(want), err)
			}
			rebuilt += v.Status().Rebuilds
			_ = v.Close() // it may be the first to meet the damage
		}
	}
	if rebuilt == 0 {
		t.Error("no damage was noticed")
	}
}
