package table_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/tabled/tabled/internal/testkit/storetest"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// byWord finds a row under each word of its value, and byWhole under all of it.
var (
	byWord = table.Index{Name: "word", Terms: func(_ string, value []byte) ([]string, error) {
		switch string(value) {
		case "error":
			return []string{"ignored"}, errors.New("no terms")
		case "panic":
			panic("no terms")
		case "none":
			return nil, nil
		}
		return strings.Split(string(value), " "), nil
	}}
	byWhole = table.IndexBy("value", table.String(), func(value string) []string { return []string{value} })
)

func withIndexes(opts table.Options, indexes ...table.Index) table.Options {
	opts.Indexes = indexes
	return opts
}

type indexEntry struct{ term, key, value string }

// awkwardText is short, and made of the bytes that an encoding could confuse.
func awkwardText(rng *rand.Rand, longest int) string {
	text := make([]byte, rng.IntN(longest+1))
	for i := range text {
		text[i] = "\x00\x01\xffa"[rng.IntN(4)]
	}
	return string(text)
}

func randomIndexPatch(rng *rand.Rand, want rows, size int) (set rows, remove []string) {
	set = rows{}
	for range size {
		words := make([]string, 1+rng.IntN(5))
		for i := range words {
			words[i] = awkwardText(rng, 3)
		}
		value := strings.Join(words, " ")
		set[awkwardText(rng, 6)] = []string{"error", "panic", "none", "delete", "delete", value}[min(rng.IntN(15), 5)]
	}
	for key, value := range set {
		if want[key] = value; value == "delete" {
			remove = append(remove, key)
			delete(set, key)
			delete(want, key)
		}
	}
	return set, remove
}

// modelIndex works out from a table what byWord or byWhole must hold.
func modelIndex(name string, all rows) (entries []indexEntry, status table.IndexStatus) {
	for key, value := range all {
		switch {
		case name == "value":
			entries = append(entries, indexEntry{value, key, value})
		case value == "error" || value == "panic":
			status.Skipped++
		case value != "none":
			for word := range strings.SplitSeq(value, " ") {
				entries = append(entries, indexEntry{word, key, value})
			}
		}
	}
	slices.SortFunc(entries, func(a, b indexEntry) int { return cmp.Or(cmp.Compare(a.term, b.term), cmp.Compare(a.key, b.key)) })
	entries = slices.Compact(entries)
	status.Name, status.Entries = name, int64(len(entries))
	return entries, status
}

func scanIndex(t *testing.T, v *table.View[string], index string, r table.Range) (entries []indexEntry) {
	t.Helper()
	for m, err := range v.ScanIndex(t.Context(), index, r) {
		check(t, err)
		entries = append(entries, indexEntry{m.Term, m.Key, m.Value})
	}
	return entries
}

// entriesIn returns those entries for which pick gives a text in the range.
func entriesIn(all []indexEntry, r table.Range, pick func(indexEntry) (string, bool)) (entries []indexEntry) {
	for _, e := range all {
		if text, ok := pick(e); ok && strings.HasPrefix(text, r.Prefix) && text >= r.From && (r.To == "" || text < r.To) {
			entries = append(entries, e)
		}
	}
	if r.Reverse {
		slices.Reverse(entries)
	}
	return entries
}

// expectIndexes compares counts, scans and lookups with the model's.
func expectIndexes(t *testing.T, rng *rand.Rand, v *table.View[string], want rows, names ...string) {
	t.Helper()
	var statuses []table.IndexStatus
	for _, name := range names {
		all, status := modelIndex(name, want)
		statuses = append(statuses, status)
		for i := range 8 {
			var r table.Range
			if i > 0 {
				r = table.Range{Prefix: awkwardText(rng, 2), From: awkwardText(rng, i%3), To: awkwardText(rng, i%4), Reverse: rng.IntN(2) == 0}
			}
			model := entriesIn(all, r, func(e indexEntry) (string, bool) { return e.term, true })
			if got := scanIndex(t, v, name, r); !slices.Equal(got, model) {
				t.Fatalf("a scan of %s for %#v gives %d entries, not the model's %d", name, r, len(got), len(model))
			}
			term, got := awkwardText(rng, 3), []indexEntry(nil)
			for row, err := range v.Lookup(t.Context(), name, term, r) {
				got = append(got, indexEntry{term, must(row, err).Key, row.Value})
			}
			if model = entriesIn(all, r, func(e indexEntry) (string, bool) { return e.key, e.term == term }); !slices.Equal(got, model) {
				t.Fatalf("a lookup in %s of %q for %#v gives %q, want %q", name, term, r, got, model)
			}
		}
	}
	if got := v.Status().Indexes; !slices.Equal(got, statuses) {
		t.Fatalf("the status is %v, want %v", got, statuses)
	}
}

