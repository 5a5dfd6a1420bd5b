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
//
// [Log.SetOutage], [Log.LoseNextAnswer] and [Log.Purge] cause the faults that code on a
// broker has to bear.
package memory

import (
	"context"

	"github.com/tabled/tabled/internal/logio/disk"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/embedded"
)

// Log is a log in memory. It implements [log.Log], with conditional appends,
// and [log.Compactor]. Any number of views, writers and state stores may share it.
type Log struct {
	inner  *embedded.Log
	faults faults
}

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
	return &Log{inner: inner}, nil
}

// Info implements [log.Log].
func (l *Log) Info(ctx context.Context) (log.Info, error) {
	return during(ctx, &l.faults, l.inner.Info)
}

// Route implements [log.Log] as Kafka's Java client does.
func (l *Log) Route(key string, partitions int) int { return l.inner.Route(key, partitions) }

// End implements [log.Log].
func (l *Log) End(ctx context.Context) (log.Position, error) {
	return during(ctx, &l.faults, l.inner.End)
}

// Read implements [log.Log].
func (l *Log) Read(ctx context.Context, from log.Position, partitions []int, fn func(*log.Batch) error) error {
	return l.faults.run(ctx, func(ctx context.Context) error { return l.inner.Read(ctx, from, partitions, fn) })
}

// Append implements [log.Log].
func (l *Log) Append(ctx context.Context, partition int, records []log.Record, check log.Check) (log.EventID, error) {
	down, lost, stored := l.faults.takeForAppend()
	switch {
	case down:
		return log.EventID{}, errOutage
	case lost && !stored:
		return log.EventID{}, errLostAnswer
	}
	id, err := l.inner.Append(ctx, partition, records, check)
	if lost && err == nil {
		return log.EventID{}, errLostAnswer
	}
	return id, err
}

// Sample implements [log.Sampler].
func (l *Log) Sample(ctx context.Context, from, to log.Position, fn func(partition int, records []log.Record)) (whole bool, err error) {
	err = l.faults.run(ctx, func(ctx context.Context) (err error) {
		whole, err = l.inner.Sample(ctx, from, to, fn)
		return err
	})
	return whole, err
}

// Compact implements [log.Compactor]. It works during an outage too.
func (l *Log) Compact(ctx context.Context) error { return l.inner.Compact(ctx) }

// Close implements [log.Log]. The records are lost.
func (l *Log) Close() error { return l.inner.Close() }
