// Package promise tests the promises of docs/guarantees.md on any log.
//
// A [Run] keeps writers, views and watches busy while its caller injects faults,
// and records a [History]. [Check] then judges that, with one checker for each
// promise.
package promise

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/tabled/tabled/internal/engine/store"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// Config describes a run.
type Config struct {
	// Seed fixes every choice, though not the timing.
	Seed uint64
	// Open gives a client of one log, which starts empty and keeps its number of
	// partitions. It may fail during a fault. The run closes what it opens.
	Open func(context.Context) (log.Log, error)
	// OpenConditional, unless nil, is Open for a client that takes conditions. The run then also
	// writes and renews rows with deadlines, sweeps them, and makes the clocks of its views and
	// sweepers jump. With Remote, the daemons sweep and no clock jumps.
	OpenConditional func(context.Context) (log.Log, error)
	// Dir is where the views are kept.
	Dir string
	// Pace is each writer's mean pause between writes, and the unit of all else: a
	// view is stopped, paused or slowed for up to 800 of them. Zero means 20 ms.
	Pace time.Duration
	// Seeding has the restarted view lose its directory now and then, and start from a
	// snapshot of the steady one. Some of those have a flipped bit. The run does not finish
	// before one view has been seeded, and another has refused a snapshot as damaged.
	Seeding bool
	// StartView, unless nil, stands in for [table.Start] with [table.String].
	StartView func(context.Context, log.Log, table.Options) (View, error)
	// Remote means that watches come from daemons. Their changes have no old values, and they
	// may resume unseen, so every group is judged as one that a resumed watch had missed.
	Remote bool
}

// View is what a run uses of a [table.View].
type View interface {
	Ready(context.Context) error
	Position() log.Position
	WaitFor(context.Context, log.Position) error
	Refresh(context.Context) error
	Scan(context.Context, table.Range) iter.Seq2[table.Row[string], error]
	Watch(context.Context, table.WatchOptions) iter.Seq2[table.Change[string], error]
	Verify(context.Context, table.VerifyOptions) (table.Verification, error)
	Status() table.Status
	Close() error
}

// Counts tell how much a run has done.
type Counts struct {
	Acknowledged, Unknown, Failed int // writes
	Reads                         int // scans that were answered
	Restarts, Pauses, Rebuilds    int // of views
	Changes, Resumes              int // of watches
	Seeded, Refused, NotSeeded    int // snapshots: taken, refused for a flipped bit, and not taken otherwise
	Swept, Expired, Jumps         int // the run's own tombstones, those told to listeners, and clock jumps
}

// Run is a workload in progress: [Lanes] writers, and three views with their
// watches. One view is left alone, one is restarted, and one is paused and slowed.
type Run struct {
	cfg        Config
	partitions int
	writers    [Lanes]*writer
	readers    []*reader

	life    context.Context
	stop    context.CancelFunc
	ending  context.Context // ends when Finish is called
	end     context.CancelFunc
	written chan struct{} // closed after the last write
	done    chan struct{} // closed when all has stopped

	mu      sync.Mutex
	history History
	counts  Counts
	deleted []string
	renewed log.Position     // after the last acknowledged write of a timed key
	waiting map[string]error // the unfinished tasks, with their last errors
	views   map[string]View  // the open ones, by task
}

// The streams of random numbers that follow those of the writers and the first views.
const (
	renewerStream = 100 + iota
	clockStream
	seededStream
)

// closePatience bounds the wait for a run that was told to stop.
const closePatience = 30 * time.Second

// Start begins a run, which lasts until [Run.Finish]. ctx bounds only the call.
func Start(ctx context.Context, cfg Config) (*Run, error) {
	cfg.Pace = cmp.Or(cfg.Pace, 20*time.Millisecond)
	if cfg.StartView == nil {
		cfg.StartView = func(ctx context.Context, lg log.Log, opts table.Options) (View, error) {
			return table.Start(ctx, lg, table.String(), opts)
		}
	}
	ctx = store.WithDirectReads(ctx) // as a large view reads
	// The writers keep one client, since only that orders a write of unknown
	// outcome before the next.
	lg, err := cfg.Open(ctx)
	if err != nil {
		return nil, err
	}
	info, err := lg.Info(ctx)
	if err != nil {
		return nil, errors.Join(err, lg.Close())
	}
	var conditional log.Log
	if cfg.OpenConditional != nil {
		if conditional, err = cfg.OpenConditional(ctx); err != nil {
			return nil, errors.Join(err, lg.Close())
		}
	}
	r := &Run{
		cfg: cfg, partitions: info.Partitions, written: make(chan struct{}), done: make(chan struct{}),
		waiting: map[string]error{}, views: map[string]View{},
	}
	r.life, r.stop = context.WithCancel(context.WithoutCancel(ctx))
	r.ending, r.end = context.WithCancel(r.life)
	for lane := range r.writers {
		r.writers[lane] = newWriter(r, lg, lane)
	}
	for n, role := range []role{steady, restarted, hindered} {
		r.readers = append(r.readers, newReader(r, role, Lanes+readerStreams*n))
	}
	go r.work(lg, conditional)
	return r, nil
}

