package store

import (
	"bytes"
	"context"
	"errors"
	"math"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/block"
	"github.com/cockroachdb/pebble/v2/sstable/rowblk"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tabled/tabled/internal/engine/extsort"
)

var errNotDirect = errors.New("the table is not of uncompressed rows")

// directTable is one table of a [directReader]. It is opened at its first read.
type directTable struct {
	number            pebble.TableNum
	name              string
	size              uint64
	smallest, largest []byte
	shared            int  // the length of the prefix that all its keys have
	virtual           bool // it is a part of its file
	wantsFilter       bool

	opening  sync.Once
	file     vfs.File // nil if Pebble must be asked
	prefixed bool     // a value that was set starts with a byte that says where it is
	filter   []byte   // nil if there was no room
	// blocks has one more than the table, where the last ends.
	blocks     []directBlock
	separators []byte   // without the shared prefix
	heads      []uint64 // of the separators, which a search then seldom visits
	releases   []func() // give its memory back to Pebble's cache
}

// directBlock is where a data block starts, and its separator: a key that is not before
// any in the block, and is before the later keys of the next.
type directBlock struct{ offset, separator uint32 }

const directBlockBytes = 8 + 8 // with its head

// scratch is the memory for reads. Larger blocks are left to Pebble.
type scratch struct {
	iter rowblk.Iter
	// iter is on this block, unless table is nil.
	table *directTable
	at    int
	key   [256]byte
	block [32 << 10]byte
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func takeScratch() *scratch { return scratches.Get().(*scratch) }

func (s *scratch) release() {
	s.table = nil
	scratches.Put(s)
}

func newDirectTable(info *pebble.SSTableInfo, wantsFilter bool) *directTable {
	t := &directTable{
		number: info.FileNum, name: info.BackingSSTNum.String() + ".sst", size: info.Size, virtual: info.Virtual, wantsFilter: wantsFilter,
		smallest: bytes.Clone(info.Smallest.UserKey), largest: bytes.Clone(info.Largest.UserKey),
	}
	t.shared = extsort.CommonPrefix(t.smallest, t.largest)
	return t
}

// search is what a table has for a key.
type search int

const (
	notInTable search = iota
	inTable           // a cell, or its deletion
	undecided
)

// get returns the newest cell of a key within the table's bounds, or nil if that is deleted.
// No range of rows or tombstones is ever deleted at once.
func (t *directTable) get(key []byte, s *scratch) ([]byte, search) {
	if t.filter != nil && !filterPolicy.MayContain(pebble.TableFilter, t.filter, key) {
		return nil, notInTable
	} else if t.file == nil {
		return nil, undecided
	}
	if i := t.blockOf(key[t.shared:]); s.table != t || s.at != i {
		s.table = nil
		from, to := uint64(t.blocks[i].offset), uint64(t.blocks[i+1].offset)
		if to-from > uint64(len(s.block)) || t.iterate(&s.iter, block.Handle{Offset: from, Length: to - from - block.TrailerLen}, s.block[:0]) != nil {
			return nil, undecided
		}
		s.table, s.at = t, i
	}
	kv := s.iter.SeekGE(key, 0)
	if kv == nil || !bytes.Equal(kv.K.UserKey, key) {
		return nil, notInTable
	}
	switch kind, value := kv.Kind(), kv.InPlaceValue(); {
	case kind == pebble.InternalKeyKindDelete:
		return nil, inTable
	case kind == pebble.InternalKeyKindSetWithDelete, kind == pebble.InternalKeyKindSet && !t.prefixed:
		return value, inTable
	case kind == pebble.InternalKeyKindSet && len(value) > 0 && block.ValuePrefix(value[0]).IsInPlaceValue():
		return value[1:], inTable
	}
	return nil, undecided
}

// blockOf returns the first block whose separator is not before a key, which lacks the
// shared prefix. The last takes whatever is past the others.
func (t *directTable) blockOf(rest []byte) int {
	head, low, high := headOf(rest), 0, len(t.heads)-1
	for low < high {
		i := int(uint(low+high) / 2)
		if t.heads[i] < head || t.heads[i] == head && bytes.Compare(t.separators[t.blocks[i].separator:t.blocks[i+1].separator], rest) < 0 {
			low = i + 1
		} else {
			high = i
		}
	}
	return low
}

// read returns a block whose checksum is right, in buffer if it fits.
func (t *directTable) read(handle block.Handle, buffer []byte) ([]byte, error) {
	if handle.Length > t.size || handle.Offset > t.size-handle.Length {
		return nil, errNotDirect
	}
	size := int(handle.Length) + block.TrailerLen
	buffer = slices.Grow(buffer, size)[:size]
	if _, err := t.file.ReadAt(buffer, int64(handle.Offset)); err != nil {
		return nil, err
	}
	if block.CompressionIndicator(buffer[handle.Length]) != block.NoCompressionIndicator {
		return nil, errNotDirect
	}
	return buffer[:handle.Length], block.ValidateChecksum(bulkChecksum, buffer, handle)
}

// iterate reads a block, and points an iterator at it.
func (t *directTable) iterate(iter *rowblk.Iter, handle block.Handle, buffer []byte) error {
	data, err := t.read(handle, buffer)
	if err != nil {
		return err
	} else if len(data) < 4 { // the count of its restart points
		return errNotDirect
	}
	c := pebble.DefaultComparer
	return iter.Init(c.Compare, c.ComparePointSuffixes, c.Split, data, block.NoTransforms)
}

// open readies the table, or leaves it to Pebble for good.
func (t *directTable) open(g *Generation) {
	lend := func(size int) bool {
		release := g.cache.lendToDirect(g.blocks, size)
		if release != nil {
			t.releases = append(t.releases, release)
		}
		return release != nil
	}
	fsys := g.store.fs
	file, err := fsys.Open(fsys.PathJoin(g.store.generationDir(g.number), t.name), vfs.RandomReadsOption)
	if err != nil {
		return
	}
	t.file = file
	layout, err := t.readLayout()
	if err != nil || t.readIndex(layout) != nil || !lend(cap(t.separators)+directBlockBytes*cap(t.blocks)) {
		t.close()
		return
	}
	// By name, since another Pebble may have written another kind.
	if handle, found := layout.FilterByName(filterName); found && t.wantsFilter && lend(int(handle.Length)) {
		if t.filter, err = t.read(handle, nil); err != nil {
			t.close()
		}
	}
}

// readLayout returns where the table's blocks are, if they are of rows and not of columns.
func (t *directTable) readLayout() (*sstable.Layout, error) {
	readable, err := sstable.NewSimpleReadable(keptOpen{t.file})
	if err != nil {
		return nil, err
	}
	reader, err := sstable.NewReader(context.Background(), readable, sstable.ReaderOptions{})
	if err != nil {
		return nil, err
	}
	var layout *sstable.Layout
	format, _ := reader.TableFormat()
	if t.prefixed = format >= sstable.TableFormatPebblev3; format.BlockColumnar() || t.virtual || t.size > math.MaxUint32 {
		err = errNotDirect
	} else {
		layout, err = reader.Layout()
	}
	return layout, errors.Join(err, reader.Close())
}

type keptOpen struct{ vfs.File }

func (keptOpen) Close() error { return nil }

// readIndex notes the data blocks, each of which must start where the one before ends.
func (t *directTable) readIndex(layout *sstable.Layout) error {
	t.blocks, t.heads = make([]directBlock, 1, len(layout.Data)+1), make([]uint64, 0, len(layout.Data))
	s := takeScratch()
	defer s.release()
	for _, index := range layout.Index {
		if err := t.iterate(&s.iter, index, s.block[:0]); err != nil {
			return err
		}
		for kv := s.iter.First(); kv != nil; kv = s.iter.Next() {
			handle, _ := block.DecodeHandle(kv.InPlaceValue())
			if handle.Offset != uint64(t.blocks[len(t.heads)].offset) {
				return errNotDirect
			}
			// Only the last separator, which is not used, can lack the prefix.
			separator := bytes.TrimPrefix(kv.K.UserKey, t.smallest[:t.shared])
			t.separators, t.heads = append(t.separators, separator...), append(t.heads, headOf(separator))
			t.blocks = append(t.blocks, directBlock{uint32(handle.Offset + handle.Length + block.TrailerLen), uint32(len(t.separators))})
		}
	}
	if t.separators = bytes.Clone(t.separators); len(t.heads) == 0 || len(t.heads) != len(layout.Data) {
		return errNotDirect
	}
	return nil
}

func (t *directTable) close() {
	if t.file != nil {
		_ = t.file.Close() // it was only read
	}
	for _, release := range t.releases {
		release()
	}
	t.file, t.filter, t.blocks, t.separators, t.heads, t.releases = nil, nil, nil, nil, nil, nil
}
