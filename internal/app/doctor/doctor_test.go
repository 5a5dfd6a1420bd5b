package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/embedded"
	"github.com/tabled/tabled/table"
)

var repair = Options{DeleteOlderSources: true}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, opts log.CreateOptions) *embedded.Log {
	t.Helper()
	cfg := embedded.Config{Dir: t.TempDir(), IfMissing: opts, ManualCompaction: true}
	lg, err := embedded.Open(t.Context(), cfg)
	must(t, err)
	t.Cleanup(func() { _ = lg.Close() })
	return lg
}

// record reads "key=value", or a bare key for a tombstone.
func record(text string, second int64) log.Record {
	key, value, isValue := strings.Cut(text, "=")
	r := log.Record{Key: []byte(key), Time: time.Unix(second, 0)}
	if isValue {
		r.Value = []byte(value)
	}
	return r
}

func write(t *testing.T, lg log.Log, partition int, records ...log.Record) {
	t.Helper()
	_, err := lg.Append(t.Context(), partition, records, nil)
	must(t, err)
}

func finds(t *testing.T, lg log.Log, opts Options, codes ...string) Report {
	t.Helper()
	return findsAs(t, table.Mapping{}, lg, opts, codes...)
}

func findsAs(t *testing.T, m table.Mapping, lg log.Log, opts Options, codes ...string) Report {
	t.Helper()
	report, err := Examine(t.Context(), Table{Name: "t", Log: lg, Mapping: m}, opts)
	must(t, err)
	var got []string
	for _, f := range report.Findings {
		got = append(got, f.Code)
	}
	if !slices.Equal(got, codes) {
		t.Fatalf("found %q, want %q: %+v", got, codes, report)
	}
	return report
}

// fold returns each row's value and version, as a new view has them.
func fold(t *testing.T, lg log.Log) (map[string]string, table.Status) {
	t.Helper()
	return foldAs(t, table.Mapping{}, lg)
}

func foldAs(t *testing.T, m table.Mapping, lg log.Log) (map[string]string, table.Status) {
	t.Helper()
	view, err := table.Open(t.Context(), lg, table.String(), table.Options{Mapping: m})
	must(t, err)
	defer view.Close()
	rows := map[string]string{}
	for row, err := range view.Scan(t.Context(), table.Range{}) {
		must(t, err)
		rows[row.Key] = fmt.Sprint(row.Value, "@", row.Version)
	}
	return rows, view.Status()
}

func TestRetentionAndKeylessRecords(t *testing.T) {
	finds(t, open(t, log.CreateOptions{TombstoneRetention: time.Hour}), Options{})
	lg := open(t, log.CreateOptions{TombstoneRetention: time.Hour - time.Second})
	write(t, lg, 0, log.Record{Value: []byte("no key")}, record("=the empty key", 1), record("empty=", 1), record("gone", 1))
	report := finds(t, lg, Options{}, ShortTombstoneRetention, KeylessRecords)
	if report.Records != 4 || report.Rows != 2 || report.Findings[1].Count != 1 {
		t.Errorf("got %+v, want 4 records, 2 rows and 1 record with no key", report)
	}
}

func TestBacklog(t *testing.T) {
	lg := open(t, log.CreateOptions{})
	write(t, lg, 0, slices.Repeat([]log.Record{record("k=v", 1)}, minBacklog)...)
	finds(t, lg, Options{})
	write(t, lg, 0, record("k=v", 1))
	if got := finds(t, lg, Options{}, Backlog).Findings[0].Count; got != minBacklog {
		t.Errorf("counted %d superseded records, want %d", got, minBacklog)
	}
	var live []log.Record
	for i := range minBacklog {
		live = append(live, record(fmt.Sprint(i, "=v"), 1))
	}
	write(t, lg, 0, live...)
	finds(t, lg, Options{})
}

