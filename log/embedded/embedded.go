// Package embedded is a [log.Log] in a local directory, with no broker.
//
//	lg, err := embedded.Open(ctx, embedded.Config{Dir: "data/users"})
//	users, err := table.Open(ctx, lg, table.JSON[User](), table.Options{})
//
// An append is synced before it is acknowledged or read. Concurrent appends
// share a sync. A compactor runs in the background, and on [Log.Compact]. One
// process at a time owns the directory.
//
// The records lie in segment files of Kafka's record batch format. The formats
// and limits are in docs/embedded.md.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/tabled/tabled/internal/logio/disk"
	"github.com/tabled/tabled/internal/logio/partitioner"
	"github.com/tabled/tabled/log"
)

// Log is an open log. It implements [log.Log] and [log.Compactor].
type Log struct {
	cfg        Config
	fs         disk.FS
	info       log.Info
	partitions []*partition

	compactions compactionCounts

	// life ends, with the cause log.ErrClosed, when Close begins.
	life       context.Context
	compacting chan struct{} // full while a compaction runs
	wake       chan struct{} // of the background compactor
	background sync.WaitGroup
	close      func() error

	grew    atomic.Bool  // an active segment has gained a share since Open
	wasted  atomic.Bool  // the last pass of the compactor freed little
	hurried atomic.Int32 // calls of CompactDue
}

var (
	_ log.Log       = (*Log)(nil)
	_ log.Compactor = (*Log)(nil)
)

// Create makes an empty log in cfg.Dir, or fails with [log.ErrExists]. It has at
// most 1,024 partitions, and counts a tombstone's age from when it was stored.
func Create(ctx context.Context, cfg Config, opts log.CreateOptions) error {
	cfg.IfMissing = opts
	cfg, err := cfg.withDefaults()
	if err != nil {
		return err
	}
	_, release, err := claim(ctx, cfg, true)
	if err != nil {
		return err
	}
	return release()
}

// Open opens the log in cfg.Dir, and creates it if it is missing. It cuts off
// what a crash left of an unacknowledged write. ctx bounds only the call.
//
// It fails with [log.ErrLocked] if the log is open elsewhere, [log.ErrFormat]
// if a newer version wrote it, and [log.ErrCorrupt] if a file is missing or the
// end of the log is damaged. Damage further back is found by [Log.Read].
func Open(ctx context.Context, cfg Config) (*Log, error) {
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, err
	}
	// A later change of the working directory must not move the log.
	if _, onDisk := disk.From(ctx).(disk.OS); onDisk {
		if cfg.Dir, err = filepath.Abs(cfg.Dir); err != nil {
			return nil, fmt.Errorf("open the log: %w", err)
		}
	}
	id, release, err := claim(ctx, cfg, false)
	if err != nil {
		return nil, err
	}
	life, stop := context.WithCancelCause(context.Background())
	l := &Log{
		cfg: cfg, fs: disk.From(ctx), life: life,
		compacting: make(chan struct{}, 1), wake: make(chan struct{}, 1),
		info: log.Info{
			ID: id.ID, Name: filepath.Base(cfg.Dir), Partitions: id.Partitions, TombstoneRetention: id.TombstoneRetention,
			MaxBatchBytes: maxBatchBytes, RecordOverhead: recordOverhead, Conditional: true,
		},
	}
	l.close = sync.OnceValue(func() error {
		stop(log.ErrClosed)
		l.background.Wait()
		l.compacting <- struct{}{}
		var errs []error
		for _, p := range l.partitions {
			errs = append(errs, p.close())
		}
		return errors.Join(append(errs, release())...)
	})
	for n := range id.Partitions {
		p := newPartition(l, n)
		if err = ctx.Err(); err == nil {
			err = p.recover()
		}
		if err != nil {
			return nil, errors.Join(fmt.Errorf("open %q: %w", l.info.Name, err), l.close())
		}
		l.partitions = append(l.partitions, p)
	}
	if !cfg.ManualCompaction {
		l.background.Go(l.compactWhenDue)
	}
	return l, nil
}

// Info implements [log.Log].
func (l *Log) Info(ctx context.Context) (log.Info, error) {
	if err := l.usable(ctx); err != nil {
		return log.Info{}, err
	}
	return l.info, nil
}

// Route implements [log.Log] as Kafka's Java client does.
func (*Log) Route(key string, partitions int) int { return partitioner.Murmur2(key, partitions) }

// End implements [log.Log].
func (l *Log) End(ctx context.Context) (log.Position, error) {
	if err := l.usable(ctx); err != nil {
		return log.Position{}, err
	}
	end := log.Start(l.info.ID)
	for _, p := range l.partitions {
		end = p.markEnd(end)
	}
	return end, nil
}

// Close implements [log.Log]. It does not wait for a reader's function or a
// check, and so may be called from them.
func (l *Log) Close() error { return l.close() }

func (l *Log) usable(ctx context.Context) error {
	if l.life.Err() != nil {
		return log.ErrClosed
	}
	return ctx.Err()
}

// bind returns a context that Close ends too.
func (l *Log) bind(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(l.life, func() { cancel(log.ErrClosed) })
	return ctx, func() { stop(); cancel(nil) }
}

// await receives from c, unless ctx or the log ends first.
func (l *Log) await(ctx context.Context, c <-chan struct{}) error {
	select {
	case <-c:
		return nil
	case <-ctx.Done():
	case <-l.life.Done():
	}
	return l.usable(ctx)
}

// acquire takes a lock that is a channel with room for one, unless ctx or the
// log ends first.
func (l *Log) acquire(ctx context.Context, lock chan<- struct{}) error {
	select {
	case lock <- struct{}{}:
		return nil
	default:
	}
	select {
	case lock <- struct{}{}:
		return nil
	case <-ctx.Done():
	case <-l.life.Done():
	}
	return l.usable(ctx)
}
