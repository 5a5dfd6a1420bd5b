package log

import (
	"errors"
	"fmt"
	"time"
)

// Limits on a record that is written, on every backend. A value is limited by
// [Info.MaxBatchBytes].
const (
	// MaxKeyBytes is the length of the longest key.
	MaxKeyBytes = 64 << 10
	// MaxHeaderBytes bounds the keys and values of one record's headers
	// together, with 12 bytes more for each header.
	MaxHeaderBytes = 64 << 10

	headerOverhead = 12
)

// Info describes a log.
type Info struct {
	// ID is the log's identity. A topic that is deleted and made again has
	// another where the backend can tell. Otherwise [Log.Read] finds it out.
	ID string
	// Name is the topic's name, for people.
	Name string
	// Partitions is the number of partitions. It can grow.
	Partitions int
	// MaxBatchBytes bounds the sum of [Info.Size] over one batch.
	MaxBatchBytes int
	// RecordOverhead is the most that a record takes beyond its contents.
	RecordOverhead int
	// TombstoneRetention is how long compaction keeps a tombstone, or zero if
	// that is unknown or not a matter of time.
	TombstoneRetention time.Duration
	// Conditional reports that [Log.Append] takes a [Check].
	Conditional bool
	// ForgetsEnd reports that a partition whose history is all trimmed no longer
	// knows its last offset. [Log.End] then gives the zero offset for it, and only
	// [Batch.AsOf] tells that a reader holds a given write.
	ForgetsEnd bool
	// Uncompacted reports that the log is not compacted, or is not known to be.
	// What such a log drops from its start is history that a table needs. What a
	// compacted one drops leaves the table too.
	Uncompacted bool
	// Start is where the partitions now start, if the log may drop its oldest
	// records. Otherwise it is the zero Position.
	Start Position
	// Warnings are the settings of the log that endanger a table.
	Warnings []Warning
}

// Warning is a setting that endangers a table.
type Warning struct {
	// Code is the kind of danger, for programs.
	Code WarningCode `json:"code"`
	// Message names the cause and the cure, for people.
	Message string `json:"message"`
}

// WarningCode is a kind of [Warning]. Later versions may add more.
type WarningCode string

// The kinds of warning.
const (
	// WarnNotCompacted means that superseded records are never removed.
	WarnNotCompacted WarningCode = "not-compacted"
	// WarnKeysExpire means that the log drops the latest records of live keys.
	WarnKeysExpire WarningCode = "keys-expire"
	// WarnNoRetention means that compacted history is dropped at once, so that a
	// view which is stopped or behind at that moment has to rebuild.
	WarnNoRetention WarningCode = "no-retention"
	// WarnRawLogTrimmed means that the log drops what it has compacted, although its
	// compactor can lose rows.
	WarnRawLogTrimmed WarningCode = "raw-log-trimmed"
	// WarnUnverified means that some of a view's rows rest on such a compactor's output.
	WarnUnverified WarningCode = "unverified"
	// WarnSettingsUnknown means that the log's settings could not be read, so
	// defaults are assumed.
	WarnSettingsUnknown WarningCode = "settings-unknown"
	// WarnMayCreate means that the broker may create a topic when asked about it, so that
	// a mistyped name gives an empty table.
	WarnMayCreate WarningCode = "may-create"
	// WarnRoutingUnknown means that a view of some partitions cannot tell which
	// partition a key is in, so a read of a key that it lacks fails.
	WarnRoutingUnknown WarningCode = "routing-unknown"
	// WarnPartial means that a view was allowed to load a log that had lost its
	// start, and so lacks the rows that were last written there.
	WarnPartial WarningCode = "partial"
	// WarnMissedDeletes means that a view's mapping reads keys by their headers, and
	// has met a tombstone without them, so a deleted row may still show.
	WarnMissedDeletes WarningCode = "missed-deletes"
)

// Size returns how much of [Info.MaxBatchBytes] a record takes.
func (i Info) Size(r Record) int {
	return i.RecordOverhead + len(r.Key) + len(r.Value) + headerBytes(r.Headers)
}

// Validate returns why the log would refuse records as one batch of the
// partition, as far as their number and size tell, or nil.
func (i Info) Validate(partition int, records []Record) error {
	if partition < 0 || partition >= i.Partitions {
		return fmt.Errorf("%w: %q has partitions 0 to %d, not %d", ErrRefused, i.Name, i.Partitions-1, partition)
	}
	if len(records) == 0 {
		return fmt.Errorf("%w: %w", ErrRefused, errEmptyBatch)
	}
	total := 0
	for n := range records {
		r := &records[n]
		if len(r.Key) > MaxKeyBytes {
			return fmt.Errorf("%w: a key has %d bytes and the limit is %d; use a shorter key", ErrTooLarge, len(r.Key), MaxKeyBytes)
		}
		headers := headerBytes(r.Headers)
		if headers > MaxHeaderBytes {
			return fmt.Errorf("%w: a record's headers take %d bytes and the limit is %d; move the data into the value", ErrTooLarge, headers, MaxHeaderBytes)
		}
		total += i.RecordOverhead + len(r.Key) + len(r.Value) + headers
	}
	if total > i.MaxBatchBytes {
		return fmt.Errorf("%w: the write takes %d bytes and %q holds at most %d in one batch; write less at once, or raise the log's limit",
			ErrTooLarge, total, i.Name, i.MaxBatchBytes)
	}
	return nil
}

var errEmptyBatch = errors.New("a batch needs at least one record")

func headerBytes(headers []Header) int {
	n := 0
	for _, h := range headers {
		n += headerOverhead + len(h.Key) + len(h.Value)
	}
	return n
}
