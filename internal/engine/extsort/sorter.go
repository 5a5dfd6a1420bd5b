// Package extsort sorts more key-value pairs than fit in memory, and folds the
// values of equal keys into one.
//
// Pairs are copied into chunks small enough for the processor's cache. A full
// chunk is sorted into a run, which stays in memory while the budget lasts and
// goes to a file after that. The runs are then merged, in key ranges that can
// be consumed in parallel.
package extsort

import (
	"context"
	"io"
	"runtime"
	"sync"
)

const (
	maxChunkBytes = 8 << 20
	minChunkBytes = 4 << 10
	maxBlockBytes = 32 << 10
	maxWorkers    = 8
)

// File holds the runs that do not fit in memory. It must allow concurrent reads.
type File interface {
	io.Writer
	io.ReaderAt
}

// Options configure a [Sorter].
type Options struct {
	// Budget is about how many bytes the sorter may hold in memory.
	Budget int
	// Spill opens the file for runs past the budget, at most once. The caller
	// closes it. If Spill is nil, runs stay in memory, and are merged there.
	Spill func() (File, error)
	// Combine folds two values of one key, which come in no particular order.
	// It appends the result to dst.
	Combine func(dst, a, b []byte) []byte
}

// Sorter takes pairs from any number of goroutines.
type Sorter struct {
	opts       Options
	chunkBytes int
	blockBytes int
	chunks     int
	free       *freeChunks
	sealing    sync.WaitGroup
	spill      spillFile

	mu       sync.Mutex
	runs     []*run
	resident int      // bytes of the runs in memory
	folded   int      // bytes that were left by the last fold
	buffers  [][]byte // for blocks on their way to or from the file
	err      error
}

// Workers returns how many ranges are worth consuming at once.
func Workers() int { return min(runtime.GOMAXPROCS(0), maxWorkers) }

// New returns an empty Sorter. End it with [Sorter.Finish] or [Sorter.Abandon].
func New(opts Options) *Sorter {
	chunks := Workers() + 1
	s := &Sorter{opts: opts, chunks: chunks, spill: spillFile{open: opts.Spill}}
	// A chunk's index and its sorted copy take about twice its size again.
	s.chunkBytes = min(max(opts.Budget/(8*chunks), minChunkBytes), maxChunkBytes)
	s.blockBytes = min(s.chunkBytes/8, maxBlockBytes)
	s.free = newFreeChunks(s, chunks)
	return s
}

// Borrow returns a chunk for one goroutine to add pairs to. It waits while all
// chunks are in use, and fails if a run could not be written.
func (s *Sorter) Borrow() (*Chunk, error) {
	c := s.free.take()
	if c.err != nil {
		s.free.put(c)
		return nil, s.failure()
	}
	return c, nil
}

// Return takes back a borrowed chunk.
func (s *Sorter) Return(c *Chunk) {
	if !c.Full() {
		s.free.put(c)
		return
	}
	s.sealing.Go(func() {
		s.seal(c)
		s.free.put(c)
	})
}

// Abandon waits for the sorter's goroutines. Every chunk must have been returned.
func (s *Sorter) Abandon() { s.sealing.Wait() }

// Finish returns the sorted pairs as ranges, in key order. Every chunk must
// have been returned.
func (s *Sorter) Finish(ctx context.Context) ([]Range, error) {
	for range s.chunks {
		if c := s.free.take(); len(c.index) > 0 {
			s.sealing.Go(func() { s.seal(c) })
		}
	}
	s.sealing.Wait()
	if s.err != nil {
		return nil, s.err
	}
	// Each merge holds a block of every run.
	fanIn := max(s.opts.Budget/(4*s.blockBytes*Workers()), 2)
	for s.spill.file != nil && len(s.runs) > fanIn {
		merged, err := s.mergeRuns(ctx, s.runs[:fanIn], false)
		if err != nil {
			return nil, err
		}
		s.runs = append(s.runs[fanIn:], merged)
	}
	return s.split(s.runs, 4*Workers()), nil
}

// Spilled returns how many bytes went to the file.
func (s *Sorter) Spilled() int64 {
	s.spill.mu.Lock()
	defer s.spill.mu.Unlock()
	return s.spill.size
}

// seal turns a chunk into a run, and empties it.
func (s *Sorter) seal(c *Chunk) {
	c.sort()
	size := len(c.data)
	buffer, resident := s.place(size)
	w := s.newRunWriter(buffer, resident)
	c.drain(w.add)
	r, err := w.finish()
	if !resident {
		s.keepBuffer(w.data)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.err, c.err = err, err
		return
	}
	if s.runs = append(s.runs, r); !resident {
		return
	}
	s.resident -= size - cap(r.data)
	if s.opts.Spill == nil && s.resident > max(s.opts.Budget, 2*s.folded) {
		s.foldLocked()
	}
}

// foldLocked merges the runs in memory, so that with no file they take room for
// the distinct keys and not for every pair.
func (s *Sorter) foldLocked() {
	merged, _ := s.mergeRuns(context.Background(), s.runs, true) // only a file or a context can fail
	for _, r := range s.runs {
		s.resident -= cap(r.data)
	}
	s.runs, s.folded = []*run{merged}, cap(merged.data)
	s.resident += s.folded
}

// place decides where a run of the given size goes, and finds it a buffer.
func (s *Sorter) place(size int) (buffer []byte, resident bool) {
	s.mu.Lock()
	// The collector lets the heap grow to twice what is in use.
	if resident = s.opts.Spill == nil || s.resident+size <= max(s.opts.Budget/4, 2*minChunkBytes); resident {
		s.resident += size
	}
	s.mu.Unlock()
	if resident {
		return make([]byte, 0, size), true
	}
	return s.takeBuffer(), false
}

// takeBuffer returns an empty buffer that holds a usual block.
func (s *Sorter) takeBuffer() (buffer []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := len(s.buffers)
	if n == 0 {
		return make([]byte, 0, s.blockBytes+s.blockBytes/4)
	}
	buffer, s.buffers = s.buffers[n-1], s.buffers[:n-1]
	return buffer
}

func (s *Sorter) keepBuffer(buffer []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.buffers = append(s.buffers, buffer[:0])
}

// mergeRuns merges runs into one.
func (s *Sorter) mergeRuns(ctx context.Context, runs []*run, resident bool) (*run, error) {
	w := s.newRunWriter(nil, resident)
	for _, r := range s.split(runs, 1) {
		err := r.Each(ctx, func(key, value []byte) error {
			w.add(key, value)
			return w.err
		})
		if err != nil {
			return nil, err
		}
	}
	return w.finish()
}

func (s *Sorter) failure() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}
