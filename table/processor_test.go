package table_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// byValue indexes the rows by value, and stores where each came from.
var byValue = table.Processor{Name: "by-value", Process: func(c *table.ProcessorContext, u table.Update) error {
	if u.Old != nil {
		c.Delete(string(u.Old) + "/" + u.Key)
	}
	if record, ok := c.RecordMetadata(); u.Value != nil {
		c.Set(string(u.Value)+"/"+u.Key, fmt.Append(nil, record, ok))
	}
	return nil
}}

func derived(t *testing.T, v *table.View[string], name string, at log.Position) rows {
	t.Helper()
	got := rows{}
	seen := must(v.Query(patient(t), name, table.Bound{AtLeast: at}, func(d *table.Derived) error {
		for entry, err := range d.Scan(table.Range{}) {
			got[must(entry, err).Key] = string(entry.Value)
			if value, ok, err := d.Get(entry.Key); !ok || err != nil || string(value) != got[entry.Key] {
				t.Errorf("Get(%q) = %q, %v, %v", entry.Key, value, ok, err)
			}
		}
		return nil
	}))
	if !seen.Covers(at) {
		t.Error("the query saw a position before its bound")
	}
	return got
}

func TestDerivedStateIsTheSameLiveWarmColdAndRebuilt(t *testing.T) {
	lg := newLog(t, 1)
	with := func(dir string) table.Options {
		return table.Options{Dir: dir, Processors: []table.Processor{byValue, {Name: "by"}}}
	}
	live, warm, rebuilt, plain := open(t, lg, with("")), t.TempDir(), t.TempDir(), t.TempDir()
	patch(t, lg, rows{"a": "x", "b": "x", "c": "y"})
	for _, opts := range []table.Options{with(warm), with(rebuilt), {Dir: plain}} {
		check(t, open(t, lg, opts).Close())
	}
	position := patch(t, lg, rows{"a": "y"}, "c")
	views := []*table.View[string]{live, open(t, lg, with(warm)), open(t, lg, with("")), open(t, lg, with(plain))}
	check(t, live.WaitFor(patient(t), position))
	check(t, lg.Compact(t.Context()))
	for i, v := range append(views, open(t, lg, with(rebuilt))) {
		want := rows{"x/b": "{test 0 1} true", "y/a": "{test 0 3} true"}
		if got := derived(t, v, "by-value", position); !maps.Equal(got, want) || len(derived(t, v, "by", position)) != 0 {
			t.Errorf("view %d has %q", i, got)
		}
	}
}

func TestBoundQueryMayFailAtOnce(t *testing.T) {
	v := open(t, newLog(t, 1), table.Options{Processors: []table.Processor{byValue}})
	nothing := func(*table.Derived) error { return nil }
	if _, err := v.Query(patient(t), "by-value", table.Bound{AtLeast: log.EventID{}.Position(), NoWait: true}, nothing); !errors.Is(err, table.ErrBehind) {
		t.Errorf("got %v, want ErrBehind", err)
	}
	must(v.Query(patient(t), "by-value", table.Bound{AtLeast: v.Position(), NoWait: true}, nothing))
	if _, err := v.Query(patient(t), "other", table.Bound{}, nothing); err == nil {
		t.Error("an unknown processor was queried")
	}
}

func TestScheduledCallsHaveNoRecordEvenDownstream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lg, cancels, ticks := newLog(t, 1), make(chan func(), 1), 0
		v := open(t, lg, table.Options{Processors: []table.Processor{{
			Name: "clock",
			Init: func(c *table.ProcessorContext) error {
				cancels <- c.Schedule(time.Minute, func(c *table.ProcessorContext, _ time.Time) error {
					ticks++
					return c.Forward(table.Update{Key: fmt.Sprint(ticks), Value: []byte("tick")})
				})
				return nil
			},
			Process:    (*table.ProcessorContext).Forward,
			Downstream: []table.Processor{byValue},
		}}})
		position := patch(t, lg, rows{"a": "x"})
		time.Sleep(150 * time.Second)
		(<-cancels)()
		time.Sleep(150 * time.Second)
		want := rows{"x/a": "{test 0 0} true", "tick/1": "{ 0 0} false", "tick/2": "{ 0 0} false"}
		if got := derived(t, v, "by-value", position); !maps.Equal(got, want) || !position.Covers(v.Position()) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestProcessorScansSeeTheCommitInProgress(t *testing.T) {
	lg := newLog(t, 1)
	var got []string
	v := open(t, lg, table.Options{Processors: []table.Processor{{
		Name: "p",
		Init: func(c *table.ProcessorContext) error {
			for _, key := range []string{"b", "d", "f"} {
				c.Set(key, nil)
			}
			return nil
		},
		Process: func(c *table.ProcessorContext, _ table.Update) error {
			for _, key := range []string{"a", "c", "f", "g"} {
				c.Set(key, []byte("+"))
			}
			c.Delete("d")
			c.Delete("e")
			for _, r := range []table.Range{{}, {From: "b", To: "g", Reverse: true}} {
				for entry, err := range c.Scan(r) {
					got = append(got, must(entry, err).Key+string(entry.Value))
				}
			}
			return nil
		},
	}}})
	check(t, v.WaitFor(patient(t), patch(t, lg, rows{"k": "v"})))
	if want := strings.Fields("a+ b c+ f+ g+  f+ c+ b"); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFailingProcessorStallsTheViewAndLosesNothing(t *testing.T) {
	lg := newLog(t, 1)
	var broken atomic.Bool
	opts := table.Options{Processors: []table.Processor{byValue, {Name: "fragile", Process: func(*table.ProcessorContext, table.Update) error {
		if broken.Load() {
			panic("oops")
		}
		return nil
	}}}}
	v := open(t, lg, opts)
	broken.Store(true)
	position := patch(t, lg, rows{"a": "x"})
	eventually(t, "status names the processor", func() bool { return strings.Contains(v.Status().Error, "fragile") })
	if expect(t, v, rows{}); len(derived(t, v, "by-value", log.Position{})) != 0 {
		t.Error("part of the commit was kept")
	}
	if _, err := table.Open(patient(t), lg, table.String(), opts); err == nil {
		t.Error("a load passed a failing processor")
	}
	broken.Store(false)
	if got := derived(t, v, "by-value", position); len(got) != 1 {
		t.Errorf("after the fault: %q", got)
	}
}

func TestAProcessorsErrorIsNeitherSwallowedNorAnOutage(t *testing.T) {
	lg, calls := newLog(t, 1), 0
	patch(t, lg, rows{"a": "1"})
	_, err := table.Open(patient(t), lg, table.String(), table.Options{Processors: []table.Processor{{
		Name:    "careless",
		Process: func(c *table.ProcessorContext, u table.Update) error { _ = c.Forward(u); return nil },
		Downstream: []table.Processor{{
			Name:    "failing",
			Process: func(*table.ProcessorContext, table.Update) error { calls++; return log.ErrUnavailable },
		}},
	}}})
	if err == nil || !strings.Contains(err.Error(), `"failing"`) || calls != 1 {
		t.Errorf("after %d calls: %v", calls, err)
	}
}
