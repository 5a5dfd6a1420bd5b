package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/kafka/internal/wire"
)

// Read calls fn with the committed batches at and after from, as
// [log.Log.Read] describes, one call for each of Kafka's batches. It rides out
// leader changes that take less than [Config.Timeout].
//
// A position without a checkpoint, such as an event ID's, is stale as soon as
// the cleaner has removed anything after it.
func (l *Log) Read(ctx context.Context, from log.Position, partitions []int, fn func(*log.Batch) error) error {
	ctx, done := l.begin(ctx)
	defer done()
	r := &reader{log: l, fn: fn}
	err := l.pool.Retry(ctx, func(ctx context.Context) error { return r.start(ctx, from, partitions) })
	if err == nil {
		err = r.run(ctx)
	}
	if failure := r.failure.Load(); failure != nil {
		return *failure
	}
	return l.explain(ctx, err)
}

// reader is one call of Read. It is a series of sessions, each under one
// layout. A session has a goroutine for each broker, which fetches, and one for
// each partition that is not idle, which owns its cursor and calls fn.
type reader struct {
	log        *Log
	fn         func(*log.Batch) error
	id         string
	partitions []int
	cursors    map[int]*cursor
	failure    atomic.Pointer[error] // fn's first error
}

// start sets the cursors.
func (r *reader) start(ctx context.Context, from log.Position, partitions []int) error {
	lay, err := r.log.loadLayout(ctx)
	if err != nil {
		return err
	}
	if from.LogID() != "" && from.LogID() != lay.id {
		return errOtherLog(lay.topic)
	}
	for p, offset := range from.Offsets() {
		if p >= len(lay.leaders) && offset != (log.Offset{}) {
			return errOtherLog(lay.topic)
		}
	}
	if partitions == nil {
		partitions = lay.all()
	}
	r.id, r.partitions, r.cursors = lay.id, slices.Compact(slices.Sorted(slices.Values(partitions))), map[int]*cursor{}
	for _, p := range r.partitions {
		if p < 0 || p >= len(lay.leaders) {
			return fmt.Errorf("%w: topic %q has partitions 0 to %d, not %d", log.ErrNotFound, lay.topic, len(lay.leaders)-1, p)
		}
		if r.cursors[p], err = newCursor(p, from, lay.id, r.log.nonce); err != nil {
			return inPartition(lay.topic, p, err)
		}
	}
	return nil
}

func errOtherLog(topic string) error {
	return fmt.Errorf("%w: it is from another cluster or topic, or topic %q was deleted and made again; read from the start", log.ErrStale, topic)
}

// run starts a new session whenever one fails for a passing reason.
func (r *reader) run(ctx context.Context) error {
	for start, wait := time.Now(), wire.NewBackoff(); ; {
		healthy, err := r.session(ctx)
		t := wire.AsTransient(err)
		if t == nil || r.failure.Load() != nil {
			return err
		}
		if healthy {
			start, wait = time.Now(), wire.NewBackoff()
		} else if time.Since(start) >= r.log.cfg.Timeout {
			return t.GiveUp()
		}
		if err := wait.Wait(ctx); err != nil {
			return err
		}
	}
}

// session reads until something fails. healthy reports that every leader
// served it.
func (r *reader) session(ctx context.Context) (healthy bool, err error) {
	lay, err := r.validate(ctx)
	if err != nil {
		return false, err
	}
	lay = r.log.withNearestSources(lay)
	groups, err := groupByAddress(r.partitions, lay.sourceAddress)
	if err != nil {
		return false, err
	}
	group, ctx := errgroup.WithContext(ctx)
	budget := semaphore.NewWeighted(wire.ReadBudget)
	ask := &clusterLookup{ctx: ctx, log: r.log, layout: lay}
	var fetchers []*fetcher
	for address, partitions := range groups {
		source := &fetcher{log: r.log, isolation: readCommitted, partitionBytes: partitionBytes, layout: lay, address: address, budget: budget, room: make(chan struct{}, 1)}
		for _, p := range partitions {
			f := &feed{partition: p, next: r.cursors[p].firstFetch(), queue: make(chan fetched, feedDepth)}
			source.feeds = append(source.feeds, f)
			f.startConsumer = func() { group.Go(func() error { return r.consume(ctx, source, f, ask) }) }
			if lay.fromFollower(p) {
				f.follower = new(follower)
			}
		}
		fetchers = append(fetchers, source)
		group.Go(func() error { return source.run(ctx) })
	}
	if r.log.cfg.Rack != "" {
		group.Go(func() error { return r.log.watchSources(ctx, lay) })
	}
	<-ctx.Done()
	if err = group.Wait(); err == nil { // there were no partitions
		err = ctx.Err()
	}
	if wire.AsTransient(err) != nil && !errors.Is(err, errSourcesChanged) && slices.ContainsFunc(r.partitions, lay.fromFollower) {
		r.log.followerFailed.Store(new(time.Now()))
		return true, err // the leaders have just answered, and have yet to be tried
	}
	return !ask.failed.Load() && !slices.ContainsFunc(fetchers, func(f *fetcher) bool { return !f.healthy }), err
}

