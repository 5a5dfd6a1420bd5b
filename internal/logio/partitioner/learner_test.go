package partitioner_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tabled/tabled/internal/logio/partitioner"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/memory"
)

const partitions = 6

func named(name string) func(string, int) int {
	return partitioner.For(nil, log.Partitioner{Name: name})[0].Partition
}

func newLog(t *testing.T) *memory.Log {
	t.Helper()
	lg, err := memory.New(log.CreateOptions{Partitions: partitions})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = lg.Close() })
	return lg
}

// produce writes 60 keys by a partitioner that believes in some number of partitions.
func produce(t *testing.T, lg log.Log, partition func(string, int) int, believed int, at int64) {
	t.Helper()
	for i := range 60 {
		key := fmt.Sprint("key-", at, "-", i)
		record := log.Record{Key: []byte(key), Value: []byte("v"), Time: time.UnixMilli(1000*at + int64(i))}
		if _, err := lg.Append(t.Context(), partition(key, believed), []log.Record{record}, nil); err != nil {
			t.Fatal(err)
		}
	}
}

// learn returns the name of the routing, and that of the newest keys' partitioner.
func learn(t *testing.T, lg log.Log, l *partitioner.Learner) (routing, newest string) {
	t.Helper()
	end, err := lg.End(t.Context())
	if err == nil {
		err = l.Update(t.Context(), end)
	}
	if err != nil {
		t.Fatal(err)
	}
	if explaining, _ := l.Explaining(); explaining != 0 {
		return partitioner.For(lg, log.Partitioner{}).First(explaining).Name, l.Newest().Name
	}
	return partitioner.Mixed, l.Newest().Name
}

// unsampled hides a log's sampler.
type unsampled struct{ log.Log }

func TestEachPartitionerIsLearnt(t *testing.T) {
	for _, p := range partitioner.For(newLog(t), log.Partitioner{}) {
		lg := newLog(t)
		for _, l := range []*partitioner.Learner{partitioner.NewLearner(lg), partitioner.NewLearner(unsampled{lg})} {
			produce(t, lg, p.Partition, partitions, 1)
			if routing, newest := learn(t, lg, l); routing != p.Name || newest != p.Name {
				t.Errorf("the keys of %s are taken for %s, and the newest for %s", p.Name, routing, newest)
			}
		}
	}
}

func TestLearnerFollowsTheLog(t *testing.T) {
	for _, sampled := range []bool{true, false} {
		var lg log.Log = newLog(t)
		if !sampled {
			lg = unsampled{lg}
		}
		l, turn := partitioner.NewLearner(lg), 0
		for at, step := range []struct {
			what            string
			partition       func(string, int) int
			believed        int
			routing, newest string
		}{
			{"no keys", nil, 0, "java", "java"},
			{"librdkafka", named("crc32"), partitions, "crc32", "crc32"},
			{"sarama after it", named("fnv1a"), partitions, partitioner.Mixed, "fnv1a"},
			{"librdkafka before partitions were added", named("crc32"), 4, partitioner.Mixed, "crc32"},
			{"round robin", func(_ string, n int) int { turn++; return turn % n }, partitions, partitioner.Mixed, "java"},
		} {
			if step.partition != nil {
				produce(t, lg, step.partition, step.believed, int64(at))
			}
			if routing, newest := learn(t, lg, l); routing != step.routing || newest != step.newest {
				t.Errorf("%s, sampled %t: the routing is %s and new keys go by %s, want %s and %s", step.what, sampled, routing, newest, step.routing, step.newest)
			}
		}
	}
}

func TestOwnWritesCountWithoutBeingRead(t *testing.T) {
	lg := newLog(t)
	l := partitioner.NewLearner(lg)
	learn(t, lg, l)
	for i := range 30 {
		records := []log.Record{{Key: fmt.Append(nil, i), Value: []byte("v")}}
		id, err := lg.Append(t.Context(), partitioner.Murmur2(fmt.Sprint(i), partitions), records, nil)
		if err != nil {
			t.Fatal(err)
		}
		l.Wrote(id, records)
	}
	produce(t, lg, named("crc32"), partitions, 1)
	if routing, _ := learn(t, lg, l); routing != partitioner.Mixed {
		t.Errorf("the routing is %s", routing)
	}
}

// unsure samples nothing, may claim to be whole, and counts the records that are read.
// Its reads fail after limit of them.
type unsure struct {
	log.Log
	whole bool
	read  atomic.Int64
	limit int64
	stale log.Position // a read from here is stale
}

func (l *unsure) Sample(context.Context, log.Position, log.Position, func(int, []log.Record)) (bool, error) {
	return l.whole, nil
}

func (l *unsure) Read(ctx context.Context, from log.Position, partitions []int, fn func(*log.Batch) error) error {
	if !from.IsZero() && from.Equal(l.stale) {
		return log.ErrStale
	}
	return l.Log.Read(ctx, from, partitions, func(b *log.Batch) error {
		if l.read.Load() >= l.limit {
			return log.ErrUnavailable
		}
		l.read.Add(int64(len(b.Records)))
		return fn(b)
	})
}

