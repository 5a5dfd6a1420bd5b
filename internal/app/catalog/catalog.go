// Package catalog gives the tables of one directory or cluster by name.
//
// Commands use a [Catalog], and so do not know whether the views run in their
// own process, as those of [Local] do. A [Backend] supplies the logs.
package catalog

import (
	"context"
	"fmt"
	"io"
	"iter"
	"time"

	"github.com/tabled/tabled/internal/app/doctor"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/statestore"
	"github.com/tabled/tabled/table"
)

// Catalog is a set of named tables whose values are bytes. It is safe for
// concurrent use. What it hands out lasts until it is closed.
type Catalog interface {
	// Tables returns the names of the tables, in order.
	Tables(ctx context.Context) ([]string, error)
	// Statuses describes, by name, the tables whose views are open or have failed
	// to open. It opens none, and never waits for a log.
	Statuses(ctx context.Context) (map[string]table.Status, error)
	// Shape returns the settings of a table's view, without touching the table.
	Shape(ctx context.Context, name string) (Shape, error)
	// Create makes a table, or fails with [log.ErrExists].
	Create(ctx context.Context, name string, opts CreateOptions) error
	// Reader returns a table that may still be loading, or fails with
	// [log.ErrNotFound]. It changes nothing in the log.
	Reader(ctx context.Context, name string) (Reader, error)
	// Writer returns a table to write to. Only an embedded table is made if it
	// is missing. It takes keys and values as reads give them. One whose format cannot
	// be written, or that holds component state, fails with [log.ErrRefused].
	Writer(ctx context.Context, name string) (Writer, error)
	// Compact compacts a table's log, or says why it cannot.
	Compact(ctx context.Context, name string) error
	// Doctor reports what endangers a table, without waiting for its view. It
	// changes nothing but what opts ask for.
	Doctor(ctx context.Context, name string, opts doctor.Options) (doctor.Report, error)
	// States returns the component state of one scope, without touching it.
	States(scope statestore.Scope) States
	// Close releases every table, and removes temporary state.
	Close() error
}

// CreateOptions shape a new table.
type CreateOptions struct {
	log.CreateOptions
	// Settings are the broker's own, by its names for them.
	Settings map[string]string
}

// Reader reads one table. Its methods are those of [table.View], each with a
// context so that the view can be in another process.
type Reader interface {
	Ready(ctx context.Context) error
	WaitFor(ctx context.Context, position log.Position) error
	Refresh(ctx context.Context) error
	Position(ctx context.Context) (log.Position, error)
	Status(ctx context.Context) (table.Status, error)
	Len(ctx context.Context) (int, error)
	Count(ctx context.Context, index, term string) (int, error)
	Row(ctx context.Context, key string) (table.Row[[]byte], bool, error)
	ExplainMiss(ctx context.Context, key string) string
	GetMany(ctx context.Context, keys ...string) (map[string]table.Row[[]byte], error)
	Scan(ctx context.Context, keys table.Range) iter.Seq2[table.Row[[]byte], error]
	// ScanIndex goes in ascending order. Unless fromKey is empty, it leaves out the
	// lesser keys of the term terms.From, and reads that term as of its own moment.
	ScanIndex(ctx context.Context, index string, terms table.Range, fromKey string) iter.Seq2[table.Match[[]byte], error]
	// First returns the first few rows, with their metadata. It leaves out those
	// that are unreadable.
	First(ctx context.Context, rows int) ([]table.Row[[]byte], error)
	Watch(ctx context.Context, opts table.WatchOptions) iter.Seq2[table.Change[[]byte], error]
	Verify(ctx context.Context, opts table.VerifyOptions) (table.Verification, error)
	WriteSnapshot(ctx context.Context, w io.Writer) error
}

// Forwarding is a [Reader] whose reads may go to other hosts. Its GetMany bounds the size of
// the rows itself, so that they need not be measured one at a time. Its waits bind only its own
// reads, and it never needs opening again.
type Forwarding interface{ Forwards() }

// Getter is a [Reader] that can give a value without its metadata, which takes less time.
// After an error, ask Row, which may get over it.
type Getter interface {
	Get(key string) (value []byte, found bool, err error)
}

// OneTerm returns the range that holds one term alone.
func OneTerm(term string) table.Range { return table.Range{From: term, To: term + "\x00"} }

// Writer writes to one table. Its methods are those of [table.Writer].
type Writer interface {
	// Patch is [table.Writer.PatchIf], or with no conditions [table.Writer.Patch].
	Patch(ctx context.Context, patch table.Patch[[]byte], conditions map[string]table.Condition, meta Metadata) (log.Position, error)
	Pipeline(ctx context.Context) Pipeline
}

// Metadata is what a write adds to its records. The zero value is nothing.
type Metadata struct {
	// At most one of TTL and Deadline is set.
	TTL            time.Duration
	Deadline, Time time.Time
	Headers        []log.Header
}

// Expires reports whether the rows get a deadline.
func (m Metadata) Expires() bool { return m.TTL != 0 || !m.Deadline.IsZero() }

func (m Metadata) options() (options []table.WriteOption) {
	if m.TTL != 0 {
		options = append(options, table.TTL(m.TTL))
	} else if !m.Deadline.IsZero() {
		options = append(options, table.Deadline(m.Deadline))
	}
	if !m.Time.IsZero() {
		options = append(options, table.Timestamp(m.Time))
	}
	for _, h := range m.Headers {
		options = append(options, table.Header(h.Key, h.Value))
	}
	return options
}

// ParseTTL reads a TTL such as "30s".
func ParseTTL(text string) (time.Duration, error) {
	ttl, err := time.ParseDuration(text)
	if err != nil || ttl < time.Millisecond {
		return 0, fmt.Errorf("%.40q is not a time of 1ms or more, such as 30s or 24h", text)
	}
	return ttl, nil
}

// Pipeline writes in bulk. Its methods are those of [table.Pipeline].
type Pipeline interface {
	Append(record log.Record) error
	Close() (log.Position, error)
	Stored() int64
}

// States is component state in one scope. Its methods are those of package
// [statestore].
type States interface {
	Components(ctx context.Context) ([]string, error)
	Get(ctx context.Context, component string) (statestore.State, error)
	// Write returns the version that the state then has.
	Write(ctx context.Context, component string, w StateWrite) (int64, error)
}

// StateWrite is one write of a component's state.
type StateWrite struct {
	Op statestore.Op
	// Values are for [statestore.OpSet], and Patch is for [statestore.OpPatch].
	Values map[string]string
	Patch  statestore.Patch
	// IfVersion, unless nil, is the version that the state must have.
	IfVersion *int64
}
