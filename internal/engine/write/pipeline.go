package write

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tabled/tabled/internal/engine/notify"
	"github.com/tabled/tabled/log"
)

const (
	// linger is how long a batch that is not full waits for more records.
	linger = 5 * time.Millisecond
	// A pipeline's batches share this much memory, within the bounds below.
	pipelineBytes = 16 << 20
	minBatchBytes = 16 << 10
	maxBatchBytes = 1 << 20
	// Under mixed routing a pipeline remembers the keys that it has placed, and waits
	// for the log in order to forget them: after this many, or after some time.
	maxPlacedKeys = 100_000
	minStretch    = 100 * time.Millisecond
)

// Pipeline queues records by partition, and stores each queue's batches one after another.
// It is safe for concurrent use.
type Pipeline struct {
	writer    *Writer
	listeners Listeners
	// ctx is that of all the pipeline's appends, which outlive the calls that
	// queue their records.
	ctx context.Context

	// placing is held, before mu, to place and queue a record.
	placing sync.Mutex
	placer  *placer
	expires time.Time // of the placer

	mu         sync.Mutex
	changed    sync.Cond // a sender has taken or stored a batch
	routing    *routing
	batchBytes int
	queues     []*partitionQueue
	position   log.Position
	stored     int64
	closed     bool
	err        error
}

// partitionQueue has a goroutine, its sender, for as long as it has records.
type partitionQueue struct {
	filling, spare queuedBatch
	sending        bool
	hurry          notify.Flag
}

type queuedBatch struct {
	records []log.Record
	data    []byte // holds the records' bytes
	size    int    // as the log counts it
	copies  int    // records that repeat a delete of another partition's
}

// Pipeline starts one, which ctx bounds as a whole. Its listeners stand in for the
// writer's, and run on its own goroutines.
func (w *Writer) Pipeline(ctx context.Context, listeners Listeners) *Pipeline {
	p := &Pipeline{writer: w, listeners: listeners, ctx: ctx}
	p.changed.L = &p.mu
	return p
}

// Flush waits until all that is queued is stored, and returns the position after
// it. With an error, the position covers what was stored.
func (p *Pipeline) Flush() (log.Position, error) {
	p.placing.Lock()
	defer p.placing.Unlock()
	if p.placer == nil {
		return p.start()
	}
	return p.drain()
}

// start is Flush with nothing queued, which needs no routing.
func (p *Pipeline) start() (log.Position, error) {
	if err := p.failure(); err != nil {
		return log.Position{}, err
	}
	info, err := p.writer.log.Info(p.ctx)
	if err != nil {
		return log.Position{}, err
	}
	return log.Start(info.ID), nil
}

// drain is Flush for a caller that holds p.placing.
func (p *Pipeline) drain() (log.Position, error) {
	p.mu.Lock()
	for _, q := range p.queues {
		if q.filling.size > 0 {
			q.hurry.Set()
		}
	}
	for _, q := range p.queues {
		for q.sending {
			p.changed.Wait()
		}
	}
	position, err := p.position, p.err
	p.mu.Unlock()
	if err != nil {
		return position, err
	}
	err = p.placer.confirm(p.ctx, position)
	clear(p.placer.rivals)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.position, p.err = p.placer.covering(position), err
	return p.position, p.err
}

// Close is [Pipeline.Flush], after which calls fail with [log.ErrClosed].
func (p *Pipeline) Close() (log.Position, error) {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	return p.Flush()
}

// Stored returns how many records the log has acknowledged.
func (p *Pipeline) Stored() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stored
}

// reroute renews the placer. Where that may give a key another partition, all that
// is queued is stored first. The caller holds p.placing.
func (p *Pipeline) reroute() (err error) {
	if err := p.failure(); err != nil {
		return err
	}
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.err = cmp.Or(p.err, err)
	}()
	old := p.placer
	var next *placer
	if old == nil || !old.mixed {
		if next, err = p.writer.newPlacer(p.ctx); err != nil {
			return err
		}
	}
	if old != nil && (next == nil || !next.placesAlike(old.routing)) {
		if _, err := p.drain(); err != nil {
			return err
		}
		if next, err = p.writer.newPlacer(p.ctx); err != nil {
			return err
		}
		if next.ID != old.ID && p.Stored() > 0 {
			return errRecreated(next.Name)
		}
	}
	if p.placer, p.expires = next, time.Now().Add(minStretch); next.expires.After(p.expires) {
		p.expires = next.expires
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.routing = next.routing; p.position.LogID() != next.ID {
		p.position = log.Start(next.ID)
	}
	p.batchBytes = min(max(pipelineBytes/p.routing.Partitions, minBatchBytes), maxBatchBytes, p.routing.MaxBatchBytes)
	for len(p.queues) < p.routing.Partitions {
		p.queues = append(p.queues, &partitionQueue{hurry: notify.NewFlag()})
	}
	return nil
}

