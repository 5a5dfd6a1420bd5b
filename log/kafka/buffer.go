package kafka

import (
	"context"
	"math/bits"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// readBudget bounds the fetched bytes that one Read holds. A single batch that
// is larger is held alone.
const readBudget = 32 << 20

// spareBuffers holds unused buffers by the logarithm of their size. The
// collector empties it once a reader is down to tailing.
var spareBuffers [32]sync.Pool

// buffer is the memory of one fetch response, shared by its partitions.
type buffer struct {
	data   []byte
	users  atomic.Int32
	budget *semaphore.Weighted
}

// takeBuffer waits for room in budget, and returns a buffer of at least size
// bytes with one user.
func takeBuffer(ctx context.Context, budget *semaphore.Weighted, size int) (*buffer, error) {
	class := bits.Len(uint(max(size, 4<<10) - 1))
	if err := budget.Acquire(ctx, min(int64(1)<<class, readBudget)); err != nil {
		return nil, err
	}
	b, ok := spareBuffers[class].Get().(*buffer)
	if !ok {
		b = &buffer{data: make([]byte, 1<<class)}
	}
	b.budget = budget
	b.users.Store(1)
	return b, nil
}

func (b *buffer) share() *buffer {
	b.users.Add(1)
	return b
}

// release ends one use of b, which may be nil.
func (b *buffer) release() {
	if b == nil || b.users.Add(-1) > 0 {
		return
	}
	budget, size := b.budget, len(b.data)
	spareBuffers[bits.Len(uint(size-1))].Put(b)
	budget.Release(min(int64(size), readBudget))
}
