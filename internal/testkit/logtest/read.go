package logtest

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tabled/tabled/log"
)

func readFromPosition(t *testing.T, h Harness) {
	f := newFixture(t, h, log.CreateOptions{Partitions: 2})
	f.append(0, put("a", "1"))
	f.append(0, put("b", "2"), put("c", "3"), put("d", "4"))
	f.append(0, put("e", "5"))
	f.append(1, put("x", "9"))
	start, records := log.Start(f.info().ID), f.all().records(0)
	want := []string{"a=1", "b=2", "c=3", "d=4", "e=5"}
	f.wantRecords(f.catchUp(start), 0, want...)
	for i, r := range records {
		got := f.catchUp(start.With(0, r.Offset, ""))
		f.wantRecords(got, 0, want[i:]...)
		f.wantRecords(got, 1, "x=9")
		f.wantRecords(f.catchUp(log.EventID{Offset: r.Offset}.Position(), 0), 0, want[i+1:]...)
	}
}

func readResumes(t *testing.T, h Harness) {
	f := newFixture(t, h, log.CreateOptions{})
	f.append(0, put("a", "1"), put("b", "2"))
	f.append(0, tombstone("c"))
	last := f.append(0, put("d", "4"))
	seen := f.all()
	if end := seen[len(seen)-1].End; end.Compare(last.Offset) <= 0 {
		t.Errorf("the last batch gave End %v, want past %v", end, last.Offset)
	}
	f.restart()
	f.append(0, put("e", "5"))
	for i := range seen {
		first := seen[:i+1]
		rest := f.catchUp(first.position(t, f.info().ID))
		f.wantRecords(slices.Concat(first, rest), 0, "a=1", "b=2", "c=<nil>", "d=4", "e=5")
	}
}

func readTails(t *testing.T, h Harness) {
	f := newFixture(t, h, log.CreateOptions{Partitions: 2})
	got, outcome := f.tail()
	<-got
	for i := range 6 {
		r := put("k"+strconv.Itoa(i), "v")
		id := f.append(i%2, r)
		var b log.Batch
		for len(b.Records) == 0 {
			var open bool
			if b, open = <-got; !open {
				t.Fatalf("Read = %v, before %v came", <-outcome, id)
			}
		}
		f.wantRecords(batches{b}, id.Partition, describe(r))
		if !b.Exact {
			t.Errorf("the batch of %v is not exact, with nothing compacted", id)
		}
	}
}

func readSubset(t *testing.T, h Harness) {
	f := newFixture(t, h, log.CreateOptions{Partitions: 3})
	for partition := range 3 {
		f.append(partition, put("k", strconv.Itoa(partition)))
	}
	got := f.catchUp(log.Position{}, 2, 0)
	f.wantRecords(got, 0, "k=0")
	f.wantRecords(got, 1)
	f.wantRecords(got, 2, "k=2")
}

func readIsSerial(t *testing.T, h Harness) {
	const partitions, writes = 3, 30
	f := newFixture(t, h, log.CreateOptions{Partitions: partitions})
	for i := range writes {
		f.append(i%partitions, put("k"+strconv.Itoa(i), "v"))
	}
	var inside [partitions]atomic.Int32
	var records atomic.Int32
	err := f.Read(f.ctx, log.Position{}, nil, func(b *log.Batch) error {
		defer inside[b.Partition].Add(-1)
		if inside[b.Partition].Add(1) > 1 {
			return errors.New("two calls at once in one partition")
		}
		before := describeAll(b.Records)
		time.Sleep(time.Millisecond)
		if !slices.Equal(describeAll(b.Records), before) {
			return errors.New("a batch changed while it was borrowed")
		}
		if records.Add(int32(len(b.Records))) == writes {
			return errEnough
		}
		return nil
	})
	if !errors.Is(err, errEnough) {
		t.Errorf("Read = %v, after %d records", err, records.Load())
	}
}

