package statestore_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/statestore"
	"github.com/tabled/tabled/table"
)

func rawWriter(lg log.Log) *table.Writer[string] {
	return table.NewWriter(lg, table.String(), table.WriterOptions{})
}

func cursors(n int) values {
	v := values{}
	for i := range n {
		v[fmt.Sprintf("table-%05d", i)] = "1000000"
	}
	return v
}

// docs/state.md gives these figures.
func TestAWriteStoresOnlyWhatItChanges(t *testing.T) {
	ctx, lg, all := t.Context(), newLog(t, 1), cursors(10_000)
	s := open(t, statestore.Config{Cluster: lg})
	must(s.Component("other").Clear(ctx, cluster)) // the table's pin is not counted
	c := s.Component("cdc")
	cost := func(what string, records, bytes int64, write func() (int64, error)) {
		t.Helper()
		lg.records.Store(0)
		lg.bytes.Store(0)
		must(write())
		t.Logf("%s: %d records, %d bytes", what, lg.records.Load(), lg.bytes.Load())
		if lg.records.Load() != records || lg.bytes.Load() != bytes {
			t.Errorf("%s: want %d records, %d bytes", what, records, bytes)
		}
	}
	cost("set of every key", 10_001, 240_056, func() (int64, error) { return c.Set(ctx, cluster, all) })
	cost("patch of one key", 2, 80, func() (int64, error) { return c.Patch(ctx, cluster, patch{"table-00042": new("1000001")}) })
	cost("set that changes one key", 2, 80, func() (int64, error) { return c.Set(ctx, cluster, all) })
	cost("patch that changes nothing", 1, 56, func() (int64, error) {
		return c.Patch(ctx, cluster, patch{"table-00042": new("1000000"), "absent": nil})
	})
	cost("empty patch", 0, 0, func() (int64, error) { return c.Patch(ctx, cluster, patch{}) })
	wantState(t, c, cluster, 3, all)

	// Reading a key allocates, so this shows that a patch does not read them all.
	if allocs := testing.AllocsPerRun(10, func() { must(c.Patch(ctx, cluster, patch{"table-00042": new("1")})) }); allocs > 5000 {
		t.Errorf("a patch of one key in 10,000 makes %.0f allocations", allocs)
	}
}

