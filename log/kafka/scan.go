package kafka

import (
	"context"

	"golang.org/x/sync/semaphore"

	"github.com/tabled/tabled/log/kafka/internal/wire"
)

// minFetchCost is what a fetch counts towards a scan's bytes, however little it
// gives. A fetch reads one segment, and a topic may have very many small ones.
const minFetchCost = 4 << 10

// scan visits one partition's batches from an offset until it has reached another
// or read some bytes, and returns the offset after them. It judges no gap.
func (r *fetcher) scan(ctx context.Context, partition int, from, to int64, bytes int, visit func(step)) (next int64, err error) {
	if r.address, err = r.layout.sourceAddress(partition); err != nil {
		return from, err
	}
	defer r.returnConn()
	walker := walkers.Get().(*walker)
	defer walkers.Put(walker)

	// A session's budget may be taken up by responses that wait for this scan.
	f := &feed{partition: partition, next: from, queue: make(chan fetched, 1)}
	r.budget, r.asked = semaphore.NewWeighted(wire.ReadBudget), []*feed{f}
	for f.next < to && bytes > 0 {
		next := f.next
		if err := r.fetch(ctx, 0); err != nil {
			return next, err
		}
		if len(f.queue) == 0 {
			if f.stableEnd < to {
				return next, wire.Transient("partition %d of topic %q is behind what was read from it", partition, r.layout.topic)
			}
			continue
		}
		part := <-f.queue
		if len(part.data) > 0 {
			bytes -= max(len(part.data), minFetchCost)
		}
		err := walker.walk(&part, next, func(s step) error { visit(s); return nil })
		if r.done(f, &part); err != nil {
			return next, err
		}
	}
	return f.next, nil
}
