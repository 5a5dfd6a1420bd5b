package table_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/tabled/tabled/internal/engine/snapshot"
	"github.com/tabled/tabled/internal/engine/store"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/memory"
	"github.com/tabled/tabled/table"
)

// pausing calls pause before each read or write of its buffer.
type pausing struct {
	buffer *bytes.Buffer
	pause  func()
}

func (p pausing) Write(data []byte) (int, error) { p.pause(); return p.buffer.Write(data) }

// Read gives a little at a time, so that the manifest does not bring the data with it.
func (p pausing) Read(data []byte) (int, error) {
	p.pause()
	return p.buffer.Read(data[:min(len(data), 64)])
}

func generationsIn(fsys vfs.FS, dir string) (n int) {
	for _, name := range must(fsys.List(dir)) {
		if strings.HasPrefix(name, "generation") {
			n++
		}
	}
	return n
}

func TestAViewIsClosedInTheMidstOfACheckpoint(t *testing.T) {
	lg, want, fsys := newLog(t, 2), numberedRows(100), vfs.NewMem()
	patch(t, lg, want)
	var atLink atomic.Pointer[func()]
	ctx := store.WithFS(patient(t), errorfs.Wrap(fsys, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if fn := atLink.Load(); op.Kind == errorfs.OpLink && fn != nil && atLink.CompareAndSwap(fn, nil) {
			(*fn)()
		}
		return nil
	})))
	v := must(table.Open(ctx, lg, table.String(), table.Options{Dir: "/v"}))
	listener := must(v.Listen(ctx, table.WatchOptions{}, func(table.Change[string], error) {}))
	var closing sync.WaitGroup
	var closeErr error
	atLink.Store(new(func() {
		closing.Go(func() { closeErr = v.Close() })
		<-listener.Done()
	}))
	err := v.WriteSnapshot(ctx, pausing{new(bytes.Buffer), closing.Wait})
	if closing.Wait(); atLink.Load() != nil || !errors.Is(err, log.ErrClosed) || closeErr != nil {
		t.Errorf("WriteSnapshot = %v, and Close = %v", err, errors.Join(closeErr, v.Close()))
	}
	if n := generationsIn(fsys, "/v"); n != 1 {
		t.Errorf("the directory has %d generations, want the view's alone", n)
	}
	v = must(table.Open(ctx, lg, table.String(), table.Options{Dir: "/v"}))
	defer v.Close()
	if expect(t, v, want); v.Status().Records != 0 {
		t.Errorf("the view was lost: %+v", v.Status())
	}
}

func TestASnapshotOfANewerViewIsRefused(t *testing.T) {
	ctx, lg, dir, want := patient(t), newLog(t, 1), t.TempDir(), numberedRows(20)
	patch(t, lg, want)
	check(t, open(t, lg, table.Options{Dir: dir}).Close())
	files := must(store.Open(ctx, store.Options{Dir: dir, CacheBytes: 1 << 20}))
	defer files.Close()
	g := must(files.Current())
	state := *g.State()
	state.Format, state.Seq = 99, state.Seq+1
	check(t, g.Begin().Commit(&state))
	held := must(g.Snapshot())
	defer held.Close()
	to := table.SnapshotDir(t.TempDir())
	info := must(table.SaveSnapshot(ctx, open(t, lg, table.Options{}), table.SnapshotDir(t.TempDir()), 0))
	var stream bytes.Buffer
	check(t, snapshot.Write(ctx, &stream, must(held.Checkpoint()), info.Origin, false, nil))
	must(snapshot.Save(ctx, to, &stream))

	dir = t.TempDir()
	v := open(t, lg, table.Options{Dir: dir, Seeds: []table.Seed{table.SeedFrom(to)}})
	seed := v.Status().Seed
	if expect(t, v, want); !strings.HasPrefix(seed, "not seeded") || !strings.Contains(seed, "format 99") || generationsIn(vfs.Default, dir) != 1 {
		t.Errorf("the view is %s, with %d generations", seed, generationsIn(vfs.Default, dir))
	}
	if _, err := table.RestoreSnapshot(ctx, to, table.RestoreOptions{Table: info.Table}, func(log.Record) error { return errors.New("it gave a row") }); !errors.Is(err, log.ErrFormat) {
		t.Errorf("RestoreSnapshot = %v", err)
	}
}

func TestSeedingOutlastsAnOutageOfTheLog(t *testing.T) {
	for name, left := range map[string]int{"before the position is judged": 1 << 30, "during the download": 100} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, lg, want := t.Context(), must(memory.New(log.CreateOptions{Partitions: 2})), numberedRows(200)
				defer lg.Close()
				patch(t, lg, want)
				var whole bytes.Buffer
				source := open(t, lg, table.Options{})
				check(t, errors.Join(source.WriteSnapshot(ctx, &whole), source.Close()))
				patch(t, lg, nil, "key-0")
				delete(want, "key-0")

				outage := sync.OnceFunc(func() { lg.SetOutage(true) })
				seed := table.SeedFromStream("here", func(context.Context) (io.ReadCloser, error) {
					stream := bytes.NewBuffer(whole.Bytes())
					return io.NopCloser(pausing{stream, func() {
						if stream.Len() < left {
							outage()
						}
					}}), nil
				})
				v := must(table.Start(ctx, lg, table.String(), table.Options{Dir: t.TempDir(), StartOffline: true, Seeds: []table.Seed{seed}}))
				defer v.Close()
				time.Sleep(time.Minute)
				if _, _, err := v.Get("key-0"); !errors.Is(err, table.ErrNotReady) {
					t.Errorf("before the log has vouched for the snapshot, Get gives %v", err)
				}
				lg.SetOutage(false)
				check(t, v.Ready(ctx))
				if expect(t, v, want); !strings.HasPrefix(v.Status().Seed, "seeded") || v.Status().Records > 2 {
					t.Errorf("the status is %+v", v.Status())
				}
			})
		})
	}
}