func TestTheStoredFormat(t *testing.T) {
	ctx, lg := t.Context(), newLog(t, 2)
	var got []string
	lg.around = func(records []log.Record, store func() error) error {
		for _, r := range records {
			got = append(got, fmt.Sprintf("%s %s", r.Key, r.Value))
		}
		return store()
	}
	c := open(t, statestore.Config{Cluster: lg}).Component("a/b")
	must(c.Set(ctx, cluster, values{"": "", "é/\xff: %": "v"}))
	check(t, c.Remove(ctx, cluster))
	want := []string{
		`tabled-state {"format":1,"partitions":2}`,
		`a%2Fb/: =`,
		`a%2Fb/:%C3%A9%2F%FF:%20%25 =v`,
		`a%2Fb/ {"format":1,"version":0,"keys":2,"bytes":36}`,
		`a%2Fb/: `,
		`a%2Fb/:%C3%A9%2F%FF:%20%25 `,
		`a%2Fb/ {"format":1,"version":0,"keys":0,"bytes":0,"removed":true}`,
	}
	if !slices.Equal(got, want) {
		t.Errorf("the log has\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestRandomWritesSurviveCompactionAndRestarts(t *testing.T) {
	const seed = 1
	ctx, lg, random := t.Context(), newLog(t, 3), rand.New(rand.NewPCG(seed, 0))
	lg.around = func(records []log.Record, store func() error) error {
		for _, r := range records {
			if len(r.Key) == 0 || !utf8.Valid(r.Key) || r.Value != nil && len(r.Value) == 0 {
				t.Errorf("Pulsar's compactor would not keep %q: %q", r.Key, r.Value)
			}
		}
		return store()
	}
	texts := []string{"", "a", "a/", "a/:a", "a%2F", "\xff\x00", "=", "tabled-state"}
	text := func() string { return texts[random.IntN(len(texts))] }
	cfg, model := statestore.Config{Cluster: lg, Dir: t.TempDir()}, newMemory()
	s, oracle := open(t, cfg), open(t, statestore.Config{ClusterProvider: model})
	for step := range 400 {
		name, p := texts[1+random.IntN(len(texts)-1)], patch{text(): new(text()), text(): new(text()), text(): nil}
		version, op := model.state(name).Version-random.Int64N(2), random.IntN(6)
		do := func(c *statestore.Component) string {
			switch op {
			case 0:
				return fmt.Sprint(c.Set(ctx, cluster, p.Apply(nil)))
			case 1:
				return fmt.Sprint(c.Replace(ctx, cluster, version, p.Apply(nil)))
			case 2:
				return fmt.Sprint(c.PatchIf(ctx, cluster, version, p))
			case 3:
				return fmt.Sprint(c.RemoveIf(ctx, cluster, version))
			}
			return fmt.Sprint(c.Patch(ctx, cluster, p))
		}
		if got, want := do(s.Component(name)), do(oracle.Component(name)); got != want {
			t.Fatalf("seed %d, step %d: got %s, want %s", seed, step, got, want)
		}
		wantState(t, s.Component(name), cluster, model.state(name).Version, model.state(name).Values)
		if step%100 != 99 {
			continue
		}
		check(t, s.Close())
		check(t, lg.Compact(ctx))
		s = open(t, cfg)
		for _, restarted := range []*statestore.Store{s, open(t, statestore.Config{Cluster: lg})} {
			if got, want := must(restarted.Components(ctx, cluster)), slices.Sorted(maps.Keys(model.states)); !slices.Equal(got, want) {
				t.Fatalf("seed %d, step %d: components are %q, want %q", seed, step, got, want)
			}
			for _, name := range texts[1:] {
				wantState(t, restarted.Component(name), cluster, model.state(name).Version, model.state(name).Values)
			}
		}
	}
}

func TestAnyStateCanReplaceAnyOther(t *testing.T) {
	for _, maxBytes := range []int{0, 1 << 30} {
		ctx, lg := t.Context(), newLog(t, 1)
		lg.adjust = func(info *log.Info) { info.MaxBatchBytes = 4000 }
		c := open(t, statestore.Config{Cluster: lg, MaxBytes: maxBytes}).Component(strings.Repeat("c", 300))
		e, ok := errors.AsType[*statestore.TooLargeError](errOf(c.Set(ctx, cluster, values{strings.Repeat("a", 4000): ""})))
		if !ok || lg.records.Load() != 0 {
			t.Fatalf("got error %v and %d records, want a TooLargeError and none", e, lg.records.Load())
		}
		// A state that is all key has the largest tombstone.
		longest := 4000 - (e.Size - e.Limit)
		must(c.Set(ctx, cluster, values{strings.Repeat("a", longest): ""}))
		must(c.Set(ctx, cluster, values{strings.Repeat("b", longest): ""}))
		wantErr(t, errOf(c.Patch(ctx, cluster, patch{strings.Repeat("b", longest): new("x")})), log.ErrTooLarge)
	}
}

func TestNamesAndKeysPastTheirLimits(t *testing.T) {
	ctx, lg := t.Context(), newLog(t, 1)
	s := open(t, statestore.Config{Cluster: lg})
	wantErr(t, errOf(s.Component("").Clear(ctx, cluster)), log.ErrRefused)
	wantErr(t, errOf(s.Component(strings.Repeat("c", 1025)).Clear(ctx, cluster)), log.ErrRefused)
	wantErr(t, errOf(s.Component("c").Set(ctx, cluster, values{strings.Repeat("k", log.MaxKeyBytes): ""})), log.ErrTooLarge)
	if n := lg.records.Load(); n != 0 {
		t.Errorf("refused writes left %d records", n)
	}
}

func TestOtherTablesAreRefusedUntouched(t *testing.T) {
	for name, row := range map[string][2]string{
		"plain table":  {"user-1", "Ada"},
		"foreign pin":  {"tabled-state", "Ada"},
		"no partition": {"tabled-state", `{"format":1}`},
		"newer format": {"tabled-state", `{"format":2,"partitions":"many"}`},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, lg := t.Context(), newLog(t, 2)
			early := open(t, statestore.Config{Cluster: lg})
			must(rawWriter(lg).Put(ctx, row[0], row[1]))
			_, err := statestore.Open(ctx, statestore.Config{Cluster: lg})
			wantErr(t, err, log.ErrFormat)
			if strings.Contains(err.Error(), "upgrade") != (name == "newer format") {
				t.Errorf("the error names the wrong cure: %v", err)
			}
			wantErr(t, errOf(early.Component("c").Clear(ctx, cluster)), log.ErrFormat)
			if n := lg.records.Load(); n != 1 {
				t.Errorf("the log has %d records, want 1", n)
			}
		})
	}
}

