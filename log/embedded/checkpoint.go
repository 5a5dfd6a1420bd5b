package embedded

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/tabled/tabled/log"
)

const (
	checkpointVersion = 1
	// maxEpochs bounds the manifest of a log that is opened for every write.
	maxEpochs = 1024
)

// epoch is one opening of the log that changed a partition. It wrote the
// offsets from Start up to the next epoch's. A restored copy continues under
// new epochs, which tells its records from the ones that had their offsets.
type epoch struct {
	ID    uint64 `json:"id"`
	Start int64  `json:"start"`
}

// newID returns a positive number that JSON tools keep exact.
func newID() uint64 { return 1 + rand.Uint64N(1<<53-1) }

func withEpoch(epochs []epoch, e epoch) []epoch {
	if n := len(epochs); n > 0 && epochs[n-1] == e {
		return epochs
	}
	return append(slices.Clip(epochs[max(0, len(epochs)+1-maxEpochs):]), e)
}

// reached reports whether an epoch is known, and ended at or after offset.
func (m *manifest) reached(id uint64, offset int64) bool {
	i := slices.IndexFunc(m.Epochs, func(e epoch) bool { return e.ID == id })
	if i < 0 || offset > m.Active.Next {
		return false
	}
	return !slices.ContainsFunc(m.Epochs[i+1:], func(e epoch) bool { return e.Start < offset })
}

// checkpoint is what a reader's offset does not tell of what it has seen.
type checkpoint struct {
	// cleaned is how far the partition was compacted when the reader began. It
	// saw no record that a tombstone below that deletes, and so can do without.
	cleaned int64
	// exactFrom is the offset from which its fold is exact again.
	exactFrom int64
	// session is stored only by a write, so what lies before it is vouched for
	// by the previous epoch.
	session  epoch
	previous uint64
}

func (p *partition) newCheckpoint() checkpoint {
	return checkpoint{session: p.session, previous: p.previous}
}

func (c checkpoint) String() string {
	text := strconv.AppendInt(make([]byte, 0, 48), checkpointVersion, 36)
	for _, n := range [...]int64{c.cleaned, c.exactFrom, int64(c.session.ID), c.session.Start, int64(c.previous)} {
		text = strconv.AppendInt(append(text, '.'), n, 36)
	}
	return string(text)
}

func parseCheckpoint(text string) (checkpoint, error) {
	var n [6]int64
	fields := strings.SplitN(text, ".", len(n))
	for i, field := range fields {
		value, err := strconv.ParseUint(field, 36, 63)
		if version, err := strconv.Atoi(field); i == 0 && err == nil && version > checkpointVersion {
			return checkpoint{}, fmt.Errorf("%w: the position's checkpoint has format %d and this version reads up to %d; upgrade tabled",
				log.ErrFormat, version, checkpointVersion)
		}
		if err != nil || len(fields) != len(n) || i == 0 && value != checkpointVersion {
			return checkpoint{}, stale("its checkpoint is not from an embedded log")
		}
		n[i] = int64(value)
	}
	return checkpoint{cleaned: n[1], exactFrom: n[2], session: epoch{uint64(n[3]), n[4]}, previous: uint64(n[5])}, nil
}

// resume returns the checkpoint with which a reader goes on from a position.
func (p *partition) resume(from log.Position) (checkpoint, error) {
	offset, text := from.Offset(p.number), from.Checkpoint(p.number)
	next, m, c := offset.Int64(), p.snapshot(), p.newCheckpoint()
	if offset != log.OffsetAt(next) || next < 0 || next > m.Active.Next {
		return c, stale(fmt.Sprintf("it is at offset %v of partition %d, which ends at %d", offset, p.number, m.Active.Next))
	}
	if next == 0 {
		return c, nil
	}
	// The checkpoint may be older than the offset, and know nothing of the
	// gaps in between.
	c.exactFrom = m.Superseded
	if text != "" {
		old, err := parseCheckpoint(text)
		if err != nil {
			return c, err
		}
		// The reader also relies on the records for whose sake it was spared others.
		needs := max(next, old.cleaned, old.exactFrom)
		if !m.reached(old.session.ID, needs) && (needs > old.session.Start || !m.reached(old.previous, needs)) {
			return c, stale(fmt.Sprintf("partition %d was restored from an older copy, or written in over %d openings since", p.number, maxEpochs))
		}
		c.cleaned, c.exactFrom = min(old.cleaned, m.Cleaned), max(old.exactFrom, m.Superseded)
	}
	return c, p.missedTombstone(&m, next, c)
}

// missedTombstone returns an error if a reader at next may hold a record whose
// tombstone is gone.
func (p *partition) missedTombstone(m *manifest, next int64, c checkpoint) error {
	if next > 0 && m.Purged > max(next, c.cleaned) {
		return stale(fmt.Sprintf("it is at offset %d of partition %d, and the tombstone at %d was purged after its retention of %v",
			next, p.number, m.Purged-1, p.log.info.TombstoneRetention))
	}
	return nil
}

func stale(cause string) error {
	return fmt.Errorf("%w: %s; read again from the start", log.ErrStale, cause)
}
