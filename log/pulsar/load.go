package pulsar

import (
	"context"
	"fmt"
	"time"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar/internal/wire"
)

var (
	errUnsealed = fmt.Errorf("%w: compaction has removed records that the reader holds, and the raw log that would say why is trimmed; "+
		"read from the start, and keep the topic's raw log to make this rare", log.ErrStale)
	errUnverified = fmt.Errorf("%w: the compacted view is no longer the one that was verified; read from the start", log.ErrStale)
)

// load reads the compacted view up to a cut, and then follows the raw log from there.
// The cut is the raw log's start, or the end of what was verified.
//
// The broker moves a compacted reader to each new compacted view without a word, and
// past any tombstone in between. But all before the cut is compacted already, so a
// later compaction can only remove keys that have a newer record after it.
func (c *cursor) load(ctx context.Context) error {
	c.mark.exact = false
	raw, err := c.openRawLog(ctx) // first, so that it tells of any trim during the scan
	if err != nil {
		return err
	}
	defer raw.Close()
	c.end = laterOffset(c.end, raw.end)
	stored, verified := c.verifiedStorage(ctx)
	cut := raw.start
	if verified != nil && !verified.last().Before(cut) {
		cut = verified.last().Next()
	}
	c.gapAhead, c.mark.passed = true, raw.start
	if c.next == (log.Offset{}) {
		if err := c.findLoss(ctx, stored, raw.start); err != nil {
			return err
		}
	}
	if err := c.scan(ctx, cut, verified); err != nil {
		return err
	}

	if cut != raw.start {
		raw.Close()
		c.mark.anchor, c.gapAhead, c.next = verified.last(), verified.end != c.told, verified.end
		return c.resume(ctx)
	}
	c.gapAhead = c.gapAhead || c.next != log.Offset{}
	return (&tail{cursor: c, raw: raw.Consumer, placed: true, covered: raw.start.Previous()}).follow(ctx)
}

// scan delivers the compacted view's entries before the cut. What the cursor has
// already it only compares with the seal.
func (c *cursor) scan(ctx context.Context, cut wire.ID, verified *verification) error {
	var seen seal
	err := c.walkRecords(ctx, wholeCompactedView, cut, func(e *wire.Entry, records []log.Record) error {
		isNew := e.End().Compare(c.next) > 0
		if isNew && seen != c.mark.seal {
			return errUnsealed
		}
		seen.add(e, records)
		c.mark.note(e.ID, records)
		if c.mark.unverified = verified == nil || verified.partly; !isNew {
			return nil
		}
		c.mark.seal, c.next, c.gapAhead = seen, e.End(), true
		return c.deliver(records, time.Time{})
	})
	switch {
	case err != nil:
		return err
	case seen != c.mark.seal:
		return errUnsealed
	case verified != nil && seen.sum != verified.sum:
		c.distrusted.Store(*verified, nil)
		return errUnverified
	}
	return nil
}
