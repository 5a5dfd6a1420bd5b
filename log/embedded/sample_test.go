package embedded

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/tabled/tabled/internal/logio/disk"
	"github.com/tabled/tabled/log"
)

func TestSampleCoversTheFutureUnlessARecordIsAhead(t *testing.T) {
	t.Parallel()
	for ahead, want := range map[time.Duration]log.Coverage{0: log.CoversFuture, time.Hour: log.CoversSome} {
		cfg, ctx := Config{Dir: t.TempDir(), IfMissing: log.CreateOptions{Partitions: 32}}, t.Context()
		open := func() *Log {
			lg, err := Open(ctx, cfg)
			if err != nil {
				t.Fatal(err)
			}
			return lg
		}
		check := func(when string, lg *Log) {
			end, _ := lg.End(ctx)
			sampled := 0
			coverage, err := lg.Sample(ctx, log.Position{}, end, func(_ int, records []log.Record) { sampled += len(records) })
			if err != nil || coverage != want || sampled == 10 {
				t.Errorf("%s, with a record %v ahead: the sample has %d records of 10, and its coverage is %d: %v", when, ahead, sampled, coverage, err)
			}
			if err := lg.Close(); err != nil {
				t.Fatal(err)
			}
		}
		lg := open()
		for i := range 10 {
			r := log.Record{Key: []byte{byte(i)}, Value: make([]byte, 400<<10)}
			if i == 6 {
				r.Time = time.Now().Add(ahead)
			}
			if _, err := lg.Append(ctx, 0, []log.Record{r}, nil); err != nil {
				t.Fatal(err)
			}
		}
		check("when written", lg)
		check("when reopened", open())

		name := filepath.Join(partitionDir(cfg.Dir, 0), manifestFile)
		m, err := readDocument[manifest](disk.OS{}, name)
		if m.Latest = 0; err != nil || writeDocument(disk.OS{}, name, m) != nil {
			t.Fatal("cannot edit the manifest:", err)
		}
		check("from the first release", open())
	}
}
