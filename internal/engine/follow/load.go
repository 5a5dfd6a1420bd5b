package follow

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/tabled/tabled/internal/engine/apply"
	"github.com/tabled/tabled/internal/logio"
	"github.com/tabled/tabled/log"
)

// load reads until every partition is at the goal, and makes the result the view's.
func (f *follower) load(ctx context.Context) event {
	started, info := time.Now(), f.state.Info
	if f.loading == nil {
		err := f.Routing.CheckOthers(ctx, f.goal.End, nil)
		if err != nil {
			return f.failure(err)
		}
		if f.loading, err = f.Applier.NewLoad(f.Store, info, f.goal, f.Applier.AllowPartial); err != nil {
			return f.failure(err)
		}
		f.Progress.reset(info, log.Position{}, f.goal.End)
	}
	for !f.loading.AtGoal() {
		if err := f.readToGoal(ctx); err != nil {
			return f.failure(err)
		}
	}
	old := f.state.Generation
	g, err := f.loading.Finish(ctx, old)
	if f.abandonLoad(); err != nil {
		return f.failure(err)
	}
	f.Watches.Swap(old, g, func() {
		f.state.Generation = g
		f.handle(event{kind: loaded})
	})
	f.Routing.Evidence.Version.Add(1)
	if old != nil {
		old.Release()
	}
	f.Logger.Info("loaded the view", "table", info.Name, "rows", g.State().Rows, "took", time.Since(started))
	return f.tail(ctx)
}

// readToGoal also returns once it has passed a mapping's fault, so that readers learn of that.
func (f *follower) readToGoal(ctx context.Context) error {
	var moved atomic.Bool
	l, fault := f.loading, f.state.Fault
	stalled := apply.AsMappingError(fault) != nil
	err := logio.Read(ctx, f.Log, l.Position(), f.Routing.Subset.Of(f.state.Info), func(b *log.Batch) (bool, error) {
		passed := fault != nil && b.Next != l.Next(b.Partition) && passes(fault, b.Partition, b.Next)
		if err := l.Add(ctx, b); err != nil {
			return false, err
		}
		if f.Progress.advance(b, len(b.Records)); passed {
			moved.Store(true)
		}
		return l.AtGoal() || stalled && passed, nil
	})
	if moved.Load() {
		f.handle(event{kind: progressed})
	}
	return err
}

func (f *follower) abandonLoad() {
	if f.loading != nil {
		f.loading.Close()
		f.loading = nil
	}
}
