package table_test

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"weak"

	"github.com/tabled/tabled/internal/logio"
	"github.com/tabled/tabled/internal/testkit/tabletest"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

func byCRC32(key string, partitions int) int {
	return int(crc32.ChecksumIEEE([]byte(key))) % partitions
}

func produceAt(t *testing.T, lg log.Log, partition int, key string, value []byte, at time.Time) log.Position {
	t.Helper()
	return must(lg.Append(t.Context(), partition, []log.Record{{Key: []byte(key), Value: value, Time: at}}, nil)).Position()
}

// foreignKeys writes 60 keys to a log of six partitions, as another program would.
func foreignKeys(t *testing.T, lg log.Log, partition func(key string, i int) int) (keys []string) {
	t.Helper()
	for i := range 60 {
		keys = append(keys, fmt.Sprint("key", i))
		produceAt(t, lg, partition(keys[i], i), keys[i], []byte("theirs"), time.Time{})
	}
	return keys
}

// latest returns each key's last record in each partition that has one.
func latest(t *testing.T, lg log.Log) map[string]map[int]log.Record {
	t.Helper()
	all := map[string]map[int]log.Record{}
	end := must(lg.End(t.Context()))
	for partition := range end.Offsets() {
		must(logio.ReadTo(patient(t), lg, log.Position{}, end, []int{partition}, func(b *log.Batch) error {
			for _, r := range b.Records {
				if all[string(r.Key)] == nil {
					all[string(r.Key)] = map[int]log.Record{}
				}
				all[string(r.Key)][partition] = log.Record{Value: slices.Clone(r.Value), Time: r.Time}
			}
			return nil
		}))
	}
	return all
}

var foreignRoutings = map[string]func(key string, i int) int{
	"crc32":            func(key string, _ int) int { return byCRC32(key, 6) },
	"added partitions": func(key string, _ int) int { return byCRC32(key, 4) },
	"round robin":      func(_ string, i int) int { return i % 6 },
}

func TestEveryKindOfWriteLandsWhereItsKeyIs(t *testing.T) {
	for name, partition := range foreignRoutings {
		for _, withView := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", view ", withView), func(t *testing.T) {
				ctx, lg := patient(t), newLog(t, 6)
				keys, w, want := foreignKeys(t, lg, partition), writerOf(lg), rows{}
				defer w.Close()
				v := open(t, &hookedLog{Log: lg}, table.Options{}) // the writer cannot find this one
				if withView {
					v = open(t, lg, table.Options{})
				}
				pipeline := w.Pipeline(ctx)
				for i, key := range keys {
					switch want[key] = "ours"; i % 6 {
					case 0:
						must(w.Put(ctx, key, "ours"))
					case 1:
						must(w.Delete(ctx, key))
					case 2:
						must(w.PutIf(ctx, v, key, "ours", versionOf(t, v, key)))
					case 3:
						must(w.DeleteIf(ctx, v, key, versionOf(t, v, key)))
					case 4:
						check(t, pipeline.Put(key, "ours"))
					case 5:
						check(t, pipeline.Delete(key))
					}
					if i%2 == 1 {
						delete(want, key)
					}
				}
				must(pipeline.Close())
				for key, records := range latest(t, lg) {
					if len(records) != 1 {
						t.Errorf("%s is in %d partitions", key, len(records))
					}
				}
				check(t, lg.Compact(ctx))
				expect(t, open(t, lg, table.Options{}), want)
			})
		}
	}
}

