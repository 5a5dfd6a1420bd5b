package embedded_test

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tabled/tabled/internal/logio/disk"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/embedded"
)

// BenchmarkSyncedWrites alternates with Pebble's synced Set, and reports how
// many times as fast the log is.
func BenchmarkSyncedWrites(b *testing.B) {
	value := make([]byte, 100)
	for _, writers := range []int{1, 64} {
		b.Run(fmt.Sprint(writers, " writers"), func(b *testing.B) {
			lg := open(b, disk.OS{}, embedded.Config{Dir: b.TempDir()})
			db, err := pebble.Open(b.TempDir(), &pebble.Options{})
			must(b, err)
			defer db.Close()
			var writes atomic.Int64
			round := func(write func(key []byte) error) time.Duration {
				start := time.Now()
				var group sync.WaitGroup
				for range writers {
					group.Go(func() {
						for range 200 {
							if err := write(fmt.Append(nil, "key-", writes.Add(1))); err != nil {
								b.Error(err)
							}
						}
					})
				}
				group.Wait()
				return time.Since(start)
			}
			var ours, theirs time.Duration
			for b.Loop() {
				ours += round(func(key []byte) error {
					_, err := lg.Append(b.Context(), 0, []log.Record{{Key: key, Value: value}}, nil)
					return err
				})
				theirs += round(func(key []byte) error { return db.Set(key, value, pebble.Sync) })
			}
			b.ReportMetric(float64(writes.Load()/2)/ours.Seconds(), "writes/s")
			b.ReportMetric(theirs.Seconds()/ours.Seconds(), "x-pebble")
		})
	}
}

// BenchmarkCompact compacts 2,000,000 records of 400,000 keys, and reports the
// time of one read of them beside it.
func BenchmarkCompact(b *testing.B) {
	var reading time.Duration
	for b.Loop() {
		b.StopTimer()
		lg := open(b, disk.OS{}, embedded.Config{Dir: b.TempDir(), ManualCompaction: true})
		random, value, batch := rand.New(rand.NewPCG(1, 1)), make([]byte, 100), make([]log.Record, 1000)
		for range 2000 {
			for i := range batch {
				batch[i] = log.Record{Key: fmt.Appendf(nil, "key-%012d", random.IntN(400_000)), Value: value}
			}
			_, err := lg.Append(b.Context(), 0, batch, nil)
			must(b, err)
		}
		start := time.Now()
		wantError(b, lg.Read(b.Context(), log.Position{}, nil, func(batch *log.Batch) error {
			if batch.Next == batch.End {
				return errStop
			}
			return nil
		}), errStop)
		reading += time.Since(start)
		b.StartTimer()
		must(b, lg.Compact(b.Context()))
	}
	b.ReportMetric(float64(reading.Milliseconds())/float64(b.N), "read-ms/op")
}
