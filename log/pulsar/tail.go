package pulsar

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar/internal/wire"
)

const (
	// pollEvery is how often a reader asks for the end of the raw log.
	pollEvery = time.Second
	// auditEvery is how often it looks at the start, unless it has a reason to.
	auditEvery = time.Minute
)

var (
	errTrimmed = fmt.Errorf("%w: the broker has trimmed the raw log past the reader, which may have missed a delete; "+
		"read from the start, and keep the topic's raw log to make this rare", log.ErrStale)
	// errMoved ends a subscription. The next finds out whether anything is lost.
	errMoved = fmt.Errorf("%w: the broker keeps moving the reader past messages; turn off the topic's message TTL, and raise its retention", log.ErrUnavailable)
)

// tail follows the raw log on one subscription.
//
// A broker moves a subscription past the ledgers that it trims and the entries that it
// expires, and sends no word of that. But it then also moves the subscription's
// mark-delete position. So a gap in the IDs, such as a new ledger or a transaction's
// marker, is passed only if that position has since been seen to lie before it.
type tail struct {
	*cursor
	raw *wire.Consumer
	// placed reports that the subscription is known to go on from the cursor.
	placed bool
	// covered is the place through which the log has nothing that the cursor lacks.
	covered wire.ID
	taken   int64 // entries
	acked   wire.ID

	// status was asked for once checked entries had arrived.
	status  wire.Status
	checked int64
	// With the entry goal, the cursor has all that was acknowledged before asked.
	// asked is zero once that has been reported.
	goal  wire.ID
	asked time.Time
	heard time.Time // when the last entry came

	auditDue   time.Time
	auditPause time.Duration // doubles from the start, and from each move
	missing    witness       // that the last audit did not find, until a record explains that
}

// resume follows the raw log from the anchor, which must still be there.
func (c *cursor) resume(ctx context.Context) error {
	raw, err := c.subscribe(ctx, source{start: c.mark.anchor})
	if err != nil {
		return err
	}
	defer raw.Close()
	t := &tail{cursor: c, raw: raw, covered: c.mark.anchor}
	if err := t.audit(ctx); err != nil {
		return err
	}
	return t.follow(ctx)
}

func (t *tail) follow(ctx context.Context) error {
	t.heard, t.acked = time.Now(), t.covered.Previous()
	t.auditDue, t.auditPause = time.Now().Add(pollEvery), pollEvery
	timer := time.NewTimer(pollEvery)
	defer timer.Stop()
	for {
		if err := t.poll(ctx); err != nil {
			return err
		}
		// While a goal is ahead, only a lull calls for another, which would put off its report.
		for due := time.Now().Add(pollEvery); !t.asked.IsZero() || time.Now().Before(due); t.heard = time.Now() {
			wake, pause := t.wake, time.Until(due)
			if !t.asked.IsZero() {
				wake, pause = nil, pollEvery
			}
			timer.Reset(pause)
			e, err := t.raw.Next(ctx, timer.C, wake)
			if err != nil {
				return err
			} else if e == nil {
				break
			}
			if err := t.take(ctx, e); err != nil {
				return err
			}
		}
	}
}

func (t *tail) askStatus(ctx context.Context) (err error) {
	t.checked = t.raw.Arrived()
	t.status, err = t.raw.Status(ctx)
	return err
}

