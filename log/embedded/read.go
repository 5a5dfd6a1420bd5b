package embedded

import (
	"context"
	"fmt"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/tabled/tabled/internal/logio/batch"
	"github.com/tabled/tabled/log"
)

const (
	heartbeat = time.Second
	// A read shares readBytes of buffers among its partitions, within bounds.
	readBytes      = 8 << 20
	minBufferBytes = 16 << 10
	maxBufferBytes = 512 << 10
)

// Read implements [log.Log]. It delivers only what is synced, and fails with
// [log.ErrCorrupt] at a damaged batch.
func (l *Log) Read(ctx context.Context, from log.Position, partitions []int, fn func(*log.Batch) error) error {
	if err := l.usable(ctx); err != nil {
		return err
	}
	readers, err := l.newReaders(from, partitions)
	if err != nil {
		return fmt.Errorf("read %q: %w", l.info.Name, err)
	}
	reading, cancel := context.WithCancel(ctx)
	defer cancel()
	var group sync.WaitGroup
	var first sync.Once
	for _, r := range readers {
		r.fn = fn
		group.Go(func() {
			cause := r.run(reading)
			first.Do(func() { err = cause; cancel() })
		})
	}
	if len(readers) == 0 {
		return l.await(ctx, nil)
	}
	group.Wait()
	return err
}

func (l *Log) newReaders(from log.Position, partitions []int) ([]*reader, error) {
	if id := from.LogID(); id != "" && id != l.info.ID {
		return nil, stale("it is from another log")
	}
	for n, offset := range from.Offsets() {
		if (n < 0 || n >= len(l.partitions)) && offset != (log.Offset{}) {
			return nil, stale(fmt.Sprintf("it names partition %d, which the log lacks", n))
		}
	}
	if partitions == nil {
		for n := range l.partitions {
			partitions = append(partitions, n)
		}
	}
	var readers []*reader
	for _, n := range slices.Compact(slices.Sorted(slices.Values(partitions))) {
		if n < 0 || n >= len(l.partitions) {
			return nil, fmt.Errorf("the log has partitions 0 to %d, not %d", len(l.partitions)-1, n)
		}
		p := l.partitions[n]
		c, err := p.resume(from)
		if err != nil {
			return nil, err
		}
		readers = append(readers, &reader{
			p: p, next: from.Offset(n).Int64(), checkpoint: c, token: c.String(),
			bufferBytes: min(max(readBytes/len(partitions), minBufferBytes), maxBufferBytes),
		})
	}
	return readers, nil
}

// reader follows one partition.
type reader struct {
	p           *partition
	fn          func(*log.Batch) error
	bufferBytes int

	next       int64
	checkpoint checkpoint
	token      string // checkpoint as text

	// The cursor's buffer was filled from state, which held at asOf or later.
	state   manifest
	asOf    time.Time
	cursor  cursor
	decoder batch.Decoder
	batch   log.Batch
}

func (r *reader) run(ctx context.Context) error {
	r.asOf = time.Now()
	r.state = r.p.snapshot()
	if err := r.deliver(ctx, nil, r.next); err != nil {
		return err
	}
	timer := time.NewTimer(heartbeat)
	defer timer.Stop()
	for idle := false; ; {
		resumeAt, err := r.fetch(ctx)
		if err != nil {
			return err
		}
		switch {
		case resumeAt > r.next:
			err = r.deliver(ctx, nil, resumeAt)
		case r.next < r.state.Active.Next:
			err = r.deliverBuffered(ctx)
		case idle:
			r.cursor.buffer, r.decoder = nil, batch.Decoder{}
			err = r.deliver(ctx, nil, r.next)
		}
		if err != nil {
			return err
		}
		idle = false
		if grown := r.p.growth(r.next); grown != nil {
			timer.Reset(heartbeat)
			select {
			case <-grown:
			case <-timer.C:
				idle = true
			case <-ctx.Done():
			case <-r.p.log.life.Done():
			}
		}
	}
}

// growth returns a channel that the next append closes, or nil if the partition
// already reaches past next.
func (p *partition) growth(next int64) <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.state.Active.Next > next {
		return nil
	}
	if p.grown == nil {
		p.grown = make(chan struct{})
	}
	return p.grown
}

// fetch takes the partition's state, and buffers the batches that follow in
// that same state. If compaction left nothing before a later segment, it
// returns that segment's base instead.
func (r *reader) fetch(ctx context.Context) (resumeAt int64, err error) {
	p, c := r.p, &r.cursor
	p.files.RLock()
	defer p.files.RUnlock()
	if err := p.log.usable(ctx); err != nil {
		return 0, err
	}
	r.asOf = time.Now()
	r.state = p.snapshot()
	m := &r.state
	if r.next == 0 {
		r.checkpoint.cleaned = m.Cleaned
		r.token = r.checkpoint.String()
	}
	if err := p.missedTombstone(m, r.next, r.checkpoint); err != nil {
		return 0, fmt.Errorf("read %q: %w", p.log.info.Name, err)
	}
	s := m.Active
	if i := sort.Search(len(m.Closed), func(i int) bool { return m.Closed[i].Next > r.next }); i < len(m.Closed) {
		s = m.Closed[i]
	}
	switch {
	case s.Base > r.next:
		return s.Base, nil
	case s.Next == r.next:
		c.seek(s, place{s.Size, s.Next})
		return 0, nil
	case s == m.Active && r.next >= m.Last.Offset && c.at.Offset < m.Last.Offset:
		c.seek(s, m.Last)
	case s.Base == c.segment.Base && s.Pass == c.segment.Pass:
		c.segment = s
	default:
		c.seek(s, place{Offset: s.Base})
	}
	if err := c.fill(p.log.fs, p.pathLocked(s), r.bufferBytes); err != nil {
		return 0, fmt.Errorf("read %q: %w", p.log.info.Name, err)
	}
	return 0, nil
}

func (r *reader) deliverBuffered(ctx context.Context) error {
	for {
		at := r.cursor.at.Byte
		data, err := r.cursor.next()
		if data == nil {
			return err
		}
		next := r.cursor.at.Offset
		if next <= r.next {
			// A damaged header could make a wanted batch look like an old one.
			if _, err := batch.Verify(data); err != nil {
				return r.cursor.damage(at, err)
			}
			continue
		}
		_, records, err := r.decoder.Decode(data)
		if err != nil {
			return r.cursor.damage(at, err)
		}
		for len(records) > 0 && records[0].Offset.Int64() < r.next {
			records = records[1:]
		}
		if err := r.deliver(ctx, records, next); err != nil {
			return err
		}
	}
}

// noteGap takes note of missing records. Those that took their place all lie
// below the partition's Superseded.
func (r *reader) noteGap() {
	if r.state.Superseded > r.checkpoint.exactFrom {
		r.checkpoint.exactFrom = r.state.Superseded
		r.token = r.checkpoint.String()
	}
}

func (r *reader) deliver(ctx context.Context, records []log.Record, next int64) error {
	if err := r.p.log.usable(ctx); err != nil {
		return err
	}
	// Offsets are dense when they are written, so only compaction leaves a gap.
	compacted := int64(len(records)) != next-r.next
	if compacted {
		r.noteGap()
	}
	end := r.state.Active.Next
	r.next = next
	r.batch = log.Batch{
		Partition: r.p.number, Records: records, Next: log.OffsetAt(next), End: log.OffsetAt(end),
		Checkpoint: r.token, Exact: next >= r.checkpoint.exactFrom, Compacted: compacted,
	}
	if next == end {
		r.batch.AsOf = r.asOf
	}
	return r.fn(&r.batch)
}
