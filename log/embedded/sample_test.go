package embedded

import (
	"testing"

	"github.com/tabled/tabled/log"
)

func TestSampleTellsWhetherItIsWhole(t *testing.T) {
	t.Parallel()
	for size, want := range map[int]bool{100: true, 400 << 10: false} {
		ctx := t.Context()
		lg, err := Open(ctx, Config{Dir: t.TempDir(), IfMissing: log.CreateOptions{Partitions: 32}})
		if err != nil {
			t.Fatal(err)
		}
		for i := range 10 {
			if _, err := lg.Append(ctx, 0, []log.Record{{Key: []byte{byte(i)}, Value: make([]byte, size)}}, nil); err != nil {
				t.Fatal(err)
			}
		}
		end, _ := lg.End(ctx)
		sampled := 0
		whole, err := lg.Sample(ctx, log.Position{}, end, func(_ int, records []log.Record) { sampled += len(records) })
		if err != nil || whole != want || (sampled == 10) != want {
			t.Errorf("the sample has %d of 10 records of %d bytes, and whole is %t: %v", sampled, size, whole, err)
		}
		if err := lg.Close(); err != nil {
			t.Fatal(err)
		}
	}
}
