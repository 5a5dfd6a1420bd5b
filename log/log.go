// Package log defines the partitioned log that a table is folded from.
//
// A [Log] is one topic. It stores keyed [Record] values in partitions, in
// batches that are stored whole or not at all. An [Offset] is a place in one
// partition, an [EventID] names one record, and a [Position] is a place in the
// whole log.
//
// The backends are the packages embedded, kafka and pulsar below this one, and
// memory for tests. Most programs open one, hand it to package table, and never
// call it themselves. They meet this package in its errors, and in the positions
// that writes return: [Position.String] and [ParsePosition] carry one to another
// process, which can then wait for that write.
package log

import (
	"context"
	"time"
)

// Log is one partitioned topic. Its methods are safe for concurrent use, and
// return [ErrClosed] after Close.
type Log interface {
	// Info describes the log as it is now, never from a cache.
	Info(ctx context.Context) (Info, error)

	// Route returns the partition, below partitions, that this system's Java
	// client would choose for key. Other clients choose otherwise, so writers
	// learn a log's [Partitioner] from its keys.
	Route(key string, partitions int) int

	// End returns a position past every write that was acknowledged before
	// the call. It carries the log's identity and names every partition.
	// [Info.ForgetsEnd] declares the one exception.
	End(ctx context.Context) (Position, error)

	// Read calls fn with the committed batches at and after from, and then
	// with new ones as they are stored. It reads the given partitions, or all
	// that exist now if partitions is nil.
	//
	// Calls of fn are serial in a partition and concurrent across them. fn
	// borrows its batch, and all that the batch points to, until it returns.
	// Every partition gets a first call as soon as from is known to be valid
	// there, with or without records, and an idle one gets an empty batch with
	// a fresh [Batch.AsOf] about once a second.
	//
	// Read always returns an error, after every call of fn has returned: the
	// context's, fn's, [ErrStale] before any batch that would follow a missed
	// tombstone, or [ErrUnavailable] when the log has been out of reach for a
	// few seconds. After the last, read again from the batches seen so far.
	Read(ctx context.Context, from Position, partitions []int, fn func(*Batch) error) error

	// Append stores records as one batch, and returns the ID of the last. It
	// ignores their offsets, stores a zero time as the present, and neither
	// changes nor keeps them. Any error but [ErrUnknownOutcome] means that the
	// batch was not stored and never will be.
	//
	// With a check, the batch is stored only if the check returns nil;
	// otherwise Append returns the check's error.
	Append(ctx context.Context, partition int, records []Record, check Check) (EventID, error)

	// Close ends the calls in progress and releases the log. It may be called
	// more than once.
	Close() error
}

// Check decides whether a batch may be stored. before names the batch's
// partition, at the place just ahead of the batch: no other record can come
// between the two. One append may call it more than once. A nil Check is no
// condition.
type Check func(ctx context.Context, before Position) error

// Compactor is a [Log] that can be compacted on demand.
type Compactor interface {
	// Compact removes the superseded records among all that were acknowledged
	// before the call, and the tombstones that are past their retention.
	Compact(ctx context.Context) error
}

// Maintainer is a [Log] that knows when it needs compacting. A daemon asks it from
// time to time.
type Maintainer interface {
	// CompactDue compacts the partitions that need it, if any.
	CompactDue(ctx context.Context) error
}

// Keeper is a [Log] whose compactor cannot be trusted with the only copy of a row.
type Keeper interface {
	// KeepRawLog makes the log keep every record from now on.
	KeepRawLog(ctx context.Context) error
}

// Sampler is a [Log] that can show some of its records without reading them all.
// Writers learn its [Partitioner] from them. Any other log is read whole for that.
type Sampler interface {
	// Sample calls fn with records that lie between two positions: all of them if
	// they are few, and otherwise some from all along each partition, the newest
	// among them. It may add records outside the positions, and uncommitted ones.
	// whole reports that it left none out. If it did, the writer reads the rest, unless
	// the sample has already ruled out every partitioner.
	//
	// Calls of fn are in offset order in a partition, and concurrent across them.
	// fn borrows the records.
	Sample(ctx context.Context, from, to Position, fn func(partition int, records []Record)) (whole bool, err error)
}

// Transactor is a [Log] whose conditional appends are off unless asked for,
// since other consumers may show the batches that a check rejected.
type Transactor interface {
	// Transactional returns the same log with [Info.Conditional] set. Closing
	// either closes both.
	Transactional() Log
}

// CreateOptions shape a new log. The zero value gives one partition.
type CreateOptions struct {
	// Partitions is the number of partitions. Zero means 1.
	Partitions int
	// TombstoneRetention is how long compaction keeps a tombstone. A view that
	// stays away for longer may have to rebuild. Zero means 24 hours.
	TombstoneRetention time.Duration
}

// Batch is what is left of the records of one append, or, with no records, a
// report of progress.
type Batch struct {
	// Partition is the partition that the batch is from.
	Partition int
	// Records are in offset order. None lies before the position of the read.
	Records []Record
	// Next is where a read resumes after this batch. It never decreases.
	Next Offset
	// Checkpoint is what the backend needs beside Next to tell, later, whether
	// a reader has missed a tombstone. It also holds, more cautiously, for any
	// later offset that the same read reaches.
	Checkpoint string
	// Exact reports that the fold of the partition through this batch is a
	// state that the partition really had. Inside a compacted region it is
	// not: a record may be gone in favour of one that is still to come.
	Exact bool
	// Compacted reports that records are missing between the previous batch's
	// Next, or the start of the read, and this batch's Next, because compaction or
	// retention removed them. A backend that cannot tell sets it where they may be.
	Compacted bool
	// Start is the partition's start as last seen. The log has dropped every
	// record before it, superseded or not.
	Start Offset
	// Trimmed reports that Start has moved since the previous batch or, in the
	// first batch of a read, that it may have since the read's position.
	Trimmed bool
	// Unverified reports that the reader has been given records that only a compactor's
	// output still had, and that nobody has compared that with the log.
	Unverified bool
	// End is the partition's end as last seen. It serves progress and lag.
	End Offset
	// AsOf, unless zero, is a time on this process's clock: with this batch
	// the reader has all of the partition that was acknowledged before it.
	AsOf time.Time
}
