package table_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/tabled/tabled/internal/engine/store"
	"github.com/tabled/tabled/log/memory"

	"github.com/tabled/tabled/internal/logio"
	"github.com/tabled/tabled/internal/logio/backoff"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// countingLog counts the records that are read.
func countingLog(lg log.Log) (_ *hookedLog, read *atomic.Int64) {
	read = new(atomic.Int64)
	return &hookedLog{Log: lg, onBatch: func(_ context.Context, b *log.Batch) error {
		read.Add(int64(len(b.Records)))
		return nil
	}}, read
}

var valueIndex = table.IndexBy("value", table.String(), func(v string) []string { return []string{v} })

func numberedRows(n int) rows {
	all := rows{}
	for i := range n {
		all[fmt.Sprint("key-", i)] = fmt.Sprint(i % 7)
	}
	return all
}

func TestASeededViewReadsOnlyWhatIsNew(t *testing.T) {
	ctx, lg, want := patient(t), newLog(t, 3), numberedRows(500)
	patch(t, lg, want)
	source, store := open(t, lg, table.Options{}), table.SnapshotDir(t.TempDir())
	for range 3 {
		must(table.SaveSnapshot(ctx, source, store, 2))
	}
	if kept := must(table.ListSnapshots(ctx, store)); len(kept) != 2 || kept[0].Rows != 500 || kept[0].ID < kept[1].ID {
		t.Errorf("the store has %+v", kept)
	}
	var stream bytes.Buffer
	check(t, source.WriteSnapshot(ctx, &stream))
	patch(t, lg, rows{"new": "0"}, "key-0")
	want["new"] = "0"
	delete(want, "key-0")

	for _, seed := range []table.Seed{table.SeedFrom(store), table.SeedFromStream("a peer", func(context.Context) (io.ReadCloser, error) { return io.NopCloser(&stream), nil })} {
		counted, read := countingLog(lg)
		v := open(t, counted, table.Options{Dir: t.TempDir(), Seeds: []table.Seed{table.SeedFrom(table.SnapshotDir(t.TempDir())), seed}, Indexes: []table.Index{valueIndex}})
		if expect(t, v, want); read.Load() > 4 || !strings.HasPrefix(v.Status().Seed, "seeded from") || must(v.Count(ctx, "value", "0")) != 72 {
			t.Errorf("it read %d records, and its status is %+v", read.Load(), v.Status())
		}
	}
}

func TestABadSnapshotIsNeverServed(t *testing.T) {
	ctx, lg, want := patient(t), newLog(t, 2), numberedRows(200)
	patch(t, lg, want)
	var whole bytes.Buffer
	check(t, open(t, lg, table.Options{Dir: t.TempDir()}).WriteSnapshot(ctx, &whole))
	try := func(lg log.Log, stream []byte, opts table.Options, why string) {
		t.Helper()
		opts.Dir, opts.Seeds = t.TempDir(), []table.Seed{table.SeedFromStream("here", func(context.Context) (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(stream)), nil })}
		v := must(table.Open(ctx, lg, table.String(), opts))
		defer v.Close()
		if expect(t, v, want); !strings.HasPrefix(v.Status().Seed, "not seeded") || !strings.Contains(v.Status().Seed, why) {
			t.Errorf("want a refusal with %q, got %q", why, v.Status().Seed)
		}
	}
	good, random := whole.Bytes(), rand.New(rand.NewPCG(1, 2))
	for range 25 {
		flipped := bytes.Clone(good)
		flipped[random.IntN(len(good))] ^= 1 << random.IntN(8)
		try(lg, flipped, table.Options{}, "")
	}
	try(lg, good[:len(good)-1], table.Options{}, "cut short")
	try(lg, bytes.Replace(good, []byte(`"snapshot":1`), []byte(`"snapshot":2`), 1), table.Options{}, "upgrade tabled")
	try(lg, bytes.Replace(good, []byte(`"name":"`), []byte(`"name":"../`), 1), table.Options{}, "no view has")
	try(lg, bytes.Replace(good, []byte(`"size":`), []byte(`"size":9000000000000`), 1), table.Options{}, "free space")
	try(lg, good, table.Options{Version: "another"}, "no snapshot of this log")
	other := newLog(t, 2)
	patch(t, other, want)
	try(other, good, table.Options{}, "no snapshot of this log")

	patch(t, lg, nil, "key-1")
	delete(want, "key-1")
	check(t, lg.Compact(logio.WithPurge(ctx)))
	try(lg, good, table.Options{}, "stale")
}

