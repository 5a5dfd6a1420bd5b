package wire

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar/internal/wire/pb"
)

const (
	checksumMagic       = "\x0e\x01"
	brokerMetadataMagic = "\x0e\x02"
	// maxEntryBytes bounds an entry once it is decompressed.
	maxEntryBytes = 256 << 20
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Entry is a message, or a batch of them.
type Entry struct {
	ID ID
	// Number counts the entries of a consumer, from 1.
	Number int64
	// Slots counts its messages, with those that compaction has emptied.
	Slots int

	frame    Frame
	metadata pb.EntryMetadata
	payload  []byte
	// These are used again for the next entry.
	records []log.Record
	headers []log.Header
	plain   []byte
}

// load makes e the entry of a delivery.
func (e *Entry) load(f Frame) error {
	e.frame.release()
	e.frame, e.ID, e.Number = f, idOf(f.GetDelivery().GetId()), e.Number+1
	data := f.entry
	if rest, ok := bytes.CutPrefix(data, []byte(brokerMetadataMagic)); ok {
		_, data, _ = cutSized(rest)
	}
	if rest, ok := bytes.CutPrefix(data, []byte(checksumMagic)); ok {
		if len(rest) < 4 || binary.BigEndian.Uint32(rest) != crc32.Checksum(rest[4:], castagnoli) {
			return e.corrupt("fails its checksum")
		}
		data = rest[4:]
	}
	e.metadata = pb.EntryMetadata{}
	encoded, payload, ok := cutSized(data)
	if !ok || e.metadata.UnmarshalVTUnsafe(encoded) != nil {
		return e.corrupt("cannot be parsed")
	}
	e.payload, e.Slots = payload, max(int(e.metadata.GetBatchMessages()), 1)
	return nil
}

// cutSized splits off what its length in four bytes comes before.
func cutSized(data []byte) (part, rest []byte, ok bool) {
	if len(data) < 4 || uint64(binary.BigEndian.Uint32(data)) > uint64(len(data)-4) {
		return nil, nil, false
	}
	end := 4 + int(binary.BigEndian.Uint32(data))
	return data[4:end], data[end:], true
}

func (e *Entry) corrupt(how string) error {
	return fmt.Errorf("%w: message %v %s; check the bookies and its producer", log.ErrCorrupt, e.ID, how)
}

// End returns the offset after the entry.
func (e *Entry) End() log.Offset { return e.ID.Offset(e.Slots) }

// Stamp tells the entry from another cluster's of the same ID. It is never zero.
func (e *Entry) Stamp() uint32 {
	return crc32.ChecksumIEEE(e.metadata.Producer) ^ uint32(e.metadata.PublishTime) | 1
}

// Sequence is its producer's number for the entry. Producers count from zero.
func (e *Entry) Sequence() uint64 { return e.metadata.Sequence }

// SchemaVersion is that of all the entry's messages, or empty.
func (e *Entry) SchemaVersion() []byte { return e.metadata.SchemaVersion }

// Records decodes the messages, and lends them for as long as the entry. An empty
// value is a tombstone, as it is to Pulsar.
func (e *Entry) Records(schema string) ([]log.Record, error) {
	m := &e.metadata
	switch {
	case m.Marker != 0:
		return nil, nil
	case m.Chunks > 1:
		return nil, fmt.Errorf("%w: message %v is chunked, and Pulsar's compactor destroys such values; "+
			"turn chunking off in its producer, and copy the table to a new topic", log.ErrFormat, e.ID)
	case len(m.EncryptionKeys) > 0:
		return nil, fmt.Errorf("%w: message %v is encrypted end to end, which tabled cannot read and Pulsar cannot compact in batches; "+
			"use a topic whose producers do not encrypt", log.ErrFormat, e.ID)
	}
	data, err := e.decompress()
	if err != nil {
		return nil, e.corrupt("cannot be decompressed")
	}
	e.records, e.headers = e.records[:0], e.headers[:0]
	if m.BatchMessages == nil {
		e.add(0, &pb.MessageMetadata{Key: m.Key, EventTime: m.EventTime, Properties: m.Properties}, data, schema)
		return e.records, nil
	}
	var one pb.MessageMetadata
	for index := range int(*m.BatchMessages) {
		one = pb.MessageMetadata{Properties: one.Properties[:0]}
		encoded, rest, ok := cutSized(data)
		if !ok || one.UnmarshalVTUnsafe(encoded) != nil || uint64(one.ValueBytes) > uint64(len(rest)) {
			return nil, e.corrupt("cannot be parsed")
		}
		if data = rest[one.ValueBytes:]; !one.CompactedOut {
			e.add(index, &one, rest[:one.ValueBytes], schema)
		}
	}
	return e.records, nil
}

func (e *Entry) add(index int, m *pb.MessageMetadata, value []byte, schema string) {
	if len(m.Key) == 0 && len(value) == 0 {
		return // a barrier
	}
	r := log.Record{Offset: e.ID.Offset(index), Time: time.UnixMilli(cmp.Or(m.EventTime, e.metadata.PublishTime)), Schema: schema}
	if len(m.Key) > 0 {
		r.Key = slices.Clip(m.Key)
	}
	if len(value) > 0 {
		r.Value = slices.Clip(value)
	}
	if first := len(e.headers); len(m.Properties) > 0 {
		// Of properties that share a name, Pulsar's clients keep the last.
		for _, p := range slices.Backward(m.Properties) {
			e.headers = append(e.headers, log.Header{Key: string(p.Name), Value: append([]byte{}, p.Value...)})
		}
		r.Headers = slices.Clip(e.headers[first:])
		slices.SortStableFunc(r.Headers, func(a, b log.Header) int { return strings.Compare(a.Key, b.Key) })
		r.Headers = slices.CompactFunc(r.Headers, func(a, b log.Header) bool { return a.Key == b.Key })
	}
	e.records = append(e.records, r)
}

var zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecoderMaxMemory(maxEntryBytes))
})

func (e *Entry) decompress() (plain []byte, err error) {
	size := int(e.metadata.UncompressedBytes)
	switch {
	case e.metadata.Compression == pb.Compression_NONE:
		return e.payload, nil
	case size == 0:
		return nil, nil
	case size > maxEntryBytes:
		return nil, log.ErrTooLarge
	}
	e.plain = slices.Grow(e.plain[:0], size)[:size]
	switch n := 0; e.metadata.Compression {
	case pb.Compression_LZ4:
		n, err = lz4.UncompressBlock(e.payload, e.plain)
		plain = e.plain[:n]
	case pb.Compression_ZLIB:
		var r io.Reader
		if r, err = zlib.NewReader(bytes.NewReader(e.payload)); err == nil {
			n, err = io.ReadFull(r, e.plain) // Java flushes the stream, and never ends it
		}
		plain = e.plain[:n]
	case pb.Compression_ZSTD:
		var decoder *zstd.Decoder
		if decoder, err = zstdDecoder(); err == nil {
			plain, err = decoder.DecodeAll(e.payload, e.plain[:0])
		}
	case pb.Compression_SNAPPY:
		if n, err = snappy.DecodedLen(e.payload); n == size {
			plain, err = snappy.Decode(e.plain, e.payload)
		}
	case pb.Compression_NONE:
	}
	if len(plain) != size {
		err = io.ErrUnexpectedEOF
	}
	return plain, err
}