// poll asks for the end of the raw log, and reports if the cursor is there.
func (t *tail) poll(ctx context.Context) error {
	// The broker then shows a true backlog. The last entry is left, so that a skip of all shows.
	if done := t.mark.anchor.Previous(); t.placed && done.Entry >= 0 && t.acked.Before(done) {
		t.raw.Ack(done)
		t.acked = done
	}
	behind, asked := !t.asked.IsZero(), time.Now()
	if err := t.askStatus(ctx); err != nil {
		// What has arrived makes the anchor as late as can be.
		return cmp.Or(t.takeArrived(ctx), err)
	}
	status := t.status
	t.goal, t.asked, t.end = wire.IDBefore(status.End), time.Time{}, laterOffset(t.end, status.End)
	if t.goal != wire.None && (t.goal.Before(t.mark.anchor) || t.goal.Before(wire.IDBefore(t.next))) {
		return errOtherTopic
	}
	if t.goal == wire.None || t.covered.Before(status.MarkDelete) {
		if err := t.proveNothingSkipped(ctx, status); err != nil {
			return err
		}
	}
	moved := t.acked.Before(status.MarkDelete)
	if moved && t.mark.anchor != wire.None || time.Now().After(t.auditDue) {
		// A truncation moves the subscriptions first, and drops the ledgers a moment later.
		if t.auditPause = min(2*t.auditPause, auditEvery); moved {
			t.acked, t.auditPause = status.MarkDelete, pollEvery
		}
		if err := t.audit(ctx); err != nil {
			return err
		}
		t.auditDue = time.Now().Add(t.auditPause)
		return t.poll(ctx) // for an end that was asked after it
	}

	switch t.asked = asked; {
	case t.placed && !t.covered.Before(t.goal):
		return t.report(nil)
	case !behind:
		t.heard = time.Now()
	case time.Since(t.heard) > t.cfg.Timeout+pollEvery:
		t.served = false
		return errUnsent(t.goal)
	}
	return nil
}

func (t *tail) takeArrived(ctx context.Context) error {
	for arrived := t.raw.Arrived(); t.taken < arrived; {
		e, err := t.raw.Next(ctx, nil, nil)
		if err == nil {
			err = t.take(ctx, e)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// proveNothingSkipped is for a subscription that the broker has moved, or whose raw log
// is empty. It returns nil if the cursor has all that the move passed over.
func (t *tail) proveNothingSkipped(ctx context.Context, status wire.Status) error {
	if err := t.takeArrived(ctx); err != nil || t.placed && !t.covered.Before(status.MarkDelete) {
		return err
	}
	switch stored, err := t.lastStored(ctx); {
	case err != nil:
		return err
	case t.placed && !t.covered.Before(stored):
		t.covered = status.MarkDelete
		return nil
	case t.placed:
		return errMoved
	case status.End != (log.Offset{}):
		return nil // the first entry that comes is the anchor, or shows that it is gone
	case stored != t.mark.anchor || t.mark.stamp == 0 || wire.IDBefore(t.next) != t.mark.anchor:
		return errTrimmed
	}
	// The anchor is trimmed, and nothing followed it. Its ID alone proves little, for
	// every new cluster counts from zero.
	found, err := t.peek(ctx, source{start: t.mark.anchor, compacted: true})
	if t.placed = found.id == t.mark.anchor && found.stamp == t.mark.stamp; err == nil && !t.placed {
		return errTrimmed
	}
	return err
}

// take delivers an entry, unless a tombstone before it may have been missed.
func (t *tail) take(ctx context.Context, e *wire.Entry) error {
	switch t.taken = e.Number; {
	case !t.placed && e.ID != t.mark.anchor:
		return errTrimmed
	case !t.placed && t.mark.stamp != 0 && t.mark.stamp != e.Stamp():
		return errOtherTopic
	case !t.placed, e.ID == t.covered.Next():
	case !t.covered.Before(e.ID):
		return errWentBack(t.covered, e.ID)
	default:
		if e.Number > t.checked {
			if err := t.askStatus(ctx); err != nil {
				return err
			}
		}
		if t.covered.Before(t.status.MarkDelete) {
			return errMoved
		}
	}
	records, err := t.records(e)
	if err != nil {
		return err
	}
	t.mark.note(e.ID, records)
	t.missing.note(e.ID, records)
	for len(records) > 0 && records[0].Offset.Compare(t.next) < 0 {
		records = records[1:]
	}
	t.served = t.served || t.placed
	t.placed, t.covered, t.mark.anchor, t.mark.stamp, t.next = true, e.ID, e.ID, e.Stamp(), laterOffset(t.next, e.End())
	if t.next != e.End() && e.ID.Before(t.goal) {
		return nil // still short of the position of the read
	}
	return t.report(records)
}

func (t *tail) report(records []log.Record) error {
	var asOf time.Time
	if !t.asked.IsZero() && !t.covered.Before(t.goal) {
		if t.missing.key != 0 {
			return errLost
		}
		asOf, t.asked, t.mark.exact = t.asked, time.Time{}, true
	}
	return t.deliver(records, asOf)
}
