package table_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tabled/tabled/internal/testkit/storetest"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// keyWhere returns the first key that suits.
func keyWhere(suits func(key string) bool) string {
	for i := 0; ; i++ {
		if key := fmt.Sprint("k", i); suits(key) {
			return key
		}
	}
}

func keyIn(lg log.Log, partition, partitions int) string {
	return keyWhere(func(key string) bool { return lg.Route(key, partitions) == partition })
}

func routingIsUnknown(v *table.View[string]) bool {
	return slices.ContainsFunc(v.Status().Warnings, func(w log.Warning) bool { return w.Code == log.WarnRoutingUnknown })
}

func TestSubsetsAddUpToTheTable(t *testing.T) {
	rng, lg, want := rand.New(rand.NewPCG(5, 8)), newLog(t, 5), rows{}
	subsets, disks := [][]int{{3, 0, 3}, {1}, {2, 4}}, []*storetest.Disk{storetest.New(), storetest.New(), storetest.New()}
	var live []*table.View[string]
	for _, subset := range subsets {
		live = append(live, open(t, lg, table.Options{Subset: subset}))
	}
	for round := range 3 {
		var position log.Position
		for range 150 {
			if key := fmt.Sprint("k", rng.IntN(100)); rng.IntN(4) == 0 {
				delete(want, key)
				position = position.Merge(patch(t, lg, nil, key))
			} else {
				want[key] = fmt.Sprint(rng.Int())
				position = position.Merge(patch(t, lg, rows{key: want[key]}))
			}
		}
		union := rows{}
		for i, subset := range subsets {
			check(t, live[i].WaitFor(patient(t), position))
			maps.Copy(union, contents(t, live[i]))
			warm := must(openOn(t, disks[i], lg, table.Options{Dir: "/view", Subset: subset}))
			for _, v := range []*table.View[string]{live[i], open(t, lg, table.Options{Subset: subset}), warm} {
				expectSubset(t, lg, v, subset, want)
			}
			check(t, warm.Close())
		}
		if !maps.Equal(union, want) {
			t.Errorf("round %d: the union is %q, want %q", round, union, want)
		}
	}
	other := must(openOn(t, disks[0], lg, table.Options{Dir: "/view", Subset: subsets[1]}))
	defer other.Close()
	expectSubset(t, lg, other, subsets[1], want)
}

// expectSubset checks a view of some of five partitions against the whole table.
func expectSubset(t *testing.T, lg log.Log, v *table.View[string], subset []int, whole rows) {
	t.Helper()
	check(t, v.Refresh(patient(t)))
	held := maps.Clone(whole)
	maps.DeleteFunc(held, func(key, _ string) bool { return !slices.Contains(subset, lg.Route(key, 5)) })
	expect(t, v, held)
	for i := range 110 {
		key := fmt.Sprint("k", i)
		var want error
		if partition := lg.Route(key, 5); !slices.Contains(subset, partition) {
			want = &table.SubsetError{Key: key, Partition: partition}
		}
		value, _, getErr := v.Get(key)
		_, _, rowErr := v.Row(key)
		_, containsErr := v.Contains(key)
		_, manyErr := v.GetMany(key)
		for _, err := range []error{getErr, rowErr, containsErr, manyErr} {
			if value != held[key] || !reflect.DeepEqual(err, want) || errors.Is(err, table.ErrOutsideSubset) != (want != nil) {
				t.Fatalf("%s in %v: %q, %v; want %q, %v", key, subset, value, err, held[key], want)
			}
		}
	}
	s, sorted := v.Status(), slices.Compact(slices.Sorted(slices.Values(subset)))
	var listed, named []int
	for _, p := range s.Partitions {
		listed = append(listed, p.Partition)
	}
	for partition := range s.Position.Offsets() {
		named = append(named, partition)
	}
	if !slices.Equal(s.Subset, sorted) || !slices.Equal(listed, sorted) || !slices.Equal(named, sorted) || s.AsOf.IsZero() || routingIsUnknown(v) {
		t.Errorf("the status of %v: %+v", subset, s)
	}
}

func TestUnknownRoutingIsTheSameOnEveryPath(t *testing.T) {
	for name, c := range map[string]struct {
		mapping table.Mapping
		routed  int
		upper   bool
		unknown bool
	}{
		"a key where it belongs":    {},
		"a mapping that keeps keys": {mapping: lowering},
		"a key that strayed":        {routed: 1, unknown: true},
		"a mapped key":              {mapping: lowering, upper: true, unknown: true},
	} {
		t.Run(name, func(t *testing.T) {
			lg, disk := newLog(t, 2), storetest.New()
			opts := table.Options{Dir: "/view", Subset: []int{0}, Mapping: c.mapping, StartOffline: true}
			key := keyIn(lg, c.routed, 2)
			foreign, written := keyWhere(func(k string) bool { return k != key && lg.Route(k, 2) == 1 }), key
			if c.upper {
				written = strings.ToUpper(key)
			}
			verify := func(path string, v *table.View[string]) {
				_, _, err := v.Get(foreign)
				outside, _ := errors.AsType[*table.SubsetError](err)
				if value, _, _ := v.Get(key); value != "1" || routingIsUnknown(v) != c.unknown || outside == nil || (outside.Partition < 0) != c.unknown {
					t.Errorf("%s: %q, %v, %v", path, value, err, v.Status().Warnings)
				}
				check(t, v.Close())
			}
			live := must(openOn(t, disk, lg, opts))
			for i := range 30 * c.routed { // too many for any partitioner to explain
				appendTo(t, lg, 0, fmt.Sprint("other", i), "1")
			}
			check(t, live.WaitFor(patient(t), appendTo(t, lg, 0, written, "1")))
			verify("live", live)
			verify("offline", must(openOn(t, disk, downLog{lg}, opts)))
			verify("bulk", must(openOn(t, storetest.New(), lg, opts)))
		})
	}
}

