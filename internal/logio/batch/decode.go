package batch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tabled/tabled/log"
)

// DefaultMaxBytes is the default of [Decoder.MaxBytes].
const DefaultMaxBytes = 256 << 20

// A decoded record or header is many times its least encoded size, so their
// numbers need limits of their own.
const (
	// MaxRecords is the most records that one batch may have.
	MaxRecords = 1 << 21
	// MaxHeaders is the most headers that one batch's records may have in all.
	MaxHeaders = 1 << 22
)

const (
	minRecordBytes = 7
	minHeaderBytes = 2

	// What a decoder keeps from one call to the next.
	keptBufferBytes = 32 << 20
	keptNames       = 1024
	keptNameBytes   = 256
)

// ErrLimit means that a batch is too large to decode. It is a kind of
// [log.ErrFormat].
var ErrLimit = fmt.Errorf("%w: a record batch is too large to read", log.ErrFormat)

// Decoder decodes batches, and reuses its memory from one to the next. The
// zero value works, and needs no closing. It is not for concurrent use.
type Decoder struct {
	// MaxBytes bounds what a compressed batch may expand to. Zero means
	// [DefaultMaxBytes].
	MaxBytes int

	buffer  []byte
	records []log.Record
	headers []log.Header
	names   map[string]string
}

// Decode verifies and decodes the batch at the start of data. The records
// point into data or the decoder, and last until the next call; only the keys
// of their headers may be kept. It fails as [Verify] does, or with [ErrLimit].
func (d *Decoder) Decode(data []byte) (h Header, records []log.Record, err error) {
	if err := h.verify(data); err != nil {
		return Header{}, nil, err
	}
	body := data[HeaderSize : atLeaderEpoch+int(h.Length)]
	if h.Attributes&attrCompression != 0 && len(body) > 0 {
		if body, err = d.expand(&h, body); err != nil {
			return Header{}, nil, err
		}
	}
	count := int(h.Count)
	if count > len(body)/minRecordBytes {
		return Header{}, nil, h.corrupt("has fewer records than it declares")
	}
	if count > MaxRecords {
		return Header{}, nil, h.pastLimit(MaxRecords, "records")
	}
	if count > cap(d.records) {
		d.records = slices.Grow(d.records[:0], count)
	}
	records = d.records[:count]
	if err := d.walk(&h, body, records); err != nil {
		return Header{}, nil, err
	}
	return h, records, nil
}

func (d *Decoder) expand(h *Header, body []byte) ([]byte, error) {
	if cap(d.buffer) > keptBufferBytes {
		d.buffer, d.records, d.headers = nil, nil, nil
	}
	limit := cmp.Or(max(d.MaxBytes, 0), DefaultMaxBytes)
	out, err := decompress(h.Compression(), d.buffer[:0], body, limit)
	switch {
	case err == nil:
		d.buffer = out
		return out, nil
	case errors.Is(err, ErrLimit):
		return nil, h.pastLimit(limit, "bytes once decompressed")
	case errors.Is(err, log.ErrFormat):
		return nil, err
	}
	// The cause is not wrapped: an io.EOF from here must not pass for the end of a file.
	return nil, h.corrupt("is not valid " + h.Compression().String() + ": " + err.Error())
}

