package table_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tabled/tabled/internal/testkit/storetest"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// lowering maps keys to lower case, and keeps a value up to its colon. It skips
// keys that start with "_", filters out "hide", and cannot read "bad".
var lowering = table.Mapping{Name: "lower", Map: func(_ context.Context, r log.Record) (table.Mapped, error) {
	if r.Key == nil || bytes.HasPrefix(r.Key, []byte("_")) {
		return table.Mapped{}, nil
	}
	row := table.Mapped{Key: bytes.ToLower(r.Key)}
	switch kept, _, _ := bytes.Cut(r.Value, []byte(":")); string(kept) {
	case "hide":
	case "bad":
		row.Err = errors.New("a bad value")
	default:
		row.Value = kept
	}
	return row, nil
}}

// trap is a mapping that leaves records as they are, and while armed fails at
// the value "trap".
type trap struct {
	armed       atomic.Bool
	calls, hits atomic.Int64
}

func (p *trap) mapping(fail func() (table.Mapped, error)) table.Mapping {
	p.armed.Store(true)
	return table.Mapping{Name: "trap", Map: func(_ context.Context, r log.Record) (table.Mapped, error) {
		if p.calls.Add(1); string(r.Value) == "trap" && p.armed.Load() {
			p.hits.Add(1)
			return fail()
		}
		return table.Mapped{Key: r.Key, Value: r.Value}, nil
	}}
}

var errRegistryDown = fmt.Errorf("the registry is down: %w", log.ErrUnavailable)

func registryDown() (table.Mapped, error) { return table.Mapped{}, errRegistryDown }

// appendTo writes pairs of a key and a value as one batch of a partition.
func appendTo(t *testing.T, lg log.Log, partition int, pairs ...string) log.Position {
	t.Helper()
	var records []log.Record
	for i := 0; i < len(pairs); i += 2 {
		records = append(records, log.Record{Key: []byte(pairs[i]), Value: []byte(pairs[i+1])})
	}
	return must(lg.Append(t.Context(), partition, records, nil)).Position()
}

// described is all that a view says of its table, unreadable rows included.
type described struct {
	rows                                   map[string]table.Row[string]
	count, keyless, twoSources, unreadable int64
	warnings                               []log.Warning
}

func describeView(t *testing.T, v *table.View[string]) described {
	t.Helper()
	check(t, v.Refresh(patient(t)))
	s := v.Status()
	d := described{map[string]table.Row[string]{}, s.Rows, s.Keyless, s.TwoSources, s.Unreadable, s.Warnings}
	for row, err := range v.Scan(t.Context(), table.Range{}) {
		if unreadable, ok := errors.AsType[*table.KeyError](err); ok {
			row.Value, err = "!"+unreadable.Err.Error(), nil
		}
		check(t, err)
		d.rows[row.Key] = row
	}
	return d
}

// mappedModel folds records as lowering and the rule for two sources would.
type mappedModel struct {
	latest  map[string]map[int]table.Row[string] // a deleted row has the value "hide"
	skipped int64
}

func (m *mappedModel) add(id log.EventID, r log.Record) {
	if r.Key == nil || r.Key[0] == '_' {
		m.skipped++
		return
	}
	row := table.Row[string]{Key: strings.ToLower(string(r.Key)), Version: id, Time: r.Time}
	if row.Key != string(r.Key) {
		row.LogKey = r.Key
	}
	if row.Value, _, _ = strings.Cut(string(r.Value), ":"); r.Value == nil {
		row.Value = "hide"
	} else if row.Value == "bad" {
		row.Value = "!a bad value"
	}
	if m.latest[row.Key] == nil {
		m.latest[row.Key] = map[int]table.Row[string]{}
	}
	m.latest[row.Key][id.Partition] = row
}

func (m *mappedModel) table(partitions int) (all map[string]table.Row[string], unreadable int64) {
	all = map[string]table.Row[string]{}
	for key, sources := range m.latest {
		var winner table.Row[string]
		for partition := range partitions {
			if row, ok := sources[partition]; ok && !row.Time.Before(winner.Time) {
				winner = row
			}
		}
		if winner.Value != "hide" {
			all[key] = winner
		}
		if strings.HasPrefix(winner.Value, "!") {
			unreadable++
		}
	}
	return all, unreadable
}

