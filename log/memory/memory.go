// Package memory is a [log.Log] that lives in memory, for tests of code that
// uses tables. It needs no broker and no disk, and neither does a view or a
// state store over it that has no Dir.
//
//	lg, err := memory.New(log.CreateOptions{})
//	users, err := table.Open(ctx, lg, table.JSON[User](), table.Options{})
//
// It is the embedded log on a file system in memory, so it has the same limits
// and routes keys alike. It starts no goroutine of its own, and compacts only on
// [Log.Compact]. Inside a [testing/synctest] bubble it follows the bubble's
// clock; make and close it there.
package memory

import (
	"context"

	"github.com/tabled/tabled/internal/disk"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/embedded"
)

// Log is a log in memory. It implements [log.Log], with conditional appends,
// and [log.Compactor]. Any number of views, writers and state stores may share it.
type Log struct{ inner *embedded.Log }

var (
	_ log.Log       = (*Log)(nil)
	_ log.Compactor = (*Log)(nil)
)

// New returns an empty log, with an identity of its own and the name "memory".
// It fails only if opts is out of range.
func New(opts log.CreateOptions) (*Log, error) { return open(disk.NewMemory(), opts) }

func open(fsys *disk.Memory, opts log.CreateOptions) (*Log, error) {
	inner, err := embedded.Open(disk.With(context.Background(), fsys), embedded.Config{Dir: "memory", IfMissing: opts, ManualCompaction: true})
	if err != nil {
		return nil, err
	}
	return &Log{inner}, nil
}

// Info implements [log.Log].
func (l *Log) Info(ctx context.Context) (log.Info, error) { return l.inner.Info(ctx) }

// Route implements [log.Log] as Kafka's Java client does.
func (l *Log) Route(key string, partitions int) int { return l.inner.Route(key, partitions) }

// End implements [log.Log].
func (l *Log) End(ctx context.Context) (log.Position, error) { return l.inner.End(ctx) }

// Read implements [log.Log].
func (l *Log) Read(ctx context.Context, from log.Position, partitions []int, fn func(*log.Batch) error) error {
	return l.inner.Read(ctx, from, partitions, fn)
}

// Append implements [log.Log].
func (l *Log) Append(ctx context.Context, partition int, records []log.Record, check log.Check) (log.EventID, error) {
	return l.inner.Append(ctx, partition, records, check)
}

// Compact implements [log.Compactor]. With a short
// [log.CreateOptions.TombstoneRetention] it purges tombstones too, which is how a
// test gets [log.ErrStale].
func (l *Log) Compact(ctx context.Context) error { return l.inner.Compact(ctx) }

// Close implements [log.Log]. The records are lost.
func (l *Log) Close() error { return l.inner.Close() }