func errRecreated(name string) error {
	return fmt.Errorf("%w: %q was deleted and made again meanwhile; write everything again", log.ErrUnknownOutcome, name)
}

func (p *Pipeline) failure() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.err
}

// Queue queues a copy of a record, whose key is key. With expires, it has a deadline.
func (p *Pipeline) Queue(key string, record log.Record, expires bool) error {
	p.placing.Lock()
	defer p.placing.Unlock()
	if p.placer == nil || time.Until(p.expires) <= 0 || len(p.placer.placed) >= maxPlacedKeys {
		if err := p.reroute(); err != nil {
			return err
		}
	}
	if expires {
		if err := p.placer.checkSweepable(); err != nil {
			return err
		}
	}
	queued := 0
	err := p.placer.place(key, record, func(partition int, record log.Record) error {
		queued++
		return p.queueIn(partition, record, queued > 1)
	})
	if err != nil || queued > 0 {
		return err
	}
	// It is a delete of an absent key, and done.
	p.mu.Lock()
	defer p.mu.Unlock()
	if err = p.refusal(); err == nil {
		p.stored++
	}
	return err
}

// refusal returns why the pipeline takes no more. The caller holds p.mu.
func (p *Pipeline) refusal() error {
	if p.err == nil && p.closed {
		return fmt.Errorf("the pipeline is %w", log.ErrClosed)
	}
	return p.err
}

func (p *Pipeline) queueIn(partition int, record log.Record, isCopy bool) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.routing.Validate(partition, []log.Record{record}); err != nil {
		return cmp.Or(p.err, err)
	}
	q, size := p.queues[partition], p.routing.Size(record)
	for p.err == nil && q.filling.size > 0 && q.filling.size+size > p.batchBytes {
		q.hurry.Set()
		p.changed.Wait()
	}
	if err := p.refusal(); err != nil {
		return err
	}
	if isCopy {
		q.filling.copies++
	}
	q.filling.add(record, size)
	if !q.sending {
		q.sending = true
		go p.send(partition, q)
	}
	return nil
}

// send stores a queue's batches until it is empty, or the pipeline has failed.
func (p *Pipeline) send(partition int, q *partitionQueue) {
	for more := true; more; {
		select {
		case <-q.hurry:
		case <-time.After(linger):
		}
		p.mu.Lock()
		taken, r, err := q.take(), p.routing, p.err
		p.changed.Broadcast()
		p.mu.Unlock()

		batches := []Batch{{Partition: partition, Records: taken.records, Err: err}}
		b := &batches[0]
		if err == nil {
			p.listeners.around(p.ctx, batches, func() { p.writer.append(p.ctx, r, b, nil) })
		}
		if b.Err == nil && b.Position.LogID() != r.ID {
			b.Err = errRecreated(r.Name)
		}

		p.mu.Lock()
		if b.Err == nil {
			p.position, p.stored = p.position.Merge(b.Position), p.stored+int64(len(taken.records)-taken.copies)
		} else if p.err == nil || errors.Is(b.Err, log.ErrUnknownOutcome) {
			p.err = b.Err
		}
		q.spare = queuedBatch{records: taken.records[:0], data: taken.data[:0]}
		more = p.err == nil && q.filling.size > 0
		q.sending = more
		p.changed.Broadcast()
		p.mu.Unlock()
	}
}

// take returns the filling batch, and starts another.
func (q *partitionQueue) take() (taken queuedBatch) {
	select {
	case <-q.hurry: // it was meant for this batch
	default:
	}
	taken, q.filling, q.spare = q.filling, q.spare, queuedBatch{}
	return taken
}

func (b *queuedBatch) add(r log.Record, size int) {
	r.Key, r.Value, r.Headers = b.keep(r.Key), b.keep(r.Value), slices.Clone(r.Headers)
	for i := range r.Headers {
		r.Headers[i].Value = b.keep(r.Headers[i].Value)
	}
	b.records, b.size = append(b.records, r), b.size+size
}

func (b *queuedBatch) keep(data []byte) []byte {
	if len(data) == 0 {
		return slices.Clip(data)
	}
	b.data = append(b.data, data...)
	return b.data[len(b.data)-len(data):]
}
