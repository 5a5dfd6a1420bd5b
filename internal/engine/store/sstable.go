package store

import (
	"encoding/binary"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/block"
	"github.com/cockroachdb/pebble/v2/sstable/rowblk"

	"github.com/tabled/tabled/internal/engine/extsort"
)

const (
	blockBytes = 4 << 10
	// restartInterval is how many keys of a block share their prefixes.
	restartInterval = 16
	// setTrailer follows each key: the sequence number zero, and the kind of a value that is set.
	setTrailer = uint64(pebble.InternalKeyKindSet)

	twoLevelIndex = 2
	footerBytes   = 53
)

// tableEncoder writes one uncompressed table in Pebble's format v2, from ascending keys.
// Pebble's own writer does the same, and BenchmarkTableEncoder shows what it costs.
type tableEncoder struct {
	file   *tableFile
	filter pebble.FilterWriter // nil if the table has none
	err    error
	offset uint64

	block    []byte
	restarts []byte
	inBlock  int
	last     []byte // key

	// index has the blocks since the last of indexes, each of which ends at a key of separators.
	index      rowblk.Writer
	indexes    [][]byte
	separators []pebble.InternalKey
	scratch    []byte

	entries, keyBytes, valueBytes, blocks uint64
}

func newTableEncoder(file *tableFile, filtered bool) *tableEncoder {
	e := &tableEncoder{file: file, index: rowblk.Writer{RestartInterval: 1}}
	if filtered {
		e.filter = filterPolicy.NewWriter(pebble.TableFilter)
	}
	return e
}

// add takes a key that is after the last.
func (e *tableEncoder) add(key, value []byte) error {
	if e.inBlock > 0 && len(e.block)+len(key)+len(value) > blockBytes {
		e.endBlock(key)
	}
	shared := 0
	if e.inBlock%restartInterval == 0 {
		e.restarts = binary.LittleEndian.AppendUint32(e.restarts, uint32(len(e.block)))
	} else {
		shared = extsort.CommonPrefix(e.last, key)
	}
	b := binary.AppendUvarint(e.block, uint64(shared))
	b = binary.AppendUvarint(b, uint64(len(key)-shared+8))
	b = binary.AppendUvarint(b, uint64(len(value)))
	b = binary.LittleEndian.AppendUint64(append(b, key[shared:]...), setTrailer)
	b = append(b, value...)
	e.block, e.last = b, append(e.last[:0], key...)
	if e.inBlock++; e.filter != nil {
		e.filter.AddKey(key)
	}
	e.entries, e.keyBytes, e.valueBytes = e.entries+1, e.keyBytes+uint64(len(key))+8, e.valueBytes+uint64(len(value))
	return e.err
}

// endBlock writes the block of rows. next is the key after it, or nil at the table's end.
func (e *tableEncoder) endBlock(next []byte) {
	e.block = binary.LittleEndian.AppendUint32(append(e.block, e.restarts...), uint32(len(e.restarts)/4))
	var room [2 * binary.MaxVarintLen64]byte
	handle := appendHandle(room[:0], e.write(e.block))
	e.block, e.restarts, e.inBlock, e.blocks = e.block[:0], e.restarts[:0], 0, e.blocks+1

	separator := pebble.MakeInternalKey(e.last, 0, pebble.InternalKeyKindSet)
	if c := pebble.DefaultComparer; next != nil {
		e.scratch = append(e.scratch[:0], e.last...) // which gives it the room
		separator = separator.Separator(c.Compare, c.Separator, e.scratch[:0], pebble.MakeInternalKey(next, 0, pebble.InternalKeyKindSet))
	}
	if e.fail(e.index.Add(separator, handle)); next == nil || e.index.EstimatedSize() >= blockBytes {
		e.indexes, e.separators = append(e.indexes, e.index.Finish()), append(e.separators, separator.Clone())
		e.index = rowblk.Writer{RestartInterval: 1}
	}
}

func appendHandle(dst []byte, h block.Handle) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(dst, h.Offset), h.Length)
}

// write writes a block with its checksum.
func (e *tableEncoder) write(data []byte) block.Handle {
	const uncompressed = byte(block.NoCompressionIndicator)
	handle := block.Handle{Offset: e.offset, Length: uint64(len(data))}
	trailer := block.MakeTrailer(uncompressed, (&block.Checksummer{Type: bulkChecksum}).Checksum(data, uncompressed))
	e.fail(e.file.Write(data))
	e.fail(e.file.Write(trailer[:]))
	e.offset += handle.Length + block.TrailerLen
	return handle
}

func (e *tableEncoder) fail(err error) {
	if e.err == nil {
		e.err = err
	}
}

// close ends a table that has a key, and syncs and closes its file.
func (e *tableEncoder) close() error {
	e.endBlock(nil)
	dataBytes, meta, top := e.offset, rowblk.Writer{RestartInterval: 1}, rowblk.Writer{RestartInterval: 1}
	if e.filter != nil {
		e.fail(meta.AddRawString(filterName, appendHandle(nil, e.write(e.filter.Finish(nil)))))
	}
	indexStart := e.offset
	for i, index := range e.indexes {
		e.fail(top.Add(e.separators[i], appendHandle(nil, e.write(index))))
	}
	topIndex := e.write(top.Finish())

	number := func(n uint64) []byte { return binary.AppendUvarint(nil, n) }
	properties := rowblk.Writer{RestartInterval: restartInterval}
	for _, p := range []struct { // by name
		name  string
		value []byte
	}{
		{"block.based.table.index.type", binary.LittleEndian.AppendUint32(nil, twoLevelIndex)},
		{"comparator", []byte(pebble.DefaultComparer.Name)},
		{"compression", []byte(sstable.NoCompression.Name)},
		{"data.size", number(dataBytes)},
		{"filter.size", number(indexStart - dataBytes)},
		{"index.partitions", number(uint64(len(e.indexes)))},
		{"index.size", number(e.offset - indexStart)},
		{"num.data.blocks", number(e.blocks)},
		{"num.entries", number(e.entries)},
		{"raw.key.size", number(e.keyBytes)},
		{"raw.value.size", number(e.valueBytes)},
		{"top-level.index.size", number(topIndex.Length)},
	} {
		e.fail(properties.AddRawString("rocksdb."+p.name, p.value))
	}
	e.fail(meta.AddRawString("rocksdb.properties", appendHandle(nil, e.write(properties.Finish()))))

	magic, version := sstable.TableFormatPebblev2.AsTuple()
	footer := appendHandle(appendHandle(append(make([]byte, 0, footerBytes), byte(bulkChecksum)), e.write(meta.Finish())), topIndex)
	e.fail(e.file.Write(append(binary.LittleEndian.AppendUint32(footer[:footerBytes-len(magic)-4], version), magic...)))
	e.fail(e.file.Finish())
	return e.err
}
