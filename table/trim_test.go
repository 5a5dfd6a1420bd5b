package table_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tabled/tabled/internal/testkit/storetest"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// trimmedLog hides the records of partition 0 that lie before its start.
type trimmedLog struct {
	log.Log
	uncompacted bool
	start       atomic.Int64
}

func (l *trimmedLog) Info(ctx context.Context) (log.Info, error) {
	info, err := l.Log.Info(ctx)
	info.Uncompacted, info.Start = l.uncompacted, log.Start(info.ID).With(0, log.OffsetAt(l.start.Load()), "")
	return info, err
}

func (l *trimmedLog) Read(ctx context.Context, from log.Position, partitions []int, fn func(*log.Batch) error) error {
	skipped := false
	if start := log.OffsetAt(l.start.Load()); from.Offset(0).Compare(start) < 0 {
		if from.Offset(0) != (log.Offset{}) {
			return log.ErrStale
		}
		from, skipped = from.With(0, start, ""), true
	}
	return l.Log.Read(ctx, from, partitions, func(b *log.Batch) error {
		if b.Partition == 0 {
			b.Start, b.Compacted, skipped = log.OffsetAt(l.start.Load()), b.Compacted || skipped, false
		}
		return fn(b)
	})
}

// numbered appends the keys from k<from> on, one to a batch, and returns them all as rows.
func numbered(t *testing.T, lg log.Log, from, to int) rows {
	t.Helper()
	all := rows{}
	for i := from; i < to; i++ {
		all[fmt.Sprint("k", i)] = "v"
		appendTo(t, lg, 0, fmt.Sprint("k", i), "v")
	}
	return all
}

func TestRowsLeaveWithTheStartOfACompactedLog(t *testing.T) {
	t.Parallel()
	lg, disk := &trimmedLog{Log: newLog(t, 2)}, storetest.New()
	produceAt(t, lg, 1, "k1", []byte("older"), time.UnixMilli(1))
	numbered(t, lg, 0, 3)
	want := numbered(t, lg, 3, 6)
	want["k1"] = "older"
	opts := table.Options{Indexes: []table.Index{table.IndexBy("value", table.String(), func(v string) []string { return []string{v} })}}
	live := open(t, lg, opts)
	changes := listen(t, live, table.WatchOptions{})
	stored := opts
	stored.Dir = "/view"
	check(t, must(openOn(t, disk, lg, stored)).Close())

	lg.start.Store(3)
	check(t, live.Refresh(patient(t)))
	warm := must(openOn(t, disk, lg, stored))
	defer warm.Close()
	for _, v := range []*table.View[string]{live, warm, open(t, lg, opts)} {
		expect(t, v, want)
		if s := v.Status(); s.Rebuilds != 0 || s.TwoSources != 0 || s.Indexes[0].Entries != 4 {
			t.Errorf("the status is %+v", s)
		}
		if result := must(v.Verify(patient(t), table.VerifyOptions{})); result.Differing != 0 {
			t.Errorf("it differs from the log: %+v", result)
		}
	}
	var told []string
	for range 3 {
		c := receive(t, changes)
		told = append(told, fmt.Sprint(c.Kind, " ", c.Key, " ", c.More))
	}
	if want := []string{"delete k0 true", "put k1 true", "delete k2 false"}; !slices.Equal(told, want) {
		t.Errorf("the listener was told %q, want %q", told, want)
	}
}

func TestATrimPastTheMemoryBudgetIsARebuild(t *testing.T) {
	t.Parallel()
	lg := &trimmedLog{Log: newLog(t, 1)}
	numbered(t, lg, 0, 500)
	v := open(t, lg, table.Options{MemoryBudget: 64 << 10})
	lg.start.Store(500)
	want := numbered(t, lg, 500, 502)
	check(t, v.Refresh(patient(t)))
	if expect(t, v, want); v.Status().Rebuilds != 1 {
		t.Errorf("the status is %+v", v.Status())
	}
}

