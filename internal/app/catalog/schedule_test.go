package catalog

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/memory"
	"github.com/tabled/tabled/table"
)

// failingStore fails the first calls that name something with a suffix.
type failingStore struct {
	table.SnapshotStore
	suffix string
	left   *atomic.Int64
}

func (s failingStore) fault(name string) error {
	if strings.HasSuffix(name, s.suffix) && s.left.Add(-1) >= 0 {
		return errors.New("the store is down")
	}
	return nil
}

func (s failingStore) Put(ctx context.Context, name string, data io.Reader) error {
	if err := s.fault(name); err != nil {
		return err
	}
	return s.SnapshotStore.Put(ctx, name, data)
}

func (s failingStore) List(ctx context.Context, prefix string) ([]string, error) {
	if err := s.fault(prefix); err != nil {
		return nil, err
	}
	return s.SnapshotStore.List(ctx, prefix)
}

func TestTheScheduleRetriesAfterAFailedStore(t *testing.T) {
	for _, suffix := range []string{"/", "data.s2", "manifest.json"} {
		synctest.Test(t, func(t *testing.T) {
			lg, err := memory.New(log.CreateOptions{})
			if err != nil {
				t.Fatal(err)
			}
			defer lg.Close()
			view, err := table.Open(t.Context(), lg, table.Bytes(), table.Options{})
			if err != nil {
				t.Fatal(err)
			}
			dir := table.SnapshotDir(t.TempDir())
			to := failingStore{dir, suffix, new(atomic.Int64)}
			to.left.Store(3)
			var running sync.WaitGroup
			defer running.Wait()
			defer view.Close()
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			running.Go(func() { Schedule{To: to, Every: time.Hour, Keep: 3}.run(ctx, "t", view, nil) })

			// It tries again long before the next is due, and then keeps to the schedule.
			for _, step := range []struct {
				wait time.Duration
				want int
			}{{time.Millisecond, 0}, {time.Minute, 1}, {50 * time.Minute, 1}, {20 * time.Minute, 2}} {
				time.Sleep(step.wait)
				if stored, err := table.ListSnapshots(ctx, dir); err != nil || len(stored) != step.want {
					t.Errorf("with %q failing, after %v more there are %d snapshots, want %d: %v", suffix, step.wait, len(stored), step.want, err)
				}
			}
		})
	}
}
