package pulsar

import (
	"errors"
	"testing"

	"github.com/tabled/tabled/log"
)

func TestCheckpointsComeBackAsStored(t *testing.T) {
	next := log.OffsetOf(7, 3, 2)
	sealed, anchored := blankCheckpoint("id"), blankCheckpoint("id")
	sealed.seal = seal{upTo: next, sum: 1<<63 + 5, ledger: 9, stamp: 1<<31 + 3}
	anchored.anchor, anchored.stamp = entryID{7, 3}, 1<<31+1
	exact := anchored
	exact.exact = true
	for _, want := range []checkpoint{sealed, anchored, exact} {
		text := want.String()
		if got, err := parseCheckpoint(text, "id", next); got != want || err != nil {
			t.Errorf("%+v came back as %+v, %v", want, got, err)
		}
		if _, err := parseCheckpoint(text, "other", next); !errors.Is(err, log.ErrStale) {
			t.Errorf("in another log: %v, want ErrStale", err)
		}
		if _, err := parseCheckpoint("\x02"+text[1:], "id", next); !errors.Is(err, log.ErrFormat) {
			t.Errorf("a newer format: %v, want ErrFormat", err)
		}
		for n := 1; n < len(text); n++ {
			if _, err := parseCheckpoint(text[:n], "id", next); !errors.Is(err, log.ErrStale) {
				t.Errorf("cut to %d bytes: %v, want ErrStale", n, err)
			}
		}
	}
	if got, _ := parseCheckpoint(sealed.String(), "id", log.OffsetOf(8, 0, 1)); got.anchor != (entryID{8, 0}) || got.exact {
		t.Errorf("a seal at a later offset gave %+v, want an inexact anchor there", got)
	}
}

func TestSealTellsWhichRecordsSurvive(t *testing.T) {
	sum := func(stamp uint32, indexes ...int64) uint64 {
		e := &entry{id: entryID{7, 3}, slots: 4, stamp: stamp}
		for _, index := range indexes {
			e.records = append(e.records, log.Record{Offset: log.OffsetOf(7, 3, index)})
		}
		var s seal
		s.add(e)
		return s.sum
	}
	sums := map[uint64]bool{sum(1): true, sum(1, 0, 3): true, sum(1, 1, 2): true, sum(1, 3): true, sum(3, 3): true}
	if len(sums) != 5 {
		t.Errorf("five views have %d seals", len(sums))
	}
}
