package table_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

func TestReads(t *testing.T) {
	lg := newLog(t, 3)
	v := open(t, lg, table.Options{})
	if !must(v.IsEmpty()) {
		t.Error("a new table is not empty")
	}
	patch(t, lg, rows{"": "empty key", "a": "", "\xff\x00": "bytes", "gone": "x"})
	check(t, v.WaitFor(patient(t), patch(t, lg, nil, "gone", "never")))
	check(t, v.Refresh(patient(t)))

	want := rows{"": "empty key", "a": "", "\xff\x00": "bytes"}
	for _, v := range []*table.View[string]{v, open(t, lg, table.Options{})} {
		expect(t, v, want)
		for _, key := range []string{"", "a", "\xff\x00", "gone", "never", "other"} {
			wantValue, wantOK := want[key]
			if value, ok, err := v.Get(key); value != wantValue || ok != wantOK || err != nil || must(v.Contains(key)) != wantOK {
				t.Errorf("Get(%q) = %q, %v, %v", key, value, ok, err)
			}
		}
		if many := must(v.GetMany("a", "gone", "")); len(many) != 2 || many[""].Value != "empty key" {
			t.Errorf("GetMany = %v", many)
		}
	}
}

func TestRowKeepsItsRecordsMetadata(t *testing.T) {
	lg := newLog(t, 2)
	live := open(t, lg, table.Options{})
	want := table.Row[string]{Key: "k", Value: "v", Time: time.UnixMilli(1234), Headers: []log.Header{{Key: "h"}, {Key: "h", Value: []byte("1")}}}
	want.Version = must(lg.Append(t.Context(), 1, []log.Record{
		{Value: []byte("keyless")},
		{Key: []byte("k"), Value: []byte("v"), Time: want.Time, Headers: want.Headers},
	}, nil))
	check(t, live.WaitFor(patient(t), want.Version.Position()))
	for _, v := range []*table.View[string]{live, open(t, lg, table.Options{})} {
		if got, _, err := v.Row("k"); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("Row = %+v, %v; want %+v", got, err, want)
		}
		if s := v.Status(); s.Keyless != 1 || s.Rows != 1 || s.Records != 2 {
			t.Errorf("status = %+v", s)
		}
	}
}

func TestScans(t *testing.T) {
	lg := newLog(t, 2)
	all := rows{"": "", "a": "", "a\x00": "", "ab": "", "a\xff": "", "a\xff\xff": "", "b": "", "\xff": "", "\xff\xff": ""}
	for i := range 300 { // several pages
		all[fmt.Sprint("m", i)] = strings.Repeat("v", 200)
	}
	patch(t, lg, all)
	v := open(t, lg, table.Options{})
	bounds := []string{"", "a", "a\xff", "b", "m1", "\xff"}
	for i := range len(bounds) * len(bounds) * len(bounds) * 2 {
		n := len(bounds)
		r := table.Range{Prefix: bounds[i%n], From: bounds[i/n%n], To: bounds[i/n/n%n], Reverse: i >= n*n*n}
		var want, got []string
		for key := range all {
			if strings.HasPrefix(key, r.Prefix) && key >= r.From && (r.To == "" || key < r.To) {
				want = append(want, key)
			}
		}
		if slices.Sort(want); r.Reverse {
			slices.Reverse(want)
		}
		for key, err := range v.Keys(t.Context(), r) {
			got = append(got, must(key, err))
		}
		if !slices.Equal(got, want) {
			t.Fatalf("%+v gives %q, want %q", r, got, want)
		}
	}
}

func TestScanIsOfOneMomentAndMayCallTheView(t *testing.T) {
	lg := newLog(t, 1)
	big := strings.Repeat("v", 10_000)
	patch(t, lg, rows{"a": big, "b": big, "c": big})
	v := open(t, lg, table.Options{})
	n := 0
	for value, err := range v.Values(t.Context(), table.Range{}) {
		check(t, v.WaitFor(patient(t), patch(t, lg, rows{"c": "new", "d": "new"}, "b")))
		if n++; must(value, err) != big {
			t.Errorf("the scan saw a later write")
		}
	}
	if n != 3 {
		t.Errorf("the scan gave %d rows, want 3", n)
	}
}

