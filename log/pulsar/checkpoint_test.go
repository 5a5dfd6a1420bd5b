package pulsar

import (
	"errors"
	"testing"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar/internal/wire"
)

func TestCheckpointsComeBackAsStored(t *testing.T) {
	next := log.OffsetOf(7, 3, 2)
	sealed, anchored := blankCheckpoint("id"), blankCheckpoint("id")
	sealed.seal = seal{upTo: next, sum: 1<<63 + 5, stamp: 1<<31 + 3}
	anchored.anchor, anchored.stamp = wire.ID{Ledger: 7, Entry: 3}, 1<<31+1
	exact := anchored
	exact.exact, exact.unverified, exact.passed, exact.first = true, true, wire.ID{Ledger: 4, Entry: 1}, wire.ID{Ledger: 2}
	exact.latest, exact.witness = witness{exact.anchor, 1<<31 + 1}, witness{wire.ID{Ledger: 5, Entry: 9}, 3}
	for _, want := range []checkpoint{sealed, anchored, exact} {
		text := want.String()
		if got, err := parseCheckpoint(text, "id", next); got != want || err != nil {
			t.Errorf("%+v came back as %+v, %v", want, got, err)
		}
		if _, err := parseCheckpoint(text, "other", next); !errors.Is(err, log.ErrStale) {
			t.Errorf("in another log: %v, want ErrStale", err)
		}
		if _, err := parseCheckpoint("\x03"+text[1:], "id", next); !errors.Is(err, log.ErrFormat) {
			t.Errorf("a newer format: %v, want ErrFormat", err)
		}
		for n := 1; n < len(text); n++ {
			if _, err := parseCheckpoint(text[:n], "id", next); !errors.Is(err, log.ErrStale) {
				t.Errorf("cut to %d bytes: %v, want ErrStale", n, err)
			}
		}
	}
	if got, _ := parseCheckpoint(sealed.String(), "id", log.OffsetOf(8, 0, 1)); got.anchor != (wire.ID{Ledger: 8, Entry: 0}) || got.exact {
		t.Errorf("a seal at a later offset gave %+v, want an inexact anchor there", got)
	}
}

func TestSealTellsWhichRecordsSurvive(t *testing.T) {
	sums := map[uint64]bool{}
	for _, indexes := range [][]int64{nil, {0, 3}, {1, 2}, {3}} {
		var records []log.Record
		for _, index := range indexes {
			records = append(records, log.Record{Offset: log.OffsetOf(7, 3, index)})
		}
		var s seal
		s.add(&wire.Entry{ID: wire.ID{Ledger: 7, Entry: 3}, Slots: 4}, records)
		sums[s.sum] = true
	}
	if len(sums) != 4 {
		t.Errorf("four views have %d seals", len(sums))
	}
}
