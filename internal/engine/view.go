// Package engine assembles a view, whose values are bytes, from its three parts. They
// share no state:
//
//   - The follower, in package follow, reads the log and decides what happens next.
//   - The applier, in package apply, turns batches into commits, and passes each
//     through stages: packages index, expiry, process and watch.
//   - The reader, in package read, answers from the current generation.
//
// Package store holds the generations, and package write is the way back to the log.
// Package table gives all this its public types.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strconv"
	"time"

	"github.com/tabled/tabled/internal/logio"

	"github.com/tabled/tabled/internal/engine/snapshot"

	"github.com/tabled/tabled/internal/engine/expiry"

	"github.com/tabled/tabled/internal/engine/apply"
	"github.com/tabled/tabled/internal/engine/errs"
	"github.com/tabled/tabled/internal/engine/follow"
	"github.com/tabled/tabled/internal/engine/index"
	"github.com/tabled/tabled/internal/engine/process"
	"github.com/tabled/tabled/internal/engine/read"
	"github.com/tabled/tabled/internal/engine/route"
	"github.com/tabled/tabled/internal/engine/store"
	"github.com/tabled/tabled/internal/engine/watch"
	"github.com/tabled/tabled/internal/logio/partitioner"
	"github.com/tabled/tabled/log"
)

// Options are those of package table, checked and with their defaults.
type Options struct {
	Dir                            string
	MemoryBudget, CacheBytes       int
	PartitionRefresh, MaxStaleness time.Duration
	StartOffline, AllowPartial     bool
	// Pool, unless nil, stands in for MemoryBudget and CacheBytes.
	Pool        *Pool
	Version     string
	Mapping     apply.Mapping
	Indexes     index.Set
	Seeds       []snapshot.Seed
	Processors  []process.Processor
	Subset      route.Subset
	Partitioner log.Partitioner
	// Outside is [route.Routing.Outside].
	Outside func(key string, partition int) error
	// OnProgress, unless nil, is called now and then until the view is ready, and once then.
	OnProgress func(*View)
	Logger     *slog.Logger
}

// The defaults of [Options].
const (
	DefaultMemoryBudget     = 256 << 20
	DefaultCacheBytes       = 64 << 20
	DefaultPartitionRefresh = time.Minute
)

const progressEvery = 100 * time.Millisecond

// View is a running view. Its exported fields never change.
type View struct {
	*read.Reader
	Log      log.Log
	Options  Options
	Routing  *route.Routing
	Watches  watch.Hub
	Progress follow.Progress
	Overdue  expiry.Counter
	// Life ends when the view starts to close.
	Life context.Context
	// Reported is closed after the last call of OnProgress.
	Reported chan struct{}

	stop      context.CancelCauseFunc
	store     *store.Store
	applier   *apply.Applier
	verifying chan struct{} // full during a verification
	closed    chan struct{}
	closeErr  error // set before closed is closed
}

// Start opens a view's store, and starts its follower. ctx bounds only the call.
func Start(ctx context.Context, lg log.Log, opts Options) (*View, error) {
	pool, storeOptions := opts.Pool, store.Options{Dir: opts.Dir}
	if pool == nil {
		pool = NewPool(opts.MemoryBudget, opts.CacheBytes)
		pool.watches = nil // each watch has its own limit
	}
	opts.MemoryBudget, opts.CacheBytes, storeOptions.Shared = pool.budget, pool.cacheBytes, pool.cache
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	s, err := store.Open(ctx, storeOptions)
	if err != nil {
		return nil, err
	}
	peers := PeersOf(lg)
	opts.Mapping.Fills = new(apply.KeyFills)
	v := &View{Log: lg, Options: opts, store: s, Reported: make(chan struct{}), verifying: make(chan struct{}, 1), closed: make(chan struct{})}
	v.Routing = &route.Routing{
		Subset: opts.Subset, Candidates: partitioner.For(lg, opts.Partitioner), Learns: partitioner.IsAuto(opts.Partitioner),
		Evidence: &peers.Evidence, Outside: opts.Outside,
	}
	v.Reader = read.New(lg, v.Routing, opts.MaxStaleness, expiry.Clock(ctx))
	v.applier = &apply.Applier{
		Mapping: opts.Mapping, Routing: v.Routing, Fingerprint: opts.fingerprint(), AllowPartial: opts.AllowPartial,
		MemoryBudget: opts.MemoryBudget, TakeBudget: pool.takeBudget,
		Stages: []apply.Stage{
			apply.Shapes(opts.Mapping.Fills),
			opts.Indexes.Stage(pool.takeBudget),
			expiry.Stage(),
			process.Stage(opts.Processors),
			apply.Purge(func() time.Duration { return v.Health().Info.TombstoneRetention }),
			v.Watches.Stage(),
		},
	}
	v.Life, v.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	peers.add(v)
	v.Watches.Quota = pool.watches
	leavePool := pool.join(v)
	go v.reportProgress()
	go func() {
		v.stop(follow.Run(v.Life, follow.Config{
			Log: lg, Store: s, Applier: v.applier, Reader: v.Reader, Watches: &v.Watches, Routing: v.Routing, Progress: &v.Progress,
			Seeds: opts.Seeds, Logger: opts.Logger, Durable: opts.Dir != "", StartOffline: opts.StartOffline,
			PartitionRefresh: cmp.Or(opts.PartitionRefresh, DefaultPartitionRefresh), QueueBytes: opts.queueBytes(),
		}))
		peers.remove(v)
		leavePool()
		v.closeErr = v.release()
		close(v.closed)
	}()
	return v, nil
}

