// Package write appends records to a log, each in the partition where its key lives:
// one patch at a time, under conditions, or in a pipeline. Package table describes
// what writes are promised.
package write

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tabled/tabled/internal/engine"
	"github.com/tabled/tabled/internal/logio/partitioner"
	"github.com/tabled/tabled/log"
)

// Options are the WriterOptions of package table.
type Options struct {
	PartitionRefresh time.Duration
	Partitioner      log.Partitioner
	Dir              string
	AnyEncoding      bool
	// Listeners is nil if there are none.
	Listeners Listeners
}

// Listeners run around the batches of one write. They call store, which settles each
// batch, or else settle them with a veto.
type Listeners func(ctx context.Context, batches []Batch, store func())

// Batch is a write's records for one partition.
type Batch struct {
	Partition int
	Records   []log.Record
	// Once it is settled, it has an error, or its last record's ID and the position after that.
	Err      error
	ID       log.EventID
	Position log.Position
}

// PartialError is the type of that name in package table.
type PartialError struct {
	Stored []string
	Err    error
}

func (e *PartialError) Error() string { return e.Err.Error() }

// Writer writes to one log. It is safe for concurrent use.
type Writer struct {
	log        log.Log
	opts       Options
	peers      *engine.Peers
	candidates partitioner.Candidates

	looking chan struct{} // full during a look at the log
	last    atomic.Pointer[routing]
	groups  sync.Map // of *group.Group[*member], by partition
	counts  counts
	survey  survey
}

// New returns a writer to a log.
func New(lg log.Log, opts Options) *Writer {
	return &Writer{log: lg, opts: opts, peers: engine.PeersOf(lg), candidates: partitioner.For(lg, opts.Partitioner), looking: make(chan struct{}, 1)}
}

// Close closes the view of keys, if there is one.
func (w *Writer) Close() error { return w.peers.CloseKeys() }

// WaitForKey is [engine.KeyQueue.Wait] among all the writers of the log.
func (w *Writer) WaitForKey(ctx context.Context, key string) (end func(), err error) {
	return w.peers.Updates.Wait(ctx, key)
}

// Result is what a write has stored.
type Result struct {
	Position log.Position
	// Last is the last record of its last batch, as it was sent, and ID is that record's.
	Last log.Record
	ID   log.EventID
}

func resultOf(position log.Position, batches []Batch) Result {
	if len(batches) == 0 {
		return Result{Position: position}
	}
	b := &batches[len(batches)-1]
	return Result{position, b.Records[len(b.Records)-1], b.ID}
}

// Write stores records, atomically in each partition. With expires, they have a deadline.
// With timed, the writer gives them their time and not the log, so that the result has it.
func (w *Writer) Write(ctx context.Context, records []log.Record, expires, timed bool) (_ Result, err error) {
	defer func() {
		if err != nil {
			w.last.Store(nil) // the log may have changed, or be mended before a retry
		}
	}()
	p, err := w.newPlacer(ctx)
	if err == nil && expires {
		err = p.checkSweepable()
	}
	if err != nil {
		return Result{}, err
	}
	if timed { // after the routing, which can take long
		setTime(records)
	}
	batches, err := p.batches(records)
	if err != nil {
		return Result{}, err
	}
	w.opts.Listeners.around(ctx, batches, func() {
		var appends sync.WaitGroup
		for i := range batches {
			if i == len(batches)-1 {
				w.appendShared(ctx, p.routing, &batches[i])
			} else {
				appends.Go(func() { w.appendShared(ctx, p.routing, &batches[i]) })
			}
		}
		appends.Wait()
	})
	position, err := sumUp(log.Start(p.ID), batches)
	if err != nil {
		return Result{Position: position}, err
	}
	return resultOf(p.covering(position), batches), p.confirm(ctx, position)
}

// setTime gives the present time to records that have none.
func setTime(records []log.Record) {
	now := time.Now()
	for i := range records {
		records[i].Time = cmp.Or(records[i].Time, now)
	}
}

func (l Listeners) around(ctx context.Context, batches []Batch, store func()) {
	if l == nil {
		store()
	} else {
		l(ctx, batches, store)
	}
}

// append stores a batch, and settles it.
func (w *Writer) append(ctx context.Context, r *routing, b *Batch, check log.Check) {
	began := time.Now()
	id, err := w.log.Append(ctx, b.Partition, b.Records, check)
	w.counts.addBatch(len(b.Records), time.Since(began), err)
	// A write before the end that was seen went to a topic that has been made
	// again. A view of the old one must not take its position as reached.
	if err == nil && r.end.Covers(id.Position()) {
		w.last.Store(nil)
		if r, err = w.route(ctx); err != nil {
			err = fmt.Errorf("%w: the log was replaced or truncated: %w", log.ErrUnknownOutcome, err)
		}
	}
	if b.Err = err; err == nil {
		b.ID, b.Position = id, log.Start(r.ID).With(b.Partition, id.Offset.Next(), "")
		w.peers.Evidence.Wrote(id, b.Records)
	}
}

// sumUp merges the batches of one write.
func sumUp(position log.Position, batches []Batch) (_ log.Position, err error) {
	anyStored := false
	for _, b := range batches {
		switch anyStored = anyStored || b.Err == nil; {
		case b.Err == nil && b.Position.LogID() != position.LogID(): // the log was made again
			position = b.Position
		case b.Err == nil:
			position = position.Merge(b.Position)
		case err == nil || errors.Is(b.Err, log.ErrUnknownOutcome):
			err = b.Err // one failure tells the cause, unless another leaves the outcome open
		}
	}
	if err == nil {
		return position, nil
	} else if !anyStored {
		return log.Position{}, err
	}
	failed := map[string]bool{} // a delete may have gone to several partitions
	for _, b := range batches {
		for _, r := range b.Records {
			failed[string(r.Key)] = failed[string(r.Key)] || b.Err != nil
		}
	}
	maps.DeleteFunc(failed, func(_ string, failed bool) bool { return failed })
	return position, &PartialError{slices.Sorted(maps.Keys(failed)), err}
}
