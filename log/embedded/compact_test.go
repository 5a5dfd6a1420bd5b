package embedded_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/tabled/tabled/internal/logio/disk"
	"github.com/tabled/tabled/internal/testkit/disktest"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/embedded"
)

// wideConfig has more partitions than are compacted at once, and each outgrows
// its share of the memory.
var wideConfig = embedded.Config{Dir: "d", SegmentBytes: 400, CompactionMemoryBudget: 1000, ManualCompaction: true, IfMissing: log.CreateOptions{Partitions: 6}}

const wideKeys, wideRounds = 8, 3

func fillWide(t *testing.T, lg log.Log) {
	for p := range wideConfig.IfMissing.Partitions {
		for round := range wideRounds {
			for key := 0; key < wideKeys; key += 2 {
				// Each batch repeats a key, so that every pass has something to write.
				text := fmt.Sprintf("%[1]d/%[2]d=old %[1]d/%[2]d=%[4]d %[1]d/%[3]d=%[4]d", p, key, key+1, round)
				_, err := lg.Append(t.Context(), p, records(text), nil)
				must(t, err)
			}
		}
	}
}

// checkWide wants the last value of each key, and returns the number of records.
func checkWide(t *testing.T, lg log.Log) (seen int) {
	t.Helper()
	for p := range wideConfig.IfMissing.Partitions {
		got, want := rows{}, ""
		wantError(t, lg.Read(t.Context(), log.Position{}, []int{p}, func(b *log.Batch) error {
			got.apply(b.Records)
			if seen += len(b.Records); b.Next == b.End {
				return errStop
			}
			return nil
		}), errStop)
		for key := range wideKeys {
			want += fmt.Sprintf("%d/%d=%d ", p, key, wideRounds-1)
		}
		wantRows(t, got, want)
	}
	return seen
}

func TestACrashWhilePartitionsCompactSideBySide(t *testing.T) {
	t.Parallel()
	for skip, finished := 0, false; !finished; skip += 13 {
		fsys := disktest.New()
		lg := open(t, fsys, wideConfig)
		fillWide(t, lg)
		fsys.Fail(skip, disktest.Forever)
		err := lg.Compact(t.Context())
		if finished = err == nil; !finished {
			wantError(t, err, disktest.ErrInjected)
		}
		_ = lg.Close() // the disk is failing
		fsys.Crash(rand.New(rand.NewPCG(uint64(skip), 0)))

		lg = open(t, fsys, wideConfig)
		checkWide(t, lg)
		must(t, lg.Compact(t.Context()))
		if seen := checkWide(t, lg); seen != wideConfig.IfMissing.Partitions*wideKeys {
			t.Fatalf("after a crash at operation %d, compaction leaves %d records", skip, seen)
		}
	}
}

// heldFS stops each pass of the compactor where it creates a segment.
type heldFS struct {
	disk.FS
	mu   sync.Mutex
	held []heldPass
}

type heldPass struct {
	dir, id string
	resume  chan struct{}
}

func (h *heldFS) Open(name string, mode disk.Mode) (disk.File, error) {
	if parts := strings.Split(name, "."); mode == disk.Create && strings.HasSuffix(name, ".staged") {
		pass := heldPass{strings.TrimRight(parts[0], "0123456789"), parts[1], make(chan struct{})}
		h.mu.Lock()
		h.held = append(h.held, pass)
		h.mu.Unlock()
		<-pass.resume
	}
	return h.FS.Open(name, mode)
}

// settle returns the passes that are held once nothing else can go on.
func (h *heldFS) settle() []heldPass {
	synctest.Wait()
	h.mu.Lock()
	defer h.mu.Unlock()
	held := h.held
	h.held = nil
	return held
}

func TestOnlyFirstPassesShareTheMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fsys := &heldFS{FS: disk.NewMemory()}
		lg := open(t, fsys, wideConfig)
		fillWide(t, lg)
		go func() {
			if err := lg.Compact(t.Context()); err != nil {
				t.Error(err)
			}
		}()
		first, widest, later := map[string]string{}, 0, 0
		for held := fsys.settle(); len(held) > 0; held = fsys.settle() {
			widest = max(widest, len(held))
			for _, pass := range held {
				if first[pass.dir] == "" {
					first[pass.dir] = pass.id
				} else if first[pass.dir] != pass.id {
					if later++; len(held) > 1 {
						t.Errorf("a later pass of %s has all the memory, and runs beside %d others", pass.dir, len(held)-1)
					}
				}
				close(pass.resume)
			}
		}
		if seen := checkWide(t, lg); widest != 4 || later == 0 || seen != wideConfig.IfMissing.Partitions*wideKeys {
			t.Errorf("%d passes ran at once, %d were later ones, and %d records are left", widest, later, seen)
		}
	})
}

func TestCancellingEndsPassesThatWaitForMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fsys := &heldFS{FS: disk.NewMemory()}
		lg := open(t, fsys, wideConfig)
		fillWide(t, lg)
		ctx, cancel := context.WithCancel(t.Context())
		outcome := make(chan error, 1)
		go func() { outcome <- lg.Compact(ctx) }()
		held := fsys.settle()
		close(held[0].resume)
		held = append(held[1:], fsys.settle()...)
		for cancel(); len(held) > 0; held = fsys.settle() {
			for _, pass := range held {
				close(pass.resume)
			}
		}
		wantError(t, <-outcome, context.Canceled)
		checkWide(t, lg)
	})
}