// fingerprint stands for the options that decide what the stored rows are.
func (o *Options) fingerprint() string {
	text := "version=" + strconv.Quote(o.Version)
	if o.Mapping.Map != nil {
		text += fmt.Sprintf(" mapping=%q,%q", o.Mapping.Name, o.Mapping.Version)
	}
	if o.Subset != nil {
		text += fmt.Sprint(" partitions=", []int(o.Subset))
	}
	return text + process.Fingerprint(o.Processors)
}

// queueBytes is only reached under a backlog. Large commits clear that much faster,
// since their keys share the blocks that hold the old rows. A commit is charged to the
// cache until it is flushed, and must leave room there for the tables' filters.
func (o *Options) queueBytes() int {
	return max(4<<20, min(o.MemoryBudget/8, o.CacheBytes/2, 32<<20))
}

func (v *View) reportProgress() {
	defer close(v.Reported)
	for ticks := time.Tick(progressEvery); v.Options.OnProgress != nil; {
		changed := v.Changed()
		if h := v.Health(); h.Ready || h.Ended != nil {
			v.Options.OnProgress(v)
			return
		}
		select {
		case <-changed:
		case <-ticks:
			v.Options.OnProgress(v)
		}
	}
}

// release ends the reads and the watches, and saves the generation.
func (v *View) release() (err error) {
	h := *v.Health()
	h.Ended = context.Cause(v.Life)
	v.Publish(h)
	v.Watches.End(h.Ended)
	<-v.Reported
	v.verifying <- struct{}{}
	if g := h.Generation; g != nil && g.Err() == nil && v.Options.Dir != "" {
		err = v.save(context.WithoutCancel(v.Life), g, h.Confirmed() != nil)
	}
	return errors.Join(err, v.store.Close())
}

// save makes a generation durable, with its latest checkpoints and, if it is confirmed, what
// the view has learnt of the routing.
func (v *View) save(ctx context.Context, g *store.Generation, confirmed bool) error {
	// A short run may be all that the view ever has.
	if err := g.Reclaim(ctx); err != nil {
		return err
	}
	state := *g.State()
	if confirmed {
		v.Routing.Note(&state)
	}
	if err := g.Begin().Commit(&state); err != nil {
		return err
	}
	return g.Flush()
}

// Stop starts to close the view.
func (v *View) Stop() { v.stop(errs.ErrViewClosed) }

// Close stops the view, and waits until all is released.
func (v *View) Close() error {
	v.Stop()
	<-v.closed
	return v.closeErr
}

// Bound returns a context that also ends with the view's life.
func (v *View) Bound(ctx context.Context) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	forget := context.AfterFunc(v.Life, func() { cancel(context.Cause(v.Life)) })
	return ctx, func() { forget(); cancel(nil) }
}

// WriteSnapshot catches up, and writes the generation as one stream.
func (v *View) WriteSnapshot(ctx context.Context, w io.Writer) error {
	ctx, release := v.Bound(ctx)
	defer release()
	if err := v.Refresh(ctx); err != nil {
		return err
	}
	held, err := v.SnapshotAt(ctx, log.Position{})
	if err != nil {
		return err
	}
	checkpoint, err := held.Checkpoint()
	if held.Close(); err != nil {
		return err
	}
	defer checkpoint.Close()
	origin, err := logio.Origin(ctx, v.Log)
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return snapshot.Write(ctx, w, checkpoint, origin, v.Options.Mapping.Map != nil, v.Options.Subset)
}

// Watch is [watch.Run] on this view.
func (v *View) Watch(ctx context.Context, opts watch.Options, yield func(watch.Change) bool) error {
	ctx, release := v.Bound(ctx)
	defer release()
	source := watch.View{Hub: &v.Watches, Reader: v.Reader, Log: v.Log, Mapping: &v.Options.Mapping, Subset: v.Options.Subset, MemoryBudget: v.Options.MemoryBudget}
	return watch.Run(ctx, source, opts, yield)
}