func TestUndecodableValueSpoilsOneKey(t *testing.T) {
	lg := newLog(t, 1)
	patch(t, lg, rows{"a": "1", "b": "{", "c": "3"})
	v := must(table.Open(t.Context(), lg, table.JSON[int](), table.Options{}))
	defer v.Close()
	if _, ok, err := v.Get("b"); ok || !errors.As(err, new(*table.KeyError)) {
		t.Errorf("Get(b) = %v, %v", ok, err)
	}
	var got []string
	for row, err := range v.Scan(t.Context(), table.Range{}) {
		got = append(got, fmt.Sprint(row.Key, row.Value, err != nil))
	}
	if want := []string{"a1 false", "b0 true", "c3 false"}; !slices.Equal(got, want) {
		t.Errorf("scan = %q, want %q", got, want)
	}
}

func TestNotReadyIsNeverAbsent(t *testing.T) {
	lg := newLog(t, 1)
	position := patch(t, lg, rows{"a": "1"})
	slow, release := gated(lg)
	var last table.Status
	v := must(table.Start(t.Context(), slow, table.String(), table.Options{OnProgress: func(s table.Status) { last = s }}))
	defer v.Close()
	if _, _, err := v.Get("a"); !errors.Is(err, table.ErrNotReady) || v.Status().State != table.StateLoading {
		t.Errorf("Get while loading: %v", err)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := v.WaitFor(ended, position); !errors.Is(err, table.ErrBehind) || !errors.Is(err, context.Canceled) {
		t.Errorf("WaitFor while loading: %v", err)
	}
	release()
	check(t, v.Ready(patient(t)))
	check(t, v.WaitFor(ended, position))
	if last.State != table.StateReady || last.Progress != 1 || last.Rows != 1 {
		t.Errorf("the last progress is %+v", last)
	}
}

func TestRestartReadsOnlyWhatIsNew(t *testing.T) {
	lg, opts := newLog(t, 2), table.Options{Dir: t.TempDir()}
	patch(t, lg, rows{"a": "1", "b": "2", "c": "3"})
	first := open(t, lg, opts)
	check(t, first.WaitFor(patient(t), patch(t, lg, rows{"d": "4"})))
	if _, err := table.Open(t.Context(), lg, table.String(), opts); !errors.Is(err, log.ErrLocked) {
		t.Errorf("a second view of one directory: %v", err)
	}
	check(t, first.Close())
	patch(t, lg, rows{"a": "new"}, "b")

	second := open(t, lg, opts)
	expect(t, second, rows{"a": "new", "c": "3", "d": "4"})
	if s := second.Status(); s.Records != 2 || s.Rebuilds != 0 {
		t.Errorf("the restart read %d records and rebuilt %d times, want 2 and 0", s.Records, s.Rebuilds)
	}
	check(t, second.Close())

	opts.Version = "2"
	third := open(t, lg, opts)
	check(t, third.Close())
	if s := third.Status(); s.Records != 6 || s.Rebuilds != 1 {
		t.Errorf("a new version read %d records and rebuilt %d times, want 6 and 1", s.Records, s.Rebuilds)
	}
	if generations := must(filepath.Glob(filepath.Join(opts.Dir, "generation-*"))); len(generations) != 1 {
		t.Errorf("generations left: %q", generations)
	}
}

func TestNewerFormatIsRefusedUntouched(t *testing.T) {
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "CURRENT"), []byte("tabled view format 3\nsomething else\n"), 0o600))
	check(t, os.Mkdir(filepath.Join(dir, "generation-9"), 0o700))
	if _, err := table.Open(t.Context(), newLog(t, 1), table.String(), table.Options{Dir: dir}); !errors.Is(err, log.ErrFormat) {
		t.Errorf("got %v, want ErrFormat", err)
	}
	if entries := must(os.ReadDir(dir)); len(entries) != 2 {
		t.Errorf("the directory now holds %v", entries)
	}
}

