package promise

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/tabled/tabled/internal/engine/expiry"
	"github.com/tabled/tabled/table"
)

// role is how a view is treated.
type role string

const (
	steady    role = "steady"
	restarted role = "restarted"
	hindered  role = "hindered"
	cold      role = "cold" // it starts after the last write
	// With [Config.Seeding], these start from the cold view's snapshot, whole and damaged.
	seeded   role = "seeded"
	refusing role = "refusing"
)

// reader keeps one view, and reads it.
type reader struct {
	*Run
	role      role
	name      string
	choice    *rand.Rand
	brake     *brake
	clock     *clock
	listeners []*listener
	rebuilds  int     // of the open view, that are counted
	snapshot  []byte  // for the next session
	damaged   bool    // the last snapshot has a flipped bit
	seeding   seeding // what the last session did with it
}

const readerStreams = 5

// newReader uses readerStreams streams of random numbers, from the given one on.
func newReader(r *Run, role role, stream int) *reader {
	name := "the " + string(role) + " view"
	v := &reader{
		Run: r, role: role, name: name, choice: r.random(stream), clock: newClock(),
		brake:     &brake{Run: r, choice: r.random(stream + 1)},
		listeners: []*listener{{Run: r, name: name, choice: r.random(stream + 2), fitful: role == restarted}},
	}
	if role == steady {
		v.listeners = append(v.listeners, &listener{Run: r, name: name, choice: r.random(stream + 3), fitful: true})
	}
	if r.cfg.OpenConditional != nil {
		v.listeners = append(v.listeners, &listener{Run: r, name: name, choice: r.random(stream + 4), timed: true, fitful: role == hindered})
	}
	for _, l := range v.listeners {
		l.clock = v.clock
	}
	return v
}

func (v *reader) run() bool {
	for !v.session() {
		if !sleep(v.life, v.upTo(v.choice, 20)) {
			return false
		}
		if v.role == restarted {
			v.takeSnapshot()
			sleep(v.ending, v.absence(v.choice))
		}
	}
	return true
}

func (v *reader) dir() string { return filepath.Join(v.cfg.Dir, string(v.role)) }

// session opens the view and reads it. It reports whether the view lasted to the
// end of the run, and caught up.
func (v *reader) session() bool {
	lg, err := v.cfg.Open(v.life)
	if !v.ok(v.name, err) {
		return false
	}
	defer lg.Close()
	if v.role == hindered {
		lg = brakedLog{lg, v.brake}
	}
	first := Scan{Bound: ByOpening}
	first.AtLeast, _ = v.acknowledged()
	view, err := v.cfg.StartView(expiry.WithClock(v.life, v.clock.now), lg, table.Options{Dir: v.dir(), Seeds: v.seeds()})
	if !v.ok(v.name, err) {
		return false
	}
	defer view.Close()
	v.record(func() { v.views[v.name] = view })
	defer v.record(func() { delete(v.views, v.name) })
	v.rebuilds = 0
	defer v.countRebuilds(view)

	var listening sync.WaitGroup
	defer listening.Wait()
	ctx, cancel := context.WithCancel(v.life)
	defer cancel()
	for _, l := range v.listeners {
		listening.Go(func() { l.run(ctx, view) })
	}

	// A read that comes too early must fail, and not find keys absent.
	answered := v.scan(view, first)
	if !v.ok(v.name, view.Ready(v.life)) {
		return false
	}
	v.countSeed(view)
	if !answered {
		v.scan(view, first)
	}
	for until := time.Now().Add(v.upTo(v.choice, 150)); sleep(v.ending, v.upTo(v.choice, 16)); {
		v.read(view)
		v.scanTimed(view)
		v.countRebuilds(view)
		if v.role == restarted && time.Now().After(until) {
			v.record(func() { v.counts.Restarts++ })
			return false
		}
	}
	return v.catchUp(view) && (v.role != cold || !v.cfg.Seeding || v.seedOthers(view))
}

// read makes a plain read or a bound one.
func (v *reader) read(view View) {
	ctx, cancel := context.WithTimeout(v.life, 25*v.cfg.Pace)
	defer cancel()
	writes, position := v.acknowledged()
	bound := Scan{View: v.name, Bound: ByPosition, AtLeast: writes}
	switch v.choice.IntN(5) {
	case 0:
		if v.ok(v.name, view.Refresh(ctx)) {
			v.scan(view, bound)
		}
	case 1, 2:
		if bound.Err = view.WaitFor(ctx, position); bound.Err == nil {
			v.scan(view, bound)
		} else {
			v.record(func() { v.history.Scans = append(v.history.Scans, bound) })
		}
	default:
		v.scan(view, Scan{})
	}
}

// scan completes s and records it, if the view answers.
func (v *reader) scan(view View, s Scan) bool {
	keys := table.Range{Prefix: rowPrefix}
	if s.Last {
		keys = table.Range{}
	}
	return v.scanInto(&v.history.Scans, view, keys, s)
}

// scanTimed reads the timed keys, if there are any.
func (v *reader) scanTimed(view View) {
	if v.cfg.OpenConditional != nil {
		v.scanInto(&v.history.Timed.Scans, view, table.Range{Prefix: timedPrefix}, Scan{})
	}
}

func (v *reader) scanInto(scans *[]Scan, view View, keys table.Range, s Scan) bool {
	times := v.clock.begin()
	s.View, s.Before = v.name, v.offsets(view.Position())
	for row, err := range view.Scan(v.life, keys) {
		if !v.ok(v.name, err) {
			return false
		}
		s.Rows = append(s.Rows, Row{row.Key, writeOf(row.Key, row.Value), row.Version, max(row.Deadline.UnixMilli(), 0)})
	}
	s.After, s.Times = v.offsets(view.Position()), times()
	v.record(func() {
		*scans = append(*scans, s)
		v.counts.Reads++
	})
	return true
}

// catchUp waits for the last writes to reach the view, and then its watches.
func (v *reader) catchUp(view View) bool {
	<-v.written
	writes, position := v.acknowledged()
	for {
		ctx, cancel := context.WithTimeout(v.life, 5*time.Second)
		err := view.WaitFor(ctx, position)
		cancel()
		if err != nil {
			status := view.Status()
			err = fmt.Errorf("it is %s at %+v, and the last writes end at %v: %w", status.State, status.Partitions, v.offsets(position), err)
		}
		var verified table.Verification
		if err == nil {
			verified, err = view.Verify(v.life, table.VerifyOptions{})
		}
		if v.ok(v.name, err) && v.scan(view, Scan{Bound: ByPosition, AtLeast: writes, Last: true, Differences: verified.Differences}) {
			break
		}
		if !sleep(v.life, v.cfg.Pace) {
			return false
		}
	}
	v.scanTimed(view)
	v.ok(v.name, errors.New("its watch was not told of the last writes"))
	for slices.ContainsFunc(v.listeners, func(l *listener) bool { return !l.hasHeard(writes) }) {
		if !sleep(v.life, v.cfg.Pace) {
			return false
		}
	}
	return true
}

func (v *reader) countRebuilds(view View) {
	rebuilds := view.Status().Rebuilds
	v.record(func() { v.counts.Rebuilds += rebuilds - v.rebuilds })
	v.rebuilds = rebuilds
}
