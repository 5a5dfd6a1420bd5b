package pulsar

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/tabled/tabled/log"
)

const checkpointVersion = 1

// entryID names what the broker stores as one unit: a message, or a batch.
type entryID struct{ ledger, entry int64 }

// noEntry is before every entry.
var noEntry = entryID{-1, -1}

func entryAt(offset log.Offset) entryID {
	ledger, entry, _ := offset.Parts()
	return entryID{ledger, entry}
}

// lastBefore returns the entry that a reader whose next offset is given is in.
func lastBefore(next log.Offset) entryID {
	if next == (log.Offset{}) {
		return noEntry
	}
	return entryAt(next)
}

func (id entryID) compare(other entryID) int {
	return cmp.Or(cmp.Compare(id.ledger, other.ledger), cmp.Compare(id.entry, other.entry))
}

func (id entryID) before(other entryID) bool { return id.compare(other) < 0 }

// following returns the least ID after id.
func (id entryID) following() entryID { return entryID{id.ledger, id.entry + 1} }

func (id entryID) String() string { return fmt.Sprintf("%d:%d", id.ledger, id.entry) }

// checkpoint is a reader's evidence that it has missed no tombstone: an anchor
// or, until it has one, a seal.
type checkpoint struct {
	log uint32 // a checksum of the log's identity
	// exact reports that the reader has once reached the end of the raw log.
	exact bool

	// anchor is the raw entry that the reader goes on from, or noEntry. The
	// broker trims oldest first, so while it is there, so is all that follows.
	anchor entryID
	stamp  uint32 // the anchor's, or zero if unknown

	seal seal
}

// seal sums up what a reader has taken from the compacted view. Compaction only
// removes records or adds later ones, so a view that sums to the same has lost
// none of the reader's keys.
type seal struct {
	upTo log.Offset
	sum  uint64
	// ledger holds the compacted view that was read to its end, or is -1.
	ledger int64
	stamp  uint32 // of the entry that ends at upTo
}

// add folds an entry's records into the seal.
func (s *seal) add(e *entry) {
	if len(e.records) == 0 {
		return
	}
	s.upTo, s.stamp = e.end(), e.stamp
	s.mix(e.id.ledger)
	s.mix(e.id.entry)
	s.mix(int64(e.stamp))
	for i := range e.records {
		_, _, index := e.records[i].Offset.Parts()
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
	return checkpoint{log: crc32.ChecksumIEEE([]byte(logID)), anchor: noEntry, seal: seal{ledger: -1}}
}

// The forms of a stored checkpoint.
const (
	formSealed = iota
	formAnchored
	formAnchoredExact
)

// String returns the stored form: a version byte, then as varints the log's
// checksum, the form, and the anchor with its stamp or else the seal.
func (c checkpoint) String() string {
	var room [80]byte
	data := append(room[:0], checkpointVersion)
	add := func(numbers ...int64) {
		for _, n := range numbers {
			data = binary.AppendVarint(data, n)
		}
	}
	switch ledger, entry, index := c.seal.upTo.Parts(); {
	case c.anchor == noEntry:
		add(int64(c.log), formSealed, ledger, entry, index, int64(c.seal.sum), c.seal.ledger, int64(c.seal.stamp))
	case c.exact:
		add(int64(c.log), formAnchoredExact, c.anchor.ledger, c.anchor.entry, int64(c.stamp))
	default:
		add(int64(c.log), formAnchored, c.anchor.ledger, c.anchor.entry, int64(c.stamp))
	}
	return string(data)
}

// parseCheckpoint returns the evidence of a reader of the log logID that is at
// next. The stored text may be empty, or from an earlier batch.
func parseCheckpoint(text, logID string, next log.Offset) (checkpoint, error) {
	c := blankCheckpoint(logID)
	if text == "" {
		c.anchor, c.exact = lastBefore(next), next != log.Offset{}
		return c, nil
	}
	if text[0] > checkpointVersion {
		return c, fmt.Errorf("%w: the position's checkpoint has format %d and this version reads up to %d; upgrade tabled",
			log.ErrFormat, text[0], checkpointVersion)
	}
	var n []int64
	data, valid := []byte(text[1:]), text[0] == checkpointVersion
	for valid && len(data) > 0 && len(n) < 9 {
		number, width := binary.Varint(data)
		n, data, valid = append(n, number), data[max(width, 0):], width > 0
	}
	valid = valid && len(n) >= 5 && n[0] == int64(c.log) && min(n[2], n[3], n[4]) >= 0
	switch {
	case valid && len(n) == 8 && n[1] == formSealed:
		if c.seal = (seal{log.OffsetOf(n[2], n[3], n[4]), uint64(n[5]), n[6], uint32(n[7])}); c.seal.upTo != next {
			c.anchor = lastBefore(next) // the seal says nothing of what came after it
		}
	case valid && len(n) == 5 && (n[1] == formAnchored || n[1] == formAnchoredExact):
		c.anchor, c.stamp, c.exact = entryID{n[2], n[3]}, uint32(n[4]), n[1] == formAnchoredExact
	default:
		return c, fmt.Errorf("%w: its checkpoint is not from this topic; read from the start", log.ErrStale)
	}
	if next == (log.Offset{}) {
		return blankCheckpoint(logID), nil // a reader that holds nothing has missed nothing
	}
	return c, nil
}
