// Package cell encodes what a view stores under one key, and holds the rule
// that decides between two records of one row. The bulk and the live path both
// use it, which is why they give the same table.
//
// A cell is usually one [Source]: a flags byte, the partition, the offset and
// the time as varints, then the log key and the headers if flagged, then the
// payload. A row that was seen in several partitions keeps the latest source of
// each, since any of them can come to win: the list flag, then each source with
// its length, the winner first.
package cell

import (
	"encoding/binary"
	"time"

	"github.com/tabled/tabled/log"
)

// Cell is an encoded cell. The store's checksums vouch for its bytes. A nil
// Cell stands for a key that has none.
type Cell []byte

const (
	flagDeleted = 1 << iota
	flagFailed
	flagWideOffset
	flagLogKey
	flagHeaders
	flagMixed // another log key of this partition maps to the row too
	flagList
)

// Source is the record that a row came from.
type Source struct {
	ID      log.EventID
	Time    time.Time
	LogKey  []byte // nil unless it differs from the row's key
	Headers []log.Header
	Value   []byte // nil if the row is deleted
	Failed  bool   // Value is the text of an error
	// KeyShape, unless zero, stands for the parts of the key. It is stored as a first header with no name.
	KeyShape uint32
}

// Append appends the cell of one source to dst.
func Append(dst []byte, s *Source) []byte {
	at := len(dst)
	var flags byte
	dst = binary.AppendUvarint(append(dst, 0), uint64(s.ID.Partition))
	ledger, entry, index := s.ID.Offset.Parts()
	if ledger|entry != 0 {
		flags |= flagWideOffset
		dst = binary.AppendUvarint(binary.AppendUvarint(dst, uint64(ledger)), uint64(entry))
	}
	dst = binary.AppendVarint(binary.AppendUvarint(dst, uint64(index)), s.Time.UnixMilli())
	if s.LogKey != nil {
		flags |= flagLogKey
		dst = appendBytes(dst, s.LogKey)
	}
	if len(s.Headers) > 0 || s.KeyShape != 0 {
		flags |= flagHeaders
		if s.KeyShape == 0 {
			dst = binary.AppendUvarint(dst, uint64(len(s.Headers)))
		} else {
			dst = binary.BigEndian.AppendUint32(append(binary.AppendUvarint(dst, uint64(len(s.Headers))+1), 0, 4+1), s.KeyShape)
		}
		for _, h := range s.Headers {
			dst = append(binary.AppendUvarint(dst, uint64(len(h.Key))+1), h.Key...)
			dst = appendBytes(dst, h.Value)
		}
	}
	switch {
	case s.Failed:
		flags |= flagFailed
	case s.Value == nil:
		flags |= flagDeleted
	}
	dst[at] = flags
	return append(dst, s.Value...)
}

// Live reports whether c holds a row, as opposed to nothing or a tombstone.
func (c Cell) Live() bool { return c != nil && c.winner()[0]&flagDeleted == 0 }

// Single reports whether c has one source, whose payload is then the end of c.
func (c Cell) Single() bool { return c[0]&flagList == 0 }

// ID returns the event ID of the winning source.
func (c Cell) ID() log.EventID {
	r := reader(c.winner())
	id, _ := r.id()
	return id
}

// Payload returns the winning source's Value and Failed, without the rest.
func (c Cell) Payload() (value []byte, failed bool) {
	s := c.winner().decode(false)
	return s.Value, s.Failed
}

// KeyShape returns that of the winning source.
func (c Cell) KeyShape() uint32 { return c.winner().decode(false).KeyShape }

// Source returns the winning source. Its bytes point into c.
func (c Cell) Source() Source { return c.winner().decode(true) }

func (c Cell) winner() Cell {
	if c[0]&flagList == 0 {
		return c
	}
	r := reader(c[1:])
	return r.bytes()
}

// decode reads a cell of one source.
func (c Cell) decode(withHeaders bool) Source {
	r := reader(c)
	id, flags := r.id()
	s := Source{ID: id, Time: time.UnixMilli(r.signed()), Failed: flags&flagFailed != 0}
	if flags&flagLogKey != 0 {
		s.LogKey = r.bytes()
	}
	if flags&flagHeaders != 0 {
		for range r.number() {
			key, value := r.bytes(), r.bytes()
			if key == nil {
				s.KeyShape = binary.BigEndian.Uint32(value)
			} else if withHeaders {
				s.Headers = append(s.Headers, log.Header{Key: string(key), Value: value})
			}
		}
	}
	if flags&flagDeleted == 0 {
		s.Value = r
	}
	return s
}

// appendBytes writes one more than the length, or zero for nil, and then b.
func appendBytes(dst, b []byte) []byte {
	if b == nil {
		return append(dst, 0)
	}
	return append(binary.AppendUvarint(dst, uint64(len(b))+1), b...)
}

type reader []byte

func (r *reader) id() (id log.EventID, flags byte) {
	flags, *r = (*r)[0], (*r)[1:]
	id.Partition = int(r.number())
	var ledger, entry int64
	if flags&flagWideOffset != 0 {
		ledger, entry = r.number(), r.number()
	}
	id.Offset = log.OffsetOf(ledger, entry, r.number())
	return id, flags
}

func (r *reader) number() int64 {
	n, width := binary.Uvarint(*r)
	*r = (*r)[width:]
	return int64(n)
}

func (r *reader) signed() int64 {
	n, width := binary.Varint(*r)
	*r = (*r)[width:]
	return n
}

func (r *reader) bytes() []byte {
	n := r.number() - 1
	if n < 0 {
		return nil
	}
	b := (*r)[:n:n]
	*r = (*r)[n:]
	return b
}
