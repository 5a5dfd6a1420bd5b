package store

import (
	"bytes"
	"context"
	"errors"
	"math"
	"slices"
	"sort"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/block"
	"github.com/cockroachdb/pebble/v2/sstable/rowblk"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tabled/tabled/internal/extsort"
)

var errNotDirect = errors.New("the table is not as a load writes it")

// directTable is one table of a [directReader]. It is opened at its first read.
type directTable struct {
	number            pebble.TableNum
	name              string
	size              uint64
	smallest, largest []byte
	shared            int // the length of the prefix that all its keys have

	opening    sync.Once
	file       vfs.File // nil if Pebble must be asked
	filter     []byte
	blocks     []directBlock
	separators []byte   // without the shared prefix
	heads      []uint64 // of the separators, which a search then seldom visits
	release    func()   // gives its memory back to Pebble's cache
}

// directBlock locates a data block, and its separator: a key that is not before
// any in the block, and is before all in the next.
type directBlock struct {
	offset, length uint32
	from, to       uint32 // in separators
}

const directBlockBytes = 16 + 8 // with its head

// scratch is the memory for one read. Larger blocks are left to Pebble.
type scratch struct {
	iter  rowblk.Iter
	key   [256]byte
	block [32 << 10]byte
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func newDirectTable(info *pebble.SSTableInfo) *directTable {
	t := &directTable{
		number: info.FileNum, name: info.BackingSSTNum.String() + ".sst", size: info.Size,
		smallest: bytes.Clone(info.Smallest.UserKey), largest: bytes.Clone(info.Largest.UserKey),
	}
	t.shared = extsort.CommonPrefix(t.smallest, t.largest)
	return t
}

// row returns the row of a key within the table's bounds, or nil in any doubt.
func (t *directTable) row(key []byte, s *scratch) *Row {
	if !filterPolicy.MayContain(pebble.TableFilter, t.filter, key) {
		return &noRow
	}
	// The last block takes whatever is past the others' separators.
	rest := key[t.shared:]
	head := headOf(rest)
	i := sort.Search(len(t.blocks)-1, func(i int) bool {
		if t.heads[i] != head {
			return t.heads[i] > head
		}
		return bytes.Compare(t.separators[t.blocks[i].from:t.blocks[i].to], rest) >= 0
	})
	handle := block.Handle{Offset: uint64(t.blocks[i].offset), Length: uint64(t.blocks[i].length)}
	if handle.Length+block.TrailerLen > uint64(len(s.block)) || t.iterate(&s.iter, handle, s.block[:0]) != nil {
		return nil
	}
	switch kv := s.iter.SeekGE(key, 0); {
	case kv == nil || !bytes.Equal(kv.K.UserKey, key):
		return &noRow
	case kv.Kind() != pebble.InternalKeyKindSet:
		return nil
	default:
		return newRow(kv.InPlaceValue())
	}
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

// open reads the table's filter and index. The caller closes it even if it fails.
func (t *directTable) open(fsys vfs.FS, dir string) error {
	file, err := fsys.Open(fsys.PathJoin(dir, t.name), vfs.RandomReadsOption)
	if err != nil {
		return err
	}
	t.file = file
	layout, err := loadedLayout(file)
	if err != nil {
		return err
	}
	// By name, since another Pebble may have written another kind.
	filter, filtered := layout.FilterByName("fullfilter." + filterPolicy.Name())
	if t.size > math.MaxUint32 || len(layout.Data) == 0 || !filtered {
		return errNotDirect
	}
	if t.filter, err = t.read(filter, nil); err != nil {
		return err
	}
	t.blocks, t.heads = make([]directBlock, 0, len(layout.Data)), make([]uint64, 0, len(layout.Data))
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	for _, index := range layout.Index {
		if err := t.iterate(&s.iter, index, s.block[:0]); err != nil {
			return err
		}
		for kv := s.iter.First(); kv != nil; kv = s.iter.Next() {
			handle, _ := block.DecodeHandle(kv.InPlaceValue())
			from := len(t.separators)
			// Only the last separator, which is not used, can lack the prefix.
			t.separators = append(t.separators, bytes.TrimPrefix(kv.K.UserKey, t.smallest[:t.shared])...)
			t.blocks = append(t.blocks, directBlock{uint32(handle.Offset), uint32(handle.Length), uint32(from), uint32(len(t.separators))})
			t.heads = append(t.heads, headOf(t.separators[from:]))
		}
	}
	if len(t.blocks) != len(layout.Data) {
		return errNotDirect
	}
	t.separators = bytes.Clone(t.separators)
	return nil
}

// loadedLayout returns where a table's blocks are, if a load wrote it. Pebble's
// own tables, which may hold deletions and old versions, have a newer format.
func loadedLayout(file vfs.File) (*sstable.Layout, error) {
	readable, err := sstable.NewSimpleReadable(keptOpen{file})
	if err != nil {
		return nil, err
	}
	reader, err := sstable.NewReader(context.Background(), readable, sstable.ReaderOptions{})
	if err != nil {
		return nil, err
	}
	var layout *sstable.Layout
	if format, _ := reader.TableFormat(); format != bulkTableOptions(Rows).TableFormat {
		err = errNotDirect
	} else {
		layout, err = reader.Layout()
	}
	return layout, errors.Join(err, reader.Close())
}

type keptOpen struct{ vfs.File }

func (keptOpen) Close() error { return nil }

func (t *directTable) memory() int {
	return cap(t.filter) + cap(t.separators) + directBlockBytes*cap(t.blocks)
}

func (t *directTable) close() {
	if t.file != nil {
		_ = t.file.Close() // it was only read
	}
	if t.release != nil {
		t.release()
	}
	t.file, t.filter, t.blocks, t.separators, t.heads, t.release = nil, nil, nil, nil, nil, nil
}
