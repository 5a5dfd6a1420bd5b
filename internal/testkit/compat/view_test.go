package compat

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/embedded"
	"github.com/tabled/tabled/table"
)

// century keeps a fixture's tombstones for as long as it is tested.
const century = 100 * 365 * 24 * time.Hour

// viewOptions use all that a view stores, and count the calls that reading a
// record takes. The mapping drops "from/" from keys, and fails on the value "bad".
func viewOptions(dir, name string, calls *atomic.Int64) table.Options {
	opts := table.Options{
		Dir: filepath.Join(dir, name), Version: "v1",
		Mapping: table.Mapping{Name: "trim", Version: "m1", Map: func(_ context.Context, r log.Record) (table.Mapped, error) {
			calls.Add(1)
			key := bytes.TrimPrefix(r.Key, []byte("from/"))
			if string(r.Value) == "bad" {
				return table.Mapped{Key: key, Err: errors.New("a bad value")}, nil
			}
			return table.Mapped{Key: key, Value: r.Value}, nil
		}},
		Indexes: []table.Index{
			table.JSONIndex("city", "city"),
			{Name: "ends", Version: "i1", Terms: func(key string, _ []byte) ([]string, error) {
				if calls.Add(1); key == "" {
					return nil, errors.New("no ends")
				}
				return []string{key[:1], key[len(key)-1:]}, nil
			}},
		},
		Processors: []table.Processor{{Name: "sizes", Version: "p1", Process: func(c *table.ProcessorContext, u table.Update) error {
			if calls.Add(1); u.Value == nil {
				c.Delete(u.Key)
			} else {
				c.Set(u.Key, fmt.Append(nil, len(u.Value)))
			}
			return nil
		}}},
	}
	if name == "loaded" {
		opts.Processors = nil // their commit has Pebble rewrite the load's tables
	}
	return opts
}

func openView(t *testing.T, lg log.Log, opts table.Options) *table.View[[]byte] {
	t.Helper()
	v, err := table.Open(t.Context(), lg, table.Bytes(), opts)
	must(t, err)
	t.Cleanup(func() { must(t, v.Close()) })
	return v
}

// frozenView has a log and two views of it. In "live", commits have added,
// changed and deleted rows since the load. "loaded" is as a load left it, in
// tables of another format. The keys "both" and "hidden" are in two partitions.
func frozenView(t *testing.T, fixture string) string {
	return Dir(t, fixture, func(dir string) {
		lg := openLog(t, embedded.Config{Dir: filepath.Join(dir, "log"), IfMissing: log.CreateOptions{Partitions: 2, TombstoneRetention: century}})
		appendTo(t, lg, 0, `loaded={"city":"Oslo"} changed={"city":"Oslo"} deleted={"city":"Lima"} from/mapped={"city":"Lima"} both=0 hidden=0 broken=bad`)
		appendTo(t, lg, 1, "both=1 hidden gone", oddRecords...)
		v := openView(t, lg, viewOptions(dir, "live", new(atomic.Int64)))
		appendTo(t, lg, 0, `changed={"city":"Pune"} deleted live={"city":"Oslo"}`)
		appendTo(t, lg, 1, "", log.Record{Key: []byte("from/later"), Value: []byte("l"), Headers: []log.Header{{Key: "h", Value: []byte("1")}}})
		must(t, v.Refresh(t.Context()))
		loaded := openView(t, lg, viewOptions(dir, "loaded", new(atomic.Int64)))
		must(t, errors.Join(v.Close(), loaded.Close(), lg.Close()))
	})
}

// viewContents writes out the counts, rows, index entries and processor state.
func viewContents(t *testing.T, name string, v *table.View[[]byte]) string {
	t.Helper()
	var text strings.Builder
	s := v.Status()
	fmt.Fprintf(&text, "%d rows, %d unreadable, %d with two sources, %d keyless records\n", s.Rows, s.Unreadable, s.TwoSources, s.Keyless)
	for partition, next := range s.Position.Offsets() {
		fmt.Fprintf(&text, "partition %d is read up to %v\n", partition, next)
	}
	for row, err := range v.Scan(t.Context(), table.Range{}) {
		if bad, ok := errors.AsType[*table.KeyError](err); ok {
			fmt.Fprintf(&text, "row %q fails: %v\n", bad.Key, bad.Err)
			continue
		}
		must(t, err)
		if value, ok, err := v.Get(row.Key); !ok || !bytes.Equal(value, row.Value) {
			t.Errorf("Get(%q) = %q, %t, %v, and a scan gives %q", row.Key, value, ok, err, row.Value)
		}
		fmt.Fprintf(&text, "row %q = %q from %v, log key %s, at %s\n", row.Key, row.Value, row.Version, quote(row.LogKey), metadata(row.Time, row.Headers))
	}
	for _, index := range s.Indexes {
		fmt.Fprintf(&text, "index %s: %d entries, %d skipped\n", index.Name, index.Entries, index.Skipped)
		for _, match := range collect(t, v.ScanIndex(t.Context(), index.Name, table.Range{})) {
			fmt.Fprintf(&text, "  %q finds %q\n", match.Term, match.Key)
		}
	}
	if name == "loaded" {
		return text.String()
	}
	_, err := v.Query(t.Context(), "sizes", table.Bound{}, func(d *table.Derived) error {
		for _, entry := range collect(t, d.Scan(table.Range{})) {
			fmt.Fprintf(&text, "processor state %q = %q\n", entry.Key, entry.Value)
		}
		return nil
	})
	must(t, err)
	return text.String()
}

