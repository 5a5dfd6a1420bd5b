package table_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tabled/tabled/internal/logio/backoff"
	"github.com/tabled/tabled/internal/testkit/effort"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

func TestUpdateKeepsHeadersAndReturnsItsRow(t *testing.T) {
	ctx, lg := patient(t), newLog(t, 2)
	v, w := open(t, lg, table.Options{}), table.NewWriter(lg, table.String(), table.WriterOptions{})
	var first, second table.Row[string]
	must(w.Put(ctx, "a", "1", table.Header("kept", []byte("k")), table.Header("trace", []byte("1")), table.TTL(time.Hour), table.Timestamp(time.Unix(5, 0)), table.Returning(&first)))
	grow := func(value string, _ bool) (string, bool, error) { return value + "+", true, nil }
	check(t, v.WaitFor(ctx, must(w.Update(ctx, v, "a", grow, table.Header("trace", []byte("2")), table.Returning(&second)))))
	stored, _, _ := v.Row("a")
	headers := fmt.Sprintf("%s", stored.Headers)
	if !reflect.DeepEqual(stored, second) || second.Value != "1+" || first.Time.Unix() != 5 || !second.Deadline.Equal(first.Deadline) || !strings.HasPrefix(headers, "[{kept k} {tabled-expires ") || !strings.HasSuffix(headers, "} {trace 2}]") {
		t.Errorf("wrote %+v and then %+v, and the view has %+v", first, second, stored)
	}
	if must(w.Update(ctx, v, "a", grow, table.Deadline(time.Time{}), table.Returning(&second))); !second.Deadline.IsZero() {
		t.Errorf("the deadline stays: %+v", second)
	}
}

func TestConcurrentWritesShareBatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, lg := t.Context(), &slowLog{Log: newLog(t, 1)}
		w := table.NewWriter(lg, table.String(), table.WriterOptions{})
		began := time.Now()
		if must(w.Put(ctx, "alone", "1")); time.Since(began) != 2*time.Second { // the log's end, and the append
			t.Errorf("a lone write took %v", time.Since(began))
		}
		written := make([]table.Row[string], 300)
		var writers sync.WaitGroup
		for i := range written {
			writers.Go(func() { must(w.Put(ctx, fmt.Sprint(i), "v", table.Returning(&written[i]))) })
		}
		writers.Wait()
		if batches := w.Stats().Batches; batches > 3 {
			t.Errorf("the writes took %d batches", batches)
		}

		// Neither a refusal nor a caller who gives up harms the rest of a batch.
		writers.Go(func() { must(w.Put(ctx, "first", "v")) })
		synctest.Wait()
		for key, c := range map[string]struct {
			timeout time.Duration
			want    error
		}{"good": {time.Hour, nil}, "refused": {time.Hour, log.ErrRefused}, "queued": {time.Millisecond, context.DeadlineExceeded}, "sent": {1500 * time.Millisecond, log.ErrUnknownOutcome}} {
			writers.Go(func() {
				ctx, cancel := context.WithTimeout(ctx, c.timeout)
				defer cancel()
				if _, err := w.Put(ctx, key, "v"); !errors.Is(err, c.want) {
					t.Errorf("%s: got %v, want %v", key, err, c.want)
				}
			})
		}
		writers.Wait()
		time.Sleep(time.Minute)
		v := open(t, lg, table.Options{})
		for _, want := range written {
			if got, _, _ := v.Row(want.Key); got.Version != want.Version {
				t.Fatalf("key %s was told version %v, and has %v", want.Key, want.Version, got.Version)
			}
		}
		if !must(v.Contains("good")) || must(v.Contains("refused")) || must(v.Contains("queued")) {
			t.Errorf("the table is %v", contents(t, v))
		}
	})
}

// slowLog takes a second for each append and each end, and refuses the key "refused".
type slowLog struct {
	log.Log
	ends atomic.Int64
}

func (l *slowLog) Append(ctx context.Context, partition int, records []log.Record, check log.Check) (log.EventID, error) {
	if time.Sleep(time.Second); slices.ContainsFunc(records, func(r log.Record) bool { return string(r.Key) == "refused" }) {
		return log.EventID{}, log.ErrRefused
	}
	return l.Log.Append(ctx, partition, records, check)
}

