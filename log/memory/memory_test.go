package memory

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/tabled/tabled/internal/logio/disk"
	"github.com/tabled/tabled/internal/testkit/logtest"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/statestore"
	"github.com/tabled/tabled/table"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestConformance(t *testing.T) {
	logtest.Run(t, logtest.Harness{
		Create: func(t *testing.T, opts log.CreateOptions) func() log.Log {
			fsys := disk.NewMemory() // kept, so that the suite's restarts run too
			return func() log.Log {
				lg, err := open(fsys, opts)
				check(t, err)
				return lg
			}
		},
		Compact: func(t *testing.T, lg log.Log) { check(t, lg.(log.Compactor).Compact(t.Context())) },
	})
}

func TestBadOptionsAreRefused(t *testing.T) {
	for _, opts := range []log.CreateOptions{{Partitions: -1}, {Partitions: 1025}, {TombstoneRetention: -1}} {
		if _, err := New(opts); err == nil {
			t.Errorf("New took %+v", opts)
		}
	}
}

// A channel that outlives its bubble, as in a dependency's pool, ends the
// process at its next use. Bubbles thus alternate with plain runs.
func TestWorksInAndOutOfBubbles(t *testing.T) {
	for range 2 {
		synctest.Test(t, useEverything)
		useEverything(t)
	}
}

func TestRetentionFollowsTheBubblesClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, lg := t.Context(), newLog(t, log.CreateOptions{})
		w := table.NewWriter(lg, table.String(), table.WriterOptions{})
		before, err := w.Put(ctx, "a", "1")
		check(t, err)
		_, err = w.Delete(ctx, "a")
		check(t, err)
		errRead := errors.New("read")
		for _, want := range []error{errRead, log.ErrStale} {
			check(t, lg.Compact(ctx))
			if err := lg.Read(ctx, before, nil, func(*log.Batch) error { return errRead }); !errors.Is(err, want) {
				t.Errorf("at %v, Read = %v, want %v", time.Now(), err, want)
			}
			time.Sleep(25 * time.Hour)
		}
	})
}

// useEverything runs a writer, a view and a state store on new logs. The table
// has many blocks, and is past its view's memory budget.
func useEverything(t *testing.T) {
	const rows = 1000
	ctx, lg := t.Context(), newLog(t, log.CreateOptions{Partitions: 2})
	w := table.NewWriter(lg, table.String(), table.WriterOptions{})
	pipeline := w.Pipeline(ctx)
	for n := range rows {
		check(t, pipeline.Put(fmt.Sprint("key-", n), fmt.Sprintf(`{"tens":%d,"pad":%q}`, n/10, strings.Repeat("x", 200))))
	}
	_, err := pipeline.Close()
	check(t, err)
	check(t, lg.Compact(ctx))

	v, err := table.Open(ctx, lg, table.String(), table.Options{MemoryBudget: 64 << 10, Indexes: []table.Index{table.JSONIndex("tens", "tens")}})
	check(t, err)
	defer func() { check(t, v.Close()) }()
	position, err := w.PutIf(ctx, v, "new", "{}", table.IfAbsent())
	check(t, err)
	check(t, v.WaitFor(ctx, position))
	if _, err := w.PutIf(ctx, v, "new", "{}", table.IfAbsent()); !errors.Is(err, table.ErrConflict) {
		t.Errorf("the second PutIf = %v, want a conflict", err)
	}
	if n, err := v.Len(); n != rows+1 || err != nil {
		t.Errorf("Len = %d, %v; want %d", n, err, rows+1)
	}
	if value, _, err := v.Get("key-777"); !strings.HasPrefix(value, `{"tens":77,`) || err != nil {
		t.Errorf("Get = %.20q, %v", value, err)
	}
	useState(ctx, t)
}

func useState(ctx context.Context, t *testing.T) {
	states, err := statestore.Open(ctx, statestore.Config{Local: newLog(t, log.CreateOptions{}), Cluster: newLog(t, log.CreateOptions{})})
	check(t, err)
	defer func() { check(t, states.Close()) }()
	c := states.Component("orders")
	version, err := c.Replace(ctx, statestore.Cluster, statestore.Unset, map[string]string{"cursor": "17"})
	check(t, err)
	if state, err := c.Get(ctx, statestore.Cluster); state.Version != version || state.Values["cursor"] != "17" || err != nil {
		t.Errorf("the state is %+v, %v", state, err)
	}
}

func newLog(t *testing.T, opts log.CreateOptions) *Log {
	t.Helper()
	lg, err := New(opts)
	check(t, err)
	t.Cleanup(func() { check(t, lg.Close()) })
	return lg
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
