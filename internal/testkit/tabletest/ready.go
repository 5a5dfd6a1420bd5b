package tabletest

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// glance is how long a wait that must not succeed is given.
const glance = 100 * time.Millisecond

func loadingIsNotAbsent(t *testing.T, b Backend) {
	s := newScene(t, b, log.CreateOptions{})
	s.write("first=1")
	warm := s.save()
	s.write("early=1", "late=1")
	for name, opts := range map[string]table.Options{"a cold view": {}, "a warm view": warm} {
		g := newGate(s.log)
		g.shutAfter = "early"
		view := s.start(g, opts)
		s.await(name, g.caught)
		for read, err := range tryReads(s.ctx, view, "late") {
			if !errors.Is(err, table.ErrNotReady) {
				t.Errorf("while %s loads, %s gives %v, want ErrNotReady", name, read, err)
			}
		}
		brief, cancel := context.WithTimeout(s.ctx, glance)
		if err := view.Ready(brief); !errors.Is(err, table.ErrNotReady) || view.Status().State != table.StateLoading {
			t.Errorf("while %s loads, Ready gives %v and its state is %s", name, err, view.Status().State)
		}
		cancel()
		g.open()
		s.must(name, view.Ready(s.ctx))
		s.want(name, view, rows{"first": "1", "early": "1", "late": "1"})
	}
}

// tryReads returns the error of each kind of read.
func tryReads(ctx context.Context, view *table.View[string], key string) map[string]error {
	errs := map[string]error{"ForEach": view.ForEach(ctx, func(string, string) error { return nil })}
	_, _, errs["Get"] = view.Get(key)
	_, _, errs["Row"] = view.Row(key)
	_, errs["GetMany"] = view.GetMany(key)
	_, errs["Contains"] = view.Contains(key)
	_, errs["Len"] = view.Len()
	_, errs["IsEmpty"] = view.IsEmpty()
	return errs
}

func refreshWaitsForTheApply(t *testing.T, b Backend) {
	s := newScene(t, b, log.CreateOptions{})
	s.write("k=1")
	g := newGate(s.log)
	view := s.open(g, table.Options{})
	g.shut.Store(true)
	written := s.write("k=2").Position()
	var refreshErr error
	refreshed := make(chan struct{})
	go func() {
		defer close(refreshed)
		refreshErr = view.Refresh(s.ctx)
	}()
	s.await("the stall", g.caught)

	brief, cancel := context.WithTimeout(s.ctx, glance)
	defer cancel()
	if err := view.WaitFor(brief, written); !errors.Is(err, table.ErrBehind) {
		t.Errorf("WaitFor a write that is not applied = %v, want ErrBehind", err)
	}
	select {
	case <-refreshed:
		t.Fatalf("Refresh returned %v before the write was applied", refreshErr)
	default:
	}
	s.want("the stalled view", view, rows{"k": "1"})

	g.open()
	s.await("Refresh", refreshed)
	s.must("Refresh", refreshErr)
	s.want("the refreshed view", view, rows{"k": "2"})
}

// nothingEndsALoad has partitions end in no record that a reader would get.
func nothingEndsALoad(t *testing.T, b Backend) {
	s := newScene(t, b, log.CreateOptions{Partitions: 4})
	live := s.open(s.log, table.Options{})
	check := func(when string, want rows) {
		t.Helper()
		cold := s.open(s.log, table.Options{})
		s.want("a cold view "+when, cold, want)
		s.wantRefreshed("a cold view "+when, cold, want)
		s.wantRefreshed("the live view "+when, live, want)
	}
	check("with no records", rows{})
	s.write("a=1", "a")
	check("with a tombstone last", rows{})
	s.write("b=1", "c=1", "c")
	b.Compact(t, s.log)
	check("after compaction", rows{"b": "1"})
}
