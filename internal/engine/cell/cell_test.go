package cell_test

import (
	"bytes"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/log"
)

func TestSourceRoundTrips(t *testing.T) {
	for _, want := range []cell.Source{
		{Time: time.UnixMilli(-1)},
		{Time: time.UnixMilli(0), Value: []byte{}, LogKey: []byte{}},
		{Time: time.UnixMilli(5), Value: []byte("why"), Failed: true},
		{
			ID: log.EventID{Partition: 300, Offset: log.OffsetOf(7, 0, 1<<40)}, Time: time.UnixMilli(1e12),
			LogKey: []byte("k"), Value: []byte("v"),
			Headers: []log.Header{{Key: "", Value: nil}, {Key: "a", Value: []byte{}}, {Key: "a", Value: []byte("b")}},
		},
	} {
		c := cell.Cell(cell.Append(nil, &want))
		if got := c.Source(); !reflect.DeepEqual(got, want) || c.Live() != (want.Value != nil) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestMergeFollowsTheRuleInAnyOrder(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for range 2000 {
		var cells [][]byte
		latest := map[int]cell.Source{}
		for offset := range 1 + rng.IntN(6) {
			s := cell.Source{
				ID:     log.EventID{Partition: rng.IntN(3), Offset: log.OffsetAt(int64(offset))},
				Time:   time.UnixMilli(rng.Int64N(3)),
				Value:  [][]byte{nil, {'v'}}[rng.IntN(2)],
				LogKey: [][]byte{nil, nil, nil, {'k'}}[rng.IntN(4)],
			}
			latest[s.ID.Partition] = s
			cells = append(cells, cell.Append(nil, &s))
		}
		var want cell.Source
		for partition := range 3 {
			if s, ok := latest[partition]; ok && !s.Time.Before(want.Time) {
				want = s
			}
		}
		var fold func(cells [][]byte) []byte
		fold = func(cells [][]byte) []byte {
			if len(cells) == 1 {
				return cells[0]
			}
			cut := 1 + rng.IntN(len(cells)-1)
			return cell.Merge(nil, fold(cells[:cut]), fold(cells[cut:]))
		}
		first := fold(cells)
		if got := cell.Cell(first).Source(); !reflect.DeepEqual(got, want) {
			t.Fatalf("winner is %+v, want %+v", got, want)
		}
		rng.Shuffle(len(cells), func(i, j int) { cells[i], cells[j] = cells[j], cells[i] })
		if again := fold(cells); !bytes.Equal(first, again) {
			t.Fatalf("order matters: %x and %x", first, again)
		}
	}
}
