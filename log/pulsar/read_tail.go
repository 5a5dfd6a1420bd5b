package pulsar

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tabled/tabled/log"
)

const (
	// pollEvery is how often a reader asks for the end of the raw log.
	pollEvery = time.Second
	// One that has been behind asks after this short a lull, to be confirmed
	// before the broker can trim its anchor.
	confirmAfter = 10 * time.Millisecond
	// While less than clogBytes is on its way, no connection holds the broker
	// up. A message takes slotBytes beside its contents.
	clogBytes = 32 << 10
	slotBytes = 16
	// Past that, a process that ran within maxLapse is taken to have been
	// reading its connection: the broker would have had to store, compact,
	// close and trim a ledger meanwhile.
	maxLapse = 3 * pollEvery
	// A narrowed window is widened no sooner than this.
	widenAfter = 3 * pollEvery
)

var errTrimmed = fmt.Errorf("%w: the broker has trimmed the raw log past the reader, which may have missed a delete; "+
	"read from the start, and raise the topic's retention to make this rare", log.ErrStale)

func errUnsent(last entryID) error {
	return fmt.Errorf("%w: the broker names message %v as the last, and does not send it; "+
		"if it ends a transaction, write once more or upgrade the broker", log.ErrUnavailable, last)
}

// moment is a point in the life of a subscription.
type moment struct {
	messages int64 // of the subscription
	traffic  int64 // of the whole Log
	time     time.Time
}

func (r *readerSet) now(messages int64) moment { return moment{messages, r.traffic.Load(), time.Now()} }

// tail follows the raw log on one subscription.
//
// A broker moves a subscription over the ledgers that it trims and the entries
// that it expires, and does not say so. So each gap in the IDs needs proof: a
// new subscription finds the same gap, or the broker was sending entries as it
// stored them.
type tail struct {
	*cursor
	raw    *subscription
	stored storedReader
	// placed reports that the subscription is known to go on from the cursor.
	placed bool
	// confirmed is when the subscription was last seen to have every entry.
	confirmed moment
	// resent is what a second subscription found in place of the entries that
	// came before checked messages had arrived.
	resent  []entryID
	checked int64
	began   time.Time

	// With the entry goal, the cursor has all that was acknowledged before
	// asked. asked is zero once that has been reported.
	goal  entryID
	asked time.Time
	heard time.Time // when the last entry came
}

func (t *tail) follow(ctx context.Context) error {
	t.began, t.heard = time.Now(), time.Now()
	timer := time.NewTimer(pollEvery)
	defer timer.Stop()
	defer t.stored.close()
	for {
		t.stored.close() // nothing would answer the broker's pings
		if err := t.poll(ctx); err != nil {
			return err
		}
		timer.Reset(pollEvery)
		for due := time.Now().Add(pollEvery); ; {
			wake := t.wake
			if !t.asked.IsZero() {
				wake = nil // a new goal would only put off the report of this one
			}
			e, err := t.raw.next(ctx, timer.C, wake)
			if err != nil {
				return err
			} else if e == nil {
				break
			}
			after := e.arrived.messages + e.slots
			err = t.take(ctx, e)
			if e.release(); err != nil {
				return err
			}
			if t.heard = time.Now(); !t.asked.IsZero() {
				timer.Reset(pollEvery)
			} else if t.heard.After(due) {
				break
			} else if !t.prompt(t.log.readers.now(after)) {
				timer.Reset(confirmAfter)
			}
		}
	}
}

// prompt reports whether, from the last confirmation until now, nothing can have
// kept the broker from sending an entry as soon as it had stored it.
func (t *tail) prompt(now moment) bool {
	since := t.confirmed
	// The client renews the broker's permits at half the window.
	if since.time.IsZero() || now.messages-since.messages > int64(t.raw.window/4) {
		return false
	}
	// The monotonic clock stops while a machine sleeps.
	lapse := max(now.time.Sub(since.time), now.time.Round(0).Sub(since.time))
	return now.traffic-since.traffic < clogBytes || lapse < maxLapse
}

