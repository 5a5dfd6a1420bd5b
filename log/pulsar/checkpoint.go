package pulsar

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar/internal/wire"
)

const checkpointVersion = 2

// checkpoint is a reader's evidence that it has missed no tombstone, which is an anchor
// or until then a seal, and that the log still has what it was given.
type checkpoint struct {
	log uint32 // a checksum of the log's identity
	// exact reports that the reader has once reached the end of the raw log.
	exact bool
	// anchor is the raw entry that the reader goes on from, or none. The broker
	// trims oldest first, so while it is there, so is all that follows.
	anchor wire.ID
	stamp  uint32 // the anchor's, or zero if unknown
	seal   seal

	// first and latest are entries that the reader had records from, and witness is the
	// last such in an earlier ledger than latest. A reader that keeps rows which the log
	// has lost has first moved past them.
	first           wire.ID
	latest, witness witness
	// passed is the raw log's start at the load, or at the last audit that passed.
	passed wire.ID
	// unverified reports that the reader took rows from a compacted view that nobody has verified.
	unverified bool
	// untold reports that the stored form was of version 1, which has none of these.
	untold bool
}

// note takes the records of an entry that the reader is given, maybe not for the first time.
func (c *checkpoint) note(id wire.ID, records []log.Record) {
	if len(records) == 0 || !c.latest.id.Before(id) {
		return
	}
	if c.first == wire.None {
		c.first = id
	}
	if id.Ledger != c.latest.id.Ledger {
		c.witness = c.latest
	}
	c.witness.note(id, records)
	c.latest = witness{id: id}
	if last := &records[len(records)-1]; last.Key != nil && last.Value != nil {
		c.latest.key = hashKey(last.Key)
	}
}

// seal sums up what a reader has taken from the compacted view. Compaction only
// removes records or adds later ones, so a view that sums to the same has lost
// none of the reader's keys.
type seal struct {
	upTo  log.Offset
	sum   uint64
	stamp uint32 // of the entry that ends at upTo
}

// add folds an entry's records into the seal.
func (s *seal) add(e *wire.Entry, records []log.Record) {
	s.upTo, s.stamp = e.End(), e.Stamp()
	s.mix(e.ID.Ledger)
	s.mix(e.ID.Entry)
	s.mix(int64(s.stamp))
	for i := range records {
		_, _, index := records[i].Offset.Parts()
		s.mix(index)
	}
}

// mix is one round of the SplitMix64 generator, keyed by n.
func (s *seal) mix(n int64) {
	x := s.sum + uint64(n) + 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	s.sum = x ^ x>>31
}

func blankCheckpoint(logID string) checkpoint {
	return checkpoint{log: crc32.ChecksumIEEE([]byte(logID)), anchor: wire.None, first: wire.None, passed: wire.None, latest: witness{id: wire.None}, witness: witness{id: wire.None}}
}

// The forms of a stored checkpoint.
const (
	formSealed = iota
	formAnchored
	formAnchoredExact
)

const flagUnverified = 1

// auditFields is how many numbers version 2 adds.
const auditFields = 11

// String returns the stored form: a version byte, then as varints the log's checksum,
// the form, the anchor with its stamp or else the seal, and what an audit needs.
func (c checkpoint) String() string {
	var room [160]byte
	data := append(room[:0], checkpointVersion)
	add := func(numbers ...int64) {
		for _, n := range numbers {
			data = binary.AppendVarint(data, n)
		}
	}
	switch ledger, entry, index := c.seal.upTo.Parts(); {
	case c.anchor == wire.None:
		add(int64(c.log), formSealed, ledger, entry, index, int64(c.seal.sum), -1, int64(c.seal.stamp))
	case c.exact:
		add(int64(c.log), formAnchoredExact, c.anchor.Ledger, c.anchor.Entry, int64(c.stamp))
	default:
		add(int64(c.log), formAnchored, c.anchor.Ledger, c.anchor.Entry, int64(c.stamp))
	}
	var flags int64
	if c.unverified {
		flags |= flagUnverified
	}
	add(flags, c.first.Ledger, c.first.Entry, c.passed.Ledger, c.passed.Entry)
	for _, w := range [...]witness{c.latest, c.witness} {
		add(w.id.Ledger, w.id.Entry, int64(w.key))
	}
	return string(data)
}

// parseCheckpoint returns the evidence of a reader of the log logID that is at
// next. The stored text may be empty, or from an earlier batch.
func parseCheckpoint(text, logID string, next log.Offset) (checkpoint, error) {
	c := blankCheckpoint(logID)
	if text == "" {
		c.anchor, c.exact = wire.IDBefore(next), next != log.Offset{}
		return c, nil
	}
	if text[0] > checkpointVersion {
		return c, fmt.Errorf("%w: the position's checkpoint has format %d and this version reads up to %d; upgrade tabled",
			log.ErrFormat, text[0], checkpointVersion)
	}
	var n []int64
	data, valid := []byte(text[1:]), text[0] > 0
	for valid && len(data) > 0 && len(n) <= 8+auditFields {
		number, width := binary.Varint(data)
		n, data, valid = append(n, number), data[max(width, 0):], width > 0
	}
	if valid = valid && (text[0] == 1 || len(n) > auditFields); valid && text[0] > 1 {
		a := n[len(n)-auditFields:]
		n, c.unverified = n[:len(n)-auditFields], a[0]&flagUnverified != 0
		id := func(i int) wire.ID { return wire.ID{Ledger: a[i], Entry: a[i+1]} }
		c.first, c.passed, c.latest, c.witness = id(1), id(3), witness{id(5), uint32(a[7])}, witness{id(8), uint32(a[10])}
	}
	valid = valid && len(n) >= 5 && n[0] == int64(c.log) && min(n[2], n[3], n[4]) >= 0
	switch {
	case valid && len(n) == 8 && n[1] == formSealed:
		if c.seal = (seal{log.OffsetOf(n[2], n[3], n[4]), uint64(n[5]), uint32(n[7])}); c.seal.upTo != next {
			c.anchor = wire.IDBefore(next) // the seal says nothing of what came after it
		}
	case valid && len(n) == 5 && (n[1] == formAnchored || n[1] == formAnchoredExact):
		c.anchor, c.stamp, c.exact = wire.ID{Ledger: n[2], Entry: n[3]}, uint32(n[4]), n[1] == formAnchoredExact
	default:
		return c, fmt.Errorf("%w: its checkpoint is not from this topic; read from the start", log.ErrStale)
	}
	if c.untold = text[0] == 1 && c.anchor != wire.None; next == (log.Offset{}) {
		return blankCheckpoint(logID), nil // a reader that holds nothing has missed nothing
	}
	return c, nil
}
