package table_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

func TestVerifyListsTheKeysThatDiffer(t *testing.T) {
	ctx, lg := patient(t), newLog(t, 1)
	var faulty atomic.Bool
	faulty.Store(true)
	v := open(t, &hookedLog{Log: lg, onBatch: func(_ context.Context, b *log.Batch) error {
		if faulty.Load() {
			b.Records = slices.DeleteFunc(slices.Clone(b.Records), func(r log.Record) bool { return r.Value == nil || string(r.Value) == "lost" })
		}
		return nil
	}}, table.Options{})
	patch(t, lg, rows{"": "1", "changed": "1", "deleted": "1", "same": "1", "zombie": "1"})
	check(t, v.WaitFor(ctx, patch(t, lg, rows{"added": "lost", "changed": "lost"}, "deleted", "zombie")))
	faulty.Store(false)

	result := must(v.Verify(ctx, table.VerifyOptions{Limit: 3}))
	var got []string
	for _, d := range result.Differences {
		got = append(got, fmt.Sprint(d.Key, " ", d.View, " ", d.Log))
	}
	if want := []string{"added <nil> 0:5", "changed 0:1 0:6", "deleted 0:2 <nil>"}; !slices.Equal(got, want) || result.Differing != 4 || result.Rows != 4 {
		t.Errorf("got %q in %+v, want %q", got, result, want)
	}
}

func TestVerifyFindsNothingWhileWritesAndCompactionGoOn(t *testing.T) {
	lg := newLog(t, 3)
	patch(t, lg, manyRows(3000, "a"))
	whole := open(t, lg, table.Options{Dir: t.TempDir(), MemoryBudget: 64 << 10})
	part := open(t, lg, table.Options{Subset: []int{1}, Mapping: lowering})
	ctx, stop := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	defer writers.Wait()
	defer stop()
	writers.Go(func() {
		for i, w := 0, writerOf(lg); ctx.Err() == nil; i++ {
			_, _ = w.Patch(ctx, table.Patch[string]{Set: manyRows(5, fmt.Sprint(i%10))})
			if i%50 == 0 {
				_ = lg.Compact(ctx)
			}
		}
	})
	for range 10 {
		if result := must(whole.Verify(patient(t), table.VerifyOptions{})); result.Differing != 0 || result.Rows != 3000 {
			t.Fatalf("got %+v", result)
		}
		if result := must(part.Verify(patient(t), table.VerifyOptions{})); result.Differing != 0 || int(result.Rows) != must(part.Len()) {
			t.Fatalf("of a subset, got %+v", result)
		}
	}
}
