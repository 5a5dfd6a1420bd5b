package embedded_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tabled/tabled/internal/logio/disk"
	"github.com/tabled/tabled/internal/testkit/disktest"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/embedded"
)

// No partition of manyPartitions fills a segment in hotRounds.
var manyPartitions = embedded.Config{Dir: "d", SegmentBytes: 1 << 20, IfMissing: log.CreateOptions{Partitions: 16}}

const hotRounds, hotBytes = 90, 10_000

func writeRound(t *testing.T, lg log.Log, key string) {
	t.Helper()
	for p := range manyPartitions.IfMissing.Partitions {
		_, err := lg.Append(t.Context(), p, []log.Record{{Key: []byte(key), Value: make([]byte, hotBytes)}}, nil)
		must(t, err)
	}
}

func wantAboutOneSegment(t *testing.T, lg *embedded.Log) {
	t.Helper()
	if size, limit := lg.Stats().Bytes, manyPartitions.SegmentBytes*5/4; size > limit {
		t.Fatalf("a few hot keys take %d bytes, want at most %d", size, limit)
	}
}

func TestHotKeysInManyPartitionsGiveTheirSpaceBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lg := open(t, disk.NewMemory(), manyPartitions)
		for range hotRounds {
			writeRound(t, lg, "hot")
			synctest.Wait()
			wantAboutOneSegment(t, lg)
		}
	})
}

func TestShortOpeningsGiveTheirSpaceBack(t *testing.T) {
	fsys := disk.NewMemory()
	for range hotRounds {
		lg := open(t, fsys, manyPartitions)
		writeRound(t, lg, "hot")
		must(t, lg.CompactDue(t.Context()))
		wantAboutOneSegment(t, lg)
		must(t, lg.Close())
	}
}

func TestCompactDueSpendsOnePassOnNewKeys(t *testing.T) {
	fsys, cfg := disk.NewMemory(), manyPartitions
	cfg.ManualCompaction = true
	lg := open(t, fsys, cfg)
	for key := range 10 {
		writeRound(t, lg, fmt.Sprint(key))
	}
	for _, want := range []int{1, 0} { // the second opening has written nothing
		must(t, lg.CompactDue(t.Context()))
		if got := lg.Stats().Compactions; got != want {
			t.Errorf("%d compactions, want %d", got, want)
		}
		must(t, lg.Close())
		lg = open(t, fsys, cfg)
	}
}

func TestAnIdleLogPurgesItsTombstones(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const retention, late = 24 * time.Hour, 2 * time.Minute
		fsys, cfg := disktest.New(), embedded.Config{Dir: "d"}
		lg := open(t, fsys, cfg)
		write := func(r log.Record) {
			_, err := lg.Append(t.Context(), 0, []log.Record{r}, nil)
			must(t, err)
		}
		after := func(pause time.Duration, want string) {
			t.Helper()
			time.Sleep(pause)
			got := ""
			wantError(t, lg.Read(t.Context(), log.Position{}, nil, func(b *log.Batch) error {
				for _, r := range b.Records {
					got += string(r.Key)
				}
				if b.Next == b.End {
					return errStop
				}
				return nil
			}), errStop)
			if got != want {
				t.Fatalf("the log has the records %q, want %q", got, want)
			}
		}
		write(log.Record{Key: []byte("a"), Value: []byte("1")})
		write(log.Record{Key: []byte("k"), Value: []byte("1")})
		write(log.Record{Key: []byte("a")})

		// The manifest has not heard of the tombstone.
		fsys.Fail(0, disktest.Forever)
		_ = lg.Close()
		fsys.Crash(rand.New(rand.NewPCG(1, 0)))
		lg = open(t, fsys, cfg)

		after(retention/2, "aka")
		write(log.Record{Key: []byte("b")})
		after(retention/2+late, "kb")
		after(retention/2+late, "k")
		if after(10*retention, "k"); lg.Stats().Compactions != 2 {
			t.Errorf("%d compactions for two tombstones", lg.Stats().Compactions)
		}

		// So it is for a log that is never open for long.
		write(log.Record{Key: []byte("k")})
		must(t, lg.Close())
		time.Sleep(retention + late)
		lg = open(t, fsys, cfg)
		must(t, lg.CompactDue(t.Context()))
		after(0, "")
	})
}