func TestADeleteGoesToEachPartitionWithAValueAndNoOther(t *testing.T) {
	ctx, lg := patient(t), newLog(t, 4)
	produceAt(t, lg, 0, "k", []byte("0"), time.Now().Add(-time.Hour))
	produceAt(t, lg, 2, "k", []byte("2"), time.Now().Add(time.Hour))
	produceAt(t, lg, 3, "k", []byte("3"), time.Now().Add(time.Minute))
	v, w := open(t, lg, table.Options{}), writerOf(lg)
	changes := listen(t, v, table.WatchOptions{})
	before := must(lg.End(ctx))
	if position := must(w.Delete(ctx, "absent")); !before.Covers(must(lg.End(ctx))) || !position.Covers(before) {
		t.Errorf("a delete of an absent key wrote something, or gave %v", position)
	}
	check(t, v.WaitFor(ctx, must(w.Delete(ctx, "k"))))
	if c := receive(t, changes); c.Kind != table.Delete {
		t.Errorf("an older value came back on the way: %+v", c)
	}
	records := latest(t, lg)["k"]
	if _, stray := records[1]; stray || len(records) != 3 || records[0].Value != nil || records[2].Value != nil || records[3].Value != nil {
		t.Errorf("the key's records are %+v", records)
	}
}

// The other program's clock is up to half an hour ahead, and it writes anywhere.
func TestAWriteThatWasWaitedForIsSeen(t *testing.T) {
	ctx, lg, random := patient(t), newLog(t, 6), rand.New(rand.NewPCG(1, 2))
	v, w := open(t, lg, table.Options{}), writerOf(lg)
	for i := range 400 {
		key, value := fmt.Sprint("k", random.IntN(20)), fmt.Sprint(i)
		theirs := [][]byte{[]byte("theirs"), []byte("theirs"), nil}[random.IntN(3)]
		check(t, v.WaitFor(ctx, produceAt(t, lg, random.IntN(6), key, theirs, time.Now().Add(time.Duration(random.IntN(30))*time.Minute))))
		var position log.Position
		switch random.IntN(4) {
		case 0:
			position, value = must(w.Delete(ctx, key)), ""
		case 1:
			position = must(w.Put(ctx, key, value))
		default:
			p := w.Pipeline(ctx)
			check(t, errors.Join(p.Put(key, "first"), p.Delete(key)))
			if random.IntN(2) == 0 {
				value = ""
			} else {
				check(t, p.Put(key, value))
			}
			position = must(p.Close())
		}
		check(t, v.WaitFor(ctx, position))
		if got, _, err := v.Get(key); got != value || err != nil {
			t.Fatalf("write %d: %s is %q, %v; want %q", i, key, got, err, value)
		}
	}
}

// brokerTimes stores its own time in every record.
type brokerTimes struct{ log.Log }

func (b brokerTimes) Append(ctx context.Context, partition int, records []log.Record, check log.Check) (log.EventID, error) {
	records = slices.Clone(records)
	for i := range records {
		records[i].Time = time.Time{}
	}
	return b.Log.Append(ctx, partition, records, check)
}

func TestAWriteThatCannotWinFails(t *testing.T) {
	ctx, lg := patient(t), newLog(t, 2)
	for _, key := range []string{"put", "piped"} {
		produceAt(t, lg, 0, key, []byte("0"), time.Now().Add(time.Hour))
		produceAt(t, lg, 1, key, []byte("1"), time.Now().Add(time.Minute))
	}
	w := writerOf(brokerTimes{lg})
	defer w.Close()
	_, putErr := w.Put(ctx, "put", "ours")
	p := w.Pipeline(ctx)
	check(t, p.Put("piped", "ours"))
	_, pipeErr := p.Close()
	for _, err := range []error{putErr, pipeErr} {
		if !errors.Is(err, log.ErrUnknownOutcome) || !strings.Contains(err.Error(), "later time") {
			t.Errorf("got %v", err)
		}
	}
}

func TestNewKeysFollowTheNewestOnes(t *testing.T) {
	lg := newLog(t, 6)
	foreignKeys(t, lg, foreignRoutings["added partitions"])
	w := writerOf(lg)
	defer w.Close()
	must(w.Patch(patient(t), table.Patch[string]{Set: rows{"a": "1", "b": "1", "c": "1", "d": "1"}}))
	all := latest(t, lg)
	for _, key := range []string{"a", "b", "c", "d"} {
		if _, ok := all[key][byCRC32(key, 6)]; !ok {
			t.Errorf("%s is in %v, not where its producer would put it", key, all[key])
		}
	}
}