func (r *Run) work(lg, conditional log.Log) {
	defer close(r.done)
	var writing, reading sync.WaitGroup
	if conditional != nil {
		r.expire(&writing, newRenewer(r, conditional, r.random(renewerStream)))
	}
	for _, w := range r.writers {
		r.spawn(&writing, w.name, w.run)
	}
	for _, v := range r.readers {
		r.spawn(&reading, v.name, v.run)
	}
	writing.Wait()
	close(r.written)
	last := newReader(r, cold, Lanes+readerStreams*len(r.readers))
	r.spawn(&reading, last.name, last.run)
	r.spawn(&reading, auditTask, func() bool { return r.audit(lg) })
	reading.Wait()
	_ = lg.Close() // the audit has shown what it stored
}

// spawn runs a task, which reports whether it reached its end.
func (r *Run) spawn(group *sync.WaitGroup, name string, task func() bool) {
	r.record(func() { r.waiting[name] = errors.New("it met no error") })
	group.Go(func() {
		if task() {
			r.record(func() { delete(r.waiting, name) })
		}
	})
}

// Counts returns the counts so far.
func (r *Run) Counts() Counts {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.counts
}

// DeletedKeys returns, oldest first, the keys whose put and delete were both
// acknowledged and that are never written again. If the log has no record of one,
// its tombstone was purged.
func (r *Run) DeletedKeys() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.deleted)
}

// Finish ends the run, once the faults are over. Each writer goes on until a
// write is acknowledged. Every view and watch must then catch up within ctx, by
// itself, and so must a view that starts cold. Otherwise the error has the status
// of each late view, and the [Stacks]. Finish may be called again.
func (r *Run) Finish(ctx context.Context) (*History, error) {
	r.end()
	select {
	case <-r.done:
	case <-ctx.Done():
	}
	late := r.explainLate()
	r.stop()
	select {
	case <-r.done:
	case <-time.After(closePatience):
		return nil, errors.Join(append(late, fmt.Errorf("a call ignores its context, or a Close hangs:\n%s", Stacks()))...)
	}
	if len(r.waiting) > 0 {
		return &r.history, errors.Join(append(late, context.Cause(ctx))...)
	}
	return &r.history, nil
}

func (r *Run) record(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

// ok reports whether err is nil, and else keeps it to explain a late task.
func (r *Run) ok(task string, err error) bool {
	if err != nil && r.life.Err() == nil {
		r.record(func() {
			if r.waiting[task] != nil {
				r.waiting[task] = err
			}
		})
	}
	return err == nil
}

func (r *Run) random(stream int) *rand.Rand {
	return rand.New(rand.NewPCG(r.cfg.Seed, uint64(stream)))
}

// upTo returns a random time of at most so many paces.
func (r *Run) upTo(random *rand.Rand, paces int) time.Duration {
	return time.Duration(random.Int64N(int64(paces)*int64(r.cfg.Pace)) + 1)
}

// absence returns how long a view is kept from the log: mostly briefly, and at
// times for long enough that a broker purges tombstones.
func (r *Run) absence(random *rand.Rand) time.Duration {
	return r.upTo(random, []int{20, 150, 800}[random.IntN(3)])
}

// acknowledged returns each lane's last acknowledged write, and the position
// after them all.
func (r *Run) acknowledged() (writes [Lanes]int, position log.Position) {
	r.record(func() { position = r.renewed })
	for lane, w := range r.writers {
		if last := w.last.Load(); last != nil {
			writes[lane], position = last.write, position.Merge(last.position)
		}
	}
	return writes, position
}

func (r *Run) offsets(position log.Position) Offsets {
	offsets := make(Offsets, r.partitions)
	for partition := range offsets {
		offsets[partition] = position.Offset(partition)
	}
	return offsets
}

// sleep reports whether ctx outlasted the pause.
func sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-time.After(pause):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
