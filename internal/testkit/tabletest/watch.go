package tabletest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

func onlyLaterDeletesAreTold(t *testing.T, b Backend) {
	s := newScene(t, b, log.CreateOptions{})
	s.write("a=1 b=1 before-the-load=1 before-the-watch=1", "before-the-load")
	view := s.open(s.log, table.Options{})
	s.must("wait", view.WaitFor(s.ctx, s.write("before-the-watch").Position()))
	var told []string
	for change, err := range view.Watch(s.ctx, table.WatchOptions{}) {
		s.must("watch", err)
		told = append(told, fmt.Sprint(change.Kind, ":", change.Key, ":", change.Old))
		if change.Kind == table.CaughtUp {
			s.write("never-set", "a", "last=1")
		} else if change.Key == "last" {
			break
		}
	}
	if want := []string{"existing:a:", "existing:b:", "caught-up::", "delete:a:1", "put:last:"}; !slices.Equal(told, want) {
		t.Errorf("the watch told %q, want %q", told, want)
	}
}

func noGapAndNoRepeat(t *testing.T, b Backend) {
	const writes = 100
	s := newScene(t, b, log.CreateOptions{})
	s.write("n=0")
	view := s.open(s.log, table.Options{})
	var watches sync.WaitGroup
	defer watches.Wait()
	for i := range writes {
		if i%10 == 0 {
			watches.Go(func() {
				last := -1
				for change, err := range view.Watch(s.ctx, table.WatchOptions{}) {
					if change.Kind == table.CaughtUp {
						continue
					}
					n, _ := strconv.Atoi(change.Value)
					if err != nil || last >= 0 && n != last+1 {
						t.Errorf("after %d the watch gave %q, %v", last, change.Value, err)
						return
					}
					if last = n; n == writes {
						return
					}
				}
			})
		}
		s.write(fmt.Sprint("n=", i+1))
	}
}

// resumeAroundADelete resumes a watch from each side of a delete, once the log
// is compacted.
func resumeAroundADelete(purged bool) func(*testing.T, Backend) {
	return func(t *testing.T, b Backend) {
		var opts log.CreateOptions
		if purged {
			opts.TombstoneRetention = briefRetention
		}
		s := newScene(t, b, opts)
		live := s.open(s.log, table.Options{})
		writes := []string{"gone=1", "a=1", "gone", "b=1"}
		var checkpointed, bare []log.Position
		for change, err := range live.Watch(s.ctx, table.WatchOptions{}) {
			s.must("watch", err)
			if change.Kind != table.CaughtUp {
				checkpointed = append(checkpointed, change.Position)
			}
			if len(bare) == len(writes) {
				break
			}
			bare = append(bare, s.write(writes[len(bare)]).Position())
		}
		if purged {
			s.purge()
		} else {
			b.Compact(t, s.log)
		}

		for name, view := range map[string]*table.View[string]{"the live view": live, "a cold view": s.open(s.log, table.Options{})} {
			for i, write := range writes {
				want := strings.Join(writes[i+1:], " ")
				for _, from := range []log.Position{checkpointed[i], bare[i]} {
					told, err := s.missed(view, from)
					// Without a checkpoint, a log may be unable to prove that nothing is missing.
					mayFail := purged || from.Checkpoint(0) == ""
					if refused := mayFail && told == "" && errors.Is(err, log.ErrStale); !refused && (told != want || err != nil) {
						t.Errorf("on %s, a watch from %v, after %q, told %q and %v, want %q", name, from, write, told, err, want)
					}
				}
			}
		}
	}
}

func badListeners(t *testing.T, b Backend) {
	const writes = 30
	s := newScene(t, b, log.CreateOptions{})
	s.write("first=1")
	view := s.open(s.log, table.Options{Dir: t.TempDir()})
	want := rows{"first": "1"}
	healthy := s.watch(view, want)
	listen := func(opts table.WatchOptions, onPut func(table.Change[string])) *table.Listener {
		listener, err := view.Listen(s.ctx, opts, func(change table.Change[string], _ error) {
			if change.Kind == table.Put {
				onPut(change)
			}
		})
		s.must("Listen", err)
		return listener
	}

	panicking := listen(table.WatchOptions{}, func(table.Change[string]) { panic("a listener's bug") })
	slowTold, slowDone := maps.Clone(want), make(chan struct{})
	listen(table.WatchOptions{}, func(change table.Change[string]) {
		time.Sleep(10 * time.Millisecond)
		if slowTold[change.Key] = change.Value; len(slowTold) == 1+writes {
			close(slowDone)
		}
	})
	blockedTold, unblock := maps.Clone(want), make(chan struct{})
	remember := func(change table.Change[string]) {
		select {
		case <-unblock:
			blockedTold[change.Key] = change.Value
		case <-s.ctx.Done():
		}
	}
	blocked := listen(table.WatchOptions{BufferBytes: 1000}, remember)
	listen(table.WatchOptions{}, func(table.Change[string]) { <-s.ctx.Done() }) // stuck through Close

	for i := range writes {
		want[fmt.Sprint("k", i)] = "1"
		s.write(fmt.Sprint("k", i, "=1"))
		s.must("the healthy watch", healthy.reach(s.ctx, want))
	}
	s.wantRefreshed("the view", view, want)
	if s.await("the panicking listener", panicking.Done()); panicking.Err() == nil {
		t.Error("the panic was not reported")
	}
	if s.await("the slow listener", slowDone); !maps.Equal(slowTold, want) {
		t.Errorf("the slow listener was told %q, want %q", slowTold, want)
	}

	close(unblock)
	s.await("the blocked listener", blocked.Done())
	lag, ok := errors.AsType[*table.LagError](blocked.Err())
	if !ok {
		t.Fatalf("the listener that outgrew its buffer ended with %v", blocked.Err())
	}
	if listen(table.WatchOptions{From: lag.Resume}, remember).Stop(); !maps.Equal(blockedTold, want) {
		t.Errorf("once resumed, the blocked listener was told %q, want %q", blockedTold, want)
	}
	s.must("close the view", view.Close())
	s.must("Close with a stuck listener", s.ctx.Err())
}
