package table

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tabled/tabled/internal/overlap"
	"github.com/tabled/tabled/log"
)

const (
	// linger is how long a batch that is not full waits for more records.
	linger = 5 * time.Millisecond
	// A pipeline's batches share this much memory, within the bounds below.
	pipelineBytes = 16 << 20
	minBatchBytes = 16 << 10
	maxBatchBytes = 1 << 20
)

// Pipeline writes many records quickly. Its calls queue a record and return,
// waiting only while the queue is full; batches go to all partitions at once.
// Writes to one key keep their order, but no two writes are atomic together.
//
// A record that is refused as it is queued, such as one that is too large,
// fails that call alone. After a batch fails, nothing more is sent, and every
// call returns that error. A Pipeline is safe for concurrent use.
type Pipeline[V any] struct {
	writer *Writer[V]
	// ctx is that of all the pipeline's appends, which outlive the calls that
	// queue their records.
	ctx context.Context

	mu         sync.Mutex
	changed    sync.Cond // a lane has taken or stored a batch
	info       *knownInfo
	batchBytes int
	lanes      []lane
	position   log.Position
	stored     int64
	closed     bool
	err        error
}

// lane is the queue of one partition. Each of its batches has a goroutine. The
// next starts when the last is settled, or sooner if the log asks for it.
type lane struct {
	filling      pipelineBatch
	spares       []pipelineBatch
	senders      int           // its goroutines
	attended     bool          // one of them will see to the filling batch
	settled      chan struct{} // closes when the last batch that was taken is settled
	hurry        chan struct{}
	queued, sent int64
}

type pipelineBatch struct {
	records []log.Record
	data    []byte // holds the records' bytes
	size    int    // as the log counts it
}

// errNotSent is the outcome of a batch behind a failure, which callers get instead.
var errNotSent = errors.New("an earlier batch failed")

// Pipeline starts a pipelined write, which ctx bounds as a whole. End it with
// [Pipeline.Close].
func (w *Writer[V]) Pipeline(ctx context.Context) *Pipeline[V] {
	p := &Pipeline[V]{writer: w, ctx: ctx}
	p.changed.L = &p.mu
	return p
}

// Put queues a write of a key.
func (p *Pipeline[V]) Put(key string, value V) error {
	record, err := p.writer.record(key, value)
	if err != nil {
		return err
	}
	return p.queue(key, record)
}

// Delete queues the removal of a key.
func (p *Pipeline[V]) Delete(key string) error { return p.queue(key, log.Record{Key: []byte(key)}) }

// Append queues a copy of a record, with its headers and time. The value does
// not go through the codec.
func (p *Pipeline[V]) Append(record log.Record) error {
	if record.Key == nil {
		return fmt.Errorf("%w: a table's record needs a key", log.ErrRefused)
	}
	return p.queue(string(record.Key), record)
}

// Flush waits until all that is queued is stored, and returns the position after
// it. With an error, the position covers what was stored.
func (p *Pipeline[V]) Flush() (log.Position, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = p.prepare() // kept in p.err
	goals := make([]int64, len(p.lanes))
	for i := range p.lanes {
		if goals[i] = p.lanes[i].queued; p.lanes[i].filling.size > 0 {
			nudge(p.lanes[i].hurry)
		}
	}
	for i, goal := range goals {
		for l := &p.lanes[i]; l.senders > 0 && (l.sent < goal || p.err != nil); {
			p.changed.Wait()
		}
	}
	return p.position, p.err
}

// Close is [Pipeline.Flush], after which calls fail with [log.ErrClosed].
func (p *Pipeline[V]) Close() (log.Position, error) {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	return p.Flush()
}

// Stored returns how many records the log has acknowledged.
func (p *Pipeline[V]) Stored() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stored
}

// prepare learns of the log once, so that a key keeps its partition throughout.
func (p *Pipeline[V]) prepare() error {
	if p.info != nil || p.err != nil {
		return p.err
	}
	if p.info, p.err = p.writer.info(p.ctx); p.err != nil {
		return p.err
	}
	p.position = log.Start(p.info.ID)
	p.batchBytes = min(max(pipelineBytes/p.info.Partitions, minBatchBytes), maxBatchBytes, p.info.MaxBatchBytes)
	p.lanes = make([]lane, p.info.Partitions)
	for i := range p.lanes {
		p.lanes[i].hurry = make(chan struct{}, 1)
	}
	return nil
}

