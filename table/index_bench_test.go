package table_test

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/tabled/tabled/table"
)

// BenchmarkIndex shows what an index adds to a load, and what a lookup takes.
func BenchmarkIndex(b *testing.B) {
	lg := benchLog(b)
	load := func(b *testing.B, indexes ...table.Index) *table.View[string] {
		v := must(table.Open(b.Context(), lg, table.String(), table.Options{Dir: b.TempDir(), Indexes: indexes}))
		for _, x := range v.Status().Indexes {
			if x.Entries != benchRows {
				b.Fatalf("the index is %v", x)
			}
		}
		return v
	}
	for _, c := range []struct {
		name    string
		indexes []table.Index
	}{
		{"none", nil},
		{"function", []table.Index{{Name: "tail", Terms: func(_ string, value []byte) ([]string, error) {
			return []string{string(value[len(value)-10:])}, nil
		}}}},
		{"json", []table.Index{table.JSONIndex("balance", "balance")}},
	} {
		b.Run("load/"+c.name, func(b *testing.B) {
			for b.Loop() {
				v := load(b, c.indexes...)
				b.ReportMetric(float64(v.Status().DiskBytes>>20), "MiB")
				if err := v.Close(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	b.Run("lookup", func(b *testing.B) {
		v := load(b, table.JSONIndex("id", "id"))
		defer v.Close()
		for b.Loop() {
			n := rand.IntN(benchRows)
			if row, err := firstItem(v.Lookup(b.Context(), "id", strconv.Itoa(n), table.Range{})); err != nil || row.Key != benchKey(n) {
				b.Fatal(row.Key, err)
			}
		}
	})
}
