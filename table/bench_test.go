package table_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/embedded"
	"github.com/tabled/tabled/table"
)

const benchRows = 2_000_000

func benchKey(n int) string { return fmt.Sprintf("user-%015d", n) }

// benchLog holds each key once, in random order, with a 100-byte value.
func benchLog(b *testing.B) log.Log {
	lg := must(embedded.Open(b.Context(), embedded.Config{Dir: b.TempDir(), ManualCompaction: true, IfMissing: log.CreateOptions{Partitions: 8}}))
	b.Cleanup(func() { _ = lg.Close() })
	pipeline := table.NewWriter(lg, table.Bytes(), table.WriterOptions{}).Pipeline(b.Context())
	rng := rand.New(rand.NewPCG(1, 2))
	for _, n := range rng.Perm(benchRows) {
		value := fmt.Appendf(nil, `{"id":%d,"revision":1,"balance":%d,"active":true,"name":"`, n, rng.IntN(1e6))
		for len(value) < 98 {
			value = append(value, byte('a'+rng.IntN(26)))
		}
		if err := pipeline.Put(benchKey(n), append(value, `"}`...)); err != nil {
			b.Fatal(err)
		}
	}
	must(pipeline.Close())
	return lg
}

// BenchmarkView is for profiles. The comparisons with peers are in integration/.
func BenchmarkView(b *testing.B) {
	lg := benchLog(b)
	b.Run("load", func(b *testing.B) {
		for b.Loop() {
			v := must(table.Open(b.Context(), lg, table.String(), table.Options{Dir: b.TempDir()}))
			b.ReportMetric(float64(v.Status().DiskBytes>>20), "MiB")
			if must(v.Len()) != benchRows || v.Close() != nil {
				b.Fatal("the load failed")
			}
		}
	})
	v := must(table.Open(b.Context(), lg, table.String(), table.Options{Dir: b.TempDir()}))
	defer v.Close()
	for name, base := range map[string]int{"get": 0, "absent": 1} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, ok, err := v.Get(benchKey(rand.IntN(benchRows)) + "x"[:base]); err != nil || ok != (base == 0) {
					b.Fatal(ok, err)
				}
			}
		})
	}
}