func (l *slowLog) End(ctx context.Context) (log.Position, error) {
	l.ends.Add(1)
	end, err := l.Log.End(ctx)
	time.Sleep(time.Second)
	return end, err
}

func TestUpdatesOfOneKeyTakeTurns(t *testing.T) {
	ctx, lg := patient(t), newLog(t, 1)
	v := open(t, lg, table.Options{})
	var attempts atomic.Int64
	var updates sync.WaitGroup
	for range 120 {
		updates.Go(func() {
			must(table.NewWriter(lg, table.String(), table.WriterOptions{}).Update(ctx, v, "n", func(value string, _ bool) (string, bool, error) {
				attempts.Add(1)
				return value + "x", true, nil
			}))
		})
	}
	updates.Wait()
	check(t, v.Refresh(ctx))
	if expect(t, v, rows{"n": strings.Repeat("x", 120)}); attempts.Load() != 120 {
		t.Errorf("120 updates took %d attempts", attempts.Load())
	}
}

func TestFreshGetsShareARoundTripAndMissNoWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inner := newLog(t, 1)
		lg := &slowLog{Log: &hookedLog{Log: inner, onBatch: func(ctx context.Context, _ *log.Batch) error { return backoff.Sleep(ctx, 5*time.Second) }}}
		v := open(t, lg, table.Options{})
		before := lg.ends.Load()
		var readers sync.WaitGroup
		for i := range 100 {
			key := fmt.Sprint(i)
			patch(t, inner, rows{key: "v"})
			readers.Go(func() {
				if _, found, err := v.GetFresh(t.Context(), key); !found || err != nil {
					t.Errorf("key %s: %v, %v", key, found, err)
				}
			})
			synctest.Wait()
		}
		if readers.Wait(); lg.ends.Load()-before > 2 {
			t.Errorf("the gets asked for the end %d times", lg.ends.Load()-before)
		}
	})
}

func TestAStuckLoadHoldsUpNoOtherViewOfItsPool(t *testing.T) {
	pool, lg := must(table.NewPool(table.PoolOptions{MemoryBudget: 1 << 20, CacheBytes: 1 << 20})), newLog(t, 1)
	patch(t, lg, rows{"a": "1"})
	held, release := gated(lg)
	stuck := must(table.Start(t.Context(), held, table.String(), table.Options{Pool: pool}))
	defer stuck.Close()
	for range 5 {
		expect(t, open(t, lg, table.Options{Pool: pool, Dir: t.TempDir()}), rows{"a": "1"})
	}
	release()
	check(t, stuck.Ready(patient(t)))
	if _, err := table.Start(t.Context(), lg, table.String(), table.Options{Pool: pool, CacheBytes: 1}); err == nil {
		t.Error("a view took both a pool and a cache size")
	}
}

func TestWatchesOfAPoolShareOneBound(t *testing.T) {
	effort.Slow(t)
	ctx, pool := patient(t), must(table.NewPool(table.PoolOptions{}))
	value, lagged := strings.Repeat("v", 1<<20), 0
	var stalled []func() (table.Change[string], error, bool)
	// A change holds the old value and the new. Each watch stays within its own 64 MiB.
	writes := []int{30, 25, 25}
	for _, n := range writes {
		lg := newLog(t, 1)
		v, w := open(t, lg, table.Options{Pool: pool}), table.NewWriter(lg, table.String(), table.WriterOptions{})
		for range 2 { // they share their changes
			next, stop := iter.Pull2(v.Watch(ctx, table.WatchOptions{}))
			defer stop()
			_, err, _ := next()
			check(t, err)
			stalled = append(stalled, next)
		}
		for range n {
			check(t, v.WaitFor(ctx, must(w.Put(ctx, "a", value))))
		}
	}
	for i, next := range stalled {
		var err error
		for n := 0; n < writes[i/2] && err == nil; n++ {
			_, err, _ = next()
		}
		if errors.As(err, new(*table.LagError)) && i < 2 {
			lagged++
		} else if err != nil {
			t.Errorf("watch %d: %v", i, err)
		}
	}
	if lagged != 2 {
		t.Errorf("%d of the two watches that were furthest behind have ended", lagged)
	}
}