func TestMappedBulkLiveAndWarmAgree(t *testing.T) {
	const partitions = 3
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			rng, lg, disk := rand.New(rand.NewPCG(seed, 8)), newLog(t, partitions), storetest.New()
			// The warm view's mapping also has passing faults, which must change nothing.
			opts, warmOpts := table.Options{Mapping: lowering}, onDisk
			var calls atomic.Int64
			warmOpts.Mapping = table.Mapping{Map: func(ctx context.Context, r log.Record) (table.Mapped, error) {
				if calls.Add(1)%331 == 0 {
					return registryDown()
				}
				return lowering.Map(ctx, r)
			}}
			live, model := open(t, lg, opts), mappedModel{latest: map[string]map[int]table.Row[string]{}}
			for round := range 3 {
				for range 100 {
					partition, records := rng.IntN(partitions), make([]log.Record, 1+rng.IntN(8))
					for i := range records {
						key := fmt.Append(nil, []string{"k", "k", "K", "_"}[rng.IntN(4)], rng.IntN(300))
						value := fmt.Append(nil, []string{"hide", "bad", "", "x", "y", "z"}[rng.IntN(6)], ":dropped")
						records[i] = log.Record{Key: key, Value: value, Time: time.UnixMilli(1 + rng.Int64N(20))}
						switch rng.IntN(12) {
						case 0:
							records[i].Key = nil
						case 1, 2:
							records[i].Value = nil
						}
					}
					_, _, last := must(lg.Append(t.Context(), partition, records, nil)).Offset.Parts()
					for i, r := range records {
						model.add(log.EventID{Partition: partition, Offset: log.OffsetOf(0, 0, last-int64(len(records)-1-i))}, r)
					}
				}
				want := describeView(t, live)
				modelled, unreadable := model.table(partitions)
				if !reflect.DeepEqual(want.rows, modelled) || want.count != int64(len(modelled)) || want.unreadable != unreadable || want.keyless != model.skipped {
					t.Fatalf("round %d: the live view is\n%v, want\n%v", round, want, modelled)
				}
				if want.twoSources == 0 || unreadable == 0 || model.skipped == 0 {
					t.Fatalf("round %d leaves a case out: %v", round, want)
				}
				warm := must(openOn(t, disk, lg, warmOpts))
				for name, v := range map[string]*table.View[string]{"bulk": open(t, lg, opts), "warm": warm} {
					if got := describeView(t, v); !reflect.DeepEqual(got, want) || v.Status().Rebuilds != 0 {
						t.Errorf("round %d: the %s view is\n%v, want\n%v", round, name, got, want)
					}
					check(t, v.Close())
				}
			}
		})
	}
}

func TestMappingVersionForcesARebuild(t *testing.T) {
	lg, disk := newLog(t, 1), storetest.New()
	patch(t, lg, rows{"a": "1"})
	suffix := func(name, version, text string) table.Mapping {
		return table.Mapping{Name: name, Version: version, Map: func(_ context.Context, r log.Record) (table.Mapped, error) {
			return table.Mapped{Key: r.Key, Value: []byte(string(r.Value) + text)}, nil
		}}
	}
	for _, c := range []struct {
		mapping    table.Mapping
		want, name string
	}{
		{table.Mapping{}, "1", ""},
		{suffix("", "", "a"), "1a", "unnamed"},
		{suffix("", "", "the same version keeps the stored rows"), "1a", "unnamed"},
		{suffix("", "2", "b"), "1b", "unnamed"},
		{suffix("m", "2", "c"), "1c", "m"},
		{suffix("m", "2", "c").Then(suffix("n", "", "d")), "1cd", "m+n"},
		{table.Mapping{}, "1", ""},
	} {
		v := must(openOn(t, disk, lg, table.Options{Dir: "/view", Mapping: c.mapping}))
		if expect(t, v, rows{"a": c.want}); v.Status().Mapping != c.name {
			t.Errorf("the mapping is %q, want %q", v.Status().Mapping, c.name)
		}
		check(t, v.Close())
	}
}