func TestAnOlderSnapshotStandsInForADamagedOne(t *testing.T) {
	ctx, lg, dir := patient(t), newLog(t, 1), t.TempDir()
	patch(t, lg, rows{"a": "1"})
	source, store := open(t, lg, table.Options{}), table.SnapshotDir(dir)
	var ids []string
	for range 3 {
		ids = append(ids, must(table.SaveSnapshot(ctx, source, store, 0)).ID)
	}
	check(t, os.Remove(must(filepath.Glob(filepath.Join(dir, "*", ids[2], "manifest.json")))[0]))
	check(t, os.Truncate(must(filepath.Glob(filepath.Join(dir, "*", ids[1], "data.s2")))[0], 100))
	if seed := open(t, lg, table.Options{Seeds: []table.Seed{table.SeedFrom(store)}}).Status().Seed; !strings.HasSuffix(seed, ids[0]) {
		t.Errorf("the view is %s", seed)
	}
}

func TestSnapshotsOfShardsRestoreATable(t *testing.T) {
	ctx, lg, want, store := patient(t), newLog(t, 2), numberedRows(50), table.SnapshotDir(t.TempDir())
	must(table.NewWriter(lg, table.String(), table.WriterOptions{}).Patch(ctx, table.Patch[string]{Set: want}, table.TTL(time.Hour), table.Header("h", nil), table.Timestamp(time.Unix(5, 0))))
	copied := newLog(t, 3)
	pipeline := table.NewWriter(copied, table.Bytes(), table.WriterOptions{}).Pipeline(ctx)
	for partition, wantErr := range []error{log.ErrNotFound, nil} {
		info := must(table.SaveSnapshot(ctx, open(t, lg, table.Options{Subset: []int{partition}}), store, 1))
		if _, err := table.RestoreSnapshot(ctx, store, table.RestoreOptions{Table: info.Table}, pipeline.Append); !errors.Is(err, wantErr) {
			t.Fatalf("with %d shards: %v", partition+1, err)
		}
	}
	must(pipeline.Close())
	v := open(t, copied, table.Options{})
	before, _, _ := open(t, lg, table.Options{}).Row("key-1")
	after, _, _ := v.Row("key-1")
	if before.Version = after.Version; !reflect.DeepEqual(before, after) || after.Deadline.IsZero() {
		t.Errorf("the row %+v became %+v", before, after)
	}
	expect(t, v, want)
}

func TestAnIndexIsAddedWhileReadsAndWritesGoOn(t *testing.T) {
	ctx, lg, dir, want := patient(t), newLog(t, 2), t.TempDir(), numberedRows(12_000)
	patch(t, lg, want)
	old := table.IndexBy("old", table.String(), func(string) []string { return []string{"0"} })
	check(t, open(t, lg, table.Options{Dir: dir, Indexes: []table.Index{old}}).Close())

	// The first attempt is cut short, and the second is held up while every row changes.
	counted, read := countingLog(lg)
	for _, finish := range []bool{false, true} {
		gate := make(chan struct{})
		slow := table.IndexBy("value", table.String(), func(v string) []string { <-gate; return []string{v} })
		v := must(table.Start(ctx, counted, table.String(), table.Options{Dir: dir, Indexes: []table.Index{slow}}))
		check(t, v.Ready(ctx))
		if finish {
			for key := range want {
				want[key] += "+"
			}
			delete(want, "key-0")
			check(t, v.WaitFor(ctx, patch(t, lg, want, "key-0")))
		}
		expect(t, v, want)
		if _, err := v.Count(ctx, "value", "0"); !errors.Is(err, table.ErrNotReady) || !v.Status().Indexes[0].Building {
			t.Errorf("during the build, a count gives %v", err)
		}
		if close(gate); !finish {
			check(t, v.Close())
			check(t, open(t, lg, table.Options{Dir: dir}).Close())
			continue
		}
		for v.Status().Indexes[0].Building {
			check(t, backoff.Sleep(ctx, time.Millisecond))
		}
		got := []int64{int64(must(v.Count(ctx, "value", "0"))), int64(must(v.Count(ctx, "value", "0+"))), v.Status().Indexes[0].Entries, read.Load(), int64(v.Status().Rebuilds)}
		if !slices.Equal(got, []int64{0, 1714, 11_999, 12_000, 0}) {
			t.Errorf("the old and the new term, the entries, the records read and the rebuilds are %v", got)
		}
		check(t, v.Close())
	}
}

