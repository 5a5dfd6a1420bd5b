package table

import (
	"context"
	"sync"

	"github.com/tabled/tabled/log"
)

// inboxBytes bounds what is read ahead of the commits, and so one commit too.
// Only a backlog fills the inbox. Large commits clear that much faster, since
// their keys share the blocks that hold the old rows. A commit is charged to the
// cache until it is flushed, and must leave room there for the tables' filters.
func (o Options) inboxBytes() int {
	return max(4<<20, min(o.MemoryBudget/8, o.CacheBytes/2, 32<<20))
}

// A record costs about this much memory beyond its bytes, on its way to a listener.
const updateOverhead = 128

// delivery is a batch that was copied for the follower.
type delivery struct {
	log.Batch // without its records
	updates   []update
	keyless   int64
	strays    bool // a row's key does not give its partition
	kinds     keyKinds
	size      int
}

// update is one record as a cell.
type update struct {
	key  string
	cell []byte
}

func (e *engine) newDelivery(ctx context.Context, b *log.Batch, partitions int) (*delivery, error) {
	d := &delivery{Batch: *b, updates: make([]update, 0, len(b.Records)), size: updateOverhead}
	d.Records = nil
	for i := range b.Records {
		// Each cell has memory of its own, so that a watcher that keeps one does
		// not keep the batch.
		r := &b.Records[i]
		var room []byte
		if e.opts.Mapping.Map == nil { // a projection may be far smaller than its record
			room = make([]byte, 0, len(r.Value)+24)
		}
		key, c, err := e.opts.Mapping.appendCell(ctx, room, b.Partition, r, &d.kinds)
		if err != nil {
			return nil, err
		}
		if key == nil {
			d.keyless++
			continue
		}
		d.strays = d.strays || e.strays(key, r.Key, b.Partition, partitions)
		d.updates = append(d.updates, update{string(key), c})
		d.size += len(key) + len(c) + updateOverhead
	}
	return d, nil
}

// inbox carries batches from the log's goroutines to the follower, which takes
// all that have gathered as one commit.
type inbox struct {
	limit   int
	filled  chan struct{}
	emptied signal

	mu    sync.Mutex
	queue []*delivery
	size  int
}

func (in *inbox) put(ctx context.Context, d *delivery) error {
	in.mu.Lock()
	for in.size >= in.limit {
		emptied := in.emptied.next()
		in.mu.Unlock()
		select {
		case <-emptied:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		in.mu.Lock()
	}
	in.queue, in.size = append(in.queue, d), in.size+d.size
	in.mu.Unlock()
	nudge(in.filled)
	return nil
}

func (in *inbox) take() []*delivery {
	in.mu.Lock()
	defer in.mu.Unlock()
	queue := in.queue
	in.queue, in.size = nil, 0
	in.emptied.fire()
	return queue
}