func TestAnUncompactedLogThatHasLostItsStart(t *testing.T) {
	ctx, lg, disk := patient(t), &trimmedLog{Log: newLog(t, 1), uncompacted: true}, storetest.New()
	all := numbered(t, lg, 0, 4)
	check(t, must(openOn(t, disk, lg, table.Options{Dir: "/whole"})).Close())
	lg.start.Store(2)
	remains := rows{"k2": "v", "k3": "v"}

	if _, err := table.Open(ctx, lg, table.String(), table.Options{}); !errors.Is(err, table.ErrPartial) {
		t.Errorf("a new view: %v", err)
	}
	if _, err := openOn(t, disk, lg, table.Options{Dir: "/whole", Version: "2"}); !errors.Is(err, table.ErrPartial) {
		t.Errorf("a rebuild: %v", err)
	}
	partial := must(openOn(t, disk, lg, table.Options{Dir: "/partial", AllowPartial: true}))
	if expect(t, partial, remains); len(partial.Status().Warnings) != 1 || partial.Status().Warnings[0].Code != log.WarnPartial {
		t.Errorf("the warnings are %v", partial.Status().Warnings)
	}
	check(t, partial.Close())
	if _, err := openOn(t, disk, lg, table.Options{Dir: "/partial"}); !errors.Is(err, table.ErrPartial) {
		t.Errorf("a partial view, without the option: %v", err)
	}

	for _, allow := range []bool{false, true} {
		whole := must(openOn(t, disk, lg, table.Options{Dir: "/whole", AllowPartial: allow}))
		expect(t, whole, all)
		result, err := whole.Verify(ctx, table.VerifyOptions{AllowPartial: allow})
		if !allow && !errors.Is(err, table.ErrPartial) || allow && (err != nil || result.Differing != 2 || result.Differences[0].Key != "k0") {
			t.Errorf("a verification that allows a partial log %t: %+v, %v", allow, result, err)
		}
		check(t, whole.Close())
	}
}

func TestAViewThatFallsBehindTheStartFailsItsReadsAndKeepsItsFiles(t *testing.T) {
	ctx, lg, disk := patient(t), &trimmedLog{Log: newLog(t, 1), uncompacted: true}, storetest.New()
	numbered(t, lg, 0, 2)
	away := &hookedLog{Log: lg, onBatch: func(_ context.Context, b *log.Batch) error {
		if b.Next.Int64() > 2 && b.Start == (log.Offset{}) {
			return log.ErrUnavailable
		}
		return nil
	}}
	v := must(openOn(t, disk, away, table.Options{Dir: "/view"}))
	defer v.Close()
	listener := must(v.Listen(ctx, table.WatchOptions{}, func(table.Change[string], error) {}))
	numbered(t, lg, 2, 6)
	eventually(t, "the view is behind", func() bool { return v.Status().State == table.StateStale })
	lg.start.Store(4)
	receive(t, listener.Done())
	_, _, err := v.Get("k0")
	for _, err := range []error{err, v.Refresh(ctx), listener.Err()} {
		if !errors.Is(err, table.ErrPartial) {
			t.Errorf("got %v", err)
		}
	}
	if len(disk.Files("/view/generation-1")) == 0 {
		t.Error("the view's files are gone")
	}
}

func TestALogWithoutKeysIsNoTable(t *testing.T) {
	ctx, lg := patient(t), newLog(t, 1)
	live := open(t, lg, table.Options{})
	must(lg.Append(ctx, 0, []log.Record{{Value: []byte("1")}, {Value: []byte("2")}}, nil))
	check(t, live.Refresh(ctx))
	_, coldErr := table.Open(ctx, lg, table.String(), table.Options{})
	_, mappedErr := table.Open(ctx, lg, table.String(), table.Options{Mapping: table.Mapping{Map: func(_ context.Context, r log.Record) (table.Mapped, error) {
		return table.Mapped{Key: r.Key, Value: r.Value}, nil
	}}})
	_, liveErr := live.Len()
	for _, err := range []error{coldErr, mappedErr, liveErr} {
		if !errors.Is(err, table.ErrNoKeys) {
			t.Errorf("got %v", err)
		}
	}
	expect(t, open(t, lg, table.Options{Mapping: table.Mapping{Map: func(context.Context, log.Record) (table.Mapped, error) {
		return table.Mapped{}, nil
	}}}), rows{})
	check(t, live.WaitFor(ctx, patch(t, lg, nil, "deleted")))
	expect(t, live, rows{})
}
