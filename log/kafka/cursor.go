package kafka

import (
	"encoding/binary"
	"fmt"
	"strings"
	"time"

	"github.com/tabled/tabled/internal/logio/batch"
	"github.com/tabled/tabled/log"
)

// maxRecountBytes bounds what a cursor reads again to prove itself right.
const maxRecountBytes = 32 << 20

// gapLookup answers what a cursor must ask the cluster when it meets a gap.
type gapLookup interface {
	// retention returns the topic's setting at about the given time, or later.
	retention(at time.Time) (retention, error)
	// recount tallies the values that a partition now has below an offset.
	recount(partition int, to int64) (tally, error)
}

// tally is a digest of a set of records that have values.
type tally struct{ count, sum uint64 }

func (t *tally) add(records []log.Record) {
	for i := range records {
		if records[i].Value != nil {
			// Squared, so that different sets of offsets do not add up alike.
			x := uint64(records[i].Offset.Int64()+1) * 0x9e3779b97f4a7c15
			x ^= x >> 32
			t.count, t.sum = t.count+1, t.sum+x*x
		}
	}
}

// sample is an end that a partition had at or after some time.
type sample struct {
	end int64
	at  time.Time
}

// endTracker follows a moving end. It keeps the oldest sample that is not yet
// reached beside the newest, so that a reader that always trails still arrives.
type endTracker struct{ oldest, newest sample }

func (c *endTracker) see(s sample) {
	if c.newest = s; c.oldest.at.IsZero() {
		c.oldest = s
	}
}

// reach returns the time of the latest sample that next newly reaches, or zero.
func (c *endTracker) reach(next int64) (at time.Time) {
	switch {
	case next >= c.newest.end:
		at, *c = c.newest.at, endTracker{}
	case next >= c.oldest.end:
		at, c.oldest = c.oldest.at, c.newest
	}
	return at
}

// cursor is one reader's place in one partition, and judges whether it may go
// on. It does no I/O and reads no clock.
//
// A purged tombstone leaves a gap in the offsets, so a reader that meets no gap
// has missed nothing. A gap is harmless under a lease, or if the log still has
// every value that the reader was given: the cleaner removes a key's values
// before its tombstone.
type cursor struct {
	partition int
	next      int64
	end       int64
	mark      checkpoint
	skipped   bool // it has passed removed records since its last batch
	trimmed   bool // the partition's start has moved since then
	unchecked bool // this session has yet to find the last record in the log

	stable, acknowledged endTracker

	// Only a read from the start knows all that its reader holds.
	tallying bool
	held     tally
	bytes    int

	stored  checkpoint      // the last that was encoded
	head    []byte          // its encoding, up to the last record
	text    string          // and whole
	texts   strings.Builder // holds those of a response, so that a batch need not allocate
	batches int             // about how many the response has
	batch   log.Batch       // reused
}

func newCursor(partition int, from log.Position, logID string, nonce int64) (*cursor, error) {
	offset := from.Offset(partition)
	if offset != log.OffsetAt(offset.Int64()) || offset.Int64() < 0 {
		return nil, fmt.Errorf("%w: %s is not a Kafka offset; read from the start", log.ErrStale, offset)
	}
	mark, err := parseCheckpoint(from.Checkpoint(partition), logID, nonce)
	return &cursor{partition: partition, next: offset.Int64(), mark: mark, tallying: offset.Int64() == 0}, err
}

// holdsNothing reports that no tombstone can matter to the reader yet.
func (c *cursor) holdsNothing() bool { return c.tallying && c.held.count == 0 }

// checkBounds checks the cursor against the partition's two ends.
func (c *cursor) checkBounds(start, end int64) error {
	switch {
	case c.next > end:
		return c.stale("the log ends at %d, so it was truncated or is another log", end)
	case c.next < start && !c.holdsNothing():
		return c.stale("the log now starts at %d, and the records between were deleted unread", start)
	case c.next < start:
		c.next, c.mark.epoch, c.skipped = start, noEpoch, true
	}
	// An unclean election can shorten the log ahead of the reader.
	c.end, c.mark.exactAt = end, min(c.mark.exactAt, end)
	c.seeStart(start)
	return nil
}

func (c *cursor) seeStart(start int64) {
	if start > c.mark.start {
		c.mark.start, c.trimmed = start, true
	}
}

// checkEpoch checks the cursor against a leader's answer about its epoch: the
// latest that the leader has up to that one, and where it ends. The cursor may
// be past what its checkpoint saw of the epoch, and so in a later one.
func (c *cursor) checkEpoch(epoch int32, end int64) error {
	if epoch != c.mark.epoch || end < min(c.next, c.mark.epochTo) {
		return c.stale("the log was truncated in a leader change, and records that were read are no longer in it")
	}
	return nil
}

func (c *cursor) stale(format string, args ...any) error {
	return fmt.Errorf("%w at offset %d: %s; read from the start", log.ErrStale, c.next, fmt.Sprintf(format, args...))
}

