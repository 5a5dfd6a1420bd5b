package extsort

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"slices"
	"sync"

	"github.com/tabled/tabled/log"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// run is a sorted sequence of pairs with distinct keys.
type run struct {
	data   []byte // nil if the run is in the file
	blocks []block
	last   []byte // key
}

// block is a stretch of a run that is read at once.
type block struct {
	first []byte // key
	at    int64  // in the run's data, or in the file
	size  int
	sum   uint32 // if in the file
}

// flushBlocks go to the file at a time, while the processor's cache still has them.
const flushBlocks = 16

// runWriter builds a run from pairs in key order.
type runWriter struct {
	run
	file       *spillFile // nil if the run stays in memory
	blockBytes int
	flushed    int // blocks that are in the file
	lastAt     int // of the last pair in data
	err        error
}

func (s *Sorter) newRunWriter(buffer []byte, resident bool) *runWriter {
	w := &runWriter{run: run{data: buffer}, blockBytes: s.blockBytes}
	if !resident {
		w.file = &s.spill
	}
	return w
}

func (w *runWriter) add(key, value []byte) {
	if n := len(w.blocks); n == 0 || w.blocks[n-1].size >= w.blockBytes {
		if w.file != nil && len(w.data) >= flushBlocks*w.blockBytes {
			w.flush()
		}
		w.blocks = append(w.blocks, block{first: bytes.Clone(key), at: int64(len(w.data))})
	}
	w.lastAt = len(w.data)
	w.data = appendPair(w.data, key, value)
	w.blocks[len(w.blocks)-1].size += len(w.data) - w.lastAt
}

// flush moves the buffered blocks to the file, or drops them after a failure.
func (w *runWriter) flush() {
	// The sums come first, since a file may change the bytes that it is given.
	for i := w.flushed; i < len(w.blocks); i++ {
		b := &w.blocks[i]
		b.sum = crc32.Checksum(w.data[b.at:][:b.size], castagnoli)
	}
	var base int64
	if w.err == nil {
		base, w.err = w.file.append(w.data)
	}
	for ; w.flushed < len(w.blocks); w.flushed++ {
		w.blocks[w.flushed].at += base
	}
	w.data = w.data[:0]
}

// finish returns the run, which must have a pair.
func (w *runWriter) finish() (*run, error) {
	r := &run{blocks: w.blocks, last: bytes.Clone(keyAt(w.data, w.lastAt))}
	if w.file != nil {
		w.flush()
	} else if r.data = w.data; len(r.data) < cap(r.data)*3/4 {
		r.data = bytes.Clone(r.data)
	}
	return r, w.err
}

// spillFile is the one file that all spilled runs share.
type spillFile struct {
	open func() (File, error)

	mu   sync.Mutex
	file File
	size int64
}

func (f *spillFile) append(data []byte) (at int64, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.file == nil {
		if f.file, err = f.open(); err != nil {
			f.file = nil
			return 0, fmt.Errorf("create a file to sort in: %w", err)
		}
	}
	at = f.size
	if _, err := f.file.Write(data); err != nil {
		return 0, fmt.Errorf("write a sorted run: %w", err)
	}
	f.size += int64(len(data))
	return at, nil
}

func (f *spillFile) read(buffer []byte, b block) ([]byte, error) {
	buffer = slices.Grow(buffer[:0], b.size)[:b.size]
	if n, err := f.file.ReadAt(buffer, b.at); n < b.size {
		return nil, fmt.Errorf("read a sorted run: %w", err)
	}
	if crc32.Checksum(buffer, castagnoli) != b.sum {
		return nil, fmt.Errorf("%w: a sorted run changed on disk; check the disk", log.ErrCorrupt)
	}
	return buffer, nil
}
