package embedded_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/tabled/tabled/internal/logio/disk"
	"github.com/tabled/tabled/internal/testkit/disktest"
	"github.com/tabled/tabled/internal/testkit/effort"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/embedded"
)

// sweepConfig rolls every few appends, and compacts in several passes.
var sweepConfig = embedded.Config{Dir: "d", SegmentBytes: 200, CompactionMemoryBudget: 430, ManualCompaction: true, IfMissing: log.CreateOptions{TombstoneRetention: time.Nanosecond}}

var script = []string{
	"a=1 b=1", "c=1", "a=2 d=1", "b", "e=1 f=1", "compact", "c=2 a", "g=1", "reopen",
	"d=2", "e f=2", "h=1", "b=3", "compact", "a=4",
}

// trial runs the script on a failing disk.
type trial struct {
	t       *testing.T
	fs      *disktest.FS
	lg      *embedded.Log // nil after a failed Open
	acked   rows
	unknown string // the batch since the last acknowledged one that may be stored
	end     log.Position
}

func runScript(t *testing.T, skip, count int) *trial {
	r := &trial{t: t, fs: disktest.New(), acked: rows{}}
	r.fs.Fail(skip, count)
	for _, step := range script {
		if step == "reopen" {
			r.close()
		}
		if r.lg == nil {
			var err error
			if r.lg, err = embedded.Open(disk.With(t.Context(), r.fs), sweepConfig); !r.succeeded(err) {
				continue
			}
			if r.check(r.lg, false); r.lg == nil {
				continue
			}
		}
		switch step {
		case "reopen":
		case "compact":
			r.succeeded(r.lg.Compact(t.Context()))
		default:
			r.append(step)
		}
	}
	return r
}

func (r *trial) append(text string) {
	_, err := r.lg.Append(r.t.Context(), 0, records(text), nil)
	if r.succeeded(err) {
		r.acked.apply(records(text))
		r.unknown = ""
		r.end, err = r.lg.End(r.t.Context())
		must(r.t, err)
	} else if errors.Is(err, log.ErrUnknownOutcome) {
		r.unknown = text
	}
}

func (r *trial) succeeded(err error) bool {
	r.t.Helper()
	if err != nil {
		wantError(r.t, err, disktest.ErrInjected)
	}
	return err == nil
}

func (r *trial) close() {
	if r.lg != nil {
		r.succeeded(r.lg.Close())
		r.lg = nil
	}
	if n := r.fs.OpenFiles(); n != 0 {
		r.t.Fatalf("%d files outlive Close", n)
	}
}

// check wants all that was acknowledged, and nothing that failed. From then on,
// what a reader saw must stay.
func (r *trial) check(lg log.Log, healthy bool) {
	r.t.Helper()
	var f follower
	if err := f.read(r.t.Context(), lg, nil); healthy {
		must(r.t, err)
	} else if !r.succeeded(err) {
		// The outcome stays open, which later steps could not account for.
		if r.unknown != "" {
			r.close()
		}
		return
	}
	with := maps.Clone(r.acked)
	with.apply(records(r.unknown))
	if !maps.Equal(f.rows, r.acked) && !maps.Equal(f.rows, with) {
		r.t.Fatalf("the table is %v, want %v, perhaps with %q", f.rows, r.acked, r.unknown)
	}
	r.acked, r.unknown = f.rows, ""
	if healthy {
		// The last acknowledged position is still of this log.
		must(r.t, (&follower{at: r.end}).read(r.t.Context(), lg, nil))
	}
}

// finish shows that the log works, and that nothing is left lying about.
func (r *trial) finish() {
	if r.lg == nil {
		r.lg = open(r.t, r.fs, sweepConfig)
	}
	r.check(r.lg, true)
	r.append("z=1 a=9")
	must(r.t, r.lg.Compact(r.t.Context()))
	if f := fold(r.t, r.lg); f.seen != len(r.acked) || f.rows["z"] != "1" {
		r.t.Fatalf("%d records are left of %v", f.seen, r.acked)
	}
	entries, err := r.fs.List("d/partition-0")
	must(r.t, err)
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name, ".staged") {
			r.t.Fatalf("%s is left", entry.Name)
		}
	}
	r.close()
	r.fs.Crash(nil)
	r.check(open(r.t, r.fs, sweepConfig), true)
}

// sweep calls fn for each operation of the script on the disk.
func sweep(t *testing.T, fn func(op int)) {
	whole := runScript(t, 0, 0)
	whole.close()
	op := 0
	defer func() { t.Logf("reached operation %d of %d", op, whole.fs.Ops()) }()
	for ; op < whole.fs.Ops(); op++ {
		fn(op)
	}
}

func TestACrashAtAnyStepLosesNothing(t *testing.T) {
	seeds := uint64(3)
	if effort.Soak() {
		seeds = 100
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			sweep(t, func(op int) {
				r := runScript(t, op, disktest.Forever)
				r.close()
				if seed == 0 {
					r.fs.Crash(nil)
				} else {
					random := rand.New(rand.NewPCG(seed, uint64(op)))
					r.fs.Crash(random)
					// Crash again, during recovery.
					r.fs.Fail(random.IntN(35), disktest.Forever)
					var err error
					r.lg, err = embedded.Open(disk.With(t.Context(), r.fs), sweepConfig)
					r.succeeded(err)
					r.close()
					r.fs.Crash(random)
				}
				r.finish()
			})
		})
	}
}

func TestWhatIsReadAfterAKillSurvivesAPowerCut(t *testing.T) {
	t.Parallel()
	sweep(t, func(op int) {
		r := runScript(t, op, disktest.Forever)
		r.close()
		r.fs.Kill()
		r.lg = open(t, r.fs, sweepConfig)
		r.check(r.lg, true)
		r.fs.Fail(0, disktest.Forever)
		r.close()
		r.fs.Crash(nil)
		r.finish()
	})
}

func TestAFailingDiskNeedsNoRestart(t *testing.T) {
	effort.Slow(t)
	for _, count := range []int{1, 2, 9} {
		t.Run(fmt.Sprint(count, " failures"), func(t *testing.T) {
			t.Parallel()
			sweep(t, func(op int) {
				r := runScript(t, op, count)
				r.fs.Fail(0, 0)
				r.finish()
			})
		})
	}
}
