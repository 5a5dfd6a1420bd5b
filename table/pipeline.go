package table

import (
	"context"
	"fmt"

	"github.com/tabled/tabled/internal/engine/write"

	"github.com/tabled/tabled/log"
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
	engine *write.Pipeline
}

// Pipeline starts a pipelined write, which ctx bounds as a whole. End it with
// [Pipeline.Close].
func (w *Writer[V]) Pipeline(ctx context.Context) *Pipeline[V] {
	return &Pipeline[V]{w, w.engine.Pipeline(ctx, w.listeners.forEngine(true))}
}

// Put queues a write of a key.
func (p *Pipeline[V]) Put(key string, value V, options ...WriteOption) error {
	record, err := p.writer.record(key, value)
	if err != nil {
		return err
	}
	return p.queue(key, record, options)
}

// Delete queues the removal of a key.
func (p *Pipeline[V]) Delete(key string, options ...WriteOption) error {
	return p.queue(key, log.Record{Key: []byte(key)}, options)
}

func (p *Pipeline[V]) queue(key string, record log.Record, options []WriteOption) error {
	if len(options) == 0 {
		return p.engine.Queue(key, record, false)
	}
	o, err := parseOptions[V](options, 0)
	if err != nil {
		return err
	}
	records := []log.Record{record}
	o.addTo(records, nil)
	return p.engine.Queue(key, records[0], o.expires())
}

// Append queues a copy of a record, with its headers and time. The value does
// not go through the codec.
func (p *Pipeline[V]) Append(record log.Record) error {
	if record.Key == nil {
		return fmt.Errorf("%w: a table's record needs a key", log.ErrRefused)
	}
	return p.engine.Queue(string(record.Key), record, false)
}

// Flush waits until all that is queued is stored, and returns the position after
// it. With an error, the position covers what was stored.
func (p *Pipeline[V]) Flush() (log.Position, error) { return p.engine.Flush() }

// Close is [Pipeline.Flush], after which calls fail with [log.ErrClosed].
func (p *Pipeline[V]) Close() (log.Position, error) { return p.engine.Close() }

// Stored returns how many records the log has acknowledged.
func (p *Pipeline[V]) Stored() int64 { return p.engine.Stored() }
