package batch

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"sync"
	"time"

	"github.com/tabled/tabled/log"
)

// Options shape a new batch. The zero value gives a plain, uncompressed one.
type Options struct {
	Compression Compression
	// Idempotent has the three fields below written. Otherwise each is -1.
	Idempotent    bool
	ProducerID    int64
	ProducerEpoch int16
	BaseSequence  int32
	// Transactional and Control set the attributes of the same names.
	Transactional bool
	Control       bool
}

// Append encodes records as a new batch, at offsets from 0, and appends it to
// dst. It ignores the records' own offsets and writes a zero time as the
// present. It fails with a kind of [log.ErrRefused], and then returns dst.
func Append(dst []byte, records []log.Record, opts Options) ([]byte, error) {
	if len(records) == 0 {
		return dst, fmt.Errorf("%w: a batch needs at least one record", log.ErrRefused)
	}
	if opts.Compression > Zstd {
		return dst, fmt.Errorf("%w: unknown %v", log.ErrRefused, opts.Compression)
	}
	h := Header{
		LeaderEpoch:     -1,
		Attributes:      uint16(opts.Compression),
		LastOffsetDelta: int32(len(records) - 1),
		ProducerID:      -1,
		ProducerEpoch:   -1,
		BaseSequence:    -1,
	}
	if opts.Idempotent {
		h.ProducerID, h.ProducerEpoch, h.BaseSequence = opts.ProducerID, opts.ProducerEpoch, opts.BaseSequence
	}
	if opts.Transactional {
		h.Attributes |= attrTransactional
	}
	if opts.Control {
		h.Attributes |= attrControl
	}
	return encode(dst, &h, records, false)
}

// Rewrite appends to dst what a compactor keeps of the batch h. The result has
// h's offsets, producer and compression, the records' own offsets and times,
// and a delete horizon unless deleteHorizon is zero. kept may be empty, and
// must not point into dst. On an error it returns dst.
func Rewrite(dst []byte, h Header, kept []log.Record, deleteHorizon time.Time) ([]byte, error) {
	previous := h.BaseOffset - 1
	for i := range kept {
		offset := kept[i].Offset.Int64()
		if offset <= previous || offset >= h.NextOffset() {
			return dst, fmt.Errorf("%w: offset %d is out of place in the batch from %d to %d", log.ErrRefused, offset, h.BaseOffset, h.NextOffset()-1)
		}
		previous = offset
	}
	h.Attributes &^= attrDeleteHorizon
	h.BaseTimestamp = -1
	if !deleteHorizon.IsZero() {
		h.Attributes |= attrDeleteHorizon
		h.BaseTimestamp = deleteHorizon.UnixMilli()
	}
	if len(kept) == 0 {
		h.Attributes &^= attrCompression
	}
	return encode(dst, &h, kept, true)
}

var plainBodies = sync.Pool{New: func() any { return new([]byte) }}

func encode(dst []byte, h *Header, records []log.Record, ownOffsets bool) ([]byte, error) {
	size, err := measure(records)
	if err != nil {
		return dst, err
	}
	h.Count = int32(len(records))
	var out []byte
	if h.Compression() == None {
		out = slices.Grow(dst, HeaderSize+size)[:len(dst)+HeaderSize]
		out = appendRecords(out, h, records, ownOffsets)
	} else {
		plain := plainBodies.Get().(*[]byte)
		defer plainBodies.Put(plain)
		*plain = appendRecords(slices.Grow((*plain)[:0], size), h, records, ownOffsets)
		out = slices.Grow(dst, HeaderSize)[:len(dst)+HeaderSize]
		if out, err = compress(h.Compression(), out, *plain); err != nil {
			return dst, err
		}
	}
	h.seal(out[len(dst):])
	return out, nil
}

// measure returns an upper bound on the encoded size of records, or refuses
// what could not be read back.
func measure(records []log.Record) (int, error) {
	const (
		recordOverhead = 1 + binary.MaxVarintLen64 + 5*binary.MaxVarintLen32
		headerOverhead = 2 * binary.MaxVarintLen32
		maxBytes       = 1 << 30 // so that the length fits even if compression adds to it
	)
	var size, headers int64
	for i := range records {
		r := &records[i]
		size += recordOverhead + int64(len(r.Key)) + int64(len(r.Value))
		headers += int64(len(r.Headers))
		for _, header := range r.Headers {
			size += headerOverhead + int64(len(header.Key)) + int64(len(header.Value))
		}
	}
	if len(records) > MaxRecords || headers > MaxHeaders || size > maxBytes {
		return 0, fmt.Errorf("%w: a batch holds at most %d records, %d headers and %d bytes; write less at once", log.ErrTooLarge, MaxRecords, MaxHeaders, maxBytes)
	}
	return int(size), nil
}

// appendRecords appends the body of a batch, and sets the timestamps in h.
func appendRecords(dst []byte, h *Header, records []log.Record, ownOffsets bool) []byte {
	now := time.Now().UnixMilli()
	latest := int64(math.MinInt64)
	for i := range records {
		r := &records[i]
		stamp := now
		if ownOffsets || !r.Time.IsZero() {
			stamp = r.Time.UnixMilli()
		}
		if i == 0 && h.Attributes&attrDeleteHorizon == 0 {
			h.BaseTimestamp = stamp
		}
		latest = max(latest, stamp)
		offsetDelta := int64(i)
		if ownOffsets {
			offsetDelta = r.Offset.Int64() - h.BaseOffset
		}
		dst = appendRecord(dst, r, stamp-h.BaseTimestamp, offsetDelta)
	}
	if len(records) > 0 {
		h.MaxTimestamp = latest
	}
	return dst
}

func appendRecord(dst []byte, r *log.Record, timeDelta, offsetDelta int64) []byte {
	length := 1 + varintSize(timeDelta) + varintSize(offsetDelta) +
		fieldSize(len(r.Key)) + fieldSize(len(r.Value)) + varintSize(int64(len(r.Headers)))
	for _, header := range r.Headers {
		length += fieldSize(len(header.Key)) + fieldSize(len(header.Value))
	}
	dst = append(binary.AppendVarint(dst, int64(length)), 0)
	dst = binary.AppendVarint(dst, timeDelta)
	dst = binary.AppendVarint(dst, offsetDelta)
	dst = appendField(appendField(dst, r.Key), r.Value)
	dst = binary.AppendVarint(dst, int64(len(r.Headers)))
	for _, header := range r.Headers {
		dst = append(binary.AppendVarint(dst, int64(len(header.Key))), header.Key...)
		dst = appendField(dst, header.Value)
	}
	return dst
}

func appendField(dst, field []byte) []byte {
	if field == nil {
		return binary.AppendVarint(dst, -1)
	}
	return append(binary.AppendVarint(dst, int64(len(field))), field...)
}

// fieldSize serves nil too, since -1 and 0 each take one byte.
func fieldSize(length int) int { return varintSize(int64(length)) + length }

func varintSize(n int64) int { return (bits.Len64(uint64(n<<1^n>>63)|1) + 6) / 7 }
