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

// runWriter builds a run from pairs in key order.
type runWriter struct {
	run
	blockBytes int
	flushed    int // blocks that are in the file
	lastAt     int // of the last pair in data
}

func (w *runWriter) add(key, value []byte) {
	if n := len(w.blocks); n == w.flushed || w.blocks[n-1].size >= w.blockBytes {
		w.blocks = append(w.blocks, block{first: bytes.Clone(key), at: int64(len(w.data))})
	}
	w.lastAt = len(w.data)
	w.data = appendPair(w.data, key, value)
	w.blocks[len(w.blocks)-1].size += len(w.data) - w.lastAt
}

// flush moves the buffered blocks to the file.
func (w *runWriter) flush(file *spillFile) error {
	if len(w.data) == 0 {
		return nil
	}
	w.last = bytes.Clone(keyAt(w.data, w.lastAt))
	// The sums come first, since a file may change the bytes that it is given.
	for i := w.flushed; i < len(w.blocks); i++ {
		b := &w.blocks[i]
		b.sum = crc32.Checksum(w.data[b.at:][:b.size], castagnoli)
	}
	base, err := file.append(w.data)
	for ; w.flushed < len(w.blocks); w.flushed++ {
		w.blocks[w.flushed].at += base
	}
	w.data = w.data[:0]
	return err
}

func (w *runWriter) finish(file *spillFile, resident bool) (*run, error) {
	if resident {
		if len(w.data) < cap(w.data)*3/4 {
			w.data = bytes.Clone(w.data)
		}
		return &run{data: w.data, blocks: w.blocks, last: keyAt(w.data, w.lastAt)}, nil
	}
	err := w.flush(file)
	return &run{blocks: w.blocks, last: w.last}, err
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
