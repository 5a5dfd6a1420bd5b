package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/daemon/api"
	"github.com/tabled/tabled/log"
)

const (
	// batchBytes keeps a request within the daemon's limits, even if JSON takes
	// six bytes for each. A record or a header counts pairOverhead more.
	batchBytes   = 4 << 20
	pairOverhead = 64
	// trustedBytes is far below any limit that a log has by default. Under a lower
	// one, a refusal fails its whole batch.
	trustedBytes = 32 << 10
)

// pipeline sends one request at a time, which keeps the order of each key. The
// records that come meanwhile make up the next.
type pipeline struct {
	writer writer
	// ctx is that of all the requests, which outlive the calls that queue their
	// records.
	ctx context.Context

	mu       sync.Mutex
	changed  sync.Cond // the queue was taken, or a request has ended
	queue    []api.Record
	size     int
	sending  bool
	accepted shape
	position log.Position
	stored   int64
	closed   bool
	err      error
	failed   []api.Record // the request that gave err, unless some of it may be stored
}

func (w writer) Pipeline(ctx context.Context) catalog.Pipeline {
	p := &pipeline{writer: w, ctx: ctx, position: w.start}
	p.changed.L = &p.mu
	return p
}

// Append sends a record alone, and waits, if the log has accepted none of its
// shape yet. A refusal thus fails the call that brought the record, and an
// import can name its line.
func (p *pipeline) Append(record log.Record) error {
	if record.Key == nil {
		return fmt.Errorf("%w: a table's record needs a key", log.ErrRefused)
	}
	encoded, s := api.RecordOf(clone(record)), shapeOf(record)
	p.mu.Lock()
	defer p.mu.Unlock()
	alone := p.accepted.with(s) != p.accepted
	for p.sending && (alone || p.size > 0 && p.size+s.total > batchBytes) {
		p.changed.Wait()
	}
	switch {
	case p.err != nil:
		return p.err
	case p.closed:
		return fmt.Errorf("the pipeline is %w", log.ErrClosed)
	case alone:
		answer, err := p.writer.store(p.ctx, []api.Record{encoded})
		if errors.Is(err, log.ErrRefused) {
			return err
		}
		// Any other error is for the next call, since an error from this one would
		// mean that the record is surely not stored.
		p.accepted = p.accepted.with(s.knownToFit())
		p.settleLocked([]api.Record{encoded}, answer, err)
		return nil
	}
	p.queue, p.size = append(p.queue, encoded), p.size+s.total
	if !p.sending {
		p.sending = true
		go p.send()
	}
	return nil
}

// send stores the queue until it stays empty, or a request fails.
func (p *pipeline) send() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.err == nil && len(p.queue) > 0 {
		batch := p.queue
		p.queue, p.size = nil, 0
		p.changed.Broadcast()
		p.mu.Unlock()
		answer, err := p.writer.store(p.ctx, batch)
		p.mu.Lock()
		p.settleLocked(batch, answer, err)
	}
	p.sending = false
	p.changed.Broadcast()
}

func (p *pipeline) settleLocked(batch []api.Record, answer api.Stored, err error) {
	if problem, ok := errors.AsType[*api.Problem](err); ok {
		answer = api.Stored{Position: problem.Position, Stored: problem.Stored}
	}
	switch p.err = err; {
	case answer.Stored == 0:
		if err != nil && !errors.Is(err, log.ErrUnknownOutcome) {
			p.failed = batch
		}
	case p.stored > 0 && answer.Position.LogID() != p.position.LogID():
		p.err = fmt.Errorf("%w: the table was deleted and made again meanwhile; write everything again", log.ErrUnknownOutcome)
	default:
		p.position, p.stored = p.position.Merge(answer.Position), p.stored+answer.Stored
	}
}

func (p *pipeline) Close() (log.Position, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.closed = true; p.sending; {
		p.changed.Wait()
	}
	return p.position, p.err
}

func (p *pipeline) Stored() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stored
}

// Unsent returns, in order, the records that a pipeline took and did not store. It
// reports false unless the pipeline is a daemon's, has failed and is closed, and
// those records are known.
func Unsent(of catalog.Pipeline) (records []log.Record, known bool) {
	p, ok := of.(*pipeline)
	if !ok {
		return nil, false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, encoded := range slices.Concat(p.failed, p.queue) {
		record, err := encoded.Decode()
		if err != nil {
			return nil, false
		}
		records = append(records, record)
	}
	return records, p.closed && p.failed != nil
}

func clone(record log.Record) log.Record {
	record.Value, record.Headers = bytes.Clone(record.Value), slices.Clone(record.Headers)
	for i := range record.Headers {
		record.Headers[i].Value = bytes.Clone(record.Headers[i].Value)
	}
	return record
}

// shape is what a log may refuse a record for.
type shape struct {
	key, headers, total             int
	emptyKey, binaryKey, emptyValue bool
}

func shapeOf(record log.Record) shape {
	s := shape{
		key:        len(record.Key),
		emptyKey:   len(record.Key) == 0,
		binaryKey:  !utf8.Valid(record.Key),
		emptyValue: record.Value != nil && len(record.Value) == 0,
	}
	for _, header := range record.Headers {
		s.headers += pairOverhead + len(header.Key) + len(header.Value)
	}
	s.total = pairOverhead + s.key + s.headers + len(record.Value)
	return s
}

// knownToFit is what a record of this shape shows that the log accepts. Small
// sizes are taken on trust, or rows that keep growing would each go alone.
func (s shape) knownToFit() shape {
	return s.with(shape{key: trustedBytes, headers: trustedBytes, total: trustedBytes})
}

// with returns the least shape that covers both.
func (s shape) with(t shape) shape {
	return shape{
		key: max(s.key, t.key), headers: max(s.headers, t.headers), total: max(s.total, t.total),
		emptyKey: s.emptyKey || t.emptyKey, binaryKey: s.binaryKey || t.binaryKey, emptyValue: s.emptyValue || t.emptyValue,
	}
}