func TestIndexesFollowTheModel(t *testing.T) {
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			rng, lg, want := rand.New(rand.NewPCG(seed, 8)), newLog(t, 3), rows{}
			write := func(size int) {
				set, remove := randomIndexPatch(rng, want, size)
				patch(t, lg, set, remove...)
			}
			live, disk := open(t, lg, withIndexes(table.Options{}, byWord, byWhole)), storetest.New()
			write(2000)
			// The stored view is loaded with spills, then resumed, and rebuilt after the compaction.
			for round := range 3 {
				if write(100); round == 2 {
					check(t, lg.Compact(t.Context()))
				}
				stored := must(openOn(t, disk, lg, withIndexes(onDisk, byWord, byWhole)))
				if rebuilds := stored.Status().Rebuilds; rebuilds != round/2 {
					t.Errorf("round %d took %d rebuilds", round, rebuilds)
				}
				expectIndexes(t, rng, stored, want, "word", "value")
				for range 5 {
					write(50)
				}
				for _, v := range []*table.View[string]{stored, live} {
					check(t, v.Refresh(patient(t)))
					expectIndexes(t, rng, v, want, "word", "value")
				}
				check(t, stored.Close())
			}
			expectIndexes(t, rng, open(t, lg, withIndexes(table.Options{}, byWhole, byWord)), want, "value", "word")
		})
	}
}

func TestIndexAgreesWithRowsAfterACrash(t *testing.T) {
	rng, disk, lg, want := rand.New(rand.NewPCG(3, 8)), storetest.New(), newLog(t, 1), rows{}
	write := func(size int) log.Position {
		set, remove := randomIndexPatch(rng, want, size)
		return patch(t, lg, set, remove...)
	}
	write(300)
	var images []*storetest.Disk
	crashes := rand.New(rand.NewPCG(4, 8))
	disk.Before(func(write bool) error {
		if write && crashes.IntN(3) == 0 {
			images = append(images, disk.Crash(crashes))
		}
		return nil
	})
	opts := withIndexes(onDisk, byWord)
	for range 2 {
		v := must(openOn(t, disk, lg, opts))
		check(t, v.WaitFor(patient(t), write(100)))
		check(t, v.Close())
	}
	disk.Before(nil)

	offline, survivors := opts, 0
	offline.StartOffline = true
	for i, image := range images {
		if v, err := openOn(t, image, downLog{lg}, offline); err == nil {
			expectIndexes(t, rng, v, contents(t, v), "word")
			check(t, v.Close())
			survivors++
		}
		if i%4 == 0 {
			v := must(openOn(t, image, lg, opts))
			expectIndexes(t, rng, v, want, "word")
			check(t, v.Close())
		}
	}
	if survivors == 0 || survivors == len(images) {
		t.Errorf("%d of %d crashes left a view; want some before and some after the load", survivors, len(images))
	}
}

func TestIndexLoadSurvivesAFullDisk(t *testing.T) {
	rng, lg, want := rand.New(rand.NewPCG(5, 8)), newLog(t, 1), rows{}
	set, _ := randomIndexPatch(rng, want, 1000)
	patch(t, lg, set)
	// The disk fills at a row that is being indexed, so the sort of entries meets it.
	for _, fillAt := range []int64{1, 200, int64(len(want))} {
		disk, filling := storetest.New(), byWord
		var calls atomic.Int64
		filling.Terms = func(key string, value []byte) ([]string, error) {
			if calls.Add(1) == fillAt {
				disk.Fill()
			}
			return byWord.Terms(key, value)
		}
		if _, err := openOn(t, disk, lg, withIndexes(onDisk, filling)); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("Open = %v, want a full disk", err)
		}
		disk.Before(nil)
		v := must(openOn(t, disk, lg, withIndexes(onDisk, byWord)))
		expectIndexes(t, rng, v, want, "word")
		check(t, v.Close())
	}
}

