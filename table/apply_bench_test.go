package table_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// BenchmarkApply times a ready view on a backlog of updates to random keys.
func BenchmarkApply(b *testing.B) {
	const updates = benchRows / 2
	var paused sync.RWMutex
	lg := &hookedLog{Log: benchLog(b), onBatch: func(context.Context, *log.Batch) error {
		paused.RLock()
		defer paused.RUnlock()
		return nil
	}}
	v := must(table.Open(b.Context(), lg, table.String(), table.Options{Dir: b.TempDir()}))
	defer v.Close()
	for b.Loop() {
		b.StopTimer()
		paused.Lock()
		pipeline := table.NewWriter(lg.Log, table.Bytes(), table.WriterOptions{}).Pipeline(b.Context())
		for range updates {
			value := fmt.Appendf(nil, `{"revision":2,"active":true,"name":"%016x%016x%016x%014x"}`, rand.Uint64(), rand.Uint64(), rand.Uint64(), rand.Uint64()>>8)
			if err := pipeline.Put(benchKey(rand.IntN(benchRows)), value); err != nil {
				b.Fatal(err)
			}
		}
		end := must(pipeline.Close())
		b.StartTimer()
		paused.Unlock()
		if err := v.WaitFor(b.Context(), end); err != nil || must(v.Len()) != benchRows {
			b.Fatal("the view is wrong:", err)
		}
	}
	b.ReportMetric(float64(b.N*updates)/b.Elapsed().Seconds(), "updates/s")
}
