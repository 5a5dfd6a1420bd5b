package pulsar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tabled/tabled/log"
)

const (
	minReadPause = 5 * time.Millisecond
	maxReadPause = 250 * time.Millisecond
)

// errMoved means that the raw log changed under a step, which is taken again.
var errMoved = fmt.Errorf("%w: the broker keeps trimming the topic; raise its retention", log.ErrUnavailable)

// Read calls fn with the batches at and after from, as [log.Log.Read]
// describes, one call for each of Pulsar's entries. From the start of a
// partition it reads the compacted view and then the raw log; from anywhere
// else, the raw log. It rides out unloads and disconnects that take less than
// [Config.Timeout].
//
// An empty value is a tombstone, as it is to Pulsar. A message that is chunked,
// encrypted or otherwise beyond the client ends the read with [log.ErrFormat].
// A position without a checkpoint, such as an event ID's, is stale once the
// broker has trimmed its entry.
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

// persist calls try until it succeeds, fails for a lasting reason, or has for
// [Config.Timeout] not reported that the broker served it.
func (l *Log) persist(ctx context.Context, try func(again bool) (served bool, err error)) error {
	since, pause := time.Now(), time.Duration(0)
	for again := false; ; again = true {
		served, err := try(again)
		if _, ok := errors.AsType[callbackError](err); ok || err == nil {
			return err
		}
		if served {
			since, pause = time.Now(), 0
		}
		if err = l.explain(ctx, err); !errors.Is(err, log.ErrUnavailable) || time.Since(since) >= l.cfg.Timeout {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
		pause = min(max(2*pause, minReadPause), maxReadPause)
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
	for _, partition := range slices.Compact(slices.Sorted(slices.Values(partitions))) {
		if partition < 0 || partition >= len(top.topics) {
			return nil, fmt.Errorf("%w: topic %q has partitions 0 to %d, not %d", log.ErrNotFound, l.cfg.Topic, len(top.topics)-1, partition)
		}
		c := &cursor{log: l, fn: fn, logID: top.id, partition: partition, topic: top.topics[partition], window: fullWindow, next: from.Offset(partition)}
		c.told = c.next
		if c.mark, err = parseCheckpoint(from.Checkpoint(partition), top.id, c.next); err != nil {
			return nil, fmt.Errorf("%s: %w", c.topic, err)
		}
		cursors = append(cursors, c)
	}
	return cursors, nil
}

var errOtherTopic = fmt.Errorf("%w: it is from another cluster or topic, or the topic was deleted and made again; read from the start", log.ErrStale)

// cursor is one partition's part in a call of Read. It lives through a series
// of sessions, each of which starts from next and mark alone.
type cursor struct {
	log       *Log
	fn        func(*log.Batch) error
	logID     string
	partition int
	topic     string
	wake      chan struct{}
	window    int

	// holed reports that records may be missing after told, the last batch's Next.
	holed bool
	told  log.Offset

	next   log.Offset
	mark   checkpoint
	end    log.Offset
	batch  log.Batch
	served bool // this session has reached fn, or been sent a run of entries
}

func (c *cursor) run(ctx context.Context) error {
	var forget func()
	c.wake, forget = c.log.readers.listen()
	defer forget()
	err := c.log.persist(ctx, func(again bool) (bool, error) {
		c.served = false
		err := c.session(ctx, again)
		switch {
		case errors.Is(err, errOverrun):
			c.window, c.served = max(c.window/windowStep, 1), true
		case errors.Is(err, errCramped):
			c.window, c.served = min(c.window*windowStep, fullWindow), true
		}
		return c.served, err
	})
	if errors.Is(err, log.ErrNotFound) { // by a session's check, or by any subscription after it
		err = fmt.Errorf("%w: the topic was deleted during the read: %w", log.ErrStale, err)
	}
	return fmt.Errorf("%s: %w", c.topic, err)
}

// session reads until something fails.
func (c *cursor) session(ctx context.Context, again bool) error {
	if again { // subscribing to a topic that was deleted would make it anew
		switch top, err := c.log.describe(ctx); {
		case err != nil:
			return err
		case top.id != c.logID || c.partition >= len(top.topics):
			return errOtherTopic
		}
	}
	if err := c.log.recheckSchemas(ctx); err != nil {
		return err
	}
	if c.mark.anchor == noEntry {
		if err := c.load(ctx); err != nil {
			return err
		}
	}
	s, err := c.log.subscribe(ctx, source{topic: c.topic, start: c.mark.anchor, window: c.window})
	if err != nil {
		return err
	}
	defer s.close()
	return (&tail{cursor: c, raw: s}).follow(ctx)
}

// deliver calls fn with the records, and the cursor as it now stands.
func (c *cursor) deliver(records []log.Record, asOf time.Time) error {
	c.end, c.served = laterOffset(c.end, c.next), true
	c.batch = log.Batch{
		Partition: c.partition, Records: records, Next: c.next, Checkpoint: c.mark.String(), Exact: c.mark.exact, End: c.end, AsOf: asOf,
	}
	if c.next != c.told {
		c.batch.Compacted, c.holed, c.told = c.holed, false, c.next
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