func TestIndexesChangeWithoutARebuild(t *testing.T) {
	rng, disk, lg, want := rand.New(rand.NewPCG(6, 8)), storetest.New(), newLog(t, 1), rows{"1": "a b", "2": "b"}
	patch(t, lg, want)
	revised, renamed := byWord, byWord
	revised.Version, renamed.Name = "2", "another"
	for i, indexes := range [][]table.Index{nil, {byWord}, {byWord, byWhole}, {byWhole, byWord}, {byWhole, revised}, {byWhole, renamed}, {byWhole}, nil} {
		v := must(openOn(t, disk, lg, withIndexes(onDisk, indexes...)))
		if got := v.Status().Rebuilds; got != 0 {
			t.Errorf("step %d took %d rebuilds", i, got)
		}
		var names []string
		for _, x := range indexes {
			names = append(names, x.Name)
		}
		expectIndexes(t, rng, v, want, names...)
		check(t, v.Close())
	}
}

func TestIndexWithFickleTermsKeepsNoOldEntries(t *testing.T) {
	var calls atomic.Int64
	fickle := table.Index{Name: "fickle", Terms: func(string, []byte) ([]string, error) {
		return []string{fmt.Sprint(calls.Add(1))}, nil
	}}
	lg := newLog(t, 1)
	patch(t, lg, rows{"deleted": "1", "changed": "1"})
	v := open(t, lg, withIndexes(table.Options{}, fickle))
	check(t, v.WaitFor(patient(t), patch(t, lg, rows{"changed": "2"}, "deleted")))
	if got, want := scanIndex(t, v, "fickle", table.Range{}), []indexEntry{{"3", "changed", "2"}}; !slices.Equal(got, want) || v.Status().Indexes[0].Entries != 1 {
		t.Errorf("the index is %q with %v, want %q", got, v.Status().Indexes, want)
	}
}

func TestIndexScanIsOneSnapshot(t *testing.T) {
	lg, want := newLog(t, 1), manyRows(200, "a")
	patch(t, lg, want)
	v, got := open(t, lg, withIndexes(table.Options{}, byWhole)), rows{}
	for row, err := range v.Lookup(t.Context(), "value", want["key0"], table.Range{}) {
		if got[row.Key] = must(row, err).Value; len(got) == 1 {
			check(t, v.WaitFor(patient(t), patch(t, lg, manyRows(150, "b"), "key199")))
		}
	}
	if !maps.Equal(got, want) {
		t.Errorf("the lookup saw changes made after it started: %d rows of %d", len(got), len(want))
	}
}

// onBothPaths calls fn with a view that tailed some rows and one that loaded them.
func onBothPaths(t *testing.T, opts table.Options, set rows, fn func(v *table.View[string])) {
	lg := newLog(t, 1)
	live := open(t, lg, opts)
	check(t, live.WaitFor(patient(t), patch(t, lg, set)))
	fn(live)
	fn(open(t, lg, opts))
}

func TestIndexSkipsRowsPastItsLimits(t *testing.T) {
	numbers := func(n int) string {
		words := make([]string, n)
		for i := range words {
			words[i] = fmt.Sprint(i)
		}
		return strings.Join(words, " ")
	}
	longest := strings.Repeat("\x00", table.MaxTermBytes)
	set := rows{"long": longest, "too long": "a " + longest + "x", "many": numbers(10_000) + " 1", "too many": numbers(10_001), strings.Repeat("k", 5000): numbers(1000)}
	onBothPaths(t, withIndexes(table.Options{}, byWord), set, func(v *table.View[string]) {
		if got, want := v.Status().Indexes[0], (table.IndexStatus{Name: "word", Entries: 10_001, Skipped: 3}); got != want {
			t.Errorf("the status is %v, want %v", got, want)
		}
		if row, err := firstItem(v.Lookup(t.Context(), "word", longest, table.Range{})); row.Key != "long" || err != nil {
			t.Errorf("the longest term finds %q, %v", row.Key, err)
		}
		if _, err := firstItem(v.Lookup(t.Context(), "word", longest+"x", table.Range{})); err == nil {
			t.Error("a term past the limit looks absent")
		}
	})
}