var walkers = sync.Pool{New: func() any { return new(walker) }}

// consume hands one partition's responses to its cursor, until the partition is idle.
func (r *reader) consume(ctx context.Context, source *fetcher, f *feed, ask gapLookup) error {
	c := r.cursors[f.partition]
	deliver := func(b *log.Batch) error {
		if err := r.fn(b); err != nil {
			failure := err // so that only this path allocates
			r.failure.CompareAndSwap(nil, &failure)
			return err
		}
		// Checked after fn, not before: the cursor has already passed b.
		return ctx.Err()
	}
	var part fetched
	for {
		select {
		case part = <-f.queue:
		case <-ctx.Done():
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		w := walkers.Get().(*walker)
		err := c.advance(&part, w, r.log.settings.Load().retention, ask, deliver)
		walkers.Put(w)
		source.done(f, &part)
		if err != nil {
			return inPartition(r.log.cfg.Topic, f.partition, err)
		}
		if len(part.data) == 0 {
			// The fetcher queues before it looks at the flag, so one of the two sees to a new part.
			if f.consuming.Store(false); len(f.queue) == 0 || !f.consuming.CompareAndSwap(false, true) {
				return nil
			}
		}
	}
}

// validate returns the present layout, if every cursor can go on under it.
// Within a session nothing here can change unseen: a fetch names the topic's ID
// and the leader's epoch, and fails outside the log's two ends.
func (r *reader) validate(ctx context.Context) (*layout, error) {
	l := r.log
	lay, err := l.loadLayout(ctx)
	switch {
	case errors.Is(err, log.ErrNotFound):
		return nil, fmt.Errorf("%w: the topic was deleted during the read: %w", log.ErrStale, err)
	case err != nil:
		return nil, err
	case lay.id != r.id:
		return nil, errOtherLog(lay.topic)
	}
	if _, err := l.loadSettings(ctx); err != nil {
		return nil, err
	}
	starts, err := l.listOffsets(ctx, lay, r.partitions, logStart)
	if err != nil {
		return nil, err
	}
	ends, err := l.listOffsets(ctx, lay, r.partitions, highWatermark)
	if err != nil {
		return nil, err
	}
	var resumed []int
	for _, p := range r.partitions {
		c := r.cursors[p]
		if err := c.checkBounds(starts[p], ends[p]); err != nil {
			return nil, inPartition(lay.topic, p, err)
		}
		// Brokers before 2.1 tell clients no epochs.
		if c.mark.epoch != noEpoch && lay.leaders[p].epoch != noEpoch {
			resumed = append(resumed, p)
		}
	}
	// A cluster that lacks the request leaves truncation to the check of the last record.
	if err := r.checkEpochs(ctx, lay, resumed); err != nil && !errors.Is(err, log.ErrFormat) {
		return nil, err
	}
	return lay, nil
}

// checkEpochs finds a truncation that the log has since grown past.
func (r *reader) checkEpochs(ctx context.Context, lay *layout, partitions []int) error {
	groups, err := groupByAddress(partitions, lay.address)
	if err != nil {
		return err
	}
	for address, group := range groups {
		req, res := kmsg.NewPtrOffsetForLeaderEpochRequest(), kmsg.NewPtrOffsetForLeaderEpochResponse()
		req.ReplicaID = -1
		req.Topics = []kmsg.OffsetForLeaderEpochRequestTopic{{Topic: lay.topic}}
		for _, p := range group {
			req.Topics[0].Partitions = append(req.Topics[0].Partitions, kmsg.OffsetForLeaderEpochRequestTopicPartition{
				Partition: int32(p), CurrentLeaderEpoch: lay.leaders[p].epoch, LeaderEpoch: r.cursors[p].mark.epoch,
			})
		}
		if err := r.log.pool.Ask(ctx, address, req, res); err != nil {
			return err
		}
		if len(res.Topics) != 1 || len(res.Topics[0].Partitions) != len(group) {
			return errIncomplete(lay.topic)
		}
		for _, p := range res.Topics[0].Partitions {
			if err := brokerError(p.ErrorCode, nil, "describe", lay.topic); err != nil {
				return err
			}
			c := r.cursors[int(p.Partition)]
			if c == nil {
				return errIncomplete(lay.topic)
			}
			if err := c.checkEpoch(p.LeaderEpoch, p.EndOffset); err != nil {
				return inPartition(lay.topic, c.partition, err)
			}
		}
	}
	return nil
}
