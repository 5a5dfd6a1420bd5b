package promise_test

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/tabled/tabled/internal/testkit/disktest"
	"github.com/tabled/tabled/internal/testkit/effort"
	"github.com/tabled/tabled/internal/testkit/promise"
	"github.com/tabled/tabled/log"
)

const faultsPerSchedule = 6

var faults = []struct {
	name string
	do   func(*machine)
}{
	{"log: power cut", func(m *machine) { m.crashLog(func() { m.fs.Crash(m.random) }) }},
	{"log: power cut that keeps nothing unsynced", func(m *machine) { m.crashLog(func() { m.fs.Crash(nil) }) }},
	{"log: kill", func(m *machine) { m.crashLog(m.fs.Kill) }},
	{"log: I/O errors", func(m *machine) { m.failLog(1 + m.random.IntN(12)); m.fs.Fail(0, 0) }},
	{"log: full disk", (*machine).fillLog},
	{"log: compaction", (*machine).compact},
	{"view: I/O errors", func(m *machine) { m.failView(syscall.EIO, 1+m.random.IntN(5)) }},
	{"view: full disk", func(m *machine) { m.failView(syscall.ENOSPC, disktest.Forever) }},
	{"view: power cut", func(m *machine) { m.cutView(false) }},
	{"view: power cut and a flipped bit", func(m *machine) { m.cutView(true) }},
}

// failLog fails count operations of the log's disk, from a random one on. A
// compaction may be under way.
func (m *machine) failLog(count int) {
	var compacting sync.WaitGroup
	defer compacting.Wait()
	skip := m.random.IntN(80)
	m.fs.Fail(skip, count)
	reached := m.fs.Ops() + skip + min(count, 12)
	if m.random.IntN(2) == 0 {
		compacting.Go(func() { _ = m.log.Load().Compact(m.t.Context()) }) // it may meet the fault
	}
	m.await("the log's disk fails", func() bool { return m.fs.Ops() >= reached })
}

// crashLog stops the log at a random operation, and at times in its recovery too.
func (m *machine) crashLog(crash func()) {
	m.failLog(disktest.Forever)
	_ = m.log.Load().Close() // nothing of it reaches the disk
	crash()
	if m.random.IntN(3) == 0 {
		m.fs.Fail(m.random.IntN(40), disktest.Forever)
		if err := m.openLog(); err == nil {
			m.fs.Fail(0, disktest.Forever)
			_ = m.log.Load().Close()
		} else if !errors.Is(err, disktest.ErrInjected) {
			m.t.Fatal(err)
		}
		crash()
	}
	m.must(m.openLog())
}

func (m *machine) fillLog() {
	failed := m.run.Counts().Failed + 2*promise.Lanes
	m.fs.SetFull(true)
	defer m.fs.SetFull(false)
	if err := m.log.Load().Compact(m.t.Context()); !errors.Is(err, syscall.ENOSPC) {
		m.must(err)
	}
	m.await("writes fail on a full disk", func() bool { return m.run.Counts().Failed >= failed })
}

func (m *machine) compact() { m.must(m.log.Load().Compact(m.t.Context())) }

// failView fails the disks of all views. A view touches its disk mostly to start,
// load and stop, so this compacts until one has met the fault.
func (m *machine) failView(fault error, count int) {
	each := func(fn func(*viewDisk)) {
		for _, d := range m.disks {
			d.locked(func() { fn(d) })
		}
	}
	skip := m.random.IntN(30)
	each(func(d *viewDisk) {
		d.fault, d.skip, d.left, d.failed, d.writesOnly = fault, skip, count, 0, errors.Is(fault, syscall.ENOSPC)
	})
	defer each(func(d *viewDisk) { d.left = 0 })
	m.await("a view's disk fails", func() (failed bool) {
		m.awaitWrites(25)
		each(func(d *viewDisk) { failed = failed || d.failed > 0 })
		if !failed {
			m.compact()
		}
		return failed
	})
}

