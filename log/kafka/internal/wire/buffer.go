package wire

import (
	"context"
	"math/bits"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// ReadBudget bounds the fetched bytes that one Read holds. A single batch that
// is larger is held alone.
const ReadBudget = 32 << 20

// spareBuffers holds unused buffers by the logarithm of their size. The
// collector empties it once a reader is down to tailing.
var spareBuffers [32]sync.Pool

// Buffer is the memory of one fetch response, shared by its partitions.
type Buffer struct {
	Data   []byte
	users  atomic.Int32
	budget *semaphore.Weighted
}

// TakeBuffer waits for room in budget, and returns a buffer of at least size
// bytes with one user.
func TakeBuffer(ctx context.Context, budget *semaphore.Weighted, size int) (*Buffer, error) {
	class := bits.Len(uint(max(size, 4<<10) - 1))
	if err := budget.Acquire(ctx, min(int64(1)<<class, ReadBudget)); err != nil {
		return nil, err
	}
	b, ok := spareBuffers[class].Get().(*Buffer)
	if !ok {
		b = &Buffer{Data: make([]byte, 1<<class)}
	}
	b.budget = budget
	b.users.Store(1)
	return b, nil
}

// Share adds a user to b, which may be nil.
func (b *Buffer) Share() *Buffer {
	if b != nil {
		b.users.Add(1)
	}
	return b
}

// Release ends one use of b, which may be nil.
func (b *Buffer) Release() {
	if b == nil || b.users.Add(-1) > 0 {
		return
	}
	budget, size := b.budget, len(b.Data)
	spareBuffers[bits.Len(uint(size-1))].Put(b)
	budget.Release(min(int64(size), ReadBudget))
}
