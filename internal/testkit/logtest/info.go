package logtest

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/tabled/tabled/log"
)

func infoDescribes(t *testing.T, h Harness) {
	opts := log.CreateOptions{Partitions: 3}
	if !h.NoTombstoneGrace {
		opts.TombstoneRetention = 90 * time.Minute
	}
	info := newFixture(t, h, opts).info()
	if info.ID == "" || info.Name == "" || info.MaxBatchBytes <= 0 || info.RecordOverhead < 0 {
		t.Errorf("Info = %+v, want an identity, a name and a limit", info)
	}
	if info.Partitions != 3 || info.TombstoneRetention != opts.TombstoneRetention {
		t.Errorf("Info = %+v after creating with %+v", info, opts)
	}
}

func infoDefaults(t *testing.T, h Harness) {
	retention := 24 * time.Hour
	if h.NoTombstoneGrace {
		retention = 0
	}
	if info := newFixture(t, h, log.CreateOptions{}).info(); info.Partitions != 1 || info.TombstoneRetention != retention {
		t.Errorf("Info = %+v, want 1 partition and a tombstone retention of %v", info, retention)
	}
}

func infoIdentity(t *testing.T, h Harness) {
	f := newFixture(t, h, log.CreateOptions{})
	id := f.info().ID
	f.append(0, put("a", "1"))
	f.restart()
	if got := f.info().ID; got != id {
		t.Errorf("the identity was %q, and is %q after a restart", id, got)
	}
	if newFixture(t, h, log.CreateOptions{}).info().ID == id {
		t.Errorf("two logs have the identity %q", id)
	}
}

// routeIsStable leaves the match with Java to each backend, whose hashes differ.
func routeIsStable(t *testing.T, h Harness) {
	f := newFixture(t, h, log.CreateOptions{})
	for _, partitions := range []int{1, 2, 7, 12} {
		used := map[int]bool{}
		for i := range 1000 {
			key := "ключ-" + strconv.Itoa(i)
			got, again := f.Route(key, partitions), f.Route(key, partitions)
			if got < 0 || got >= partitions || again != got {
				t.Fatalf("Route(%q, %d) = %d, then %d", key, partitions, got, again)
			}
			used[got] = true
		}
		if len(used) != partitions {
			t.Errorf("1000 keys reached %d of %d partitions", len(used), partitions)
		}
	}
}

func endNamesAll(t *testing.T, h Harness) {
	f := newFixture(t, h, log.CreateOptions{Partitions: 3})
	f.append(1, put("a", "1"))
	end := f.end()
	var named []int
	for partition := range end.Offsets() {
		named = append(named, partition)
	}
	if id := f.info().ID; end.LogID() != id || !slices.Equal(named, []int{0, 1, 2}) {
		t.Errorf("End names log %q and partitions %v, want %q and all three", end.LogID(), named, id)
	}
}

func endIsPastWrites(t *testing.T, h Harness) {
	f := newFixture(t, h, log.CreateOptions{Partitions: 2})
	for i := range 10 {
		before := f.end()
		id := f.append(i%2, put("a", "1"), put("b", "2"))
		if before.Covers(id.Position()) {
			t.Fatalf("End covered %v before it was written", id)
		}
		if after := f.end(); !after.Covers(id.Position()) || !after.Covers(before) {
			t.Fatalf("End is at %v after the write of %v", after.Offset(id.Partition), id)
		}
	}
}

func closeEndsReads(t *testing.T, h Harness) {
	f := newFixture(t, h, log.CreateOptions{Partitions: 2})
	got, outcome := f.tail()
	<-got
	f.close()
	if err := <-outcome; !errors.Is(err, log.ErrClosed) {
		t.Errorf("Read = %v, want ErrClosed", err)
	}
}

func closeIsFinal(t *testing.T, h Harness) {
	f := newFixture(t, h, log.CreateOptions{})
	f.append(0, put("a", "1"))
	f.close()
	f.close()
	ctx, cancel := context.WithTimeout(f.ctx, 10*time.Second)
	defer cancel()
	errs := map[string]error{}
	_, errs["Info"] = f.Info(ctx)
	_, errs["End"] = f.End(ctx)
	_, errs["Append"] = f.Append(ctx, 0, []log.Record{put("b", "2")}, nil)
	errs["Read"] = f.Read(ctx, log.Position{}, nil, func(*log.Batch) error { return errEnough })
	if compactor, ok := f.Log.(log.Compactor); ok {
		errs["Compact"] = compactor.Compact(ctx)
	}
	for call, err := range errs {
		if !errors.Is(err, log.ErrClosed) {
			t.Errorf("%s after Close = %v, want ErrClosed", call, err)
		}
	}
	f.restart()
	f.wantRecords(f.all(), 0, "a=1")
}
