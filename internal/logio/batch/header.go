// Package batch reads and writes Kafka's record batch format, version 2. The
// embedded log stores it and the Kafka backend exchanges it.
//
// A batch is a [Header] followed by its records, which may be compressed as one
// block. A CRC-32C covers all but the base offset, the length, the leader epoch
// and the version. No input makes this package panic.
package batch

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"time"

	"github.com/tabled/tabled/log"
)

// HeaderSize is the length of a batch that has no records.
const HeaderSize = 61

// Where each field of the header starts.
const (
	atLength          = 8
	atLeaderEpoch     = 12
	atMagic           = 16
	atCRC             = 17
	atAttributes      = 21
	atLastOffsetDelta = 23
	atBaseTimestamp   = 27
	atMaxTimestamp    = 35
	atProducerID      = 43
	atProducerEpoch   = 51
	atBaseSequence    = 53
	atCount           = 57
)

// The bits of [Header.Attributes].
const (
	attrCompression   = 0x07
	attrLogAppendTime = 0x08
	attrTransactional = 0x10
	attrControl       = 0x20
	attrDeleteHorizon = 0x40
)

const magic = 2

// ErrShort means that the data ends inside a batch.
var ErrShort = errors.New("the data ends inside a record batch")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Header is the fixed part of a batch. Timestamps are Unix milliseconds.
type Header struct {
	BaseOffset int64
	// Length counts the bytes after this field.
	Length      int32
	LeaderEpoch int32
	CRC         uint32
	Attributes  uint16
	// LastOffsetDelta stays as it was written when compaction removes records.
	LastOffsetDelta int32
	// BaseTimestamp is the delete horizon, if the batch has one.
	BaseTimestamp int64
	MaxTimestamp  int64
	ProducerID    int64
	ProducerEpoch int16
	BaseSequence  int32
	// Count is the number of records, which may be zero after compaction.
	Count int32
}

// Size returns the length of the whole batch in bytes.
func (h Header) Size() int { return atLeaderEpoch + int(h.Length) }

// NextOffset returns the offset after the last that the batch ever held.
func (h Header) NextOffset() int64 { return h.BaseOffset + int64(h.LastOffsetDelta) + 1 }

// Compression returns how the records are compressed.
func (h Header) Compression() Compression { return Compression(h.Attributes & attrCompression) }

// Transactional reports whether the batch belongs to a transaction.
func (h Header) Transactional() bool { return h.Attributes&attrTransactional != 0 }

// Control reports whether the batch holds a marker, such as a commit or an
// abort, in place of data.
func (h Header) Control() bool { return h.Attributes&attrControl != 0 }

// DeleteHorizon returns the time after which a compactor may remove the
// batch's tombstones, or false if no compactor has set one.
func (h Header) DeleteHorizon() (time.Time, bool) {
	if h.Attributes&attrDeleteHorizon == 0 {
		return time.Time{}, false
	}
	return time.UnixMilli(h.BaseTimestamp), true
}

// ParseHeader reads the header at the start of data, and needs only
// [HeaderSize] bytes. It fails with [ErrShort], with [log.ErrFormat] for
// another version of the format, or with [log.ErrCorrupt] for impossible fields.
func ParseHeader(data []byte) (h Header, err error) {
	if err := h.parse(data); err != nil {
		return Header{}, err
	}
	return h, nil
}

// Verify checks that data starts with one whole batch whose checksum is right,
// and fails as [ParseHeader] does.
func Verify(data []byte) (h Header, err error) {
	if err := h.verify(data); err != nil {
		return Header{}, err
	}
	return h, nil
}

// SetBaseOffset moves the batch at the start of data, which must hold at least
// its header. The checksum stays right.
func SetBaseOffset(data []byte, base int64) { binary.BigEndian.PutUint64(data, uint64(base)) }

func (h *Header) parse(data []byte) error {
	// The version comes first, since a whole message of an older format can be
	// shorter than this format's header.
	if len(data) > atMagic && data[atMagic] != magic {
		return versionError(data[atMagic])
	}
	if len(data) < HeaderSize {
		return ErrShort
	}
	be := binary.BigEndian
	h.BaseOffset = int64(be.Uint64(data))
	h.Length = int32(be.Uint32(data[atLength:]))
	h.LeaderEpoch = int32(be.Uint32(data[atLeaderEpoch:]))
	h.CRC = be.Uint32(data[atCRC:])
	h.Attributes = be.Uint16(data[atAttributes:])
	h.LastOffsetDelta = int32(be.Uint32(data[atLastOffsetDelta:]))
	h.BaseTimestamp = int64(be.Uint64(data[atBaseTimestamp:]))
	h.MaxTimestamp = int64(be.Uint64(data[atMaxTimestamp:]))
	h.ProducerID = int64(be.Uint64(data[atProducerID:]))
	h.ProducerEpoch = int16(be.Uint16(data[atProducerEpoch:]))
	h.BaseSequence = int32(be.Uint32(data[atBaseSequence:]))
	h.Count = int32(be.Uint32(data[atCount:]))
	switch {
	case h.Length < HeaderSize-atLeaderEpoch || h.Length > math.MaxInt32-atLeaderEpoch:
		return h.corrupt("has an impossible length")
	case h.BaseOffset < 0 || h.LastOffsetDelta < 0 || h.BaseOffset >= math.MaxInt64-int64(h.LastOffsetDelta):
		return h.corrupt("has impossible offsets")
	case h.Count < 0 || h.Count-1 > h.LastOffsetDelta:
		return h.corrupt("has an impossible number of records")
	}
	return nil
}

func (h *Header) verify(data []byte) error {
	if err := h.parse(data); err != nil {
		return err
	}
	size := atLeaderEpoch + int(h.Length)
	if len(data) < size {
		return ErrShort
	}
	if crc32.Checksum(data[atAttributes:size], castagnoli) != h.CRC {
		return h.corrupt("fails its checksum")
	}
	return nil
}

// seal writes h at the start of data, a whole batch, with the length and the
// checksum that data has.
func (h *Header) seal(data []byte) {
	be := binary.BigEndian
	be.PutUint64(data, uint64(h.BaseOffset))
	be.PutUint32(data[atLength:], uint32(len(data)-atLeaderEpoch))
	be.PutUint32(data[atLeaderEpoch:], uint32(h.LeaderEpoch))
	data[atMagic] = magic
	be.PutUint16(data[atAttributes:], h.Attributes)
	be.PutUint32(data[atLastOffsetDelta:], uint32(h.LastOffsetDelta))
	be.PutUint64(data[atBaseTimestamp:], uint64(h.BaseTimestamp))
	be.PutUint64(data[atMaxTimestamp:], uint64(h.MaxTimestamp))
	be.PutUint64(data[atProducerID:], uint64(h.ProducerID))
	be.PutUint16(data[atProducerEpoch:], uint16(h.ProducerEpoch))
	be.PutUint32(data[atBaseSequence:], uint32(h.BaseSequence))
	be.PutUint32(data[atCount:], uint32(h.Count))
	be.PutUint32(data[atCRC:], crc32.Checksum(data[atAttributes:], castagnoli))
}

func (h *Header) corrupt(what string) error {
	return fmt.Errorf("%w: the record batch at offset %d %s", log.ErrCorrupt, h.BaseOffset, what)
}

func versionError(version byte) error {
	if version < magic {
		return fmt.Errorf("%w: message format %d is from before Kafka 0.11; copy the records to a new topic", log.ErrFormat, version)
	}
	return fmt.Errorf("%w: record batch format %d is newer than format %d; upgrade tabled", log.ErrFormat, version, magic)
}
