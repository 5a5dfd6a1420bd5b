package table_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

func describe(c table.Change[string]) string {
	text := fmt.Sprintf("%s %s=%s", c.Kind, c.Key, c.Value)
	if c.HadOld {
		text += " was " + c.Old
	}
	if c.More {
		text += " +"
	}
	return text
}

// expectChanges receives the described changes, and returns them.
func expectChanges(t *testing.T, changes <-chan table.Change[string], want ...string) (got []table.Change[string]) {
	t.Helper()
	for _, w := range want {
		c := receive(t, changes)
		if got = append(got, c); describe(c) != w {
			t.Fatalf("got %q, want %q", describe(c), w)
		}
	}
	return got
}

func TestListenerGetsRowsThenChanges(t *testing.T) {
	lg := newLog(t, 1)
	patch(t, lg, rows{"k1": "1", "k2": "2", "k3": "3", "other": "x"})
	patch(t, lg, nil, "k3")
	v := open(t, lg, table.Options{})
	changes := make(chan table.Change[string], 100)
	l := must(v.Listen(t.Context(), table.WatchOptions{Prefix: "k"}, func(c table.Change[string], err error) { changes <- must(c, err) }))
	if len(changes) != 3 {
		t.Errorf("Listen returned after %d calls, want 3", len(changes))
	}
	position := patch(t, lg, rows{"k1": "new", "k4": "4", "other": "y"}, "k2", "k9")
	got := expectChanges(t, changes, "existing k1=1 +", "existing k2=2 +", "caught-up =",
		"put k1=new was 1 +", "put k4=4 +", "delete k2= was 2")
	if !got[5].Position.Covers(position) || got[4].Position.Covers(position) {
		t.Error("only a batch's last change has the position after it")
	}

	l.Stop()
	receive(t, l.Done())
	check(t, v.WaitFor(patient(t), patch(t, lg, rows{"k1": "unseen"})))
	if len(changes) != 0 || l.Err() != nil {
		t.Errorf("after Stop: %d changes, error %v", len(changes), l.Err())
	}
}

func TestScanThenListenHasNoGapAndNoRepeat(t *testing.T) {
	const writes = 400
	lg := newLog(t, 1)
	patch(t, lg, rows{"n": "0"})
	v := open(t, lg, table.Options{})
	var watches sync.WaitGroup
	for i := 1; i <= writes; i++ {
		if i%20 == 1 {
			watches.Go(func() {
				last := -1
				for c, err := range v.Watch(patient(t), table.WatchOptions{}) {
					if must(c, err).Kind != table.CaughtUp {
						n := must(strconv.Atoi(c.Value))
						if last >= 0 && n != last+1 {
							t.Errorf("%d came after %d", n, last)
						}
						last = n
					}
					if last == writes {
						return
					}
				}
			})
		}
		patch(t, lg, rows{"n": strconv.Itoa(i)})
	}
	watches.Wait()
}

func TestWatchResumesFromEveryChange(t *testing.T) {
	lg := newLog(t, 1)
	v := open(t, lg, table.Options{})
	live := listen(t, v, table.WatchOptions{})
	patch(t, lg, rows{"a": "1", "b": "2"})
	patch(t, lg, rows{"c": "3"}, "a")
	seen := expectChanges(t, live, "put a=1 +", "put b=2", "put c=3 +", "delete a= was 1")
	missed := []string{"put b=2 +", "put c=3 +", "delete a="}
	for i, c := range seen {
		resumed := listen(t, v, table.WatchOptions{From: must(log.ParsePosition(c.Position.String()))})
		if expectChanges(t, resumed, missed[i:]...); len(resumed) != 0 {
			t.Errorf("resuming after change %d repeats some", i)
		}
	}

	check(t, lg.Compact(t.Context()))
	if _, err := v.Listen(patient(t), table.WatchOptions{From: seen[1].Position}, func(table.Change[string], error) {}); !errors.Is(err, log.ErrStale) {
		t.Errorf("resuming before a purged tombstone: %v", err)
	}
}