// poll asks for the end of the raw log, and reports if the cursor is there.
func (t *tail) poll(ctx context.Context) error {
	behind, done := !t.asked.IsZero(), noEntry
	if t.placed {
		done = t.mark.anchor
	}
	_, received := t.raw.progress()
	asked := t.log.readers.now(min(t.raw.paced, received))
	end, err := t.raw.last(ctx, done)
	if err != nil {
		return t.drain(ctx, err)
	}
	newest, received := t.raw.progress()
	if behind && newest.before(t.goal) {
		t.confirmed = moment{} // the broker holds back an entry that it has named
	}
	t.goal, t.asked, t.end = lastBefore(end), asked.time, laterOffset(t.end, end)
	switch {
	case t.goal != noEntry && (t.goal.before(t.mark.anchor) || t.goal.before(lastBefore(t.next))):
		return errOtherTopic
	case t.goal != noEntry:
		// In the last ledger, the anchor will be there for the next subscription.
		if t.window < fullWindow && !behind && t.goal.ledger == t.mark.anchor.ledger && time.Since(t.began) > widenAfter {
			return errCramped
		}
	case t.prompt(t.log.readers.now(received)):
		t.goal = newest
	case t.mark.anchor.before(newest) || !t.placed && newest != noEntry:
		// Take what has come, and then ask again.
		t.asked = time.Time{}
		signal(t.wake)
		return nil
	default:
		if err := t.proveLast(ctx); err != nil {
			return err
		}
		t.placed = true
	}
	if !t.placed || t.mark.anchor.before(t.goal) {
		if behind && time.Since(t.heard) > t.log.cfg.Timeout+pollEvery {
			t.served = false
			return errUnsent(t.goal)
		} else if !behind {
			t.heard = time.Now()
		}
		return nil
	}
	t.confirmed = asked
	return t.report(nil)
}

// drain takes the entries that a lost subscription has left, so that the anchor
// is as late as can be, and returns cause.
func (t *tail) drain(ctx context.Context, cause error) error {
	for ctx.Err() == nil {
		e, _ := t.raw.take() // the error is cause
		if e == nil {
			break
		}
		err := t.take(ctx, e)
		if e.release(); err != nil {
			return err
		}
	}
	return cause
}

// proveLast returns nil if nothing was ever stored after the anchor, in a
// partition whose raw log is empty.
func (t *tail) proveLast(ctx context.Context) error {
	if t.mark.anchor == noEntry {
		return errMoved // the seal will tell
	}
	state, err := t.log.ledgerState(ctx, t.topic)
	switch {
	case err != nil:
		return err
	case state.last != t.mark.anchor || !t.holdsAnchor():
		return errTrimmed
	case t.placed:
		return nil
	}
	same, err := t.survives(ctx, t.mark.anchor, t.mark.stamp)
	if err == nil && !same {
		return errTrimmed
	}
	return err
}

// holdsAnchor reports whether the cursor is known to be past all of its anchor.
// Only a reader makes a stamp, and it takes an entry whole or not at all.
func (t *tail) holdsAnchor() bool { return t.mark.stamp != 0 && lastBefore(t.next) == t.mark.anchor }

// take delivers an entry, unless a tombstone before it may have been missed.
func (t *tail) take(ctx context.Context, e *entry) error {
	if !t.asked.IsZero() && (t.goal.before(e.id) || e.arrived.time.Sub(t.asked) > pollEvery) {
		t.confirmed = moment{} // the broker passed over, or held back, what it had named
	}
	switch anchor := t.mark.anchor; {
	case !t.placed && e.id != anchor:
		return errTrimmed
	case !t.placed && t.mark.stamp != 0 && t.mark.stamp != e.stamp:
		return errOtherTopic
	case e.id == anchor, e.id == anchor.following(), t.prompt(e.arrived):
	case anchor == noEntry:
		return errMoved
	default:
		if err := t.proveGap(ctx, e); err != nil {
			return err
		}
	}
	var records []log.Record
	if e.end().Compare(t.next) > 0 {
		if err := t.mend(ctx, e); err != nil {
			return err
		}
		for records = e.records; len(records) > 0 && records[0].Offset.Compare(t.next) < 0; {
			records = records[1:]
		}
		t.next = e.end()
	}
	t.placed, t.mark.anchor, t.mark.stamp = true, e.id, e.stamp
	if t.next != e.end() && e.id.before(t.goal) {
		return nil // still short of the position of the read
	}
	return t.report(records)
}

// proveGap returns nil if the raw log has nothing for a reader between the anchor
// and e. Each transaction leaves a gap, so one look covers all that has arrived.
func (t *tail) proveGap(ctx context.Context, e *entry) error {
	anchor := t.mark.anchor
	if e.arrived.messages >= t.checked {
		newest, received := t.raw.progress()
		t.resent = t.resent[:0]
		err := t.walk(ctx, source{start: anchor, window: t.window}, func(again *entry) (bool, error) {
			t.resent = append(t.resent, again.id)
			return t.resent[0] == anchor && again.id.before(newest), nil
		})
		if err != nil {
			return err
		} else if len(t.resent) == 0 || t.resent[0] != anchor {
			return errTrimmed
		}
		t.checked = received
	}
	if i, _ := slices.BinarySearchFunc(t.resent, anchor.following(), entryID.compare); i < len(t.resent) && t.resent[i].before(e.id) {
		return errSkipped
	}
	return nil
}

func (t *tail) report(records []log.Record) error {
	var asOf time.Time
	if !t.asked.IsZero() && !t.mark.anchor.before(t.goal) {
		asOf, t.asked, t.mark.exact = t.asked, time.Time{}, true
	}
	return t.deliver(records, asOf)
}