// cutView cuts the restarted view's power at one of its next writes.
func (m *machine) cutView(flip bool) {
	d, cuts := m.disks["restarted"], 0
	d.locked(func() { d.cutIn, d.flip, cuts = 1+m.random.IntN(40), flip, d.cuts })
	m.await("the view starts after a power cut", func() (started bool) {
		d.locked(func() { started = d.cuts > cuts })
		return started
	})
}

// purged reports whether the log has no record of some key that was deleted.
func (m *machine) purged() bool {
	m.compact()
	deleted := m.run.DeletedKeys()
	if len(deleted) == 0 {
		return false
	}
	lg, errEnd := m.log.Load(), errors.New("the end")
	end, err := lg.End(m.t.Context())
	m.must(err)
	found := false
	partition := lg.Route(deleted[0], m.cfg.IfMissing.Partitions)
	err = lg.Read(m.t.Context(), log.Position{}, []int{partition}, func(b *log.Batch) error {
		found = found || slices.ContainsFunc(b.Records, func(r log.Record) bool { return string(r.Key) == deleted[0] })
		if found || b.Next.Compare(end.Offset(partition)) >= 0 {
			return errEnd
		}
		return nil
	})
	return errors.Is(err, errEnd) && !found
}

// tally sums what the schedules did.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) add(counts map[string]int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for name, n := range counts {
		t.counts[name] += n
	}
}

func runSchedule(t *testing.T, seed uint64, total *tally) {
	m := newMachine(t, seed)
	m.start(m.config())
	for i := range faultsPerSchedule {
		m.awaitWrites(1 + m.random.IntN(30))
		fault := faults[m.random.IntN(len(faults))]
		if i == faultsPerSchedule/2 {
			fault = faults[seed%uint64(len(faults))] // so that a few seeds cover every kind
		}
		t.Log(fault.name)
		fault.do(m)
		total.add(map[string]int{fault.name: 1})
		if m.random.IntN(3) == 0 {
			m.compact()
		}
	}
	m.await("a tombstone is purged", func() bool { m.awaitWrites(10); return m.purged() })
	m.await("a listener sees a row expire", func() bool { return m.run.Counts().Expired > 0 })
	m.must(promise.Check(m.finish()))
	m.must(m.log.Load().Close())
	if n := m.fs.OpenFiles(); n != 0 {
		t.Errorf("%d files outlive Close", n)
	}
	c := m.run.Counts()
	total.add(map[string]int{
		"schedules": 1, "writes acknowledged": c.Acknowledged, "writes unknown": c.Unknown, "writes failed": c.Failed,
		"reads": c.Reads, "restarts": c.Restarts, "pauses": c.Pauses, "rebuilds": c.Rebuilds,
		"changes": c.Changes, "resumes": c.Resumes, "sweeps": c.Swept, "clock jumps": c.Jumps, "bits flipped": m.disks["restarted"].rots,
	})
}

func TestThePromisesHoldUnderFaults(t *testing.T) {
	effort.Slow(t)
	schedules := uint64(2 * len(faults))
	if effort.Soak() {
		schedules = 1000
	}
	total := &tally{counts: map[string]int{}}
	t.Cleanup(func() {
		t.Log(total.counts)
		if total.counts["schedules"] < int(schedules) {
			return // some failed, or were not chosen
		}
		for _, name := range []string{"writes unknown", "writes failed", "reads", "restarts", "pauses", "rebuilds", "changes", "resumes", "sweeps", "clock jumps"} {
			if total.counts[name] == 0 {
				t.Errorf("there were no %s, so the schedules prove too little", name)
			}
		}
	})
	for seed := range schedules {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			runSchedule(t, seed, total)
		})
	}
}

func TestARunSeedsAViewAndRefusesADamagedSnapshot(t *testing.T) {
	t.Parallel()
	m := newMachine(t, 1)
	cfg := m.config()
	cfg.Dir, cfg.StartView, cfg.Seeding = t.TempDir(), nil, true
	m.start(cfg)
	m.awaitWrites(200)
	m.must(promise.Check(m.finish()))
	if c := m.run.Counts(); c.Seeded == 0 || c.Refused == 0 {
		t.Errorf("the counts are %+v", c)
	}
}
