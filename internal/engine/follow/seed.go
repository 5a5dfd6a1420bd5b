package follow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/tabled/tabled/internal/engine/apply"
	"github.com/tabled/tabled/internal/engine/snapshot"
	"github.com/tabled/tabled/internal/engine/store"
	"github.com/tabled/tabled/internal/logio"
	"github.com/tabled/tabled/log"
)

// seed tries the next of the seeds.
func (f *follower) seed(ctx context.Context) event {
	source := f.Seeds[0]
	var failure error
	var stale []snapshot.Source
	want := snapshot.Series{LogID: f.state.Info.ID, Fingerprint: f.Applier.Fingerprint}
	for opened, err := range source.Snapshots(ctx, want) {
		if err == nil {
			if slices.ContainsFunc(stale, opened.Is) {
				continue // it is older, and so staler
			}
			if err = f.checkPosition(ctx, opened.Position); errors.Is(err, log.ErrUnavailable) {
				return f.failure(err) // which is not the seed's
			} else if err == nil {
				err = f.restore(ctx, opened, source.Name)
			}
			if errors.Is(err, log.ErrStale) {
				stale = append(stale, opened.Source)
			}
			if err != nil {
				err = fmt.Errorf("snapshot %s: %w", opened.ID, err)
			}
		}
		if err == nil {
			f.Seeds = f.Seeds[1:]
			f.state.Seed = fmt.Sprintf("seeded from %s with snapshot %s", source.Name, opened.ID)
			f.Logger.Info("seeded the view", "table", f.state.Info.Name, "from", source.Name, "snapshot", opened.ID)
			return event{kind: seeded}
		}
		if failure = cmp.Or(failure, err); ctx.Err() != nil {
			break
		}
	}
	f.Seeds = f.Seeds[1:]
	failure = cmp.Or(failure, errors.New("it has no snapshot of this log with this mapping, subset and version"))
	f.state.Seed = fmt.Sprintf("not seeded from %s: %v", source.Name, failure)
	return event{kind: seeded, err: errors.New(f.state.Seed)}
}

// restore makes a snapshot the generation.
func (f *follower) restore(ctx context.Context, s *snapshot.Reader, from string) error {
	f.state.Seed = fmt.Sprintf("seeding from %s with snapshot %s", from, s.ID)
	f.Reader.Publish(f.state.Health)
	defer f.Progress.setSeeded(0)
	g, err := s.Restore(f.Store, f.Progress.setSeeded, func(g *store.Generation) error { return f.Applier.Resume(ctx, g) })
	if err != nil {
		return err
	}
	old := f.state.Generation
	f.state.Generation = g
	if f.Reader.Publish(f.state.Health); old != nil {
		old.Release()
	}
	return nil
}

// checkPosition has the backend judge a position, before anything is downloaded or replaced.
func (f *follower) checkPosition(ctx context.Context, from log.Position) error {
	var mu sync.Mutex
	info, begun := f.state.Info, map[int]bool{}
	partitions := f.Routing.Subset.Of(info)
	return logio.Read(ctx, f.Log, from, partitions, func(b *log.Batch) (bool, error) {
		mu.Lock()
		defer mu.Unlock()
		if !begun[b.Partition] && apply.LostUnread(info, b, from.Offset(b.Partition)) {
			return false, fmt.Errorf("%w: the log has dropped records that came after it", log.ErrStale)
		}
		begun[b.Partition] = true
		return len(begun) == len(partitions), nil
	})
}