func TestFirstLoadWaitsOutAPassingFault(t *testing.T) {
	for name, fail := range map[string]func() (table.Mapped, error){
		"returned":   registryDown,
		"of the row": func() (table.Mapped, error) { return table.Mapped{Key: []byte("b"), Err: errRegistryDown}, nil },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				lg, want := newLog(t, 2), manyRows(8, "x")
				patch(t, lg, want)
				appendTo(t, lg, 0, "a", "1", "b", "trap")
				var p trap
				opts := table.Options{Mapping: p.mapping(fail)}
				if _, err := table.Open(patient(t), lg, table.String(), opts); !errors.Is(err, context.DeadlineExceeded) || !errors.Is(err, errRegistryDown) {
					t.Errorf("Open: %v", err)
				}

				p.calls.Store(0)
				p.hits.Store(0)
				v := must(table.Start(t.Context(), lg, table.String(), opts))
				defer v.Close()
				started := time.Now()
				for range 300 { // a busy neighbour must not pass for recovery
					appendTo(t, lg, 1, "busy", "1")
					time.Sleep(200 * time.Millisecond)
				}
				if s := v.Status(); s.State != table.StateLoading || !strings.Contains(s.Error, "the registry is down") || !s.Since.Equal(started) || p.hits.Load() > 40 {
					t.Errorf("after %d tries: %+v", p.hits.Load(), s)
				}
				p.armed.Store(false)
				check(t, v.Refresh(patient(t)))
				want["a"], want["b"], want["busy"] = "1", "trap", "1"
				expect(t, v, want)
				// Each try maps the two records of the stalled batch, and nothing else twice.
				if s := v.Status(); s.State != table.StateReady || s.Records != 8+2+300 || p.calls.Load() != s.Records+2*p.hits.Load() {
					t.Errorf("after %d calls and %d tries: %+v", p.calls.Load(), p.hits.Load(), s)
				}
			})
		})
	}
}

func TestAStalledBatchLeavesNothingInALoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lg := newLog(t, 1)
		appendTo(t, lg, 0, "zombie", "1", "b", "trap")
		var p trap
		v := must(table.Start(t.Context(), lg, table.String(), table.Options{Mapping: p.mapping(registryDown)}))
		defer v.Close()
		time.Sleep(time.Second)
		patch(t, lg, nil, "zombie")
		time.Sleep(time.Millisecond)
		check(t, lg.Compact(t.Context()))
		p.armed.Store(false)
		check(t, v.Refresh(patient(t)))
		expect(t, v, rows{"b": "trap"})
	})
}

func TestPassingFaultOfAReadyOrWarmView(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lg, disk := newLog(t, 1), storetest.New()
		patch(t, lg, rows{"a": "1"})
		var p trap
		opts := table.Options{Dir: "/view", Mapping: p.mapping(registryDown)}
		stalled := func(v *table.View[string], position log.Position) {
			if err := v.WaitFor(patient(t), position); !errors.Is(err, table.ErrBehind) || !errors.Is(err, errRegistryDown) {
				t.Errorf("WaitFor: %v", err)
			}
			if expect(t, v, rows{"a": "1"}); v.Status().State != table.StateStale || !strings.Contains(v.Status().Error, "0:2") {
				t.Errorf("status: %+v", v.Status())
			}
		}
		v := must(openOn(t, disk, lg, opts))
		position := appendTo(t, lg, 0, "a", "2", "b", "trap")
		stalled(v, position)
		check(t, v.Close())
		if _, err := openOn(t, disk, lg, opts); !errors.Is(err, context.DeadlineExceeded) || !errors.Is(err, errRegistryDown) {
			t.Errorf("a warm start: %v", err)
		}

		opts.StartOffline = true
		v = must(openOn(t, disk, lg, opts))
		defer v.Close()
		stalled(v, position)
		p.armed.Store(false)
		check(t, v.WaitFor(patient(t), position))
		synctest.Wait()
		if expect(t, v, rows{"a": "2", "b": "trap"}); v.Status().State != table.StateReady || v.Status().Rebuilds != 0 {
			t.Errorf("status afterwards: %+v", v.Status())
		}
	})
}

