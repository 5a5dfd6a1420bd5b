package pulsar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tabled/tabled/internal/logio/backoff"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar/internal/wire"
)

// Read calls fn with the batches at and after from, as [log.Log.Read] describes, one
// call for each of Pulsar's entries. It rides out unloads and disconnects that take
// less than [Config.Timeout].
//
// A read from the start takes from the compacted view what the raw log no longer has,
// or all of it if [Log.Compact] has verified it and there is an admin URL. Any other
// reads the raw log. A read is stale once the topic has lost records that it has had,
// as by a truncation. A position without a checkpoint, such as an event ID's, is stale
// once the broker has trimmed its entry.
//
// An empty value is a tombstone, as it is to Pulsar. A message that is chunked or
// encrypted ends the read with [log.ErrFormat].
//
// [log.Batch.Compacted] is set throughout the compacted view and at its end.
// Without the admin URL it is also set where a read from the start begins, since
// nothing then tells whether the oldest entry was the first.
func (l *Log) Read(ctx context.Context, from log.Position, partitions []int, fn func(*log.Batch) error) error {
	ctx, done, err := l.enter(ctx)
	if err != nil {
		return err
	}
	defer done()
	return l.read(ctx, from, partitions, fn)
}

func (l *Log) read(ctx context.Context, from log.Position, partitions []int, fn func(*log.Batch) error) error {
	cursors, err := l.placeCursors(ctx, from, partitions, fn)
	if err != nil {
		return l.explain(ctx, err)
	}
	group, reading := errgroup.WithContext(ctx)
	for _, c := range cursors {
		group.Go(func() error { return c.run(reading) })
	}
	<-reading.Done()
	err = group.Wait()
	if failure, ok := errors.AsType[callbackError](err); ok {
		return failure.cause
	}
	return l.explain(ctx, cmp.Or(err, ctx.Err()))
}

// callbackError carries the error of Read's fn past every retry.
type callbackError struct{ cause error }

func (e callbackError) Error() string { return e.cause.Error() }

// retryRead calls try until it succeeds, fails for a lasting reason, or has for
// [Config.Timeout] not reported that the broker served it.
func (l *Log) retryRead(ctx context.Context, try func(again bool) (served bool, err error)) error {
	since, wait := time.Now(), backoff.Backoff{Min: time.Millisecond, Max: 250 * time.Millisecond}
	for again := false; ; again = true {
		served, err := try(again)
		if _, ok := errors.AsType[callbackError](err); ok || err == nil {
			return err
		}
		if served {
			since = time.Now()
			wait.Reset()
		}
		if err = l.explain(ctx, err); !errors.Is(err, log.ErrUnavailable) || time.Since(since) >= l.cfg.Timeout {
			return err
		}
		if wait.Wait(ctx) != nil {
			return ctx.Err()
		}
	}
}

func (l *Log) placeCursors(ctx context.Context, from log.Position, partitions []int, fn func(*log.Batch) error) ([]*cursor, error) {
	top, err := l.describe(ctx)
	if err != nil {
		return nil, err
	}
	if from.LogID() != "" && from.LogID() != top.id {
		return nil, errOtherTopic
	}
	for partition, offset := range from.Offsets() {
		if partition >= len(top.topics) && offset != (log.Offset{}) {
			return nil, errOtherTopic
		}
	}
	if partitions == nil {
		for partition := range top.topics {
			partitions = append(partitions, partition)
		}
	}
	var cursors []*cursor
	for _, n := range slices.Compact(slices.Sorted(slices.Values(partitions))) {
		if n < 0 || n >= len(top.topics) {
			return nil, fmt.Errorf("%w: topic %q has partitions 0 to %d, not %d", log.ErrNotFound, l.cfg.Topic, len(top.topics)-1, n)
		}
		c := &cursor{partition: partition{l, top.topics[n]}, number: n, fn: fn, logID: top.id, next: from.Offset(n), told: from.Offset(n)}
		c.begun = from.Checkpoint(n) != ""
		if c.mark, err = parseCheckpoint(from.Checkpoint(n), top.id, c.next); err != nil {
			return nil, fmt.Errorf("%s: %w", c.name, err)
		}
		cursors = append(cursors, c)
	}
	return cursors, nil
}

var errOtherTopic = fmt.Errorf("%w: it is from another cluster or topic, or the topic was deleted and made again; read from the start", log.ErrStale)

// cursor is one partition's part in a call of Read. It lives through a series
// of sessions, each of which starts from next and mark alone.
type cursor struct {
	partition
	number int
	logID  string
	fn     func(*log.Batch) error
	wake   chan struct{}

	next log.Offset
	mark checkpoint
	end  log.Offset
	// gapAhead reports that records may be missing after told, the last batch's Next.
	gapAhead bool
	told     log.Offset
	// lostBefore is the start of an uncompacted partition that has lost some, or may have.
	lostBefore log.Offset
	batch      log.Batch
	begun      bool // the reader has been given a batch, in this call or an earlier one
	served     bool // this session has reached fn, or been sent a run of entries
}

func (c *cursor) run(ctx context.Context) error {
	var forget func()
	c.wake, forget = c.readers.listen()
	defer forget()
	err := c.retryRead(ctx, func(again bool) (bool, error) {
		c.served = false
		err := c.session(ctx, again)
		return c.served, err
	})
	if errors.Is(err, log.ErrNotFound) {
		err = fmt.Errorf("%w: the topic was deleted during the read: %w", log.ErrStale, err)
	}
	return fmt.Errorf("%s: %w", c.name, err)
}

// session reads until something fails.
func (c *cursor) session(ctx context.Context, again bool) error {
	if again {
		switch top, err := c.describe(ctx); {
		case err != nil:
			return err
		case top.id != c.logID || c.number >= len(top.topics):
			return errOtherTopic
		}
	}
	if err := c.recheckSchemas(ctx); err != nil {
		return err
	}
	if c.mark.anchor != wire.None {
		return c.resume(ctx)
	}
	return c.load(ctx)
}

// deliver calls fn with the records, and the cursor as it now stands.
func (c *cursor) deliver(records []log.Record, asOf time.Time) error {
	c.end, c.served, c.begun = laterOffset(c.end, c.next), true, true
	c.batch = log.Batch{
		Partition: c.number, Records: records, Next: c.next, Checkpoint: c.mark.String(), Exact: c.mark.exact, End: c.end, AsOf: asOf,
		Start: c.lostBefore, Compacted: c.lostBefore.Compare(c.told) > 0, Unverified: c.mark.unverified,
	}
	if c.next != c.told {
		c.batch.Compacted, c.gapAhead, c.told = c.gapAhead, false, c.next
	}
	if err := c.fn(&c.batch); err != nil {
		return callbackError{err}
	}
	return nil
}

func laterOffset(a, b log.Offset) log.Offset {
	if a.Compare(b) < 0 {
		return b
	}
	return a
}