func TestKeysPastTheBudgetSpillAndLeaveNoFile(t *testing.T) {
	lg, temp := open(t, log.CreateOptions{}), t.TempDir()
	const batches, each = 8, 500
	for b := range batches {
		var records []log.Record
		for i := range each {
			records = append(records, record(fmt.Sprint(b, "-", i, strings.Repeat("k", sortBudget/batches/each), "=v"), 1))
		}
		write(t, lg, 0, records...)
	}
	t.Setenv("TMPDIR", temp+"/missing")
	if _, err := Examine(t.Context(), Table{Log: lg}, Options{}); err == nil || !strings.Contains(err.Error(), "TMPDIR") {
		t.Errorf("with nowhere to spill: %v", err)
	}
	t.Setenv("TMPDIR", temp)
	if got := finds(t, lg, Options{}).Rows; got != batches*each {
		t.Errorf("counted %d rows, want %d", got, batches*each)
	}
	if left, err := os.ReadDir(temp); err != nil || len(left) > 0 {
		t.Errorf("left behind %v, %v", left, err)
	}
}

// meddled is a log with small batches, in which a test acts before each append.
type meddled struct {
	log.Log
	beforeAppend func()
}

func (m meddled) Info(ctx context.Context) (log.Info, error) {
	info, err := m.Log.Info(ctx)
	info.MaxBatchBytes = 200
	return info, err
}

func (m meddled) Append(ctx context.Context, partition int, records []log.Record, check log.Check) (log.EventID, error) {
	info, err := m.Info(ctx)
	if err = errors.Join(err, info.Validate(partition, records)); err != nil {
		return log.EventID{}, err
	}
	m.beforeAppend()
	return m.Log.Append(ctx, partition, records, check)
}

func TestRepairChangesNoRow(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			random, lg := rand.New(rand.NewPCG(seed, 0)), open(t, log.CreateOptions{Partitions: 3})
			for partition := range 3 {
				var records []log.Record
				for i := range 40 {
					key := strings.Repeat("\xff", random.IntN(30))
					// Few times, so that many tie.
					records = append(records, record(key+[]string{"", "=", fmt.Sprint("=", i)}[random.IntN(3)], 1+random.Int64N(3)))
				}
				write(t, lg, partition, records...)
			}
			before, status := fold(t, lg)
			report := finds(t, meddled{lg, func() { t.Error("wrote unasked") }}, Options{}, TwoSources)
			if report.Rows != status.Rows || report.Findings[0].Count != status.TwoSources {
				t.Errorf("got %+v, but a view has %d rows and %d keys with two sources", report, status.Rows, status.TwoSources)
			}
			report = finds(t, meddled{lg, func() {}}, repair)
			if report.DeletedSources != report.Records-120 {
				t.Errorf("got %+v, want one new record for each source deleted", report)
			}
			if after, status := fold(t, lg); !maps.Equal(before, after) || status.TwoSources != 0 {
				t.Errorf("the repair left %d keys with two sources, and turned %q into %q", status.TwoSources, before, after)
			}
		})
	}
}

func TestRepairKeepsAWriteThatRacesIt(t *testing.T) {
	lg := open(t, log.CreateOptions{Partitions: 2})
	write(t, lg, 0, record("a=old", 1), record("b=old", 1))
	write(t, lg, 1, record("a=new", 2), record("b=new", 2))
	raced := false
	report := finds(t, meddled{lg, func() {
		if !raced {
			raced = true
			write(t, lg, 0, record("a=newest", 3))
		}
	}}, repair, TwoSources)
	if rows, _ := fold(t, lg); report.DeletedSources != 1 || !maps.Equal(rows, map[string]string{"a": "newest@0:2", "b": "new@1:1"}) {
		t.Errorf("deleted %d sources and left %q, want only b's deleted", report.DeletedSources, rows)
	}
}

type inspected struct {
	log.Log
	inspect func() log.Inspection
}

func (i inspected) Inspect(context.Context) (log.Inspection, error) { return i.inspect(), nil }

func TestOnlyATransactionThatStaysOpenHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lg := open(t, log.CreateOptions{Partitions: 2})
		write(t, lg, 0, record("a=old", 1))
		write(t, lg, 1, record("a=new", 2))
		offset, step := int64(1), int64(1)
		held := inspected{lg, func() log.Inspection {
			offset += step
			return log.Inspection{Holds: []log.Hold{{At: log.EventID{Offset: log.OffsetAt(offset)}}}}
		}}
		finds(t, held, Options{}, TwoSources)
		step = 0
		finds(t, held, Options{}, HangingTransaction, TwoSources)
		if _, err := Examine(t.Context(), Table{Log: held}, repair); !errors.Is(err, log.ErrRefused) {
			t.Errorf("a repair behind a transaction: %v, want it refused", err)
		}
	})
}
