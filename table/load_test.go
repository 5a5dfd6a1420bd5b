package table_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

func allRows(t *testing.T, v *table.View[string]) (all []table.Row[string]) {
	for row, err := range v.Scan(t.Context(), table.Range{}) {
		all = append(all, must(row, err))
	}
	return all
}

func TestBulkAndLiveGiveOneTable(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for name, key := range map[string]func(i int) string{
		"sequential":  func(i int) string { return fmt.Sprintf("%08d", i) },
		"random":      func(int) string { return fmt.Sprintf("%x", rng.IntN(3000)*2654435761) },
		"long prefix": func(int) string { return strings.Repeat("p", 200) + fmt.Sprint(rng.IntN(3000)) },
		"one hot key": func(i int) string { return []string{"hot", fmt.Sprint(i)}[rng.IntN(20)/19] },
	} {
		t.Run(name, func(t *testing.T) {
			lg := newLog(t, 4)
			live := open(t, lg, table.Options{})
			pipeline, want := table.NewWriter(lg, table.String(), table.WriterOptions{}).Pipeline(t.Context()), rows{}
			for i := range 4000 {
				if k := key(i); rng.IntN(5) == 0 {
					delete(want, k)
					check(t, pipeline.Delete(k))
				} else {
					want[k] = fmt.Sprint(i)
					check(t, pipeline.Put(k, want[k]))
				}
			}
			check(t, live.WaitFor(patient(t), must(pipeline.Close())))
			expect(t, live, want)
			for _, opts := range []table.Options{{}, {Dir: t.TempDir(), MemoryBudget: 64 << 10}} {
				bulk := open(t, lg, opts)
				if expect(t, bulk, want); !reflect.DeepEqual(allRows(t, bulk), allRows(t, live)) {
					t.Errorf("the rows' metadata differ with %+v", opts)
				}
			}
		})
	}
}

func TestLoadResumesAfterAnOutage(t *testing.T) {
	lg, want := newLog(t, 1), rows{}
	for i := range 6 {
		want[fmt.Sprint(i)] = "v"
		patch(t, lg, rows{fmt.Sprint(i): "v"})
	}
	var calls atomic.Int64
	v := open(t, &hookedLog{Log: lg, onBatch: func(context.Context, *log.Batch) error {
		if calls.Add(1) == 4 {
			return log.ErrUnavailable
		}
		return nil
	}}, table.Options{})
	if expect(t, v, want); v.Status().Records != 6 {
		t.Errorf("read %d records, want each of 6 once", v.Status().Records)
	}
}
