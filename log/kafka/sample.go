package kafka

import (
	"context"
	"math"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/tabled/tabled/log"
)

const (
	// A sample reads sampleBytes at each of samplePlaces, which the partitions share.
	sampleBytes  = 256 << 10
	samplePlaces = 64
	// newestRecords is how many offsets at each partition's end a sample includes.
	newestRecords = 16
	// samplers is how many partitions are sampled at once.
	samplers = 8
)

var _ log.Sampler = (*Log)(nil)

// Sample implements [log.Sampler]. It reads about 16 MiB at the most, or more
// where batches are large or partitions many. It waits for no transaction.
func (l *Log) Sample(ctx context.Context, from, to log.Position, fn func(partition int, records []log.Record)) (whole bool, _ error) {
	ctx, done := l.begin(ctx)
	defer done()
	var partitions []int
	for p, end := range to.Offsets() {
		if from.Offset(p).Compare(end) < 0 {
			partitions = append(partitions, p)
		}
	}
	if len(partitions) == 0 {
		return true, nil
	}
	var skipped atomic.Bool
	places := max(samplePlaces/len(partitions), 2)
	err := l.pool.Retry(ctx, func(ctx context.Context) error {
		lay, err := l.loadLayout(ctx)
		if err != nil {
			return err
		}
		starts, err := l.listOffsets(ctx, lay, partitions, logStart)
		if err != nil {
			return err
		}
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(samplers)
		for _, p := range partitions {
			group.Go(func() error {
				source := fetcher{log: l, layout: lay, isolation: readUncommitted, partitionBytes: sampleBytes}
				end := to.Offset(p).Int64()
				whole, err := source.sample(ctx, p, max(starts[p], from.Offset(p).Int64()), end-newestRecords, end, places, func(s step) { fn(p, s.records) })
				if err == nil && !whole {
					skipped.Store(true)
				}
				return err
			})
		}
		return group.Wait()
	})
	if err != nil {
		return false, l.explain(ctx, err)
	}
	return !skipped.Load(), nil
}

// sample scans a partition at evenly spaced offsets, and then all of it from tail on.
// whole reports that the scans left no gap.
func (r *fetcher) sample(ctx context.Context, partition int, from, tail, to int64, places int, visit func(step)) (whole bool, err error) {
	next, whole := from, true
	scan := func(start int64, bytes int) {
		whole = whole && start <= next
		next, err = r.scan(ctx, partition, max(next, start), to, bytes, visit)
	}
	for i := 0; i < places && next < tail && err == nil; i++ {
		scan(from+(tail-from)*int64(i)/int64(places), sampleBytes/2)
	}
	if next < to && err == nil {
		scan(tail, math.MaxInt)
	}
	return whole, err
}