func TestMappingStopsTheView(t *testing.T) {
	errMine := errors.New("mine")
	for _, like := range []error{nil, log.ErrDenied, log.ErrStale, log.ErrClosed, context.DeadlineExceeded} {
		t.Run(fmt.Sprint(like), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				lg := newLog(t, 1)
				before := patch(t, lg, rows{"a": "1"})
				var p trap
				opts := table.Options{Mapping: p.mapping(func() (table.Mapped, error) {
					if like == nil {
						panic(errMine)
					}
					return table.Mapped{}, errors.Join(errMine, like)
				})}
				itsOwn := func(what string, err error) {
					if err == nil || !strings.Contains(err.Error(), "stopped at record 0:2") || errors.Is(err, errMine) != (like != nil) ||
						errors.Is(err, log.ErrStale) || errors.Is(err, log.ErrClosed) || errors.Is(err, context.DeadlineExceeded) {
						t.Errorf("%s: %v", what, err)
					}
				}
				v := open(t, lg, opts)
				position := appendTo(t, lg, 0, "a", "2", "b", "trap")
				itsOwn("WaitFor", v.WaitFor(patient(t), position))
				check(t, v.WaitFor(patient(t), before))
				time.Sleep(100 * time.Second)
				expect(t, v, rows{"a": "1"})
				if s := v.Status(); s.State != table.StateStale || !strings.Contains(s.Error, "mine") || s.Rebuilds != 0 || p.hits.Load() != 4 {
					t.Errorf("after %d tries: %+v", p.hits.Load(), s)
				}
				_, err := table.Open(patient(t), lg, table.String(), opts)
				if itsOwn("Open", err); p.hits.Load() != 5 {
					t.Errorf("a first load tried %d times", p.hits.Load()-4)
				}
				through := log.EventID{Offset: log.OffsetOf(0, 0, 2)}
				_, err = v.Events(patient(t), must(v.Events(patient(t), log.Position{}, through, 0)).Next, through, 0)
				itsOwn("Events", err)

				// Once compaction has removed the record, the view goes on.
				patch(t, lg, rows{"b": "mended"})
				check(t, lg.Compact(t.Context()))
				time.Sleep(time.Minute)
				check(t, v.Refresh(patient(t)))
				expect(t, v, rows{"a": "2", "b": "mended"})
			})
		})
	}
}

func TestARebuildThatIsStoppedDoesNotStartOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lg := newLog(t, 1)
		patch(t, lg, rows{"a": "1", "gone": "1"})
		var p trap
		flaky := newFlakyLog(lg)
		v := open(t, flaky, table.Options{Mapping: p.mapping(func() (table.Mapped, error) { return table.Mapped{}, log.ErrStale })})
		flaky.down.Store(true)
		time.Sleep(5 * time.Second)
		patch(t, lg, nil, "gone")
		patch(t, lg, rows{"b": "trap"})
		time.Sleep(time.Millisecond)
		check(t, lg.Compact(t.Context()))
		p.calls.Store(0)
		flaky.down.Store(false)
		time.Sleep(100 * time.Second)
		if err := v.Refresh(patient(t)); !errors.Is(err, table.ErrBehind) || errors.Is(err, log.ErrStale) || p.hits.Load() != 4 || p.calls.Load() != 5 {
			t.Errorf("after %d calls and %d tries: %v", p.calls.Load(), p.hits.Load(), err)
		}
		expect(t, v, rows{"a": "1", "gone": "1"})
		p.armed.Store(false)
		time.Sleep(time.Minute)
		expect(t, v, rows{"a": "1", "b": "trap"})
	})
}