func TestRestoreNeverGuessesItsSnapshot(t *testing.T) {
	ctx, dir := patient(t), t.TempDir()
	store := table.SnapshotDir(dir)
	var saved []table.SnapshotInfo
	for _, contents := range []rows{{"a": "1"}, {"b": "1", "c": "1"}} {
		lg := must(memory.New(log.CreateOptions{}))
		patch(t, lg, contents)
		saved = append(saved, must(table.SaveSnapshot(ctx, open(t, lg, table.Options{}), store, 0)))
	}
	restore := func(name string, before time.Time) ([]table.SnapshotInfo, error) {
		return table.RestoreSnapshot(ctx, store, table.RestoreOptions{Table: name, Before: before}, func(log.Record) error { return nil })
	}
	if _, err := restore(saved[0].Table, time.Time{}); err == nil || !strings.Contains(err.Error(), saved[0].Position.LogID()) {
		t.Errorf("with two logs of one name: %v", err)
	}
	if used := must(restore(saved[0].Position.LogID(), time.Time{})); used[0].ID != saved[0].ID {
		t.Errorf("by identity, it took %+v", used)
	}
	check(t, os.Truncate(must(filepath.Glob(filepath.Join(dir, "*", saved[1].ID, "manifest.json")))[0], 10))
	if _, err := restore(saved[0].Table, time.Time{}); !errors.Is(err, log.ErrCorrupt) {
		t.Errorf("with the newest damaged: %v", err)
	}
	if used := must(restore(saved[0].Table, saved[1].Time)); used[0].ID != saved[0].ID {
		t.Errorf("before the damaged one, it took %+v", used)
	}
}

// namelessLog shares its ID with other logs, and has nothing else to be known by.
type namelessLog struct{ log.Log }

func (l namelessLog) Info(ctx context.Context) (log.Info, error) {
	if logio.WantsOrigin(ctx) {
		return log.Info{}, nil
	}
	return l.Log.Info(ctx)
}

func TestSnapshotsWithNoOriginAreKnownByTheirLoad(t *testing.T) {
	ctx, lg, store := patient(t), namelessLog{newLog(t, 1)}, table.SnapshotDir(t.TempDir())
	patch(t, lg, rows{"a": "1"})
	first := open(t, lg, table.Options{})
	must(table.SaveSnapshot(ctx, first, store, 1))
	older := must(table.SaveSnapshot(ctx, first, store, 1))
	newer := must(table.SaveSnapshot(ctx, open(t, lg, table.Options{}), store, 1))
	if stored := must(table.ListSnapshots(ctx, store)); len(stored) != 2 {
		t.Errorf("the store has %+v, want the last of each view", stored)
	}
	restore := func(name string) ([]table.SnapshotInfo, error) {
		return table.RestoreSnapshot(ctx, store, table.RestoreOptions{Table: name}, func(log.Record) error { return nil })
	}
	_, err := restore(older.Table)
	identities := regexp.MustCompile(`"(\w+) at `).FindAllStringSubmatch(fmt.Sprint(err), -1)
	if len(identities) != 2 {
		t.Fatalf("by name: %v", err)
	}
	for name, want := range map[string]string{identities[0][1]: newer.ID, identities[1][1]: older.ID, older.Position.LogID(): newer.ID} {
		if used := must(restore(name)); used[0].ID != want {
			t.Errorf("%s gives snapshot %s, want %s", name, used[0].ID, want)
		}
	}
}

