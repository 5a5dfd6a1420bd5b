// Package catalog gives the tables of one directory or cluster by name.
//
// Commands use a [Catalog], and so do not know whether the views run in their
// own process, as those of [Local] do. A [Backend] supplies the logs.
package catalog

import (
	"context"
	"fmt"
	"iter"
	"strings"

	"github.com/tabled/tabled/internal/doctor"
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
	Create(ctx context.Context, name string, opts log.CreateOptions) error
	// Reader returns a table that may still be loading, or fails with
	// [log.ErrNotFound]. It changes nothing in the log.
	Reader(ctx context.Context, name string) (Reader, error)
	// Writer returns a table to write to. Only an embedded table is made if it
	// is missing. One that has a format fails with [log.ErrRefused].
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

// Reader reads one table. Its methods are those of [table.View], each with a
// context so that the view can be in another process.
type Reader interface {
	Ready(ctx context.Context) error
	WaitFor(ctx context.Context, position log.Position) error
	Refresh(ctx context.Context) error
	Position(ctx context.Context) (log.Position, error)
	Status(ctx context.Context) (table.Status, error)
	Len(ctx context.Context) (int, error)
	Row(ctx context.Context, key string) (table.Row[[]byte], bool, error)
	GetMany(ctx context.Context, keys ...string) (map[string]table.Row[[]byte], error)
	Scan(ctx context.Context, keys table.Range) iter.Seq2[table.Row[[]byte], error]
	// ScanIndex goes in ascending order. Unless fromKey is empty, it leaves out the
	// lesser keys of the term terms.From, and reads that term as of its own moment.
	ScanIndex(ctx context.Context, index string, terms table.Range, fromKey string) iter.Seq2[table.Match[[]byte], error]
	// First returns the first few rows, with their metadata. It leaves out those
	// that are unreadable.
	First(ctx context.Context, rows int) ([]table.Row[[]byte], error)
	Watch(ctx context.Context, opts table.WatchOptions) iter.Seq2[table.Change[[]byte], error]
}

// OneTerm returns the range that holds one term alone.
func OneTerm(term string) table.Range { return table.Range{From: term, To: term + "\x00"} }

// Writer writes to one table. Its methods are those of [table.Writer].
type Writer interface {
	// Patch is [table.Writer.PatchIf], or with no conditions [table.Writer.Patch].
	Patch(ctx context.Context, patch table.Patch[[]byte], conditions map[string]table.Condition) (log.Position, error)
	Pipeline(ctx context.Context) Pipeline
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

func barredFromNames(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '.' && r != '_' && r != '-'
}

// CheckName returns why name cannot be a table's, or nil. The rules are
// Kafka's on every backend, and make a name safe as a directory's.
func CheckName(name string) error {
	if name == "" || len(name) > 249 || strings.ContainsFunc(name, barredFromNames) || name == "." || name == ".." {
		return fmt.Errorf("%.80q is not a table name; use 1 to 249 of a-z, A-Z, 0-9, '.', '_' and '-', other than \".\" and \"..\"", name)
	}
	return nil
}
