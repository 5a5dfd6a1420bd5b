package promise_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tabled/tabled/internal/logio/disk"
	"github.com/tabled/tabled/internal/testkit/disktest"
	"github.com/tabled/tabled/internal/testkit/promise"
	"github.com/tabled/tabled/internal/testkit/storetest"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/embedded"
	"github.com/tabled/tabled/table"
)

const (
	pace = 200 * time.Microsecond
	// patience bounds one wait. Only a test that fails waits so long.
	patience = 2 * time.Minute
)

// machine is an embedded log and its views, on disks that fail.
type machine struct {
	t      *testing.T
	seed   uint64
	random *rand.Rand
	cfg    embedded.Config
	fs     *disktest.FS
	log    atomic.Pointer[embedded.Log]
	disks  map[string]*viewDisk // by the base name of a view's directory
	run    *promise.Run
}

func newMachine(t *testing.T, seed uint64) *machine {
	random := rand.New(rand.NewPCG(seed, 1<<32))
	m := &machine{t: t, seed: seed, random: random, fs: disktest.New(), disks: map[string]*viewDisk{}}
	partitions := 1 + random.IntN(3)
	m.cfg = embedded.Config{
		Dir: "log", SegmentBytes: 1 << (10 + random.IntN(5)),
		IfMissing: log.CreateOptions{
			Partitions:         partitions,
			TombstoneRetention: []time.Duration{time.Nanosecond, 10 * pace, 50 * pace, 500 * pace}[random.IntN(4)],
		},
		CompactionMemoryBudget: []int{0, 8 << 10}[random.IntN(2)], ManualCompaction: random.IntN(2) == 0,
	}
	for i, name := range []string{"steady", "restarted", "hindered", "cold"} {
		m.disks[name] = &viewDisk{random: rand.New(rand.NewPCG(seed, 2<<32+uint64(i)))}
		m.disks[name].mount(storetest.New())
	}
	m.must(m.openLog())
	t.Cleanup(func() { _ = m.log.Load().Close() })
	return m
}

func (m *machine) must(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

func (m *machine) openLog() error {
	lg, err := embedded.Open(disk.With(m.t.Context(), m.fs), m.cfg)
	if err == nil {
		m.log.Store(lg)
	}
	return err
}

func (m *machine) config() promise.Config {
	return promise.Config{
		Seed: m.seed, Dir: "/views", Pace: pace,
		Open:            func(context.Context) (log.Log, error) { return client{m}, nil },
		OpenConditional: func(context.Context) (log.Log, error) { return client{m}, nil },
		StartView: func(ctx context.Context, lg log.Log, opts table.Options) (promise.View, error) {
			opts.MemoryBudget = []int{64 << 10, 1 << 20}[m.seed%2]
			return table.Start(m.disks[filepath.Base(opts.Dir)].boot(opts.Dir).With(ctx), lg, table.String(), opts)
		},
	}
}

func (m *machine) start(cfg promise.Config) {
	var err error
	m.run, err = promise.Start(m.t.Context(), cfg)
	m.must(err)
	m.t.Cleanup(func() { _, _ = m.run.Finish(m.t.Context()) }) // for a test that failed early
}

func (m *machine) finish() *promise.History {
	m.t.Helper()
	ctx, cancel := context.WithTimeout(m.t.Context(), time.Minute)
	defer cancel()
	history, err := m.run.Finish(ctx)
	m.must(err)
	return history
}

func (m *machine) await(what string, holds func() bool) {
	m.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(pace) {
		if time.Now().After(deadline) {
			m.t.Fatalf("never: %s; the counts are %+v", what, m.run.Counts())
		}
	}
}

func (m *machine) awaitWrites(n int) {
	m.t.Helper()
	goal := m.run.Counts().Acknowledged + n
	m.await("writes are acknowledged", func() bool { return m.run.Counts().Acknowledged >= goal })
}

// client outlives the log's restarts, as a broker's client does.
type client struct{ m *machine }

// outage makes a closed log look like one that is down.
func outage(err error) error {
	if errors.Is(err, log.ErrClosed) && !errors.Is(err, log.ErrUnknownOutcome) {
		return fmt.Errorf("%w: it is restarting", log.ErrUnavailable)
	}
	return err
}

func (c client) Info(ctx context.Context) (log.Info, error) {
	info, err := c.m.log.Load().Info(ctx)
	return info, outage(err)
}

func (c client) End(ctx context.Context) (log.Position, error) {
	end, err := c.m.log.Load().End(ctx)
	return end, outage(err)
}

func (c client) Read(ctx context.Context, from log.Position, partitions []int, fn func(*log.Batch) error) error {
	return outage(c.m.log.Load().Read(ctx, from, partitions, fn))
}

func (c client) Append(ctx context.Context, partition int, records []log.Record, check log.Check) (log.EventID, error) {
	id, err := c.m.log.Load().Append(ctx, partition, records, check)
	return id, outage(err)
}

func (c client) Route(key string, partitions int) int { return c.m.log.Load().Route(key, partitions) }
func (client) Close() error                           { return nil }

// viewDisk is one view's disk, and the faults that are in store for it.
type viewDisk struct {
	mu     sync.Mutex
	random *rand.Rand
	disk   *storetest.Disk

	fault      error
	skip, left int  // operations before the fault, and in it
	writesOnly bool // as on a full disk
	failed     int

	cutIn      int             // writes before the power goes, or 0
	image      *storetest.Disk // what it left
	flip       bool            // a bit of the image flips too
	cuts, rots int
}

func (d *viewDisk) locked(fn func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	fn()
}

func (d *viewDisk) mount(disk *storetest.Disk) {
	d.disk = disk
	disk.Before(func(write bool) (err error) {
		d.locked(func() {
			if write && d.cutIn > 0 {
				if d.cutIn--; d.cutIn == 0 {
					d.image = disk.Crash(d.random)
				}
			}
			switch {
			case d.left == 0 || d.writesOnly && !write:
			case d.skip > 0:
				d.skip--
			default:
				d.left, d.failed, err = d.left-1, d.failed+1, d.fault
			}
		})
		return err
	})
}

// boot returns the disk for a start of the view. After a power cut, that is as
// the cut left it, and all that the last view did since is lost.
func (d *viewDisk) boot(dir string) *storetest.Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.image == nil {
		return d.disk
	}
	if files := d.image.Files(dir); d.flip && len(files) > 0 {
		// A flip in CURRENT may claim a newer format, which is refused for good.
		if path := files[d.random.IntN(len(files))]; !strings.HasSuffix(path, "CURRENT") && d.image.FlipBit(path, d.random) == nil {
			d.rots++
		}
	}
	d.mount(d.image)
	d.image, d.flip, d.cuts = nil, false, d.cuts+1
	return d.disk
}