func TestAPartialViewGivesNoSnapshot(t *testing.T) {
	lg := &trimmedLog{Log: newLog(t, 1), uncompacted: true}
	numbered(t, lg, 0, 4)
	lg.start.Store(2)
	if err := open(t, lg, table.Options{AllowPartial: true}).WriteSnapshot(patient(t), io.Discard); !errors.Is(err, table.ErrPartial) {
		t.Errorf("got %v", err)
	}
}

func TestASnapshotThatOutlastsItsViewLeavesTheNextAlone(t *testing.T) {
	ctx, lg, dir := patient(t), newLog(t, 1), t.TempDir()
	patch(t, lg, rows{"a": "1"})
	v := must(table.Open(ctx, lg, table.String(), table.Options{Dir: dir}))
	out, in := io.Pipe()
	done := make(chan error)
	go func() { done <- v.WriteSnapshot(ctx, in) }()
	must(out.Read(make([]byte, 1)))
	check(t, v.Close())
	next := table.Options{Dir: dir, Version: "2"}
	v = must(table.Open(ctx, lg, table.String(), next))
	if check(t, out.Close()); <-done == nil {
		t.Error("the snapshot passed for whole")
	}
	check(t, v.Close())
	if s := open(t, lg, next).Status(); s.Rows != 1 || s.Records != 0 {
		t.Errorf("the next view was lost: %+v", s)
	}
}

func TestAFailedIndexBuildKeepsTheRows(t *testing.T) {
	lg := &trimmedLog{Log: newLog(t, 1), uncompacted: true}
	numbered(t, lg, 0, 4)
	var full atomic.Bool
	ctx := store.WithFS(patient(t), errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileWrite && strings.Contains(op.Path, "/load/") && full.CompareAndSwap(true, false) {
			return syscall.ENOSPC
		}
		return nil
	})))
	check(t, must(table.Open(ctx, lg, table.String(), table.Options{Dir: "/v"})).Close())
	lg.start.Store(2)
	full.Store(true)
	v := must(table.Start(ctx, lg, table.String(), table.Options{Dir: "/v", Indexes: []table.Index{valueIndex}}))
	defer v.Close()
	for v.Status().Indexes[0].Entries != 4 || v.Status().Indexes[0].Building {
		check(t, backoff.Sleep(ctx, time.Millisecond))
	}
	if s := v.Status(); full.Load() || s.Rows != 4 || s.Rebuilds != 0 {
		t.Errorf("after the disk was full, the status is %+v", s)
	}
}

func TestListenersOfUpdatesMayUpdateEachOthersKeys(t *testing.T) {
	ctx, lg := patient(t), newLog(t, 1)
	v, plain := open(t, lg, table.Options{}), writerOf(lg)
	var both, updates sync.WaitGroup
	both.Add(2)
	for key, other := range (rows{"a": "b", "b": "a"}) {
		w := table.NewWriter(lg, table.String(), table.WriterOptions{AfterCommit: []func(context.Context, table.Commit){func(ctx context.Context, _ table.Commit) {
			both.Done()
			both.Wait()
			must(plain.Update(ctx, v, other, increment))
		}}})
		updates.Go(func() { must(w.Update(ctx, v, key, increment)) })
	}
	updates.Wait()
	check(t, v.Refresh(ctx))
	expect(t, v, rows{"a": "2", "b": "2"})
}

func TestUpdatesTakeTurnsThoughTheWriterHasListeners(t *testing.T) {
	const updates = 40
	ctx, lg := patient(t), newLog(t, 1)
	v := open(t, lg, table.Options{})
	var attempts atomic.Int64
	var listening, all sync.WaitGroup
	listening.Add(updates)
	// No listener returns before every update is stored.
	w := table.NewWriter(lg, table.String(), table.WriterOptions{AfterCommit: []func(context.Context, table.Commit){func(_ context.Context, c table.Commit) {
		if c.Outcome == table.Stored {
			listening.Done()
			listening.Wait()
		}
	}}})
	for range updates {
		all.Go(func() {
			must(w.Update(ctx, v, "n", func(value string, exists bool) (string, bool, error) {
				attempts.Add(1)
				return increment(value, exists)
			}))
		})
	}
	all.Wait()
	check(t, v.Refresh(ctx))
	if expect(t, v, rows{"n": "40"}); attempts.Load() != updates {
		t.Errorf("%d updates took %d attempts", updates, attempts.Load())
	}
}