func TestIndexSkipsUnreadableRows(t *testing.T) {
	opts := withIndexes(table.Options{}, byWhole, table.IndexBy("int", table.Int32(), func(n int32) []string { return []string{fmt.Sprint(n)} }))
	opts.Mapping.Map = func(_ context.Context, r log.Record) (table.Mapped, error) {
		if string(r.Key) == "bad" {
			return table.Mapped{Key: r.Key, Err: errors.New("four")}, nil
		}
		return table.Mapped{Key: r.Key, Value: append([]byte("\x00\x00\x00"), r.Value...)}, nil
	}
	onBothPaths(t, opts, rows{"bad": "a", "int": "a", "text": "ab"}, func(v *table.View[string]) {
		if got, want := v.Status().Indexes, []table.IndexStatus{{Name: "value", Entries: 2, Skipped: 1}, {Name: "int", Entries: 1, Skipped: 2}}; !slices.Equal(got, want) {
			t.Errorf("the status is %v, want %v", got, want)
		}
		if row, err := firstItem(v.Lookup(t.Context(), "int", "97", table.Range{})); row.Key != "int" || err != nil {
			t.Errorf("the mapped value finds %q, %v", row.Key, err)
		}
	})
}

func firstItem[T any](items iter.Seq2[T, error]) (item T, err error) {
	for item, err := range items {
		return item, err
	}
	return item, nil
}

func TestIndexLookupErrors(t *testing.T) {
	lg := newLog(t, 1)
	patch(t, lg, rows{"1": "text", "2": "text too"})
	slow, release := gated(lg)
	v := must(table.Start(t.Context(), slow, table.Int32(), withIndexes(table.Options{}, byWord)))
	expectError := func(ctx context.Context, index string, want error) {
		t.Helper()
		_, lookupErr := firstItem(v.Lookup(ctx, index, "text", table.Range{}))
		_, scanErr := firstItem(v.ScanIndex(ctx, index, table.Range{}))
		if !errors.Is(lookupErr, want) || !errors.Is(scanErr, want) {
			t.Errorf("the errors are %v and %v, want %v", lookupErr, scanErr, want)
		}
	}
	expectError(t.Context(), "word", table.ErrNotReady)
	release()
	check(t, v.Ready(patient(t)))
	expectError(t.Context(), "other", table.ErrNoIndex)
	canceled, cancel := context.WithCancel(t.Context())
	cancel()
	expectError(canceled, "word", context.Canceled)

	var got []string
	for row, err := range v.Lookup(t.Context(), "word", "text", table.Range{}) {
		_, undecodable := errors.AsType[*table.KeyError](err)
		got = append(got, fmt.Sprint(row.Key, " ", undecodable))
	}
	if want := []string{"1 false", "2 true"}; !slices.Equal(got, want) {
		t.Errorf("the rows and their key errors are %q, want %q", got, want)
	}
	check(t, v.Close())
	expectError(t.Context(), "word", log.ErrClosed)
}

func TestIndexOptionsAreChecked(t *testing.T) {
	lg := newLog(t, 1)
	for want, indexes := range map[string][]table.Index{
		`named "word"`:      {byWord, byWord},
		`named ""`:          {table.JSONIndex("", "a")},
		`"nil" has no`:      {table.IndexBy("nil", table.String(), nil)},
		`"empty" has no`:    {table.JSONIndex("empty", "")},
		`"two dots" has no`: {table.JSONIndex("two dots", "a..b")},
		"at most 64":        make([]table.Index, 65),
	} {
		if _, err := table.Open(t.Context(), lg, table.String(), table.Options{Indexes: indexes}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Open = %v, want %s", err, want)
		}
	}
}

func TestIndexesOutliveTheCallersSlice(t *testing.T) {
	lg, indexes := newLog(t, 1), []table.Index{byWord}
	v := open(t, lg, table.Options{Indexes: indexes})
	indexes[0] = byWhole
	want := rows{"k": "two words"}
	check(t, v.WaitFor(patient(t), patch(t, lg, want)))
	expectIndexes(t, rand.New(rand.NewPCG(1, 8)), v, want, "word")
}