func TestAWriterLearnsOfKeysThatCameAfterIt(t *testing.T) {
	ctx, lg := patient(t), newLog(t, 6)
	w := table.NewWriter(lg, table.String(), table.WriterOptions{PartitionRefresh: time.Nanosecond})
	defer w.Close()
	p := w.Pipeline(ctx)
	check(t, p.Put("own", "1"))
	must(p.Flush())
	keys := foreignKeys(t, lg, foreignRoutings["crc32"])
	must(w.Patch(ctx, table.Patch[string]{Delete: keys[:30]}))
	time.Sleep(150 * time.Millisecond) // a pipeline looks ten times a second at the most
	for _, key := range append(keys[30:], "own") {
		check(t, p.Delete(key))
	}
	must(p.Close())
	check(t, lg.Compact(ctx))
	expect(t, open(t, lg, table.Options{}), rows{})
}

// unreadable lets its user write and describe, and not read.
type unreadable struct{ log.Log }

func (unreadable) Read(context.Context, log.Position, []int, func(*log.Batch) error) error {
	return log.ErrDenied
}

func TestAChosenPartitionerNeedsNoRead(t *testing.T) {
	ctx, lg := patient(t), newLog(t, 6)
	foreignKeys(t, lg, foreignRoutings["crc32"])
	if _, err := writerOf(unreadable{lg}).Put(ctx, "k", "1"); !errors.Is(err, log.ErrDenied) || !strings.Contains(err.Error(), "--partitioner") {
		t.Errorf("without the right to read: %v", err)
	}
	must(writerOf(unreadable{newLog(t, 1)}).Put(ctx, "k", "1"))
	for key, p := range map[string]log.Partitioner{"named": {Name: "crc32"}, "own": {Partition: byCRC32}} {
		must(table.NewWriter(unreadable{lg}, table.String(), table.WriterOptions{Partitioner: p}).Put(ctx, key, "1"))
		if _, ok := latest(t, lg)[key][byCRC32(key, 6)]; !ok {
			t.Errorf("the %s partitioner was not followed", key)
		}
	}
	for _, p := range []log.Partitioner{{Name: "md5"}, {Partition: func(string, int) int { return -1 }}, {Partition: func(_ string, n int) int { return n }}} {
		w := table.NewWriter(lg, table.String(), table.WriterOptions{Partitioner: p})
		pipeline := w.Pipeline(ctx)
		if _, err := w.Put(ctx, "k", "1"); !errors.Is(err, log.ErrRefused) || !errors.Is(pipeline.Put("k", "1"), log.ErrRefused) {
			t.Errorf("a bad partitioner gives %v", err)
		}
		_, _ = pipeline.Close()
	}
}

func TestASubsetSaysAbsentOnlyForKeysThatItCanPlace(t *testing.T) {
	for name, partition := range foreignRoutings {
		lg := newLog(t, 6)
		early := open(t, &hookedLog{Log: lg}, table.Options{Subset: []int{5}})
		keys := foreignKeys(t, lg, partition)
		check(t, early.Refresh(patient(t)))
		for _, v := range []*table.View[string]{early, open(t, lg, table.Options{Subset: []int{5}})} {
			for i, key := range keys {
				_, found, err := v.Get(key)
				if held := partition(key, i) == 5; found != held || errors.Is(err, table.ErrOutsideSubset) == held {
					t.Errorf("%s: %s gives %t, %v", name, key, found, err)
				}
			}
			absent := keyWhere(func(key string) bool { return byCRC32(key, 6) == 5 })
			if _, _, err := v.Get(absent); (err == nil) != (name == "crc32") {
				t.Errorf("%s: an absent key gives %v", name, err)
			}
		}
	}
}

