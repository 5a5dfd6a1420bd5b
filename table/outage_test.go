package table_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tabled/tabled/internal/testkit/storetest"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// flakyLog is a log whose broker can be stopped.
type flakyLog struct {
	hookedLog
	down atomic.Bool
}

func newFlakyLog(lg log.Log) *flakyLog {
	f := &flakyLog{hookedLog: hookedLog{Log: lg}}
	f.onBatch = func(context.Context, *log.Batch) error { return f.reach() }
	return f
}

func (f *flakyLog) reach() error {
	if f.down.Load() {
		return log.ErrUnavailable
	}
	return nil
}

func (f *flakyLog) End(ctx context.Context) (log.Position, error) {
	if err := f.reach(); err != nil {
		return log.Position{}, err
	}
	return f.Log.End(ctx)
}

func TestReadsGoOnThroughAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lg := newLog(t, 2)
		patch(t, lg, rows{"a": "1"})
		flaky := newFlakyLog(lg)
		plain, strict := open(t, flaky, table.Options{}), open(t, flaky, table.Options{MaxStaleness: 10 * time.Second})
		time.Sleep(time.Minute)
		if expect(t, strict, rows{"a": "1"}); time.Since(strict.Status().AsOf) > 2*time.Second {
			t.Errorf("an idle view was last current at %v", strict.Status().AsOf)
		}

		stopped := time.Now()
		flaky.down.Store(true)
		position := patch(t, lg, rows{"b": "2"})
		time.Sleep(time.Minute)
		expect(t, plain, rows{"a": "1"})
		if s := plain.Status(); s.State != table.StateStale || s.Since.Sub(stopped).Abs() > 2*time.Second || s.Error == "" {
			t.Errorf("status in an outage: %+v", s)
		}
		if _, _, err := strict.Get("a"); !errors.Is(err, table.ErrBehind) {
			t.Errorf("a read past MaxStaleness: %v", err)
		}
		if err := plain.WaitFor(patient(t), position); !errors.Is(err, table.ErrBehind) || !errors.Is(err, log.ErrUnavailable) {
			t.Errorf("a wait in an outage: %v", err)
		}

		flaky.down.Store(false)
		time.Sleep(5 * time.Second)
		for _, v := range []*table.View[string]{plain, strict} {
			if expect(t, v, rows{"a": "1", "b": "2"}); v.Status().State != table.StateReady || v.Status().Rebuilds != 0 {
				t.Errorf("status after the outage: %+v", v.Status())
			}
		}
	})
}

func TestStartOffline(t *testing.T) {
	lg, disk := newLog(t, 1), storetest.New()
	patch(t, lg, rows{"a": "1", "b": "2"})
	flaky, offline := newFlakyLog(lg), table.Options{Dir: "/view", StartOffline: true}
	flaky.down.Store(true)
	if _, err := openOn(t, disk, flaky, offline); !errors.Is(err, log.ErrUnavailable) {
		t.Errorf("offline with nothing on disk: %v", err)
	}
	check(t, must(openOn(t, disk, lg, offline)).Close())
	if _, err := openOn(t, disk, flaky, table.Options{Dir: "/view"}); !errors.Is(err, log.ErrUnavailable) {
		t.Errorf("offline without the option: %v", err)
	}

	patch(t, lg, nil, "b")
	check(t, lg.Compact(t.Context()))
	v := must(openOn(t, disk, flaky, offline))
	defer v.Close()
	if expect(t, v, rows{"a": "1", "b": "2"}); v.Status().State != table.StateStale {
		t.Errorf("status offline: %+v", v.Status())
	}
	changes := listen(t, v, table.WatchOptions{})
	flaky.down.Store(false)
	expectChanges(t, changes, "delete b= was 2")
}

func TestAViewThatWasFoundStaleDoesNotStartOffline(t *testing.T) {
	lg, disk := newLog(t, 1), storetest.New()
	offline := table.Options{Dir: "/view", StartOffline: true}
	patch(t, lg, rows{"a": "1", "b": "2"})
	check(t, must(openOn(t, disk, lg, offline)).Close())
	patch(t, lg, nil, "b")
	check(t, lg.Compact(t.Context()))

	// The view finds that it missed the delete, and the power goes in its rebuild.
	var image *storetest.Disk
	errPower := errors.New("the power is gone")
	if _, err := openOn(t, disk, &hookedLog{Log: lg, onBatch: func(context.Context, *log.Batch) error {
		image = disk.Crash(rand.New(rand.NewPCG(1, 2)))
		return errPower
	}}, offline); !errors.Is(err, errPower) {
		t.Fatalf("the rebuild: %v", err)
	}
	if v, err := openOn(t, image, downLog{lg}, offline); err == nil {
		t.Errorf("offline, it answers with %v", contents(t, v))
		check(t, v.Close())
	} else if !errors.Is(err, log.ErrUnavailable) {
		t.Errorf("offline: %v", err)
	}

	check(t, must(openOn(t, image, lg, offline)).Close())
	v := must(openOn(t, image, downLog{lg}, offline))
	defer v.Close()
	expect(t, v, rows{"a": "1"})
}

func TestThreeOvertakenLoadsEndInErrStale(t *testing.T) {
	lg := newLog(t, 1)
	patch(t, lg, rows{"a": "1"})
	var loads atomic.Int64
	_, err := table.Open(patient(t), &hookedLog{Log: lg, onBatch: func(context.Context, *log.Batch) error {
		loads.Add(1)
		return log.ErrStale
	}}, table.String(), table.Options{})
	if !errors.Is(err, log.ErrStale) || !strings.Contains(err.Error(), "retention") || loads.Load() != 3 {
		t.Errorf("after %d loads: %v", loads.Load(), err)
	}
}

func TestDirectoryOfAnotherLogIsNeverServed(t *testing.T) {
	first, second, opts := newLog(t, 1), newLog(t, 1), table.Options{Dir: t.TempDir()}
	patch(t, first, rows{"old": "1"})
	check(t, open(t, first, opts).Close())
	patch(t, second, rows{"a": "1", "b": "2"})
	expect(t, open(t, second, opts), rows{"a": "1", "b": "2"})
}

func TestTwoSourcesFollowOneRuleOnBothPaths(t *testing.T) {
	lg := newLog(t, 3)
	live := open(t, lg, table.Options{})
	write := func(partition int, key string, value []byte, millis int64) {
		record := log.Record{Key: []byte(key), Value: value, Time: time.UnixMilli(millis)}
		check(t, live.WaitFor(patient(t), must(lg.Append(t.Context(), partition, []log.Record{record}, nil)).Position()))
	}
	win, lose := []byte("win"), []byte("lose")
	write(0, "later time", win, 2)
	write(1, "later time", lose, 1)
	write(2, "higher partition", win, 1)
	write(1, "higher partition", lose, 1)
	write(0, "tombstone", nil, 2)
	write(1, "tombstone", lose, 1)
	write(0, "later offset", lose, 9)
	write(0, "later offset", win, 1)
	write(0, "comes back", win, 2)
	write(1, "comes back", lose, 3)
	write(1, "comes back", lose, 1)
	write(0, "mended", lose, 1)
	write(1, "mended", win, 3)
	write(0, "mended", nil, 2)
	for _, v := range []*table.View[string]{live, open(t, lg, table.Options{})} {
		expect(t, v, rows{"later time": "win", "higher partition": "win", "later offset": "win", "comes back": "win", "mended": "win"})
		if n := v.Status().TwoSources; n != 4 {
			t.Errorf("%d keys have two sources, want 4", n)
		}
	}
}