func TestCloseInterruptsAMappingAndStoresNothing(t *testing.T) {
	lg, disk, entered := newLog(t, 1), storetest.New(), make(chan struct{})
	patch(t, lg, rows{"a": "1"})
	opts := table.Options{Dir: "/view", Mapping: lowering}
	opts.Mapping.Map = func(ctx context.Context, r log.Record) (table.Mapped, error) {
		if string(r.Key) != "b" {
			return lowering.Map(ctx, r)
		}
		close(entered)
		<-ctx.Done()
		return table.Mapped{Key: r.Key, Err: ctx.Err()}, nil
	}
	v := must(openOn(t, disk, lg, opts))
	patch(t, lg, rows{"b": "2"})
	receive(t, entered)
	check(t, v.Close())
	v = must(openOn(t, disk, lg, table.Options{Dir: "/view", Mapping: lowering}))
	defer v.Close()
	expect(t, v, rows{"a": "1", "b": "2"})
}

// told lists what a watch tells before it has caught up, or its first n items.
func told(t *testing.T, v *table.View[string], opts table.WatchOptions, n int, caughtUp func()) (items []string) {
	t.Helper()
	for c, err := range v.Watch(patient(t), opts) {
		if _, ofOneKey := errors.AsType[*table.KeyError](err); !ofOneKey {
			check(t, err)
		}
		switch {
		case c.Kind != table.CaughtUp:
			items = append(items, fmt.Sprintf("%s %s(%s)=%s was %s %t", c.Kind, c.Key, c.LogKey, c.Value, c.Old, err != nil))
		case caughtUp == nil:
			return items
		default:
			caughtUp()
		}
		if len(items) == n {
			break
		}
	}
	return items
}

func TestWatchesAndEventsAreMapped(t *testing.T) {
	lg := newLog(t, 1)
	from := appendTo(t, lg, 0, "A", "1:x", "c", "bad")
	var down atomic.Int64
	v := open(t, lg, table.Options{Mapping: table.Mapping{Map: func(ctx context.Context, r log.Record) (table.Mapped, error) {
		if down.Add(-1) >= 0 {
			return registryDown()
		}
		return lowering.Map(ctx, r)
	}}})
	if has := must(v.Contains("c")); !has {
		t.Error("an unreadable row looks absent")
	}
	got := told(t, v, table.WatchOptions{}, 6, func() {
		appendTo(t, lg, 0, "A", "bad", "_", "1", "never", "hide", "A", "2:y", "c", "hide", "AB", "bad")
	})
	want := []string{
		"existing a(A)=1 was  false", "existing c()= was  true",
		"put a(A)= was 1 true", "put a(A)=2 was  false", "delete c()= was  false", "put ab(AB)= was  true",
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("the watch told %q", got)
	}
	down.Store(2)
	if got = told(t, v, table.WatchOptions{From: from, Prefix: "a"}, -1, nil); !reflect.DeepEqual(got, []string{want[3], want[5]}) {
		t.Errorf("the resumed watch told %q", got)
	}

	start, through := log.EventID{Offset: log.OffsetOf(0, 0, 2)}.Position(), log.EventID{Offset: log.OffsetOf(0, 0, 7)}
	page := must(v.Events(patient(t), start, through, 0))
	events := rows{}
	for _, e := range page.Events {
		events[e.Key] = fmt.Sprint(e.Value, " ", e.Deleted)
	}
	if !maps.Equal(events, rows{"never": " true", "a": "2 false", "c": " true"}) {
		t.Errorf("the events are %q", events)
	}
	if _, err := v.Events(patient(t), page.Next, through, 0); !errors.As(err, new(*table.KeyError)) {
		t.Errorf("an unreadable event: %v", err)
	}
}

func TestMappedViewRefusesConditionalWrites(t *testing.T) {
	lg := newLog(t, 1)
	v, w := open(t, lg, table.Options{Mapping: lowering}), table.NewWriter(lg, table.String(), table.WriterOptions{})
	_, putErr := w.PutIf(patient(t), v, "a", "1", table.IfAbsent())
	_, updateErr := w.Update(patient(t), v, "a", func(string, bool) (string, bool, error) { return "1", true, nil })
	if !errors.Is(putErr, log.ErrRefused) || !errors.Is(updateErr, log.ErrRefused) {
		t.Errorf("PutIf: %v; Update: %v", putErr, updateErr)
	}
	expect(t, open(t, lg, table.Options{}), rows{})
}
