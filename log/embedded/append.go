package embedded

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tabled/tabled/internal/logio/batch"
	"github.com/tabled/tabled/log"
)

// commitBytes is the size past which a commit takes no more batches.
const commitBytes = 1 << 20

var encodeBuffers = sync.Pool{New: func() any { return new([]byte) }}

// commit is the batches that share one write and one sync. The append that
// starts it also stores it, so a lone writer never waits for another goroutine.
type commit struct {
	data    []byte
	records int64
	after   chan struct{} // the done of the commit ahead

	done chan struct{} // closed when base and err are set
	base int64
	err  error
}

// Append implements [log.Log]. It returns once the batch is synced. While a
// check runs, other appends to the partition wait, and reads go on.
//
// After a failure of the disk, such as its being full, later appends succeed as
// soon as the disk works again.
func (l *Log) Append(ctx context.Context, partition int, records []log.Record, check log.Check) (log.EventID, error) {
	if err := l.usable(ctx); err != nil {
		return log.EventID{}, err
	}
	if err := l.info.Validate(partition, records); err != nil {
		return log.EventID{}, err
	}
	p := l.partitions[partition]
	c, upTo, err := p.enqueue(ctx, records, check)
	if err != nil {
		return log.EventID{}, err
	}
	if first := upTo == int64(len(records)); first {
		p.flush(c)
	} else if cancelled := ctx.Done(); cancelled == nil {
		<-c.done
	} else {
		select {
		case <-c.done:
		case <-cancelled:
			return log.EventID{}, fmt.Errorf("%w: %w", log.ErrUnknownOutcome, ctx.Err())
		}
	}
	if c.err != nil {
		return log.EventID{}, c.err
	}
	return log.EventID{Partition: partition, Offset: log.OffsetAt(c.base + upTo - 1)}, nil
}

// encode gives a batch with tombstones its delete horizon at once. Their age
// thus counts from now, whatever time their writer gave them.
func (l *Log) encode(dst []byte, records []log.Record) ([]byte, error) {
	if !slices.ContainsFunc(records, func(r log.Record) bool { return r.Value == nil }) {
		return batch.Append(dst, records, batch.Options{})
	}
	now := time.Now()
	records = slices.Clone(records)
	for i := range records {
		records[i].Offset = log.OffsetAt(int64(i))
		if records[i].Time.IsZero() {
			records[i].Time = now
		}
	}
	h := batch.Header{LastOffsetDelta: int32(len(records) - 1), ProducerID: -1, ProducerEpoch: -1, BaseSequence: -1}
	return batch.Rewrite(dst, h, records, now.Add(l.info.TombstoneRetention))
}

// enqueue adds a batch to a commit, and returns how many records that has now.
func (p *partition) enqueue(ctx context.Context, records []log.Record, check log.Check) (*commit, int64, error) {
	buffer, _ := encodeBuffers.Get().(*[]byte)
	defer encodeBuffers.Put(buffer)
	data, err := p.log.encode((*buffer)[:0], records)
	if err != nil {
		return nil, 0, err
	}
	*buffer = data

	if err := p.log.acquire(ctx, p.gate); err != nil {
		return nil, 0, err
	}
	defer func() { <-p.gate }()
	if check != nil {
		if err := p.runCheck(ctx, check); err != nil {
			return nil, 0, err
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.joining
	if c == nil || len(c.data) >= commitBytes {
		c = &commit{data: p.spare[:0], after: p.queued, done: make(chan struct{})}
		p.joining, p.queued, p.spare = c, c.done, nil
	}
	c.data = append(c.data, data...)
	c.records += int64(len(records))
	return c, c.records, nil
}

// runCheck lets the queue drain first, so that the check can read all that
// lies ahead of its batch. The caller holds p.gate.
func (p *partition) runCheck(ctx context.Context, check log.Check) error {
	p.mu.Lock()
	queued := p.queued
	p.mu.Unlock()
	if err := p.log.await(ctx, queued); err != nil {
		return err
	}
	bound, cancel := p.log.bind(ctx)
	defer cancel()
	err := check(bound, p.markEnd(log.Start(p.log.info.ID)))
	if err == nil || errors.Is(err, context.Canceled) && p.log.life.Err() != nil {
		return p.log.usable(ctx)
	}
	return err
}

// flush stores c when its turn comes, with the batches that joined meanwhile.
func (p *partition) flush(c *commit) {
	<-c.after
	defer close(c.done)
	p.writing.Lock()
	defer p.writing.Unlock()
	p.mu.Lock()
	if p.joining == c {
		p.joining = nil
	}
	p.mu.Unlock()
	if err := p.store(c); err != nil {
		c.err = fmt.Errorf("append to %q: %w", p.log.info.Name, err)
	}
}

// store gives the batches their offsets only now, so that a failed commit
// leaves no hole. The caller holds p.writing.
func (p *partition) store(c *commit) error {
	if err := p.prepare(); err != nil {
		return err
	}
	if p.state.Active.Size >= p.log.cfg.SegmentBytes {
		if err := p.startSegment(); err != nil {
			return err
		}
	}
	m := p.state
	active := &m.Active
	c.base = active.Next
	for rest, flags := c.data, uint32(startsCommit); len(rest) > 0; flags = 0 {
		h, err := batch.ParseHeader(rest)
		if err != nil {
			return err
		}
		m.note(&h)
		seal(rest, active.Next, flags)
		m.Last = place{active.Size, active.Next}
		active.Next += int64(h.Count)
		active.Size += int64(h.Size())
		rest = rest[h.Size():]
	}
	if err := p.write(c.data); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.log.noteGrowth(p.state.Active.Size, active.Size)
	p.state = m
	if cap(c.data) <= commitBytes {
		p.spare = c.data
	}
	if p.grown != nil {
		close(p.grown)
		p.grown = nil
	}
	return nil
}