func (p *Pipeline[V]) queue(key string, record log.Record) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.prepare(); err != nil {
		return err
	}
	partition := p.writer.log.Route(key, len(p.lanes))
	if err := p.info.Validate(partition, []log.Record{record}); err != nil {
		return err
	}
	l, size := &p.lanes[partition], p.info.Size(record)
	for p.err == nil && l.filling.size > 0 && l.filling.size+size > p.batchBytes {
		nudge(l.hurry)
		p.changed.Wait()
	}
	switch {
	case p.err != nil:
		return p.err
	case p.closed:
		return fmt.Errorf("the pipeline is %w", log.ErrClosed)
	}
	l.filling.add(record, size)
	if l.queued++; !l.attended {
		p.attend(partition, l)
	}
	return nil
}

// attend starts the sender of a lane's filling batch, if there is one to send.
// The caller holds p.mu.
func (p *Pipeline[V]) attend(partition int, l *lane) {
	if l.attended = p.err == nil && l.filling.size > 0; l.attended {
		l.senders++
		go p.send(partition, l)
	}
}

// send stores a lane's filling batch.
func (p *Pipeline[V]) send(partition int, l *lane) {
	select {
	case <-l.hurry:
	case <-time.After(linger):
	}
	handOver := sync.OnceFunc(func() { p.attend(partition, l) })
	turn := overlap.Turn{Log: p.writer.log, Sent: func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		handOver()
	}}
	settled := make(chan struct{})
	defer close(settled)

	p.mu.Lock()
	batch, err := l.take(), p.err
	if previous := l.settled; l.senders > 1 {
		turn.Wait = func() error { return p.await(previous) }
	}
	l.settled = settled
	p.changed.Broadcast()
	p.mu.Unlock()

	var after log.Position
	if err == nil {
		after, err = p.commit(partition, batch, turn)
	}
	if err == nil && after.LogID() != p.info.ID {
		err = fmt.Errorf("%w: %q was deleted and made again meanwhile; write everything again", log.ErrUnknownOutcome, p.info.Name)
	}

	p.mu.Lock()
	if err == nil {
		p.position = p.position.Merge(after)
		p.stored, l.sent = p.stored+int64(len(batch.records)), l.sent+int64(len(batch.records))
	} else if p.err == nil || errors.Is(err, log.ErrUnknownOutcome) {
		p.err = err
	}
	l.spares = append(l.spares, pipelineBatch{records: batch.records[:0], data: batch.data[:0]})
	l.senders--
	handOver()
	p.changed.Broadcast()
	p.mu.Unlock()
}

// await returns nil once a batch is settled, unless the pipeline has failed.
func (p *Pipeline[V]) await(settled <-chan struct{}) error {
	<-settled
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.err != nil {
		return errNotSent
	}
	return nil
}

// commit stores one batch. A listener's panic fails the pipeline, since no caller
// could recover from it on this goroutine.
func (p *Pipeline[V]) commit(partition int, batch pipelineBatch, turn overlap.Turn) (after log.Position, err error) {
	ctx := p.ctx
	// Listeners see one batch of a partition through before the next begins.
	if opts := &p.writer.opts; len(opts.BeforeCommit)+len(opts.AfterCommit) == 0 {
		ctx = overlap.With(ctx, turn)
	}
	commits := p.writer.newCommits(p.ctx, map[int][]log.Record{partition: batch.records})
	c := &commits[0]
	defer func() {
		if cause := recover(); cause != nil && c.Outcome == Pending {
			err = &VetoError{fmt.Errorf("it panicked: %v", cause)}
		} else if cause != nil {
			err = errors.Join(c.Err, fmt.Errorf("%w: a listener panicked after a commit: %v", log.ErrUnknownOutcome, cause))
		}
	}()
	p.writer.commit(p.ctx, commits, func() { p.writer.append(ctx, p.info, c, nil) })
	return c.Position, c.Err
}

// take returns the filling batch, and starts another.
func (l *lane) take() pipelineBatch {
	batch := l.filling
	l.filling = pipelineBatch{}
	select {
	case <-l.hurry: // it was meant for this batch
	default:
	}
	if last := len(l.spares) - 1; last >= 0 {
		l.filling, l.spares = l.spares[last], l.spares[:last]
	}
	return batch
}

func (b *pipelineBatch) add(r log.Record, size int) {
	r.Key, r.Value, r.Headers = b.keep(r.Key), b.keep(r.Value), slices.Clone(r.Headers)
	for i := range r.Headers {
		r.Headers[i].Value = b.keep(r.Headers[i].Value)
	}
	b.records, b.size = append(b.records, r), b.size+size
}

func (b *pipelineBatch) keep(data []byte) []byte {
	if len(data) == 0 {
		return slices.Clip(data)
	}
	b.data = append(b.data, data...)
	return b.data[len(b.data)-len(data):]
}