// walk fills records from body. It is the inner loop of a cold start.
func (d *Decoder) walk(h *Header, body []byte, records []log.Record) error {
	d.headers = d.headers[:0]
	ownTimes := h.Attributes&attrLogAppendTime == 0
	stamp, stampDelta := time.UnixMilli(h.BaseTimestamp), int64(0)
	if !ownTimes {
		stamp = time.UnixMilli(h.MaxTimestamp)
	}
	previous, at := int64(-1), 0
	for n := range records {
		length, i := varint(body, at)
		if length < minRecordBytes-1 || length > int64(len(body)-i) {
			return h.badRecord(n)
		}
		at = i + int(length)
		b := body[:at]

		timeDelta, i := varint(b, i+1) // after the attributes, which are unused
		offsetDelta, i := varint(b, i)
		if offsetDelta <= previous || offsetDelta > int64(h.LastOffsetDelta) {
			return h.badRecord(n)
		}
		previous = offsetDelta
		if timeDelta != stampDelta && ownTimes {
			stamp, stampDelta = time.UnixMilli(h.BaseTimestamp+timeDelta), timeDelta
		}

		r := &records[n]
		r.Time = stamp
		r.Offset = log.OffsetAt(h.BaseOffset + offsetDelta)
		length, i = varint(b, i)
		r.Key, i = take(b, i, length)
		length, i = varint(b, i)
		r.Value, i = take(b, i, length)

		if i == len(b)-1 && b[i] == 0 {
			r.Headers = nil
			continue
		}
		var err error
		if r.Headers, err = d.walkHeaders(h, n, b, i); err != nil {
			return err
		}
	}
	if at != len(body) {
		return h.corrupt("has bytes after its last record")
	}
	return nil
}

// walkHeaders reads the headers of record n, which run from i to the end of b.
func (d *Decoder) walkHeaders(h *Header, n int, b []byte, i int) ([]log.Header, error) {
	count, i := varint(b, i)
	if count < 0 || count > int64(len(b)-i)/minHeaderBytes {
		return nil, h.badRecord(n)
	}
	first := len(d.headers)
	if count > int64(MaxHeaders-first) {
		return nil, h.pastLimit(MaxHeaders, "headers")
	}
	for range count {
		var key, value []byte
		var length int64
		length, i = varint(b, i)
		key, i = take(b, i, length)
		length, i = varint(b, i)
		value, i = take(b, i, length)
		if key == nil || i < 0 {
			return nil, h.badRecord(n)
		}
		d.headers = append(d.headers, log.Header{Key: d.intern(key), Value: value})
	}
	if i != len(b) {
		return nil, h.badRecord(n)
	}
	if count == 0 { // in more bytes than it needs
		return nil, nil
	}
	return slices.Clip(d.headers[first:]), nil
}

// intern returns key as a string that is safe to keep, without allocating for
// the few names that a topic's records repeat.
func (d *Decoder) intern(key []byte) string {
	if name, ok := d.names[string(key)]; ok {
		return name
	}
	name := string(key)
	if len(name) <= keptNameBytes {
		if d.names == nil || len(d.names) >= keptNames {
			d.names = map[string]string{}
		}
		d.names[name] = name
	}
	return name
}

// varint reads a zigzag integer at b[i], and returns the index after it. It
// fails with -2, which is no valid length, and the index -1, at which it fails
// again, so one check serves several reads. Keep it small enough to inline.
func varint(b []byte, i int) (int64, int) {
	var u uint64
	for shift := uint(0); uint(i) < uint(len(b)) && shift < 64; shift += 7 {
		c := b[i]
		i++
		u |= uint64(c&0x7f) << shift
		if c < 0x80 {
			return int64(u>>1) ^ -int64(u&1), i
		}
	}
	return -2, -1
}

// take returns length bytes at b[i], or nil for the length -1, and the index
// after them. It fails with the index -1.
func take(b []byte, i int, length int64) ([]byte, int) {
	if uint64(length) <= uint64(len(b)-i) {
		end := i + int(length)
		return b[i:end:end], end
	}
	if length == -1 {
		return nil, i
	}
	return nil, -1
}

func (h *Header) badRecord(n int) error {
	return h.corrupt(fmt.Sprintf("has a malformed record, number %d of %d", n+1, h.Count))
}

func (h *Header) pastLimit(limit int, unit string) error {
	return fmt.Errorf("%w: the one at offset %d has more than %d %s; have its producer write smaller batches", ErrLimit, h.BaseOffset, limit, unit)
}
