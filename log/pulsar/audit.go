package pulsar

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar/internal/wire"
)

// glanceEntries is how many entries show whether a partition was ever compacted.
const glanceEntries = 16

var (
	errLost        = fmt.Errorf("%w: the raw log was trimmed of records that the reader holds, and the compacted view does not show that it has them, as after a truncation; read from the start", log.ErrStale)
	errMayLackRows = fmt.Errorf("%w: an earlier version took its rows from a compacted view that was not verified; read from the start", log.ErrStale)
)

// audit finds out whether the log has lost records that the reader has had. Trimming
// what was compacted loses nothing, but a truncation trims regardless.
//
// Pulsar does not tell how far the compacted view reaches. So the reader keeps a
// witness, the last value before its ledger, and looks for it there once it is trimmed.
func (t *tail) audit(ctx context.Context) error {
	mark := &t.mark
	if mark.first == wire.None && !mark.untold {
		return nil
	}
	start, err := t.rawStart(ctx)
	if err != nil || !mark.untold && !mark.first.Before(start) {
		return err
	}
	oldest, err := t.peek(ctx, wholeCompactedView)
	switch {
	case err != nil:
		return err
	case mark.untold:
		return t.adopt(ctx, start, oldest.id)
	}
	lost := !oldest.id.Before(start)
	if !lost {
		if lost, err = t.lacksWitness(ctx, start); err != nil {
			return err
		}
	}
	if lost || t.missing.key != 0 {
		switch refused, err := t.refusesNewViews(ctx, t.number); {
		case err != nil:
			return err
		case refused: // a reader that has seen every record then keeps its rows
			mark.first, mark.latest.key, mark.witness.key, t.missing = start, 0, 0, witness{}
		case lost:
			return errLost
		}
	}
	mark.passed = start
	return nil
}

// lacksWitness reports whether the raw log has been trimmed since the last audit of records
// that the compacted view does not show. A witness that it once showed goes to t.missing.
func (t *tail) lacksWitness(ctx context.Context, start wire.ID) (bool, error) {
	last := t.mark.latest
	if !last.id.Before(start) {
		last = t.mark.witness
	}
	if !last.id.Before(start) {
		return false, nil // a truncation leaves only the open ledger
	}
	newlyTrimmed := !last.id.Before(t.mark.passed)
	if last.key == 0 {
		return newlyTrimmed, nil // for all that it can tell
	}
	found, err := t.peek(ctx, source{start: last.id, compacted: true})
	if err != nil || found.id == last.id {
		return false, err
	}
	t.missing = last
	return newlyTrimmed, nil
}

// adopt completes a checkpoint of version 1, whose reader trusted any compacted view.
// Its rows stay if the raw log could not give them again.
func (t *tail) adopt(ctx context.Context, start, oldest wire.ID) error {
	if oldest.Before(start) {
		t.mark.first, t.mark.passed, t.mark.unverified, t.mark.untold = oldest, start, true, false
		return nil
	}
	stored := t.storageIfKnown(ctx)
	compacted := stored != nil && stored.isCompacted()
	if stored == nil {
		raw, rawErr := t.glance(ctx, wholeRawLog)
		view, viewErr := t.glance(ctx, wholeCompactedView)
		if err := cmp.Or(rawErr, viewErr); err != nil {
			return err
		}
		compacted = raw != view
	}
	if compacted {
		return errMayLackRows
	}
	t.mark.first, t.mark.passed, t.mark.untold = start, start, false
	return nil
}

// glance sums up a source's first entries. A reader of version 1 with no admin URL took
// rows from the compacted view only if that differed there from the raw log.
func (t *tail) glance(ctx context.Context, from source) (s seal, err error) {
	err = t.walk(ctx, from, func(e *wire.Entry) (bool, error) {
		if t.mark.anchor.Before(e.ID) {
			return false, nil
		}
		s.add(e, nil)
		return e.Number < glanceEntries, nil
	})
	return s, err
}

// witness is a value that the log must keep until a later record has its key.
type witness struct {
	id  wire.ID
	key uint32 // a hash, or zero once it is replaced, or if it never was a value
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func hashKey(key []byte) uint32 { return crc32.Checksum(key, castagnoli) | 1 }

// note takes the records of an entry.
func (w *witness) note(id wire.ID, records []log.Record) {
	if w.key != 0 && w.id.Before(id) && slices.ContainsFunc(records, func(r log.Record) bool { return hashKey(r.Key) == w.key }) {
		w.key = 0
	}
}
