package table_test

import (
	"context"
	"maps"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tabled/tabled/internal/logio/disk"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/embedded"
	"github.com/tabled/tabled/table"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type rows = map[string]string

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// patient is a context that turns a hang into a failure.
func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// newLog returns an embedded log in memory, whose Compact purges every tombstone.
func newLog(t *testing.T, partitions int) *embedded.Log {
	t.Helper()
	lg, err := embedded.Open(disk.With(t.Context(), disk.NewMemory()),
		embedded.Config{Dir: "/test", IfMissing: log.CreateOptions{Partitions: partitions, TombstoneRetention: time.Nanosecond}})
	check(t, err)
	t.Cleanup(func() { check(t, lg.Close()) })
	return lg
}

func open(t *testing.T, lg log.Log, opts table.Options) *table.View[string] {
	t.Helper()
	v, err := table.Open(patient(t), lg, table.String(), opts)
	check(t, err)
	t.Cleanup(func() { check(t, v.Close()) })
	return v
}

func patch(t *testing.T, lg log.Log, set rows, remove ...string) log.Position {
	t.Helper()
	position, err := table.NewWriter(lg, table.String(), table.WriterOptions{}).
		Patch(patient(t), table.Patch[string]{Set: set, Delete: remove})
	check(t, err)
	return position
}

func contents(t *testing.T, v *table.View[string]) rows {
	t.Helper()
	got := rows{}
	check(t, v.ForEach(t.Context(), func(key, value string) error { got[key] = value; return nil }))
	return got
}

func expect(t *testing.T, v *table.View[string], want rows) {
	t.Helper()
	if got := contents(t, v); !maps.Equal(got, want) {
		t.Errorf("the table is %.200q, want %.200q", got, want)
	}
	if n := must(v.Len()); n != len(want) {
		t.Errorf("Len = %d, want %d", n, len(want))
	}
}

// listen returns a channel of a listener's changes after CaughtUp.
func listen(t *testing.T, v *table.View[string], opts table.WatchOptions) <-chan table.Change[string] {
	t.Helper()
	changes := make(chan table.Change[string], 1000)
	_, err := v.Listen(patient(t), opts, func(c table.Change[string], err error) {
		if err != nil {
			t.Errorf("listener: %v", err)
		} else if c.Kind == table.Put || c.Kind == table.Delete {
			changes <- c
		}
	})
	check(t, err)
	return changes
}

func receive[T any](t *testing.T, c <-chan T) T {
	t.Helper()
	select {
	case value := <-c:
		return value
	case <-patient(t).Done():
		t.Fatal("nothing came")
		panic("unreachable")
	}
}

// hookedLog lets a test stand between a log and its users.
type hookedLog struct {
	log.Log
	// onBatch sees each batch before the reader does, and may change or fail it.
	onBatch func(ctx context.Context, b *log.Batch) error
	// onAppend may fail an append.
	onAppend func(partition int) error
	// visible, unless zero, hides the partitions from this one on.
	visible atomic.Int64
}

func (h *hookedLog) Read(ctx context.Context, from log.Position, partitions []int, fn func(*log.Batch) error) error {
	return h.Log.Read(ctx, from, partitions, func(b *log.Batch) error {
		if h.onBatch != nil {
			if err := h.onBatch(ctx, b); err != nil {
				return err
			}
		}
		return fn(b)
	})
}

func (h *hookedLog) Append(ctx context.Context, partition int, records []log.Record, check log.Check) (log.EventID, error) {
	if h.onAppend != nil {
		if err := h.onAppend(partition); err != nil {
			return log.EventID{}, err
		}
	}
	return h.Log.Append(ctx, partition, records, check)
}

func (h *hookedLog) Info(ctx context.Context) (log.Info, error) {
	info, err := h.Log.Info(ctx)
	if n := h.visible.Load(); n > 0 {
		info.Partitions = int(n)
	}
	return info, err
}

// gated returns a log whose batches wait until release is called.
func gated(lg log.Log) (_ *hookedLog, release func()) {
	gate := make(chan struct{})
	return &hookedLog{Log: lg, onBatch: func(ctx context.Context, _ *log.Batch) error {
		select {
		case <-gate:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}}, func() { close(gate) }
}
