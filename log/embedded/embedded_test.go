package embedded_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tabled/tabled/internal/logio/disk"
	"github.com/tabled/tabled/internal/testkit/logtest"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/embedded"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestConformance(t *testing.T) {
	run := func(fsys disk.FS, cfg embedded.Config) func(*testing.T) {
		return func(t *testing.T) {
			t.Parallel()
			logtest.Run(t, logtest.Harness{
				Create: func(t *testing.T, opts log.CreateOptions) func() log.Log {
					cfg := cfg
					cfg.Dir, cfg.MustExist = t.TempDir(), true
					must(t, embedded.Create(disk.With(t.Context(), fsys), cfg, opts))
					return func() log.Log { return open(t, fsys, cfg) }
				},
				Compact: func(t *testing.T, lg log.Log) { must(t, lg.(log.Compactor).Compact(t.Context())) },
			})
		}
	}
	t.Run("defaults", run(disk.OS{}, embedded.Config{}))
	t.Run("tiny", run(disk.NewMemory(), embedded.Config{SegmentBytes: 300, CompactionMemoryBudget: 1000, ManualCompaction: true}))
}

func TestOpenAndCreate(t *testing.T) {
	ctx, cfg := t.Context(), embedded.Config{Dir: filepath.Join(t.TempDir(), "data", "users"), MustExist: true}
	_, err := embedded.Open(ctx, cfg)
	wantError(t, err, log.ErrNotFound)
	_, err = os.Stat(filepath.Dir(cfg.Dir))
	wantError(t, err, os.ErrNotExist)

	must(t, embedded.Create(ctx, cfg, log.CreateOptions{Partitions: 3, TombstoneRetention: time.Minute}))
	cfg.MustExist, cfg.IfMissing.Partitions = false, 7
	info, err := open(t, disk.OS{}, cfg).Info(ctx)
	if err != nil || info.Name != "users" || info.Partitions != 3 || info.TombstoneRetention != time.Minute {
		t.Errorf("Info = %+v, %v", info, err)
	}
	wantError(t, embedded.Create(ctx, cfg, log.CreateOptions{}), log.ErrExists)
	_, err = embedded.Open(ctx, cfg)
	wantError(t, err, log.ErrLocked)
}

func TestBadConfigIsRefused(t *testing.T) {
	for _, cfg := range []embedded.Config{
		{}, {Dir: "d", IfMissing: log.CreateOptions{TombstoneRetention: -1}},
		{Dir: "d", IfMissing: log.CreateOptions{Partitions: -1}}, {Dir: "d", IfMissing: log.CreateOptions{Partitions: 1025}},
		{Dir: "d", SegmentBytes: 1 << 30}, {Dir: "d", DirtyRatio: 2}, {Dir: "d", CompactionMemoryBudget: -1},
	} {
		if _, err := embedded.Open(disk.With(t.Context(), disk.NewMemory()), cfg); err == nil {
			t.Errorf("Open took %+v", cfg)
		}
	}
}

func TestCloseFromAReader(t *testing.T) {
	lg := open(t, disk.NewMemory(), embedded.Config{Dir: "d"})
	wantError(t, lg.Read(t.Context(), log.Position{}, nil, func(*log.Batch) error { return lg.Close() }), log.ErrClosed)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got the error %v, want %v", got, want)
	}
}

func open(t testing.TB, fsys disk.FS, cfg embedded.Config) *embedded.Log {
	t.Helper()
	lg, err := embedded.Open(disk.With(t.Context(), fsys), cfg)
	must(t, err)
	t.Cleanup(func() { _ = lg.Close() })
	return lg
}

// records reads "a=1 b" as a value for a, and a tombstone for b.
func records(text string) (records []log.Record) {
	for field := range strings.FieldsSeq(text) {
		key, value, set := strings.Cut(field, "=")
		r := log.Record{Key: []byte(key)}
		if set {
			r.Value = []byte(value)
		}
		records = append(records, r)
	}
	return records
}

// write appends each text as a batch of partition 0.
func write(t testing.TB, lg log.Log, batches ...string) {
	t.Helper()
	for _, text := range batches {
		_, err := lg.Append(t.Context(), 0, records(text), nil)
		must(t, err)
	}
}

type rows map[string]string

func (r rows) apply(records []log.Record) {
	for _, record := range records {
		if record.Value == nil {
			delete(r, string(record.Key))
		} else {
			r[string(record.Key)] = string(record.Value)
		}
	}
}

// follower folds partition 0.
type follower struct {
	rows rows
	at   log.Position
	seen int // records
}

var errStop = errors.New("stop")

// read goes on until the end of the log, or until each returns an error.
func (f *follower) read(ctx context.Context, lg log.Log, each func(*log.Batch) error) error {
	if f.rows == nil {
		f.rows = rows{}
	}
	err := lg.Read(ctx, f.at, []int{0}, func(b *log.Batch) error {
		f.rows.apply(b.Records)
		f.seen += len(b.Records)
		f.at = f.at.With(0, b.Next, b.Checkpoint)
		if each != nil {
			return each(b)
		}
		if b.Next == b.End {
			return errStop
		}
		return nil
	})
	if errors.Is(err, errStop) {
		return nil
	}
	return err
}

func fold(t *testing.T, lg log.Log) *follower {
	t.Helper()
	var f follower
	must(t, f.read(t.Context(), lg, nil))
	return &f
}

func wantRows(t *testing.T, got rows, text string) {
	t.Helper()
	want := rows{}
	if want.apply(records(text)); !maps.Equal(got, want) {
		t.Fatalf("the table is %v, want %v", got, want)
	}
}

func TestConcurrentWritersGetTheirOwnOffsets(t *testing.T) {
	lg := open(t, disk.OS{}, embedded.Config{Dir: t.TempDir(), SegmentBytes: 20_000})
	var group sync.WaitGroup
	var stored sync.Map
	for w := range 32 {
		group.Go(func() {
			for i := range 30 {
				key := fmt.Sprint(w, "/", i)
				id, err := lg.Append(t.Context(), 0, records("x=1 "+key+"=1"), nil)
				if err != nil {
					t.Error(err)
				}
				stored.Store(key, id.Offset)
			}
		})
	}
	group.Wait()
	var f follower
	must(t, f.read(t.Context(), lg, func(b *log.Batch) error {
		for _, r := range b.Records {
			if want, ok := stored.Load(string(r.Key)); ok && want != r.Offset {
				t.Errorf("%s is at %v, and was acknowledged at %v", r.Key, r.Offset, want)
			}
		}
		if b.Next == b.End {
			return errStop
		}
		return nil
	}))
	if len(f.rows) != 32*30+1 {
		t.Errorf("got %d rows", len(f.rows))
	}
}

func TestStatsCountBackgroundCompactions(t *testing.T) {
	lg, err := embedded.Open(t.Context(), embedded.Config{Dir: t.TempDir(), SegmentBytes: 1})
	if err != nil {
		t.Fatal(err)
	}
	defer lg.Close()
	write(t, lg, "a=1")
	one := lg.Stats()
	if one.Bytes == 0 {
		t.Errorf("after a write: %+v", one)
	}
	write(t, lg, "a=2", "a=3", "a=4")
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		if s := lg.Stats(); s.Compactions > 0 && s.FailedCompactions == 0 && s.CompactionTime > 0 && s.Bytes < 4*one.Bytes {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("the stats stay %+v", s)
		}
	}
}
