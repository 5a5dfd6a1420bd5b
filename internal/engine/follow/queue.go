package follow

import (
	"context"
	"sync"

	"github.com/tabled/tabled/internal/engine/apply"
	"github.com/tabled/tabled/internal/engine/notify"
)

// queue carries batches from the log's goroutines to the follower, which takes all
// that have gathered as one commit.
type queue struct {
	limit   int
	filled  notify.Flag
	emptied notify.Signal

	mu      sync.Mutex
	batches []*apply.Batch
	size    int
}

func newQueue(limit int) *queue { return &queue{limit: limit, filled: notify.NewFlag()} }

func (q *queue) put(ctx context.Context, b *apply.Batch) error {
	q.mu.Lock()
	for q.size >= q.limit {
		emptied := q.emptied.Next()
		q.mu.Unlock()
		select {
		case <-emptied:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		q.mu.Lock()
	}
	q.batches, q.size = append(q.batches, b), q.size+b.Size
	q.mu.Unlock()
	q.filled.Set()
	return nil
}

func (q *queue) take() []*apply.Batch {
	q.mu.Lock()
	defer q.mu.Unlock()
	batches := q.batches
	q.batches, q.size = nil, 0
	q.emptied.Fire()
	return batches
}