func TestANewerHeaderIsRefused(t *testing.T) {
	ctx, lg := t.Context(), newLog(t, 1)
	c := open(t, statestore.Config{Cluster: lg}).Component("c")
	must(c.Clear(ctx, cluster))
	must(rawWriter(lg).Put(ctx, "c/", `{"format":2}`))
	wantErr(t, errOf(c.Get(ctx, cluster)), log.ErrFormat)
	wantErr(t, errOf(c.Clear(ctx, cluster)), log.ErrFormat)
	wantErr(t, errOf(c.Patch(ctx, cluster, patch{"a": nil})), log.ErrFormat)
}

func TestDamageIsAnErrorUntilASet(t *testing.T) {
	for name, damage := range map[string]table.Patch[string]{
		"lost key":      {Delete: []string{"c/:a"}},
		"lost header":   {Delete: []string{"c/"}},
		"extra key":     {Set: values{"c/:x": "=1"}},
		"foreign key":   {Set: values{"c/xx": "=1"}, Delete: []string{"c/:a"}},
		"foreign value": {Set: values{"c/:a": "11"}},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, lg := t.Context(), newLog(t, 1)
			c := open(t, statestore.Config{Cluster: lg}).Component("c")
			must(c.Set(ctx, cluster, values{"a": "1", "b": "2"}))
			must(rawWriter(lg).Patch(ctx, damage))
			wantErr(t, errOf(c.Get(ctx, cluster)), log.ErrCorrupt)
			version := must(c.Set(ctx, cluster, values{"a": "1"}))
			wantState(t, c, cluster, version, values{"a": "1"})
		})
	}
}

func TestComponentsStayPutWhenTheLogGrows(t *testing.T) {
	ctx, lg := t.Context(), newLog(t, 5)
	must(lg.Append(ctx, 0, []log.Record{{Key: []byte("tabled-state"), Value: []byte(`{"format":1,"partitions":2}`)}}, nil))
	used := map[int]bool{}
	s := open(t, statestore.Config{Cluster: lg, AfterCommit: after{func(_ context.Context, c statestore.Commit) { used[c.ID.Partition] = true }}})
	for name := range cursors(20) {
		must(s.Component(name).Set(ctx, cluster, cursors(5)))
	}
	if !maps.Equal(used, map[int]bool{0: true, 1: true}) {
		t.Errorf("partitions %v were written, want the two that are pinned", used)
	}
}

func TestAnUnknownOutcomeIsNotRetried(t *testing.T) {
	ctx, lg := t.Context(), newLog(t, 1)
	c := open(t, statestore.Config{Cluster: lg}).Component("c")
	must(c.Clear(ctx, cluster))
	lg.loseAnswers()
	wantErr(t, errOf(c.Patch(ctx, cluster, patch{"a": new("1")})), log.ErrUnknownOutcome)
	wantState(t, c, cluster, 1, values{"a": "1"})
}

func TestAWriteThatIsOvertaken(t *testing.T) {
	ctx, lg := t.Context(), newLog(t, 1)
	c, rival := open(t, statestore.Config{Cluster: lg}).Component("c"), open(t, statestore.Config{Cluster: lg}).Component("c")
	overtake := func(key string) {
		lg.beforeNextAppend(func() { must(rival.Patch(ctx, cluster, patch{key: new("theirs")})) })
	}
	overtake("a") // at the pin
	must(c.Patch(ctx, cluster, patch{"b": new("mine")}))
	wantState(t, c, cluster, 1, values{"a": "theirs", "b": "mine"})

	overtake("c")
	must(c.Set(ctx, cluster, values{"b": "mine"}))
	wantState(t, c, cluster, 3, values{"b": "mine"})

	overtake("b")
	_, err := c.Replace(ctx, cluster, 3, nil)
	if e, ok := errors.AsType[*statestore.ConflictError](err); !ok || e.Found != 4 {
		t.Errorf("got %v, want a conflict with version 4", err)
	}
	wantState(t, c, cluster, 4, values{"b": "theirs"})
}

// optIn takes conditions only through Transactional.
type optIn struct{ log.Log }

func (l optIn) Transactional() log.Log { return l.Log }

func (optIn) Append(context.Context, int, []log.Record, log.Check) (log.EventID, error) {
	return log.EventID{}, log.ErrRefused
}

func TestTransactionsAreTurnedOn(t *testing.T) {
	c := open(t, statestore.Config{Cluster: optIn{newLog(t, 1)}}).Component("c")
	check(t, errOf(c.Clear(t.Context(), cluster)))
	wantState(t, c, cluster, 0, nil)
}
