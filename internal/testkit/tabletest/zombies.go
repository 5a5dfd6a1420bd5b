package tabletest

import (
	"errors"
	"maps"
	"os"
	"testing"
	"time"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// briefRetention lets the next compactions purge a tombstone.
const briefRetention = 100 * time.Millisecond

// absentee is a view that is held up while the log moves on.
type absentee struct {
	name  string
	gate  *gate
	view  *table.View[string]
	watch *mirror // nil in a first load
}

var waysToWait = map[string]bool{"paused": false, "disconnected": true}

// holdLiveViews returns ready views of the rows, which will read no further.
func (s *scene) holdLiveViews(have rows) (held []absentee) {
	s.t.Helper()
	for way, disconnects := range waysToWait {
		g := newGate(s.log)
		g.disconnects = disconnects
		view := s.open(g, table.Options{Dir: s.t.TempDir()})
		held = append(held, absentee{"the " + way + " view", g, view, s.watch(view, have)})
		g.shut.Store(true)
	}
	return held
}

// holdFirstLoads returns views whose first load reads no further than key.
func (s *scene) holdFirstLoads(key string) (held []absentee) {
	s.t.Helper()
	for way, disconnects := range waysToWait {
		g := newGate(s.log)
		g.disconnects, g.shutAfter = disconnects, key
		held = append(held, absentee{"the " + way + " first load", g, s.start(g, table.Options{}), nil})
	}
	return held
}

// purgeOvertakes has views of {a, b} miss the batches in every way that they
// can, while the tombstones among them are purged.
func purgeOvertakes(want rows, batches ...string) func(*testing.T, Backend) {
	return func(t *testing.T, b Backend) {
		s := newScene(t, b, log.CreateOptions{TombstoneRetention: briefRetention})
		s.write("a=1 b=1")
		stopped, backup := s.save(), t.TempDir()
		s.must("copy the view", os.CopyFS(backup, os.DirFS(stopped.Dir)))
		held := s.holdLiveViews(rows{"a": "1", "b": "1"})
		s.write(batches...)
		held = append(held, s.holdFirstLoads("b")...)
		for _, a := range held {
			s.await(a.name, a.gate.caught)
		}
		s.purge()

		restarted := s.open(s.log, stopped)
		s.want("the restarted view", restarted, want)
		s.wantRebuilt("the restarted view", restarted, true)
		s.must("close the restarted view", restarted.Close())

		s.must("remove the view", os.RemoveAll(stopped.Dir))
		s.must("restore the view", os.CopyFS(stopped.Dir, os.DirFS(backup)))
		s.want("the view from an old backup", s.open(s.log, stopped), want)
		s.want("a cold view", s.open(s.log, table.Options{}), want)

		for _, a := range held {
			a.gate.open()
			if a.watch == nil {
				s.must(a.name, a.view.Ready(s.ctx))
			} else {
				s.must("the watch of "+a.name, a.watch.reach(s.ctx, want))
				s.must("refresh "+a.name, a.view.Refresh(s.ctx))
			}
			s.want(a.name, a.view, want)
			// One that stayed connected may have fetched the tombstone in time.
			if a.gate.disconnects {
				s.wantRebuilt(a.name, a.view, true)
			}
		}

		later := maps.Clone(want)
		later["x"] = "1"
		s.write("x=1")
		for _, a := range held {
			if s.wantRefreshed(a.name, a.view, later); a.watch != nil {
				s.must("the watch of "+a.name, a.watch.reach(s.ctx, later))
			}
		}
	}
}

func stateOfAnotherLog(t *testing.T, b Backend) {
	first := newScene(t, b, log.CreateOptions{})
	first.write("old=1", "old=2")
	foreign := first.open(first.log, table.Options{}).Position()

	// The stored offset lies past the end of the other log, and then inside it.
	s, want := newScene(t, b, log.CreateOptions{}), rows{}
	for _, keys := range [][]string{nil, {"a", "b", "c"}} {
		for _, key := range keys {
			want[key] = "1"
			s.write(key + "=1")
		}
		view := s.open(s.log, first.save())
		s.want("a view in another log's directory", view, want)
		if err := view.WaitFor(s.ctx, foreign); !errors.Is(err, log.ErrStale) {
			t.Errorf("WaitFor another log's position = %v, want ErrStale", err)
		}
		if told, err := s.missed(view, foreign); told != "" || !errors.Is(err, log.ErrStale) {
			t.Errorf("a watch from another log's position gave %q and %v, want only ErrStale", told, err)
		}
	}
}

func viewKeepsUp(t *testing.T, b Backend) {
	// A busy machine can hold a reader up, so this one has some time to spare.
	s := newScene(t, b, log.CreateOptions{TombstoneRetention: 4 * time.Second})
	s.write("a=1 b=1")
	opts := table.Options{Dir: t.TempDir()}
	view := s.open(s.log, opts)
	watch := s.watch(view, rows{"a": "1", "b": "1"})
	s.must("wait", view.WaitFor(s.ctx, s.write("a=2", "b").Position()))
	s.compactAwayTombstones()

	want := rows{"a": "2", "c": "1"}
	s.write("c=1")
	s.wantRefreshed("the view", view, want)
	s.must("the watch", watch.reach(s.ctx, want))
	s.wantRebuilt("the view", view, false)

	s.must("close the view", view.Close())
	view = s.open(s.log, opts)
	s.want("the restarted view", view, want)
	s.wantRebuilt("the restarted view", view, false)
}

// briefAbsence has compaction overtake views, while the log still has the delete.
func briefAbsence(t *testing.T, b Backend) {
	s := newScene(t, b, log.CreateOptions{})
	s.write("a=1 b=1")
	stopped, held := s.save(), s.holdLiveViews(rows{"a": "1", "b": "1"})
	s.write("b=2", "b=3", "a")
	for _, a := range held {
		s.await(a.name, a.gate.caught)
	}
	b.Compact(t, s.log)

	want := rows{"b": "3"}
	restarted := s.open(s.log, stopped)
	s.want("the restarted view", restarted, want)
	s.wantRebuilt("the restarted view", restarted, false)
	for _, a := range held {
		a.gate.open()
		s.wantRefreshed(a.name, a.view, want)
		s.must("the watch of "+a.name, a.watch.reach(s.ctx, want))
		s.wantRebuilt(a.name, a.view, false)
	}
}