func TestASubsetsTombstoneDoesNotVouchForAMovedKey(t *testing.T) {
	lg := newLog(t, 2)
	produceAt(t, lg, 0, "k", nil, time.Time{})
	produceAt(t, lg, 1, "k", []byte("moved"), time.Now().Add(time.Second))
	if _, _, err := open(t, lg, table.Options{Subset: []int{0}}).Get("k"); !errors.Is(err, table.ErrOutsideSubset) {
		t.Errorf("got %v", err)
	}
}

func TestWritesFindALoneRecordThatASampleWouldMiss(t *testing.T) {
	t.Parallel()
	tabletest.WritesFindALoneRecord(t, 900, func(t *testing.T) log.Log { return newLog(t, tabletest.LonePartitions) })
}

// countedLog counts the records that reads give. Its samples give none.
type countedLog struct {
	log.Log
	read atomic.Int64
}

func (*countedLog) Sample(context.Context, log.Position, log.Position, func(int, []log.Record)) (bool, error) {
	return false, nil
}

func (l *countedLog) Read(ctx context.Context, from log.Position, partitions []int, fn func(*log.Batch) error) error {
	return l.Log.Read(ctx, from, partitions, func(b *log.Batch) error {
		l.read.Add(int64(len(b.Records)))
		return fn(b)
	})
}

func TestASubsetFindsALoneRecordThatASampleWouldMiss(t *testing.T) {
	t.Parallel()
	lg := newLog(t, tabletest.LonePartitions)
	tabletest.SubsetFindsALoneRecord(t, 30, func() log.Log { return &countedLog{Log: lg} })
}

func TestASubsetReadsTheOtherPartitionsOnlyOnce(t *testing.T) {
	lg, dir := newLog(t, 2), t.TempDir()
	own := keyWhere(func(key string) bool { return lg.Route(key, 2) == 0 })
	produceAt(t, lg, 0, own, nil, time.Time{})
	other := keyWhere(func(key string) bool { return lg.Route(key, 2) == 1 })
	for _, c := range []struct {
		name        string
		opts        table.Options
		added, want int64
	}{
		{"a new subset", table.Options{Dir: dir}, 5, 7}, // its own record twice
		{"a restart", table.Options{Dir: dir}, 3, 3},
		{"a second restart", table.Options{Dir: dir}, 2, 2},
		{"a chosen partitioner", table.Options{Partitioner: log.Partitioner{Name: "java"}}, 1, 1},
	} {
		for range c.added {
			produceAt(t, lg, 1, other, []byte("v"), time.Time{})
		}
		counted := &countedLog{Log: lg}
		c.opts.Subset = []int{0}
		v := open(t, counted, c.opts)
		if _, found, err := v.Get(own); found || err != nil || counted.read.Load() != c.want {
			t.Errorf("%s has read %d records, want %d, and an absent key gives %t, %v", c.name, counted.read.Load(), c.want, found, err)
		}
		check(t, v.Close())
	}
}

func TestAnEmptyPipelineReadsNothing(t *testing.T) {
	lg := &countedLog{Log: newLog(t, 2)}
	produceAt(t, lg, 0, "k", []byte("v"), time.Time{})
	position, err := table.NewWriter(lg, table.String(), table.WriterOptions{}).Pipeline(t.Context()).Close()
	if position.LogID() == "" || err != nil || lg.read.Load() != 0 {
		t.Errorf("it has read %d records, and gives %v, %v", lg.read.Load(), position, err)
	}
}

func TestALogThatRefersToItsWriterIsFreed(t *testing.T) {
	type service struct {
		log.Log
		writer *table.Writer[string]
	}
	s := &service{Log: newLog(t, 1)}
	s.writer = table.NewWriter(s, table.String(), table.WriterOptions{})
	check(t, s.writer.Close())
	pointer := weak.Make(s)
	if runtime.GC(); pointer.Value() != nil {
		t.Error("it is still reachable")
	}
}
