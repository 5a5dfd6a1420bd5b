package embedded_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tabled/tabled/internal/logio/disk"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/embedded"
)

var purging = embedded.Config{Dir: "d", SegmentBytes: 1, ManualCompaction: true, IfMissing: log.CreateOptions{TombstoneRetention: time.Nanosecond}}

func TestOnlyAReaderThatMissedATombstoneIsStale(t *testing.T) {
	ctx, lg := t.Context(), open(t, disk.NewMemory(), purging)
	write(t, lg, "a=1", "b=1", "c=1")
	behind := fold(t, lg)
	write(t, lg, "a")
	current := fold(t, lg)
	write(t, lg, "d=1")
	must(t, lg.Compact(ctx))

	wantError(t, behind.read(ctx, lg, nil), log.ErrStale)
	must(t, current.read(ctx, lg, nil))
	wantRows(t, current.rows, "b=1 c=1 d=1")

	// One that began after the purge may stop short of the tombstone.
	var late follower
	must(t, late.read(ctx, lg, func(b *log.Batch) error {
		if len(b.Records) > 0 {
			return errStop
		}
		return nil
	}))
	must(t, late.read(ctx, lg, nil))
	wantRows(t, late.rows, "b=1 c=1 d=1")

	for offset, want := range []error{nil, log.ErrStale, log.ErrStale, log.ErrStale, nil, nil, log.ErrStale} {
		bare := follower{at: log.Position{}.With(0, log.OffsetAt(int64(offset)), "")}
		if err := bare.read(ctx, lg, nil); !errors.Is(err, want) {
			t.Errorf("from %d without a checkpoint: %v, want %v", offset, err, want)
		}
	}
}

func TestAPurgeOvertakesAFirstRead(t *testing.T) {
	lg := open(t, disk.NewMemory(), purging)
	write(t, lg, "a=1", "b=1", "a")
	wantError(t, new(follower).read(t.Context(), lg, func(b *log.Batch) error {
		if len(b.Records) > 0 {
			return lg.Compact(t.Context())
		}
		return nil
	}), log.ErrStale)
}

func TestARestoredCopyIsNoticed(t *testing.T) {
	fsys, cfg := disk.NewMemory(), embedded.Config{Dir: "d"}
	lg := open(t, fsys, cfg)
	write(t, lg, "a=1")
	early, hot := fold(t, lg), capture(t, fsys)
	write(t, lg, "b=1")
	middle := fold(t, lg)
	must(t, lg.Close())
	cold := capture(t, fsys)
	lg = open(t, fsys, cfg)
	write(t, lg, "c=1")
	late := fold(t, lg)

	for _, c := range []struct {
		files image
		from  *follower
		want  error
	}{{hot, early, nil}, {hot, middle, log.ErrStale}, {hot, late, log.ErrStale}, {cold, middle, nil}, {cold, late, log.ErrStale}} {
		restored := open(t, c.files.restore(t), cfg)
		write(t, restored, "x=1", "y=1", "z=1")
		wantError(t, (&follower{at: c.from.at}).read(t.Context(), restored, nil), c.want)
	}
}

func TestRetentionCountsFromTheAppend(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fsys, cfg := disk.NewMemory(), embedded.Config{Dir: "d", IfMissing: log.CreateOptions{TombstoneRetention: time.Hour}}
		lg := open(t, fsys, cfg)
		_, err := lg.Append(t.Context(), 0, []log.Record{
			{Key: []byte("past"), Time: time.Unix(1, 0)}, {Key: []byte("future"), Time: time.Now().AddDate(1, 0, 0)},
		}, nil)
		must(t, errors.Join(err, lg.Close()))
		lg = open(t, fsys, cfg)
		for _, want := range []int{2, 0} {
			time.Sleep(40 * time.Minute)
			must(t, lg.Compact(t.Context()))
			if got := fold(t, lg).seen; got != want {
				t.Errorf("%d tombstones are left, want %d", got, want)
			}
		}
	})
}

func TestCompactionRunsInTheBackground(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fsys := disk.NewMemory()
		lg := open(t, fsys, embedded.Config{Dir: "d", SegmentBytes: 1000})
		for i := range 500 {
			write(t, lg, fmt.Sprint("hot=", i))
		}
		synctest.Wait()
		f := fold(t, lg)
		wantRows(t, f.rows, "hot=499")
		if files := len(capture(t, fsys)); f.seen > 20 || files > 4 {
			t.Errorf("%d records are left in %d files", f.seen, files)
		}
	})
}

// Readers stop, resume and dawdle while the log is written and compacted. Every
// batch that claims to be exact must give the table that the log had there.
func TestExactBatchesAreTrueStates(t *testing.T) {
	const seed, batches = 7, 600
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	var texts []string
	states, table, end := map[int64]rows{0: {}}, rows{}, int64(0)
	for i := range batches {
		text := fmt.Sprintf("k%d=%d", random.IntN(30), i)
		if random.IntN(4) == 0 {
			text += fmt.Sprintf(" k%d", random.IntN(30))
		}
		table.apply(records(text))
		end += int64(len(records(text)))
		texts, states[end] = append(texts, text), maps.Clone(table)
	}
	for _, retention := range []time.Duration{10 * time.Millisecond, time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			lg := open(t, disk.NewMemory(), embedded.Config{Dir: "d", SegmentBytes: 300, CompactionMemoryBudget: 1000, IfMissing: log.CreateOptions{TombstoneRetention: retention}})
			var group sync.WaitGroup
			for n := range 6 {
				group.Go(func() {
					random := rand.New(rand.NewPCG(seed, uint64(n)))
					for f := new(follower); f.at.Offset(0).Int64() < end; {
						err := f.read(t.Context(), lg, func(b *log.Batch) error {
							if b.Exact && !maps.Equal(f.rows, states[b.Next.Int64()]) || !b.Exact && b.Next == b.End {
								return fmt.Errorf("at %v, with Exact %v, the table is %v", b.Next, b.Exact, f.rows)
							}
							time.Sleep(time.Duration(n*random.IntN(4)) * time.Millisecond)
							if b.Next.Int64() == end || random.IntN(20) == 0 {
								return errStop
							}
							return nil
						})
						if errors.Is(err, log.ErrStale) && n > 0 && retention < time.Hour {
							f = new(follower)
						} else if err != nil {
							t.Errorf("reader %d: %v", n, err)
							return
						}
					}
				})
			}
			for _, text := range texts {
				write(t, lg, text)
				time.Sleep(time.Millisecond)
			}
			group.Wait()
		})
	}
}

func TestACheckCanWaitForAReader(t *testing.T) {
	lg := open(t, disk.OS{}, embedded.Config{Dir: t.TempDir()})
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			for i := range 20 {
				var check log.Check
				var f follower
				if i%2 == 0 {
					check = func(ctx context.Context, before log.Position) error {
						if err := f.read(ctx, lg, nil); err != nil || !f.at.Covers(before) {
							return fmt.Errorf("the reader fell short: %w", err)
						}
						return nil
					}
				}
				id, err := lg.Append(t.Context(), 0, records("a=1"), check)
				if err != nil || check != nil && id.Offset != f.at.Offset(0) {
					t.Errorf("stored at %v after a check at %v: %v", id, f.at.Offset(0), err)
				}
			}
		})
	}
	group.Wait()
}