func TestBadListenersHarmNoOne(t *testing.T) {
	lg := newLog(t, 1)
	v := open(t, lg, table.Options{})
	healthy := listen(t, v, table.WatchOptions{})
	panicking := must(v.Listen(t.Context(), table.WatchOptions{}, func(c table.Change[string], _ error) {
		if c.Kind == table.Put {
			panic("oops")
		}
	}))
	gate, told := make(chan struct{}), rows{}
	remember := func(c table.Change[string], _ error) {
		if c.Kind == table.Put {
			<-gate
			told[c.Key] = c.Value
		}
	}
	blocked := must(v.Listen(t.Context(), table.WatchOptions{BufferBytes: 1000}, remember))
	for i := range 20 {
		patch(t, lg, rows{strconv.Itoa(i): "v"})
		receive(t, healthy)
	}
	if receive(t, panicking.Done()); panicking.Err() == nil {
		t.Error("the panic was not reported")
	}
	close(gate)
	receive(t, blocked.Done())
	lag, ok := errors.AsType[*table.LagError](blocked.Err())
	if !ok {
		t.Fatalf("the blocked listener ended with %v", blocked.Err())
	}
	must(v.Listen(t.Context(), table.WatchOptions{From: lag.Resume}, remember)).Stop()
	if !maps.Equal(told, contents(t, v)) {
		t.Errorf("after resuming, the listener has %q", slices.Sorted(maps.Keys(told)))
	}
}

func TestListenerMayCloseItsView(t *testing.T) {
	lg := newLog(t, 1)
	v := open(t, lg, table.Options{})
	l := must(v.Listen(t.Context(), table.WatchOptions{}, func(c table.Change[string], _ error) {
		if c.Kind == table.Put {
			check(t, v.WaitFor(t.Context(), c.Position))
			check(t, v.Close())
		}
	}))
	patch(t, lg, rows{"a": "1"})
	if receive(t, l.Done()); !errors.Is(l.Err(), log.ErrClosed) {
		t.Errorf("the listener ended with %v", l.Err())
	}
}

func TestInexactBatchesStayHidden(t *testing.T) {
	lg := newLog(t, 2)
	put := func(partition int, key string) log.Position {
		return must(lg.Append(t.Context(), partition, []log.Record{{Key: []byte(key), Value: []byte("v")}}, nil)).Position()
	}
	passed := make(chan struct{}, 1)
	v := open(t, &hookedLog{Log: lg, onBatch: func(_ context.Context, b *log.Batch) error {
		if b.Partition == 0 && b.Next == log.OffsetAt(1) {
			if b.Exact = false; len(b.Records) > 0 {
				passed <- struct{}{}
			}
		}
		return nil
	}}, table.Options{})
	changes := listen(t, v, table.WatchOptions{})
	hidden := put(0, "hidden")
	receive(t, passed)
	check(t, v.WaitFor(patient(t), put(1, "other")))
	if expect(t, v, rows{"other": "v"}); v.Position().Covers(hidden) {
		t.Error("the position is inside the compacted region")
	}
	put(0, "last")
	expectChanges(t, changes, "put other=v", "put hidden=v +", "put last=v")
}

func TestRebuildTellsListenersWhatDiffers(t *testing.T) {
	lg := newLog(t, 1)
	patch(t, lg, rows{"a": "1", "b": "2", "c": "3", "z": "26"})
	var away sync.Mutex
	v := open(t, &hookedLog{Log: lg, onBatch: func(context.Context, *log.Batch) error {
		if !away.TryLock() {
			return log.ErrUnavailable
		}
		away.Unlock()
		return nil
	}}, table.Options{Dir: t.TempDir()})
	changes := listen(t, v, table.WatchOptions{})

	away.Lock()
	position := patch(t, lg, rows{"c": "new", "d": "4"}, "b", "z")
	check(t, lg.Compact(t.Context()))
	away.Unlock()

	expectChanges(t, changes, "delete b= was 2 +", "put c=new was 3 +", "put d=4 +", "delete z= was 26")
	check(t, v.WaitFor(patient(t), position))
	if expect(t, v, rows{"a": "1", "c": "new", "d": "4"}); v.Status().Rebuilds != 1 {
		t.Errorf("rebuilt %d times, want once", v.Status().Rebuilds)
	}
	patch(t, lg, rows{"a": "live"})
	expectChanges(t, changes, "put a=live was 1")
}

func TestAListenerThatEndsItsGoroutineIsAnError(t *testing.T) {
	v := must(table.Open(t.Context(), newLog(t, 1), table.String(), table.Options{}))
	defer v.Close()
	if _, err := v.Listen(t.Context(), table.WatchOptions{}, func(table.Change[string], error) { runtime.Goexit() }); err == nil {
		t.Error("Listen reported success")
	}
}
