package promise

import (
	"strconv"
	"strings"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// Lanes is the number of writers. Each owns a lane: keys in one partition that
// no other writes.
const Lanes = 4

// Keys that change have the first prefix. Receipts are written once and never
// removed, so only the last scans read them. Timed keys have deadlines.
const (
	rowPrefix     = "row/"
	receiptPrefix = "receipt/"
	timedPrefix   = "timed/"
)

// History is what a [Run] did and saw.
type History struct {
	Lanes   [Lanes]Lane
	Scans   []Scan
	Watches []*Watch
	// Log is the log's own fold after the last write, read without a view.
	Log []Row
	// Timed is empty without [Config.OpenConditional].
	Timed Timed
}

// Timed is what became of the keys with deadlines. They have one writer and one partition.
// Times are in Unix milliseconds.
type Timed struct {
	Partition int
	Began     int64
	// Last is a key that is set once, when every brief row has been swept.
	Last string
	// Writes are numbered from 1.
	Writes []TimedWrite
	Sweeps []Sweep
	// DaemonsSweep means that the sweeps are unknown, and were made by true clocks.
	DaemonsSweep bool
	Scans        []Scan
	Watches      []*Watch
}

// TimedWrite is a put, which renews its row if there is one.
type TimedWrite struct {
	Key string
	// Deadline is zero for never. Brief means that it passes within the run.
	Deadline int64
	Brief    bool
	Outcome  Outcome
	// End is the offset after an acknowledged write.
	End log.Offset
}

// Sweep is a sweeper's tombstone that was stored, or may have been.
type Sweep struct {
	Key string
	// Deadline is the one that the sweeper found overdue, and Sent the true time then.
	Deadline, Sent int64
	// End is the offset after its batch, or zero if the outcome is unknown.
	End log.Offset
}

// Times bound what a reader's clock showed during a read. True is the true time at its end.
type Times struct{ Earliest, Latest, True int64 }

// Lane is the work of one writer.
//
// A write that fails is followed by one of the same keys. So the lane's rows
// after a write are the same whichever earlier failures were stored.
type Lane struct {
	Partition int
	// Head is a key that every write sets. It tells which write a table is at.
	Head string
	// Writes are numbered from 1.
	Writes []Write
}

// Outcome is what a writer was told.
type Outcome int

// The outcomes of a write.
const (
	Acknowledged Outcome = iota
	Unknown
	Failed
)

// Write is one batch. Each value that it sets holds the write's number.
type Write struct {
	Set, Delete []string
	// Receipt, unless empty, is one more key that it sets, and no other write does.
	Receipt string
	Outcome Outcome
	// End is the offset after an acknowledged batch.
	End log.Offset
}

// Row is a row that was read.
type Row struct {
	Key string
	// Write is the number in the value: 0 in a delete, and -1 if no writer made
	// that value for this key.
	Write   int
	Version log.EventID
	// Deadline is zero for never, and in a change.
	Deadline int64
}

// Bound is why a read must see certain writes.
type Bound int

// The bounds of a read.
const (
	Unbound    Bound = iota
	ByOpening        // it is the first that a view answered
	ByPosition       // it followed WaitFor or Refresh
)

// Offsets are a position without its checkpoints, by partition.
type Offsets []log.Offset

// Scan is one read of a view.
type Scan struct {
	View string
	Rows []Row
	// Before and After are the view's position on either side of the read.
	Before, After Offsets
	Times         Times
	Bound         Bound
	// AtLeast is the write of each lane that a bound read must see.
	AtLeast [Lanes]int
	// Last marks a read of all keys after the last write.
	Last bool
	// Differences are what the view's own verification found just before such a read.
	Differences []table.Difference
	// Err is why the wait for a position failed. There was then no read.
	Err error
}

// Watch is what a listener was told, from the existing rows on and through any
// number of resumes.
type Watch struct {
	View   string
	Groups []Group
}

// Group is the changes up to one that has no more after it.
type Group struct {
	Changes  []Change
	Position Offsets
	// Times span the time since the group before, or since the watch began.
	Times Times
	// Resumed marks what a resumed watch had missed.
	Resumed bool
}

// Change is a row that existed, was put or was deleted.
type Change struct {
	Row
	// Old is the number in the value that it replaced, or 0.
	Old     int
	Expired bool
}

func valueOf(key string, write int) string { return key + "@" + strconv.Itoa(write) }

func writeOf(key, value string) int {
	number, ok := strings.CutPrefix(value, key+"@")
	if write, err := strconv.Atoi(number); ok && err == nil && write > 0 {
		return write
	}
	return -1
}
