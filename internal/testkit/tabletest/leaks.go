package tabletest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tabled/tabled/internal/testkit/effort"
	"github.com/tabled/tabled/internal/testkit/logtest"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// Leaks closes a busy view and its log, in either order and at many moments of
// the view's life. Every call must end, no goroutine, file or connection may be
// left, and the view's directory must still give the right table.
//
// It looks at the whole process, so no other test may run beside it. Files are
// checked where the system lists them in /proc.
func Leaks(t *testing.T, h logtest.Harness) {
	openLog := h.Create(t, log.CreateOptions{Partitions: 2})
	data := table.Patch[string]{Set: rows{}}
	for i := range 2000 {
		data.Set[fmt.Sprint("key", i)] = strings.Repeat("v", 100)
	}
	lg := openLog()
	_, err := table.NewWriter(lg, table.String(), table.WriterOptions{}).Patch(t.Context(), data)
	if err = errors.Join(err, lg.Close()); err != nil {
		t.Fatal(err)
	}

	for name, reach := range momentsToClose() {
		for order, logFirst := range map[string]bool{"view first": false, "log first": true} {
			t.Run(name+"/"+order, func(t *testing.T) {
				// The collector would close a forgotten file.
				defer debug.SetGCPercent(debug.SetGCPercent(-1))
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				opts := table.Options{Dir: t.TempDir(), MemoryBudget: leastMemory, OnProgress: func(table.Status) {}}
				goroutines, files := goleak.IgnoreCurrent(), openFiles()

				s := &scene{t: t, ctx: ctx, log: openLog()}
				defer s.log.Close()
				s.closeWhileBusy(reach(s, opts), logFirst)
				s.must("after Close", awaitNoLeaks(goroutines, files))

				s.log = openLog()
				defer s.log.Close()
				view := s.open(s.log, table.Options{Dir: opts.Dir})
				s.want("the reopened view", view, data.Set)
				s.must("close the reopened view", view.Close())
			})
		}
	}

	t.Run("inside a scan and a watch", func(t *testing.T) {
		defer debug.SetGCPercent(debug.SetGCPercent(-1))
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		goroutines, files := goleak.IgnoreCurrent(), openFiles()
		s := &scene{t: t, ctx: ctx, log: openLog()}
		defer s.log.Close()
		view := s.open(s.log, table.Options{Dir: t.TempDir()})
		for _, err := range view.Watch(ctx, table.WatchOptions{}) {
			s.must("watch", err)
			for _, err := range view.Scan(ctx, table.Range{}) {
				s.must("scan and close", errors.Join(err, view.Close(), s.log.Close()))
				s.must("while both loops still run", awaitNoLeaks(goroutines, files))
				return
			}
		}
		t.Error("the view has no rows")
	})
}

// momentsToClose returns functions that start a view and bring it to some moment.
func momentsToClose() map[string]func(*scene, table.Options) *table.View[string] {
	midLoad := func(s *scene, opts table.Options) *table.View[string] {
		// The load stops with enough to have spilled, and the filler still to come.
		g := newGate(s.log)
		g.shutAfter = "key0"
		s.append(s.log.Route(g.shutAfter, 2), record(logtest.FillerPrefix+"=1"))
		view := s.start(g, opts)
		s.await("the load", g.caught)
		return view
	}
	moments := map[string]func(*scene, table.Options) *table.View[string]{
		"in the first load": midLoad,
		"in a rebuild": func(s *scene, opts table.Options) *table.View[string] {
			s.must("close a view", s.open(s.log, table.Options{Dir: opts.Dir, Version: "old"}).Close())
			return midLoad(s, opts)
		},
		"while tailing": func(s *scene, opts table.Options) *table.View[string] {
			view := s.open(s.log, opts)
			s.must("wait", view.WaitFor(s.ctx, s.write(logtest.FillerPrefix+"=1").Position()))
			return view
		},
	}
	// These fall wherever the machine's speed puts them.
	millis := []int{0, 1, 3, 5, 10, 20, 40, 80}
	if effort.Soak() {
		for n := range 60 {
			millis = append(millis, n)
		}
	}
	for _, n := range millis {
		delay := time.Duration(n) * time.Millisecond
		moments[fmt.Sprint("after ", delay)] = func(s *scene, opts table.Options) *table.View[string] {
			view := s.start(s.log, opts)
			time.Sleep(delay)
			return view
		}
	}
	return moments
}

// closeWhileBusy closes the view and the log under calls of every kind.
func (s *scene) closeWhileBusy(view *table.View[string], logFirst bool) {
	s.t.Helper()
	writer := table.NewWriter(s.log, table.String(), table.WriterOptions{})
	var started, calls sync.WaitGroup
	for name, call := range map[string]func() error{
		"Put":     func() error { _, err := writer.Put(s.ctx, logtest.FillerPrefix, "1"); return err },
		"Refresh": func() error { return view.Refresh(s.ctx) },
		"ForEach": func() error { return view.ForEach(s.ctx, func(string, string) error { return nil }) },
		"Listen": func() error {
			listener, err := view.Listen(s.ctx, table.WatchOptions{}, func(table.Change[string], error) {})
			if err != nil {
				return err
			}
			<-listener.Done()
			return listener.Err()
		},
	} {
		started.Add(1)
		calls.Go(func() {
			started.Done()
			err := call()
			for ; err == nil || errors.Is(err, table.ErrNotReady); err = call() {
				time.Sleep(time.Millisecond)
			}
			if !errors.Is(err, log.ErrClosed) {
				s.t.Errorf("%s ended with %v, want ErrClosed", name, err)
			}
		})
	}
	started.Wait()
	if logFirst {
		// The log waits for a reader's callback, which may be held at a gate until
		// the view closes.
		closing := make(chan error, 1)
		go func() { closing <- s.log.Close() }()
		time.Sleep(time.Millisecond)
		s.must("close", errors.Join(view.Close(), <-closing))
	} else {
		s.must("close", errors.Join(view.Close(), s.log.Close()))
	}
	calls.Wait()
}

// awaitNoLeaks gives goroutines that have been told to end the time to do so.
func awaitNoLeaks(goroutines goleak.Option, before []string) error {
	for deadline := time.Now().Add(15 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		err := goleak.Find(goroutines)
		if left := slices.DeleteFunc(openFiles(), func(file string) bool { return slices.Contains(before, file) }); len(left) > 0 {
			err = errors.Join(err, fmt.Errorf("these are still open: %q", left))
		}
		if err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

// openFiles names the files and sockets that this process has open.
func openFiles() (files []string) {
	links, _ := filepath.Glob("/proc/self/fd/*")
	for _, link := range links {
		if target, err := os.Readlink(link); err == nil && !strings.HasPrefix(target, "anon_inode:") {
			files = append(files, target)
		}
	}
	return files
}
