package logtest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/tabled/tabled/log"
)

func fold(rows map[string]string, records []log.Record) {
	for _, r := range records {
		if r.Value == nil {
			delete(rows, string(r.Key))
		} else {
			rows[string(r.Key)] = string(r.Value)
		}
	}
}

func compactKeepsLatest(t *testing.T, h Harness) {
	f := newFixture(t, h, log.CreateOptions{})
	rows := map[string]string{}
	states := map[string]bool{fmt.Sprint(rows): true}
	var early batches
	headed := put("c", "1")
	headed.Headers = []log.Header{{Key: "h", Value: []byte("x")}}
	// The first batch loses its ends and the second goes whole, so the fold of
	// what is left passes through states that never were.
	for i, records := range [][]log.Record{
		{put("a", "1"), put("keep", "1"), put("b", "1")},
		{put("a", "2"), put("gone", "1")},
		{headed},
		{tombstone("gone"), put("b", "2")},
		{put("a", "3")},
	} {
		f.append(0, records...)
		fold(rows, records)
		states[fmt.Sprint(rows)] = true
		if i == 1 {
			early = f.all()
		}
	}
	stamped := func(r log.Record) string { return fmt.Sprint(r.Offset, " ", r.Time.UnixMilli(), " ", describe(r)) }
	latest := map[string]string{}
	for _, r := range f.all().records(0) {
		latest[string(r.Key)] = stamped(r)
	}
	if h.NoTombstoneGrace {
		delete(latest, "gone")
	}
	end := f.end()

	h.Compact(t, f.Log)
	for _, when := range []string{"after compaction", "after a restart"} {
		var got []string
		folded := map[string]string{}
		for _, b := range f.all() {
			records := batches{b}.records(0)
			for _, r := range records {
				got = append(got, stamped(r))
			}
			if fold(folded, records); b.Exact && !states[fmt.Sprint(folded)] {
				t.Errorf("%s the batch up to %v is called exact, and the table never was %v", when, b.Next, folded)
			}
		}
		slices.Sort(got)
		if want := slices.Sorted(maps.Values(latest)); !slices.Equal(got, want) {
			t.Errorf("%s the log holds\n%q, want\n%q", when, got, want)
		}
		if !f.end().Covers(end) {
			t.Errorf("%s End has moved back", when)
		}
		if !h.NoTombstoneGrace {
			f.wantRecords(f.catchUp(early.position(t, f.info().ID)), 0, "c=1 h:x", "gone=<nil>", "b=2", "a=3")
		}
		f.restart()
	}
}

func compactMakesStale(t *testing.T, h Harness) {
	var opts log.CreateOptions
	if !h.NoTombstoneGrace {
		opts.TombstoneRetention = time.Second
	}
	f := newFixture(t, h, opts)
	f.append(0, put("gone", "1"), put("keep", "1"))
	from := f.all().position(t, f.info().ID)
	f.append(0, tombstone("gone"))
	f.append(0, put("later", "1"))

	for {
		h.Compact(t, f.Log)
		// With so short a retention, even a read from the start can be too slow.
		got, err := f.tryCatchUp(log.Position{}, nil)
		if err != nil && !errors.Is(err, log.ErrStale) {
			t.Fatalf("while waiting for the tombstone to go: %v", err)
		}
		if err == nil && slices.Equal(describeAll(got.records(0)), []string{"keep=1", "later=1"}) {
			break
		}
		time.Sleep(opts.TombstoneRetention/2 + 50*time.Millisecond)
	}

	for range 2 {
		got, err := f.tryCatchUp(from, nil)
		if err == nil && h.NoTombstoneGrace {
			// Such a log may keep its history beside the compacted form.
			f.wantRecords(got, 0, "gone=<nil>", "later=1")
		} else if records := got.records(0); !errors.Is(err, log.ErrStale) || len(records) > 0 {
			t.Errorf("a read from before a purged tombstone gave %q and %v, want only ErrStale", describeAll(records), err)
		}
		f.restart()
	}
}

func compactReportsGaps(t *testing.T, h Harness) {
	f := newFixture(t, h, log.CreateOptions{})
	// Whole batches go, the first among them, and the start, middle and end of others.
	f.append(0, put("a", "1"))
	f.append(0, put("a", "2"), put("keep1", "1"))
	f.append(0, put("keep2", "1"), put("a", "3"), put("keep3", "1"))
	f.append(0, put("keep4", "1"), put("a", "4"))
	f.append(0, put("keep5", "1"))
	f.append(0, put("a", "5"))
	f.append(0, put("a", "6"))
	whole := f.all()
	f.wantNoGap("before compaction", whole)

	h.Compact(t, f.Log)
	for seen := range whole {
		from := whole[:seen].position(t, f.info().ID)
		at := from.Offset(0)
		for _, b := range f.catchUp(from) {
			for _, r := range whole.records(0) {
				passed := r.Offset.Compare(at) >= 0 && r.Offset.Compare(b.Next) < 0
				given := slices.ContainsFunc(b.Records, func(got log.Record) bool { return got.Offset == r.Offset })
				if passed && !given && !b.Compacted {
					t.Errorf("the batch from %v to %v leaves out %s, and does not say so", at, b.Next, describe(r))
				}
			}
			at = b.Next
		}
	}

	from := f.all().position(t, f.info().ID)
	f.append(0, put("b", "1"))
	f.wantNoGap("past the compacted part", f.catchUp(from))
}

func compactRejectedIsNoGap(t *testing.T, h Harness) {
	f := newConditionalFixture(t, h)
	f.appendRejected(put("a", "1"))
	f.appendIf(put("b", "1"))
	f.appendRejected(put("c", "1"), put("d", "1"))
	f.appendIf(put("e", "1"))
	got := f.all()
	f.wantRecords(got, 0, "b=1", "e=1")
	f.wantNoGap("with no compaction", got)
}

func (f *fixture) wantNoGap(when string, got batches) {
	f.t.Helper()
	for _, b := range got {
		if b.Compacted {
			f.t.Errorf("%s the batch up to %v is called compacted", when, b.Next)
		}
	}
}