// growingLog shows only its first partitions.
type growingLog struct {
	log.Log
	shown atomic.Int64
}

func (g *growingLog) Info(ctx context.Context) (log.Info, error) {
	info, err := g.Log.Info(ctx)
	info.Partitions = int(g.shown.Load())
	return info, err
}

func (g *growingLog) End(ctx context.Context) (log.Position, error) {
	whole, err := g.Log.End(ctx)
	end := log.Start(whole.LogID())
	for partition := range int(g.shown.Load()) {
		end = end.With(partition, whole.Offset(partition), whole.Checkpoint(partition))
	}
	return end, err
}

func TestSubsetOfALogThatGrows(t *testing.T) {
	for _, moved := range []bool{false, true} {
		lg := &growingLog{Log: newLog(t, 4)}
		lg.shown.Store(2)
		opts, stays, moves := table.Options{Subset: []int{0}}, keyIn(lg, 0, 4), keyIn(lg, 2, 4)
		want := rows{stays: "1"}
		if moved {
			want[keyWhere(func(key string) bool { return key != moves && lg.Route(key, 4) == 2 })] = "1"
		}
		patch(t, lg, want)
		live := open(t, lg, opts)
		if _, ok, err := live.Get(moves); ok || err != nil || routingIsUnknown(live) {
			t.Errorf("before: %t, %v, %v", ok, err, live.Status().Warnings)
		}
		lg.shown.Store(4)
		check(t, live.WaitFor(patient(t), patch(t, lg, rows{moves: "2"})))
		for _, v := range []*table.View[string]{live, open(t, lg, opts)} {
			expect(t, v, want)
			if _, _, err := v.Get(moves); !errors.Is(err, table.ErrOutsideSubset) || routingIsUnknown(v) != moved || v.Status().Rebuilds != 0 {
				t.Errorf("moved is %t: %v, %+v", moved, err, v.Status())
			}
		}
	}
}

func TestSubsetWatchResumesFromAnyPosition(t *testing.T) {
	lg := newLog(t, 2)
	mine, theirs := keyIn(lg, 1, 2), keyIn(lg, 0, 2)
	v := open(t, lg, table.Options{Subset: []int{1}})
	whole := patch(t, lg, rows{mine: "1", theirs: "1"})
	if got := told(t, v, table.WatchOptions{From: whole}, 1, func() {
		patch(t, lg, rows{theirs: "2"})
		patch(t, lg, rows{mine: "2"})
	}); !slices.Equal(got, []string{"put " + mine + "()=2 was 1 false"}) {
		t.Errorf("the watch told %q", got)
	}
	for _, from := range []log.Position{whole, appendTo(t, lg, 0, theirs, "3")} {
		if got := told(t, v, table.WatchOptions{From: from}, -1, nil); !slices.Equal(got, []string{"put " + mine + "()=2 was  false"}) {
			t.Errorf("from %v the watch told %q", from, got)
		}
	}
	for _, position := range []log.Position{patch(t, newLog(t, 2), rows{theirs: "1"}), log.EventID{Partition: 2}.Position()} {
		if err := v.WaitFor(patient(t), position); !errors.Is(err, log.ErrStale) {
			t.Errorf("a position of another log: %v", err)
		}
	}
}

func TestSubsetConditionalWrites(t *testing.T) {
	lg := newLog(t, 2)
	mine, theirs := keyIn(lg, 0, 2), keyIn(lg, 1, 2)
	patch(t, lg, rows{theirs: "1"})
	v, w := open(t, lg, table.Options{Subset: []int{0}}), table.NewWriter(lg, table.String(), table.WriterOptions{})
	must(w.PutIf(patient(t), v, mine, "1", table.IfAbsent()))
	if _, err := w.PutIf(patient(t), v, mine, "2", table.IfAbsent()); !errors.Is(err, table.ErrConflict) {
		t.Errorf("a key that exists: %v", err)
	}
	if _, err := w.PutIf(patient(t), v, theirs, "2", table.IfAbsent()); !errors.Is(err, log.ErrRefused) || !errors.Is(err, table.ErrOutsideSubset) {
		t.Errorf("a key outside: %v", err)
	}
	expect(t, open(t, lg, table.Options{}), rows{mine: "1", theirs: "1"})
	appendTo(t, lg, 0, theirs, "strayed")
	if _, err := w.DeleteIf(patient(t), v, mine, table.IfVersion(log.EventID{})); !errors.Is(err, log.ErrRefused) {
		t.Errorf("with the routing unknown: %v", err)
	}
}

func TestBadSubsets(t *testing.T) {
	lg := newLog(t, 2)
	for want, partitions := range map[string][]int{"is empty": {}, "count from 0": {0, -1}, "cannot hold partition 2": {2, 0}} {
		if _, err := table.Open(patient(t), lg, table.String(), table.Options{Subset: partitions}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: %v", partitions, err)
		}
	}
	for text, want := range map[string][]int{"": nil, "3": {3}, "4-7, 0,2,5": {0, 2, 4, 5, 6, 7}} {
		if got := must(table.OptionsFromMap(map[string]string{"subset": text})).Subset; !reflect.DeepEqual(got, want) {
			t.Errorf("%q gives %v", text, got)
		}
	}
	for _, text := range []string{",", "1,", "-1", "1-", "3-1", "1-2-3", "x", "0-2000000000", "99999999999999999999"} {
		if _, err := table.OptionsFromMap(map[string]string{"subset": text}); err == nil {
			t.Errorf("%q is taken", text)
		}
	}
}
