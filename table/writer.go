package table

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tabled/tabled/internal/engine/write"

	"github.com/tabled/tabled/log"
)

// WriterOptions configure a [Writer]. The zero value works.
type WriterOptions struct {
	// PartitionRefresh is the longest that the writer trusts what it knows of the
	// log's partitions, keys and limits. Zero means one minute.
	PartitionRefresh time.Duration

	// Partitioner chooses a key's partition. The zero value is learnt from the log,
	// which takes the right to read it. Before its first write to a log of several
	// partitions, the writer then reads all that no open view has read.
	Partitioner log.Partitioner

	// Dir is where the writer keeps its view of keys, if it needs one: see [Writer].
	// If it is empty, that view lives in memory.
	Dir string

	// AnyEncoding allows records whose encoding plainly differs from that of the log's
	// newest, such as JSON among Avro. Otherwise the writer samples those once, and
	// refuses such a write with [log.ErrRefused].
	AnyEncoding bool

	// BeforeCommit listeners run in order before each batch is sent, and may add
	// to its parameters. An error vetoes the whole write, as a [*VetoError].
	BeforeCommit []func(context.Context, Commit) error
	// AfterCommit listeners run in order once a batch's outcome is known, vetoed
	// or not, and before the write returns. They hold no lock, so they may wait
	// for a view or write again. A crash after the commit loses the call.
	//
	// Both kinds run on the writing goroutine. Under a [Pipeline] they run for one
	// batch of a partition at a time, and must not call that pipeline. A panic there
	// fails the pipeline.
	AfterCommit []func(context.Context, Commit)
}

// Writer writes to a table's log. It is safe for concurrent use, and needs no
// closing.
//
// A write lands in the partition where its key already is. If no one partitioner
// explains the log's keys, the writer asks a view where each key is: any plain one
// that is open on the same [log.Log], or else one of keys alone, which it loads and
// keeps until the log is closed. A delete of an absent key then writes nothing.
//
// A write returns once the log has stored it, with a position to pass to
// [View.WaitFor]. Any error but [log.ErrUnknownOutcome] means that nothing was
// stored. Concurrent writes to a partition share batches, and a lone one does not wait.
type Writer[V any] struct {
	engine    *write.Writer
	codec     Codec[V]
	listeners commitListeners
}

// Patch is a change to several keys. Other keys stay as they are.
type Patch[V any] struct {
	// Set holds the keys to add or replace.
	Set map[string]V
	// Delete holds the keys to remove. None may be in Set.
	Delete []string
}

// NewWriter returns a writer to a log.
func NewWriter[V any](lg log.Log, codec Codec[V], opts WriterOptions) *Writer[V] {
	listeners := commitListeners{opts.BeforeCommit, opts.AfterCommit}
	inner := write.Options{PartitionRefresh: opts.PartitionRefresh, Partitioner: opts.Partitioner, Dir: opts.Dir, AnyEncoding: opts.AnyEncoding, Listeners: listeners.forEngine(false)}
	return &Writer[V]{write.New(lg, inner), codec, listeners}
}

// Close closes the view of keys, if there is one, and waits for that. It is only
// needed before [WriterOptions.Dir] is removed or used again. The writer still works.
func (w *Writer[V]) Close() error { return w.engine.Close() }

// Put sets a key.
func (w *Writer[V]) Put(ctx context.Context, key string, value V, options ...WriteOption) (log.Position, error) {
	record, err := w.record(key, value)
	if err != nil {
		return log.Position{}, err
	}
	return w.write(ctx, []log.Record{record}, key, value, options)
}

// Delete removes a key, whether or not the table has it.
func (w *Writer[V]) Delete(ctx context.Context, key string, options ...WriteOption) (log.Position, error) {
	return w.Patch(ctx, Patch[V]{Delete: []string{key}}, options...)
}