func TestCheckReadsEachRecordThatNoViewHasOnce(t *testing.T) {
	lg, ctx := &unsure{Log: newLog(t)}, t.Context()
	l := partitioner.NewLearner(lg)
	produce(t, lg, named("crc32"), partitions, 1)
	viewed, _ := lg.End(ctx)
	produce(t, lg, named("crc32"), partitions, 2)
	end, _ := lg.End(ctx)
	learn(t, lg, l)
	l.Trust(end, viewed, partitioner.For(lg, log.Partitioner{}).All())
	lg.limit = 1
	if _, err := l.Check(ctx, end); !errors.Is(err, log.ErrUnavailable) && lg.read.Load() < 60 {
		t.Fatal("a check that was cut short has passed")
	}
	lg.limit = math.MaxInt64
	for range 2 {
		if _, err := l.Check(ctx, end); err != nil || lg.read.Load() != 60 {
			t.Fatalf("the checks have read %d records, want 60: %v", lg.read.Load(), err)
		}
	}
	if routing, _ := learn(t, lg, l); routing != "crc32" {
		t.Errorf("the routing is %s", routing)
	}
}

func TestCheckReadsOnlyWhereTheSampleIsNotWhole(t *testing.T) {
	for whole, perRound := range map[bool]int64{true: 0, false: 60} {
		lg := &unsure{Log: newLog(t), whole: whole, limit: math.MaxInt64}
		l := partitioner.NewLearner(lg)
		for round := int64(1); round <= 2; round++ {
			produce(t, lg, named("crc32"), partitions, round)
			learn(t, lg, l)
			end, _ := lg.End(t.Context())
			if checked, _ := l.Checked(partitions); checked.Covers(end) != whole {
				t.Errorf("whole is %t, and the sample alone has checked up to %v of %v", whole, checked, end)
			}
			_, err := l.Check(t.Context(), end)
			if checked, _ := l.Checked(partitions); err != nil || !checked.Covers(end) || lg.read.Load() != round*perRound {
				t.Errorf("whole is %t: %d records were read, want %d, to check up to %v of %v: %v", whole, lg.read.Load(), round*perRound, checked, end, err)
			}
		}
	}
}

func TestCheckLeavesOutWhatLaterSamplesCovered(t *testing.T) {
	lg, ctx := &unsure{Log: newLog(t), limit: math.MaxInt64}, t.Context()
	l := partitioner.NewLearner(lg)
	produce(t, lg, named("crc32"), partitions, 1)
	learn(t, lg, l)
	first, _ := lg.End(ctx)
	if _, err := l.Check(ctx, first); err != nil {
		t.Fatal(err)
	}
	lg.whole = true
	produce(t, lg, named("crc32"), partitions, 2)
	learn(t, lg, l)
	end, _ := lg.End(ctx)
	if explaining, err := l.Check(ctx, end); explaining == 0 || err != nil || lg.read.Load() != 60 {
		t.Errorf("the checks have read %d records, want 60: %v", lg.read.Load(), err)
	}
}

func TestCheckKeepsWhatItReadsAfterAStalePosition(t *testing.T) {
	lg, ctx := &unsure{Log: newLog(t), whole: true}, t.Context()
	l := partitioner.NewLearner(lg)
	big := []log.Record{{Key: []byte("k"), Value: make([]byte, 500<<10)}}
	add := func(records int) log.Position {
		for range records {
			if _, err := lg.Append(ctx, lg.Route("k", partitions), big, nil); err != nil {
				t.Fatal(err)
			}
		}
		learn(t, lg, l)
		end, _ := lg.End(ctx)
		return end
	}
	lg.stale = add(20)
	lg.whole = false
	end := add(1)
	for range 22 {
		lg.limit = lg.read.Load() + 1
		if _, err := l.Check(ctx, end); err == nil {
			return
		}
	}
	t.Error("checks that are cut short never end")
}

func TestCheckExplainsNothingOfALogThatHasChanged(t *testing.T) {
	lg := newLog(t)
	l := partitioner.NewLearner(lg)
	learn(t, lg, l)
	end, _ := lg.End(t.Context())
	if explaining, err := l.Check(t.Context(), end.With(partitions, log.OffsetAt(0), "")); explaining != 0 || err != nil {
		t.Errorf("the candidates %b explain a log of more partitions: %v", explaining, err)
	}
}

// shortened ends before any end that it is asked for, and counts its reads.
type shortened struct {
	*unsure
	reads int
}

func (l *shortened) Read(_ context.Context, _ log.Position, partitions []int, fn func(*log.Batch) error) error {
	l.reads++
	for _, partition := range partitions {
		if err := fn(&log.Batch{Partition: partition, Exact: true, AsOf: time.Now().Add(time.Second)}); err != nil {
			return err
		}
	}
	return nil
}

func TestCheckDoesNotLookAgainForRecordsThatAreGone(t *testing.T) {
	lg := &shortened{unsure: &unsure{Log: newLog(t)}}
	l := partitioner.NewLearner(lg)
	produce(t, lg, named("crc32"), partitions, 1)
	learn(t, lg, l)
	end, _ := lg.End(t.Context())
	for range 2 {
		if _, err := l.Check(t.Context(), end); err != nil || lg.reads != 1 {
			t.Fatalf("the log was read %d times: %v", lg.reads, err)
		}
	}
}