func TestNewPartitionsAreFound(t *testing.T) {
	for name, refresh := range map[string]time.Duration{"by polling": time.Millisecond, "by a wait": time.Hour} {
		t.Run(name, func(t *testing.T) {
			lg := &hookedLog{Log: newLog(t, 2)}
			lg.visible.Store(1)
			v := open(t, lg, table.Options{PartitionRefresh: refresh})
			changes := listen(t, v, table.WatchOptions{})
			lg.visible.Store(2)
			id := must(lg.Append(t.Context(), 1, []log.Record{{Key: []byte("k"), Value: []byte("v")}}, nil))
			if refresh == time.Hour {
				check(t, v.WaitFor(patient(t), id.Position()))
			}
			if c := receive(t, changes); c.Version != id {
				t.Errorf("got %+v", c)
			}
		})
	}
}

func TestPositionOfAnotherLogIsStale(t *testing.T) {
	v := open(t, newLog(t, 1), table.Options{})
	for _, position := range []log.Position{patch(t, newLog(t, 1), rows{"a": "1"}), log.EventID{Partition: 5}.Position()} {
		if err := v.WaitFor(patient(t), position); !errors.Is(err, log.ErrStale) {
			t.Errorf("got %v, want ErrStale", err)
		}
	}
}

func TestCloseIsSafeAtAnyMoment(t *testing.T) {
	lg := newLog(t, 1)
	big := strings.Repeat("v", 10_000)
	patch(t, lg, rows{"a": big, "b": big})

	slow, _ := gated(lg)
	loading := must(table.Start(t.Context(), slow, table.String(), table.Options{Dir: t.TempDir()}))
	check(t, receive(t, loading.CloseAsync()))
	if err := loading.Ready(t.Context()); !errors.Is(err, log.ErrClosed) {
		t.Errorf("Ready after Close: %v", err)
	}

	v := open(t, lg, table.Options{})
	var last error
	for _, last = range v.Scan(t.Context(), table.Range{}) {
		check(t, v.Close())
	}
	if _, _, err := v.Get("a"); !errors.Is(err, log.ErrClosed) || !errors.Is(last, log.ErrClosed) || v.Status().State != table.StateClosed {
		t.Errorf("after Close, Get gives %v and a scan %v", err, last)
	}
}

func TestOptionsFromMap(t *testing.T) {
	got := must(table.OptionsFromMap(map[string]string{"dir": "d", "memory-budget": "1MiB", "partition-refresh": "5s", "start-offline": "true"}))
	if want := (table.Options{Dir: "d", MemoryBudget: 1 << 20, PartitionRefresh: 5 * time.Second, StartOffline: true}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
	for name, value := range map[string]string{"dri": "d", "memory-budget": "1", "cache-bytes": "lots", "max-staleness": "-1s"} {
		if _, err := table.OptionsFromMap(map[string]string{name: value}); err == nil {
			t.Errorf("%s=%s was accepted", name, value)
		}
	}
}

func TestIntegersAreEncodedAsInJava(t *testing.T) {
	if got := must(table.Int32().Encode(-2)); !bytes.Equal(got, []byte{0xff, 0xff, 0xff, 0xfe}) || must(table.Int32().Decode(got)) != -2 {
		t.Errorf("Int32(-2) = %x", got)
	}
	if got := must(table.Int64().Encode(258)); !bytes.Equal(got, []byte{0, 0, 0, 0, 0, 0, 1, 2}) || must(table.Int64().Decode(got)) != 258 {
		t.Errorf("Int64(258) = %x", got)
	}
	if _, err := table.Int64().Decode([]byte{0, 0, 0, 1}); err == nil {
		t.Error("Int64 took four bytes")
	}
}

// forgetfulLog is a log whose history is all trimmed.
type forgetfulLog struct{ log.Log }

func (f forgetfulLog) Info(ctx context.Context) (log.Info, error) {
	info, err := f.Log.Info(ctx)
	info.ForgetsEnd = true
	return info, err
}

func (f forgetfulLog) End(ctx context.Context) (log.Position, error) {
	end, err := f.Log.End(ctx)
	return end.With(0, log.Offset{}, ""), err
}

func TestWaitsOnALogThatForgetsItsEnd(t *testing.T) {
	lg := newLog(t, 1)
	v := open(t, forgetfulLog{lg}, table.Options{})
	patch(t, lg, rows{"a": "1"})
	check(t, v.Refresh(patient(t)))
	expect(t, v, rows{"a": "1"})
	check(t, v.WaitFor(patient(t), log.EventID{Offset: log.OffsetAt(99)}.Position()))
}