// Patch sets and removes keys. It is atomic in each partition, and so wholly
// atomic in a table of one. If it is stored in some partitions only, the error
// is a [*PartialError]. An empty patch writes nothing.
func (w *Writer[V]) Patch(ctx context.Context, patch Patch[V], options ...WriteOption) (log.Position, error) {
	records, err := w.records(patch)
	if err != nil {
		return log.Position{}, err
	}
	key := firstKey(records)
	return w.write(ctx, records, key, patch.Set[key], options)
}

func firstKey(records []log.Record) string {
	if len(records) == 0 {
		return ""
	}
	return string(records[0].Key)
}

// SweepOptions configure [Writer.Sweep]. The zero value works.
type SweepOptions struct {
	// Every is about how often to look for overdue rows. Zero means one second.
	Every time.Duration
	// Grace is how long a row must have been overdue. It should cover the skew between
	// the clocks of the hosts. Zero means one second.
	Grace time.Duration
}

// Sweep deletes the rows of a view whose deadlines have passed, until ctx ends or the view
// does. Run it on a goroutine of its own. Each delete is conditional on the row's version, so
// a renewal always wins, and any number of processes may sweep one table.
//
// It retries through outages, and tells the view's logger. It returns [log.ErrRefused] if
// the log takes no conditions or the view has a mapping. It leaves a key with two sources.
func (w *Writer[V]) Sweep(ctx context.Context, view *View[V], opts SweepOptions) error {
	if view == nil || opts.Every < 0 || opts.Grace < 0 {
		return fmt.Errorf("%w: a sweep needs a view of the log, and times that are not negative", log.ErrRefused)
	}
	return w.engine.Sweep(ctx, view.engine, cmp.Or(opts.Every, time.Second), cmp.Or(opts.Grace, time.Second))
}

// WriterStats are a writer's totals, with those of its pipelines and its sweeps.
type WriterStats struct {
	// Records and Batches count what the log has stored.
	Records, Batches int64
	// FailedBatches were not stored, and UnknownBatches may have been.
	FailedBatches, UnknownBatches int64
	// Conflicts counts the conditional writes whose condition failed.
	Conflicts int64
	// AppendTime is how long the log took over all the batches.
	AppendTime time.Duration
}

// Stats returns the writer's totals so far.
func (w *Writer[V]) Stats() WriterStats { return WriterStats(w.engine.Stats()) }

func (w *Writer[V]) record(key string, value V) (log.Record, error) {
	data, err := w.codec.Encode(value)
	if err != nil {
		return log.Record{}, fmt.Errorf("%w: encode the value of key %.200q: %w", log.ErrRefused, key, err)
	}
	if data == nil {
		data = []byte{} // nil would be a tombstone
	}
	return log.Record{Key: []byte(key), Value: data}, nil
}

func (w *Writer[V]) records(patch Patch[V]) ([]log.Record, error) {
	records := make([]log.Record, 0, len(patch.Set)+len(patch.Delete))
	for _, key := range slices.Sorted(maps.Keys(patch.Set)) {
		record, err := w.record(key, patch.Set[key])
		if err != nil {
			return nil, err
		}
		records = append(records, record)
	}
	for _, key := range patch.Delete {
		if _, set := patch.Set[key]; set {
			return nil, fmt.Errorf("%w: the patch both sets and deletes key %.200q; choose one", log.ErrRefused, key)
		}
		records = append(records, log.Record{Key: []byte(key)})
	}
	return records, nil
}

// write takes the first record's key and value for [Returning].
func (w *Writer[V]) write(ctx context.Context, records []log.Record, key string, value V, options []WriteOption) (log.Position, error) {
	o, err := parseOptions[V](options, len(records))
	if err != nil {
		return log.Position{}, err
	}
	o.addTo(records, nil)
	result, err := w.engine.Write(ctx, records, o.expires(), o.returning != nil)
	return finishWrite(&o, key, value, result, err)
}
