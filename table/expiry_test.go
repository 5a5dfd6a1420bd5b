package table_test

import (
	"context"
	"errors"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tabled/tabled/internal/engine/expiry"
	"github.com/tabled/tabled/internal/engine/store"
	"github.com/tabled/tabled/internal/testkit/linear"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/memory"
	"github.com/tabled/tabled/table"
)

func TestOverdueRowsAreHiddenAndThenSwept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, lg := t.Context(), newLog(t, 3)
		w := table.NewWriter(lg, table.String(), table.WriterOptions{})
		opts := table.Options{Indexes: []table.Index{table.IndexBy("value", table.String(), func(v string) []string { return []string{v} })}}
		tailing := open(t, lg, opts)
		must(w.Patch(ctx, table.Patch[string]{Set: rows{"gone": "x", "renewed": "x", "cleared": "x"}}, table.TTL(time.Minute)))
		must(w.Put(ctx, "renewed", "x", table.TTL(time.Hour)))
		must(w.Put(ctx, "cleared", "x"))
		must(lg.Append(ctx, lg.Route("malformed", 3), []log.Record{{Key: []byte("malformed"), Value: []byte("x"), Headers: []log.Header{{Key: table.DeadlineHeader, Value: []byte("soon")}}}}, nil))
		check(t, tailing.Refresh(ctx))
		views := []*table.View[string]{tailing, open(t, lg, opts)}
		for range 20 { // which makes the row hot
			if row, ok, _ := tailing.Row("gone"); !ok || !row.Deadline.Equal(time.Now().Add(time.Minute)) {
				t.Fatalf("before its deadline the row is %+v", row)
			}
		}

		time.Sleep(time.Minute)
		want := rows{"renewed": "x", "cleared": "x", "malformed": "x"}
		for _, v := range views {
			seen := map[string]int{"count": must(v.Count(ctx, "value", "x")), "many": len(must(v.GetMany("gone", "renewed", "cleared", "malformed"))), "scan": len(contents(t, v))}
			for range v.Lookup(ctx, "value", "x", table.Range{}) {
				seen["lookup"]++
			}
			for c := range v.Watch(ctx, table.WatchOptions{}) {
				if c.Kind != table.Existing {
					break
				}
				seen["watch"]++
			}
			if _, found, _ := v.Get("gone"); found || must(v.Contains("gone")) || !maps.Equal(seen, map[string]int{"count": 3, "many": 3, "scan": 3, "lookup": 3, "watch": 3}) {
				t.Errorf("at the deadline, found is %v, and the reads give %v", found, seen)
			}
			if s := v.Status(); s.Rows != 4 || s.Expiring != 2 || s.Overdue != 1 || s.BadDeadlines != 1 || !s.OverdueSince.Equal(time.Now()) {
				t.Errorf("the status is %+v", s)
			}
		}

		changes := listen(t, tailing, table.WatchOptions{})
		sweeping, stop := context.WithCancel(ctx)
		var sweepers sync.WaitGroup
		for _, v := range views {
			sweepers.Go(func() { _ = w.Sweep(sweeping, v, table.SweepOptions{}) })
		}
		if c := receive(t, changes); c.Kind != table.Delete || !c.Expired || c.Key != "gone" || c.Old != "x" {
			t.Errorf("the listener got %+v", c)
		}
		time.Sleep(time.Minute)
		stop()
		sweepers.Wait()
		for _, v := range views {
			if expect(t, v, want); v.Status().Expiring != 1 || len(changes) > 0 {
				t.Errorf("after the sweep the status is %+v, with %d more changes", v.Status(), len(changes))
			}
		}
	})
}

func TestAConditionTakesAnOverdueRowForAbsent(t *testing.T) {
	ctx, lg := patient(t), newLog(t, 1)
	v, w := open(t, lg, table.Options{}), table.NewWriter(lg, table.String(), table.WriterOptions{})
	var old table.Row[string]
	must(w.Put(ctx, "a", "old", table.Deadline(time.Unix(1, 0)), table.Returning(&old)))
	if _, err := w.PutIf(ctx, v, "a", "renewed", table.IfVersion(old.Version)); !errors.Is(err, table.ErrConflict) {
		t.Errorf("a renewal after the deadline gives %v", err)
	}
	check(t, v.WaitFor(ctx, must(w.PutIf(ctx, v, "a", "new", table.IfAbsent()))))
	expect(t, v, rows{"a": "new"})
}

func TestARenewalBeatsTheSweep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, lg := t.Context(), newLog(t, 1)
		v, w := open(t, lg, table.Options{}), table.NewWriter(lg, table.String(), table.WriterOptions{})
		must(w.Patch(ctx, table.Patch[string]{Set: rows{"a": "1", "b": "1", "c": "1"}}, table.TTL(time.Second)))
		renew := sync.OnceFunc(func() { must(w.Put(ctx, "b", "2", table.TTL(time.Hour))) })
		sweeper := table.NewWriter(&hookedLog{Log: lg, onAppend: func(int) error { renew(); return nil }}, table.String(), table.WriterOptions{})
		briefly, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		if err := sweeper.Sweep(briefly, v, table.SweepOptions{}); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Sweep = %v", err)
		}
		expect(t, v, rows{"b": "2"})
	})
}

func TestAClockThatJumpsAheadSweepsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var jump atomic.Int64
		lg := newLog(t, 1)
		v := must(table.Open(expiry.WithClock(t.Context(), func() time.Time { return time.Now().Add(time.Duration(jump.Load())) }), lg, table.String(), table.Options{}))
		defer v.Close()
		w := table.NewWriter(lg, table.String(), table.WriterOptions{})
		must(w.Put(t.Context(), "a", "1", table.TTL(time.Hour)))
		time.AfterFunc(time.Second, func() { jump.Store(int64(24 * time.Hour)) })
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
		defer cancel()
		_ = w.Sweep(ctx, v, table.SweepOptions{})
		jump.Store(0)
		expect(t, v, rows{"a": "1"})
	})
}

func TestASweeperGoesOnAfterItsClockWasBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var jump atomic.Int64
		lg := newLog(t, 1)
		v := must(table.Open(expiry.WithClock(t.Context(), func() time.Time { return time.Now().Add(time.Duration(jump.Load())) }), lg, table.String(), table.Options{}))
		defer v.Close()
		w := table.NewWriter(lg, table.String(), table.WriterOptions{})
		must(w.Put(t.Context(), "a", "1", table.TTL(10*time.Second)))
		time.AfterFunc(time.Second, func() { jump.Store(int64(-24 * time.Hour)) })
		time.AfterFunc(30*time.Second, func() {
			if jump.Store(0); v.Status().Rows != 1 {
				t.Error("the row was swept before the clock showed its deadline")
			}
		})
		ctx, cancel := context.WithTimeout(t.Context(), 35*time.Second)
		defer cancel()
		_ = w.Sweep(ctx, v, table.SweepOptions{})
		expect(t, v, rows{})
	})
}

func TestASweeperThatStartsInAnOutageWaitsForTheLog(t *testing.T) {
	for _, offline := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			ctx, lg := store.WithFS(t.Context(), vfs.NewMem()), must(memory.New(log.CreateOptions{}))
			defer lg.Close()
			w, opts := table.NewWriter(lg, table.String(), table.WriterOptions{}), table.Options{Dir: "/v", StartOffline: offline}
			must(w.Put(ctx, "brief", "1", table.TTL(time.Second)))
			must(w.Put(ctx, "lasting", "1", table.TTL(time.Hour)))
			check(t, must(table.Open(ctx, lg, table.String(), opts)).Close())

			lg.SetOutage(true)
			v := must(table.Start(ctx, lg, table.String(), opts))
			defer v.Close()
			time.AfterFunc(5*time.Minute, func() { lg.SetOutage(false) })
			ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
			defer cancel()
			if err := w.Sweep(ctx, v, table.SweepOptions{}); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("with StartOffline %t, Sweep = %v", offline, err)
			}
			expect(t, v, rows{"lasting": "1"})
		})
	}
}

func TestExpiryIsLinearizableUnderClockJumps(t *testing.T) {
	for seed := range uint64(3) {
		check(t, linear.CheckExpiry(patient(t), newLog(t, 2), seed, 150))
	}
}

type unconditional struct{ log.Log }

func (u unconditional) Info(ctx context.Context) (log.Info, error) {
	info, err := u.Log.Info(ctx)
	info.Conditional = false
	return info, err
}

func TestBadWriteOptionsStoreNothing(t *testing.T) {
	ctx, lg := patient(t), newLog(t, 1)
	w := table.NewWriter(unconditional{lg}, table.String(), table.WriterOptions{})
	pipeline := w.Pipeline(ctx)
	for want, option := range map[string]table.WriteOption{
		"1ms or more":     table.TTL(-time.Second),
		"1970":            table.Deadline(time.Unix(-5, 0)),
		"tabled's own":    table.Header(table.DeadlineHeader, nil),
		"value type":      table.Returning(new(table.Row[int])),
		"transactions=on": table.TTL(time.Second),
	} {
		_, err := w.Put(ctx, "a", "1", option)
		for _, err := range []error{err, pipeline.Put("a", "1", option)} {
			if !errors.Is(err, log.ErrRefused) || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want a refusal with %q", err, want)
			}
		}
	}
	must(pipeline.Close())
	v := open(t, unconditional{lg}, table.Options{})
	if expect(t, v, rows{}); !errors.Is(w.Sweep(ctx, v, table.SweepOptions{}), log.ErrRefused) {
		t.Error("a log without conditions is swept")
	}
}
