package pulsar

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tabled/tabled/log"
)

// scanPatience is how long a walk waits for an entry before it asks whether
// compaction has removed it.
const scanPatience = 200 * time.Millisecond

var errUnsealed = fmt.Errorf("%w: compaction has removed records that the reader holds, and the raw log that would say why is trimmed; "+
	"read from the start, and raise the topic's retention to make this rare", log.ErrStale)

// landmark is an entry without its records.
type landmark struct {
	id    entryID
	end   log.Offset
	stamp uint32
}

// load reads the compacted view up to a cut, and anchors the cursor there.
//
// The broker moves a compacted reader to each new compacted view without a
// word, and past any tombstone in between. So the cut is chosen first, where
// everything before it is compacted already: a later compaction can then only
// remove keys that have a newer record in the raw log after the cut.
//
// An empty raw log has no place for an anchor, so load follows it too.
func (c *cursor) load(ctx context.Context) error {
	c.mark.exact = false
	end, err := c.log.rawEnd(ctx, c.topic)
	if err != nil {
		return err
	}
	if end == (log.Offset{}) {
		return c.loadTrimmed(ctx)
	}
	c.end = end
	state := c.log.ledgerHint(ctx, c.topic)
	horizon := state.horizon
	if !state.known {
		if horizon, err = c.guessHorizon(ctx, entryAt(end)); err != nil {
			return err
		}
	}
	if held := lastBefore(c.next); horizon.before(held) {
		horizon = held // what the cursor has read was compacted then
	}
	if entryAt(end).before(horizon) {
		horizon = entryAt(end)
	}
	start := horizon
	if start != noEntry {
		start.entry = max(start.entry, 0) // a place before a ledger's first entry
	}
	cut, err := c.peek(ctx, source{start: start})
	if err != nil {
		return err
	} else if cut.id == noEntry {
		return errMoved
	}
	limit := cut.id
	if cut.id == horizon {
		limit = cut.id.following()
	}
	if err := c.scan(ctx, limit); errors.Is(err, errUnsealed) {
		// The raw log may still hold all that the cursor has yet to read.
		c.mark.anchor, c.mark.stamp = lastBefore(c.next), c.mark.seal.stamp
		c.holed = false
		return nil
	} else if err != nil {
		return err
	}
	if c.mark.anchor, c.mark.stamp = cut.id, cut.stamp; cut.id == horizon {
		c.next = laterOffset(c.next, cut.end)
	}
	c.holed = cut.id != state.origin && cut.end != c.told
	return nil
}

// loadTrimmed reads a partition whose raw log is empty, until something fails.
// A subscription that is there first catches whatever is written during the scan.
func (c *cursor) loadTrimmed(ctx context.Context) error {
	raw, err := c.log.subscribe(ctx, source{topic: c.topic, start: noEntry, window: c.window})
	if err != nil {
		return err
	}
	defer raw.close()
	state := c.log.ledgerHint(ctx, c.topic)
	survivors, err := c.compactedEnd(ctx)
	if err != nil {
		return err
	}
	t := &tail{cursor: c, raw: raw, placed: true, confirmed: c.log.readers.now(0)}
	end, err := raw.last(ctx, noEntry)
	if err != nil {
		return err
	}
	if newest, _ := raw.progress(); end != (log.Offset{}) || newest != noEntry {
		return errMoved
	}
	if err := c.scan(ctx, lastBefore(survivors).following()); err != nil {
		return err
	}
	// The scan's traffic was read as it came, so it kept nothing waiting.
	t.confirmed.traffic = c.log.readers.traffic.Load()
	c.mark.seal.ledger, c.served = state.compacted, true
	c.holed = state.origin == noEntry
	return t.follow(ctx)
}

func (c *cursor) compactedEnd(ctx context.Context) (log.Offset, error) {
	s, err := c.log.subscribe(ctx, source{topic: c.topic, compacted: true, start: noEntry, latest: true, window: 1})
	if err != nil {
		return log.Offset{}, err
	}
	defer s.close()
	return s.last(ctx, noEntry)
}

// scan delivers the compacted view's entries before limit. What the cursor has
// already it only compares with the seal.
func (c *cursor) scan(ctx context.Context, limit entryID) error {
	held, seen := c.mark.seal, seal{ledger: -1}
	// Nothing is trimmed before it is compacted, and that makes a new ledger.
	if held.ledger >= 0 && c.log.ledgerHint(ctx, c.topic).compacted == held.ledger {
		if same, err := c.survives(ctx, lastBefore(held.upTo), held.stamp); err != nil || same {
			return err
		}
	}
	matches := func() bool { return seen.upTo == held.upTo && seen.sum == held.sum }
	// A full window would fetch megabytes to learn that there is nothing to scan.
	first, err := c.peek(ctx, source{compacted: true, start: noEntry})
	if err != nil {
		return err
	}
	if first.id != noEntry && first.id.before(limit) {
		err = c.walk(ctx, source{compacted: true, start: noEntry, window: c.window}, func(e *entry) (bool, error) {
			if !e.id.before(limit) {
				return false, nil
			}
			// No empty value survives compaction, so a doubtful one is what it seems.
			if e.flaw != sound && e.flaw != doubtful {
				return false, e.unreadable()
			}
			if e.end().Compare(c.next) <= 0 || len(e.records) == 0 {
				seen.add(e)
				return e.id.following() != limit, nil
			}
			if !matches() {
				return false, errUnsealed
			}
			seen.add(e)
			held, c.mark.seal, c.next, c.holed = seen, seen, e.end(), true
			return e.id.following() != limit, c.deliver(e.records, time.Time{})
		})
	}
	if err == nil && !matches() {
		return errUnsealed
	}
	return err
}

// survives reports whether the compacted view has an entry with this ID and
// stamp. The ID alone proves little, for every new cluster counts from zero.
func (c *cursor) survives(ctx context.Context, id entryID, stamp uint32) (bool, error) {
	found, err := c.peek(ctx, source{compacted: true, start: id})
	return found.id == id && found.stamp == stamp, err
}

// walk lends visit each entry of a new subscription, until it reports false or
// the subscription has no more.
func (c *cursor) walk(ctx context.Context, from source, visit func(*entry) (bool, error)) error {
	from.topic = c.topic
	s, err := c.log.subscribe(ctx, from)
	if err != nil {
		return err
	}
	defer s.close()
	timer := time.NewTimer(scanPatience)
	defer timer.Stop()
	at, heard := noEntry, time.Now()
	for {
		// Compaction can move the end back, so it is asked for again at each lull.
		end, err := s.last(ctx, noEntry)
		last := lastBefore(end)
		if err != nil || !at.before(last) || last.before(from.start) {
			return err
		}
		if time.Since(heard) > c.log.cfg.Timeout+pollEvery {
			c.served = false
			return errUnsent(last)
		}
		for at.before(last) {
			timer.Reset(scanPatience)
			e, err := s.next(ctx, timer.C, nil)
			if err != nil {
				return err
			} else if e == nil {
				break
			}
			c.served = c.served || at != noEntry // a peek is no progress
			more, err := visit(e)
			at, heard = e.id, time.Now()
			if e.release(); err != nil || !more {
				return err
			}
		}
	}
}

// peek returns the first entry of a source, or one whose ID is noEntry.
func (c *cursor) peek(ctx context.Context, from source) (landmark, error) {
	first := landmark{id: noEntry}
	from.window = 1
	err := c.walk(ctx, from, func(e *entry) (bool, error) {
		first = landmark{e.id, e.end(), e.stamp}
		return false, nil
	})
	return first, err
}