func collect[T any](t *testing.T, items iter.Seq2[T, error]) (all []T) {
	t.Helper()
	for item, err := range items {
		must(t, err)
		all = append(all, item)
	}
	return all
}

func TestFrozenViews(t *testing.T) {
	for _, fixture := range []string{"view-1", "view-2"} {
		t.Run(fixture+" live", func(t *testing.T) { opensWhole(t, fixture, "live", 6) })
		t.Run(fixture+" loaded", func(t *testing.T) { opensWhole(t, fixture, "loaded", 2) })
	}
}

func opensWhole(t *testing.T, fixture, name string, tableFormat byte) {
	dir, found := frozenView(t, fixture), false
	walk(t, filepath.Join(dir, name), func(file string, data []byte) {
		// A table ends with its format and eight bytes of magic.
		found = found || strings.HasSuffix(file, ".sst") && data[len(data)-12] == tableFormat
	})
	if !found {
		t.Fatalf("the fixture has no table of Pebble's format %d", tableFormat)
	}
	lg := openLog(t, embedded.Config{Dir: filepath.Join(dir, "log"), MustExist: true})
	var calls atomic.Int64
	v := openView(t, lg, viewOptions(dir, name, &calls))
	Expect(t, fixture+"."+name+".txt", viewContents(t, name, v))
	if s := v.Status(); calls.Load() != 0 || s.Records != 0 || s.Rebuilds != 0 {
		t.Errorf("the view was loaded again: %d calls, %d records, %d rebuilds", calls.Load(), s.Records, s.Rebuilds)
	}

	if pointer, err := os.ReadFile(filepath.Join(dir, name, "CURRENT")); err != nil || !bytes.HasPrefix(pointer, []byte("tabled view format 2\n")) {
		t.Errorf("the view is in use, and its format is %q, %v", pointer, err)
	}

	// These need what no read shows: each row's terms, tombstones and losing sources.
	appendTo(t, lg, 0, `loaded={"city":"Rome"} live from/mapped broken=mended`, log.Record{Key: []byte("gone"), Value: []byte("too old"), Time: time.UnixMilli(1)})
	appendTo(t, lg, 1, "", log.Record{Key: []byte("both"), Value: []byte("older than the other source"), Time: time.UnixMilli(1)})
	must(t, v.Refresh(t.Context()))
	fresh := openView(t, lg, viewOptions(t.TempDir(), name, &calls))
	if got, want := viewContents(t, name, v), viewContents(t, name, fresh); got != want {
		t.Errorf("after more writes, the view is\n%s\nand a new one is\n%s", got, want)
	}
}

func TestFrozenViewIsLoadedAgainForAnotherMapping(t *testing.T) {
	dir := frozenView(t, "view-1")
	var calls atomic.Int64
	opts := viewOptions(dir, "live", &calls)
	opts.Mapping.Version = "m2"
	if openView(t, openLog(t, embedded.Config{Dir: filepath.Join(dir, "log")}), opts); calls.Load() == 0 {
		t.Error("the view was kept")
	}
}

func TestFrozenNewerViewIsRefused(t *testing.T) {
	dir := frozenView(t, "view-1")
	lg, opts := openLog(t, embedded.Config{Dir: filepath.Join(dir, "log")}), viewOptions(dir, "live", new(atomic.Int64))
	Replace(t, filepath.Join(opts.Dir, "CURRENT"), "format 1\n", "format 3\nof another shape\n")
	Untouched(t, dir, func() {
		_, err := table.Open(t.Context(), lg, table.Bytes(), opts)
		wantNewer(t, err)
	})
}
