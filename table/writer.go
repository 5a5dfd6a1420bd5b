package table

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tabled/tabled/log"
)

// WriterOptions configure a [Writer]. The zero value works.
type WriterOptions struct {
	// PartitionRefresh is how long the writer trusts what it knows of the log's
	// partitions and limits. Zero means one minute.
	PartitionRefresh time.Duration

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
// A write returns once the log has stored it, with a position to pass to
// [View.WaitFor]. Any error but [log.ErrUnknownOutcome] means that nothing was
// stored.
type Writer[V any] struct {
	log   log.Log
	codec Codec[V]
	opts  WriterOptions
	known atomic.Pointer[knownInfo]
}

type knownInfo struct {
	log.Info
	end     log.Position
	expires time.Time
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
	return &Writer[V]{log: lg, codec: codec, opts: opts}
}

// Put sets a key.
func (w *Writer[V]) Put(ctx context.Context, key string, value V) (log.Position, error) {
	record, err := w.record(key, value)
	if err != nil {
		return log.Position{}, err
	}
	return w.write(ctx, []log.Record{record})
}

// Delete removes a key, whether or not the table has it.
func (w *Writer[V]) Delete(ctx context.Context, key string) (log.Position, error) {
	return w.write(ctx, []log.Record{{Key: []byte(key)}})
}

// Patch sets and removes keys. It is atomic in each partition, and so wholly
// atomic in a table of one. If it is stored in some partitions only, the error
// is a [*PartialError]. An empty patch writes nothing.
func (w *Writer[V]) Patch(ctx context.Context, patch Patch[V]) (log.Position, error) {
	records, err := w.records(patch)
	if err != nil {
		return log.Position{}, err
	}
	return w.write(ctx, records)
}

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

// info describes the log, as of the refresh interval at worst.
func (w *Writer[V]) info(ctx context.Context) (*knownInfo, error) {
	if known := w.known.Load(); known != nil && time.Now().Before(known.expires) {
		return known, nil
	}
	end, err := w.log.End(ctx)
	if err != nil {
		return nil, err
	}
	info, err := w.log.Info(ctx)
	if err != nil {
		return nil, err
	}
	known := &knownInfo{info, end, time.Now().Add(cmp.Or(w.opts.PartitionRefresh, defaultPartitionRefresh))}
	w.known.Store(known)
	return known, nil
}

// append stores a commit's batch, and settles the commit.
func (w *Writer[V]) append(ctx context.Context, info *knownInfo, c *Commit, check log.Check) {
	id, err := w.log.Append(ctx, c.Partition, c.Records, check)
	// A write before the end that was seen went to a topic that has been made
	// again. A view of the old one must not take its position as reached.
	if err == nil && info.end.Covers(id.Position()) {
		w.known.Store(nil)
		if info, err = w.info(ctx); err != nil {
			err = fmt.Errorf("%w: the log was replaced or truncated: %w", log.ErrUnknownOutcome, err)
		}
	}
	if c.settle(err); err == nil {
		c.ID, c.Position = id, log.Start(info.ID).With(c.Partition, id.Offset.Next(), "")
	}
}

// later merges two positions, unless the second is of another, newer log.
func later(position, next log.Position) log.Position {
	if position.LogID() != next.LogID() {
		return next
	}
	return position.Merge(next)
}

// write stores records as one batch in each partition.
func (w *Writer[V]) write(ctx context.Context, records []log.Record) (position log.Position, err error) {
	defer func() {
		if err != nil {
			w.known.Store(nil) // the log may have changed, or be mended before a retry
		}
	}()
	info, err := w.info(ctx)
	if err != nil {
		return log.Position{}, err
	}
	batches := map[int][]log.Record{}
	for _, r := range records {
		partition := w.log.Route(string(r.Key), info.Partitions)
		batches[partition] = append(batches[partition], r)
	}
	for partition, batch := range batches {
		if err := info.Validate(partition, batch); err != nil {
			return log.Position{}, err
		}
	}
	commits := w.newCommits(ctx, batches)
	w.commit(ctx, commits, func() {
		var appends sync.WaitGroup
		for i := range commits {
			if i == len(commits)-1 {
				w.append(ctx, info, &commits[i], nil)
			} else {
				appends.Go(func() { w.append(ctx, info, &commits[i], nil) })
			}
		}
		appends.Wait()
	})
	return result(log.Start(info.ID), commits)
}

// result sums up the commits of one write.
func result(position log.Position, commits []Commit) (log.Position, error) {
	var err error
	for _, c := range commits {
		// One failure tells the cause, unless another leaves the outcome open.
		if c.Outcome == Stored {
			position = later(position, c.Position)
		} else if err == nil || c.Outcome == Unknown {
			err = c.Err
		}
	}
	if err == nil {
		return position, nil
	}
	partial := &PartialError{Err: err}
	for _, c := range commits {
		for i := 0; c.Outcome == Stored && i < len(c.Records); i++ {
			partial.Stored = append(partial.Stored, string(c.Records[i].Key))
		}
	}
	if slices.Sort(partial.Stored); len(partial.Stored) == 0 {
		return log.Position{}, err
	}
	return position, partial
}