// advance calls fn with each batch of f, or with an empty one if f has none.
// present is the retention as last seen.
func (c *cursor) advance(f *fetched, w *walker, present retention, ask gapLookup, fn func(*log.Batch) error) error {
	if c.unchecked {
		if err := c.checkLastRecord(f, w); err != nil || c.unchecked {
			return err
		}
	}
	c.end = max(c.end, f.highWatermark)
	c.seeStart(f.start)
	if h, err := batch.ParseHeader(f.data); err == nil {
		c.batches = len(f.data) / h.Size()
	}
	if f.leaderEnd.at.IsZero() {
		c.stable.see(sample{f.stableEnd, f.sent})
		c.acknowledged.see(sample{c.end, f.sent})
	} else {
		// A follower's ends lag, so they show neither what was acknowledged nor how far
		// another replica's cleaner may have got. The leader's high watermark bounds both.
		c.end = max(c.end, f.leaderEnd.end)
		c.stable.see(f.leaderEnd)
		c.acknowledged.see(f.leaderEnd)
	}

	// One response is consistent in itself, so it is judged once, and only
	// against what the reader had before it.
	judged, before, held, tallying := c.holdsNothing(), c.next, c.held, c.tallying
	if judged {
		c.mark.lease = lease{f.sent, f.replica, present}
	} else if r := c.mark.lease.replica; r != anyReplica && r != f.replica {
		c.mark.lease = lease{replica: anyReplica}
	}
	if c.tallying {
		c.bytes += len(f.data)
	}

	err := w.walk(f, c.next, func(s step) error {
		if s.gap {
			if !judged {
				if err := c.judge(f, ask, before, held, tallying); err != nil {
					return err
				}
				judged = true
			}
			// What is gone made way for a record below the stable end.
			c.mark.exactAt = max(c.mark.exactAt, f.stableEnd)
			c.skipped = true
		}
		if c.tallying {
			c.held.add(s.records)
		}
		if s.epoch != noEpoch {
			c.mark.epoch, c.mark.epochTo = s.epoch, s.epochTo
		}
		if len(s.records) > 0 {
			c.mark.last = lastRecordOf(&s.records[len(s.records)-1])
		}
		c.next = s.next
		return fn(c.report(s.records, present))
	})
	c.tallying = c.tallying && c.bytes <= maxRecountBytes
	if err == nil && c.next == before {
		return fn(c.report(nil, present))
	}
	return err
}

// judge returns nil if a gap in f cannot hide a tombstone of a value that was
// read before f. held is the tally of those, if tallied.
func (c *cursor) judge(f *fetched, ask gapLookup, before int64, held tally, tallied bool) error {
	present, err := ask.retention(f.received)
	if err != nil {
		return err
	}
	if l := &c.mark.lease; l.covers(f.received, present) {
		l.retention.period = min(l.retention.period, present.period)
		return nil
	}
	if tallied {
		now, err := ask.recount(c.partition, before)
		if err != nil {
			return err
		}
		if now == held {
			c.mark.lease = lease{f.sent, f.replica, present}
			return nil
		}
	}
	if c.mark.lease.since.IsZero() {
		return c.stale("the cleaner has removed records ahead, and nothing shows that no tombstone was among them")
	}
	return c.stale("the cleaner has removed records ahead, perhaps tombstones, and the reader is %v behind; to allow that, raise delete.retention.ms from %v to over twice as much",
		f.received.Round(0).Sub(c.mark.lease.since).Round(time.Millisecond), min(present.period, c.mark.lease.retention.period))
}

// report returns the batch for the cursor's present place.
func (c *cursor) report(records []log.Record, present retention) *log.Batch {
	// The cleaner stays below the stable end, on every replica.
	if at := c.stable.reach(c.next); !at.IsZero() && (c.mark.lease.replica == anyReplica || !at.Before(c.mark.lease.since)) {
		c.mark.lease = lease{at, anyReplica, present}
	}
	c.encode()
	c.batch = log.Batch{
		Partition:  c.partition,
		Records:    records,
		Next:       log.OffsetAt(c.next),
		Checkpoint: c.text,
		Exact:      c.next >= c.mark.exactAt,
		Compacted:  c.skipped,
		Start:      log.OffsetAt(c.mark.start),
		Trimmed:    c.trimmed,
		End:        log.OffsetAt(max(c.end, c.next)),
		AsOf:       c.acknowledged.reach(c.next),
	}
	c.skipped, c.trimmed = false, false
	return &c.batch
}

// encode brings the checkpoint's text up to date.
func (c *cursor) encode() {
	switch {
	case c.text == "" || c.mark != c.stored && c.mark.outdates(c.stored):
		c.stored, c.head = c.mark, c.mark.appendHead(c.head[:0])
	case c.mark.last == c.stored.last:
		return
	}
	c.stored.last = c.mark.last
	var room [2 * binary.MaxVarintLen64]byte
	tail := c.mark.last.append(room[:0])
	if size := len(c.head) + len(tail); c.texts.Cap()-c.texts.Len() < size {
		c.texts.Reset()
		c.texts.Grow((c.batches + 1) * (size + 2))
	}
	at := c.texts.Len()
	c.texts.Write(c.head)
	c.texts.Write(tail)
	c.text = c.texts.String()[at:]
}
