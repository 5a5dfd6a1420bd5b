package extsort

import "sync"

// freeChunks holds the chunks that are neither borrowed nor being sealed.
//
// A channel would hand each returned chunk to a goroutine that waits, so that
// one which borrows for every few pairs would wait each time. Here the goroutine
// that is running takes the chunk again, while the processor's cache has it.
type freeChunks struct {
	mu       sync.Mutex
	returned sync.Cond
	chunks   []*Chunk
}

func newFreeChunks(s *Sorter, n int) *freeChunks {
	f := new(freeChunks)
	f.returned.L = &f.mu
	for range n {
		f.chunks = append(f.chunks, &Chunk{sorter: s})
	}
	return f
}

// take returns the chunk that was put last. It waits while there is none.
func (f *freeChunks) take() *Chunk {
	f.mu.Lock()
	defer f.mu.Unlock()
	for len(f.chunks) == 0 {
		f.returned.Wait()
	}
	last := len(f.chunks) - 1
	c := f.chunks[last]
	f.chunks = f.chunks[:last]
	return c
}

func (f *freeChunks) put(c *Chunk) {
	f.mu.Lock()
	f.chunks = append(f.chunks, c)
	f.mu.Unlock()
	f.returned.Signal()
}
