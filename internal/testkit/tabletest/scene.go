package tabletest

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

type rows = map[string]string

// leastMemory makes a load spill.
const leastMemory = 64 << 10

// scene is one log under a scenario. Its methods end the test on an error.
type scene struct {
	t       *testing.T
	ctx     context.Context
	backend Backend
	log     log.Log
}

func newScene(t *testing.T, b Backend, opts log.CreateOptions) *scene {
	t.Helper()
	if b.NoTombstoneGrace {
		opts.TombstoneRetention = 0
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	s := &scene{t: t, ctx: ctx, backend: b, log: b.Create(t, opts)()}
	t.Cleanup(func() { s.must("close the log", s.log.Close()) })
	return s
}

func (s *scene) must(what string, err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatalf("%s: %v", what, err)
	}
}

func (s *scene) await(what string, done <-chan struct{}) {
	s.t.Helper()
	select {
	case <-done:
	case <-s.ctx.Done():
		s.t.Fatalf("gave up waiting for %s", what)
	}
}

// write stores each text as a batch of partition 0, and returns the last
// record's ID. "a=1 b" sets a and deletes b.
func (s *scene) write(batches ...string) (last log.EventID) {
	s.t.Helper()
	for _, text := range batches {
		var records []log.Record
		for field := range strings.FieldsSeq(text) {
			records = append(records, record(field))
		}
		last = s.append(0, records...)
	}
	return last
}

func record(text string) log.Record {
	key, value, set := strings.Cut(text, "=")
	if !set {
		return log.Record{Key: []byte(key)}
	}
	return log.Record{Key: []byte(key), Value: []byte(value)}
}

func (s *scene) append(partition int, records ...log.Record) log.EventID {
	s.t.Helper()
	id, err := s.log.Append(s.ctx, partition, records, nil)
	s.must("append", err)
	return id
}

// start starts a view of lg, which is the scene's log or stands before it.
func (s *scene) start(lg log.Log, opts table.Options) *table.View[string] {
	s.t.Helper()
	view, err := table.Start(s.ctx, lg, table.String(), opts)
	s.must("start a view", err)
	s.t.Cleanup(func() { s.must("close a view", view.Close()) })
	return view
}

func (s *scene) open(lg log.Log, opts table.Options) *table.View[string] {
	s.t.Helper()
	view := s.start(lg, opts)
	s.must("open a view", view.Ready(s.ctx))
	return view
}

// save returns the options of a view that has read the log so far, and stopped.
func (s *scene) save() table.Options {
	s.t.Helper()
	opts := table.Options{Dir: s.t.TempDir()}
	s.must("close a view", s.open(s.log, opts).Close())
	return opts
}

// watch returns a mirror of the view, which has been told the rows.
func (s *scene) watch(view *table.View[string], want rows) *mirror {
	s.t.Helper()
	m := newMirror(s.ctx, view)
	s.t.Cleanup(m.stop)
	s.must("a new watch", m.reach(s.ctx, want))
	return m
}

// want checks the view as it is, with no wait.
func (s *scene) want(what string, view *table.View[string], want rows) {
	s.t.Helper()
	got := rows{}
	s.must("scan "+what, view.ForEach(s.ctx, func(key, value string) error {
		if !isFiller(key) {
			got[key] = value
		}
		return nil
	}))
	if !maps.Equal(got, want) {
		s.t.Errorf("%s holds %.40q, want %.40q", what, got, want)
	}
	for key, value := range want {
		if got, _, err := view.Get(key); err != nil || got != value {
			s.t.Errorf("in %s, Get(%.40q) = %.40q, %v, want %.40q", what, key, got, err, value)
		}
	}
}

func (s *scene) wantRefreshed(what string, view *table.View[string], want rows) {
	s.t.Helper()
	s.must("refresh "+what, view.Refresh(s.ctx))
	s.want(what, view, want)
}

func (s *scene) wantRebuilt(what string, view *table.View[string], want bool) {
	s.t.Helper()
	if n := view.Status().Rebuilds; n > 0 != want {
		s.t.Errorf("%s has rebuilt %d times", what, n)
	}
}

// compactAwayTombstones compacts until a reader from the start meets no
// tombstone of partition 0.
func (s *scene) compactAwayTombstones() {
	s.t.Helper()
	errNone, errSome := errors.New("no tombstone"), errors.New("a tombstone")
	for {
		s.backend.Compact(s.t, s.log)
		asked := time.Now()
		err := s.log.Read(s.ctx, log.Position{}, []int{0}, func(b *log.Batch) error {
			switch {
			case slices.ContainsFunc(b.Records, func(r log.Record) bool { return r.Value == nil }):
				return errSome
			case b.AsOf.After(asked):
				return errNone
			}
			return nil
		})
		if errors.Is(err, errNone) {
			return
		}
		if !errors.Is(err, errSome) && !errors.Is(err, log.ErrStale) {
			s.must("wait for the tombstones to go", err)
		}
		time.Sleep(200 * time.Millisecond)
	}
}

// purge leaves no tombstone of partition 0 for any reader.
func (s *scene) purge() {
	s.t.Helper()
	s.compactAwayTombstones()
	if s.backend.Trim != nil {
		s.backend.Trim(s.t, s.log)
	}
}

// missed returns what a resumed watch tells before it has caught up, in the
// form that write takes.
func (s *scene) missed(view *table.View[string], from log.Position) (string, error) {
	var told []string
	for change, err := range view.Watch(s.ctx, table.WatchOptions{From: from}) {
		if err != nil || change.Kind == table.CaughtUp {
			return strings.Join(told, " "), err
		}
		if !isFiller(change.Key) {
			told = append(told, describe(change))
		}
	}
	return "", errors.New("the watch ended with no error")
}

func describe(change table.Change[string]) string {
	if change.Kind == table.Delete {
		return change.Key
	}
	return change.Key + "=" + change.Value
}