func readWhileIdle(t *testing.T, h Harness) {
	f := newFixture(t, h, log.CreateOptions{Partitions: 2})
	f.append(0, put("a", "1"))
	from := f.all().position(t, f.info().ID)
	// The bound is loose: it tells "about once a second" from "never".
	ctx, cancel := context.WithTimeout(f.ctx, 20*time.Second)
	defer cancel()
	began := time.Now()
	var fresh [2]bool
	err := f.read(ctx, from, nil, func(b log.Batch) error {
		if len(b.Records) > 0 {
			return errors.New("an idle partition gave records")
		}
		if b.AsOf.Sub(began) > 100*time.Millisecond {
			fresh[b.Partition] = true
		}
		if fresh[0] && fresh[1] {
			return errEnough
		}
		return nil
	})
	if !errors.Is(err, errEnough) {
		t.Errorf("Read = %v, and a fresh AsOf came in partitions 0 and 1: %v", err, fresh)
	}
}

func readAsOf(t *testing.T, h Harness) {
	f := newFixture(t, h, log.CreateOptions{})
	acknowledged := map[log.Offset]time.Time{}
	var last time.Time
	write := func() {
		for range 10 {
			id := f.append(0, put("k"+strconv.Itoa(len(acknowledged)), "v"))
			last = time.Now()
			acknowledged[id.Offset] = last
		}
	}
	write()
	got, outcome := f.tail()
	write()
	for b := range got {
		for offset, when := range acknowledged {
			if when.Before(b.AsOf) && offset.Compare(b.Next) >= 0 {
				t.Fatalf("a batch as of %v ends at %v, without %v, which was acknowledged at %v", b.AsOf, b.Next, offset, when)
			}
		}
		if b.AsOf.After(last) {
			return
		}
	}
	t.Errorf("Read = %v, before an AsOf past the last write", <-outcome)
}

func readCancelled(t *testing.T, h Harness) {
	f := newFixture(t, h, log.CreateOptions{Partitions: 2})
	ctx, cancel := context.WithCancel(f.ctx)
	defer cancel()
	for _, when := range []string{"during the read", "before the read"} {
		if err := f.Read(ctx, log.Position{}, nil, func(*log.Batch) error { cancel(); return nil }); !errors.Is(err, context.Canceled) {
			t.Errorf("cancelled %s, Read = %v", when, err)
		}
	}
}

func readFnFails(t *testing.T, h Harness) {
	f := newFixture(t, h, log.CreateOptions{Partitions: 3})
	for partition := range 3 {
		f.append(partition, put("a", "1"))
		f.append(partition, put("b", "2"))
	}
	var inside atomic.Int32
	var failed atomic.Bool
	err := f.Read(f.ctx, log.Position{}, nil, func(b *log.Batch) error {
		inside.Add(1)
		defer inside.Add(-1)
		if b.Partition != 1 {
			time.Sleep(50 * time.Millisecond)
			return nil
		}
		if failed.Swap(true) {
			t.Error("fn was called again in the partition where it failed")
		}
		time.Sleep(10 * time.Millisecond)
		return errEnough
	})
	if n := inside.Load(); !errors.Is(err, errEnough) || n != 0 {
		t.Errorf("Read = %v with %d calls of fn in progress, want fn's error and none", err, n)
	}
}

// wantStale checks that a read ends as stale without having moved.
func (f *fixture) wantStale(from log.Position) {
	f.t.Helper()
	err := f.read(f.ctx, from, nil, func(b log.Batch) error {
		if len(b.Records) > 0 {
			return errors.New("it delivered records")
		}
		if !b.AsOf.IsZero() {
			return errors.New("it reported the reader as caught up")
		}
		return nil
	})
	if !errors.Is(err, log.ErrStale) {
		f.t.Errorf("Read = %v, want ErrStale", err)
	}
}

func readOtherLog(t *testing.T, h Harness) {
	f, other := newFixture(t, h, log.CreateOptions{}), newFixture(t, h, log.CreateOptions{})
	other.append(0, put("a", "1"))
	f.append(0, put("a", "1"))
	f.append(0, put("b", "2"))
	f.wantStale(other.all().position(t, other.info().ID))
}

func readPastEnd(t *testing.T, h Harness) {
	f := newFixture(t, h, log.CreateOptions{})
	f.append(0, put("a", "1"))
	f.append(0, put("b", "2"))
	at := f.all().position(t, f.info().ID)
	ledger, entry, index := at.Offset(0).Parts()
	beyond := log.OffsetAt(index + 1000)
	if ledger != 0 || entry != 0 {
		beyond = log.OffsetOf(ledger, entry+1000, index)
	}
	f.wantStale(at.With(0, beyond, at.Checkpoint(0)))
}
