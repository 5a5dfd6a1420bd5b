// Package logio reads any [log.Log] up to a position. The packages below it hold
// what the backends and the engine share.
package logio

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/tabled/tabled/log"
)

var errDone = errors.New("the reader has had enough")

// Read is [log.Log.Read], but returns nil once fn reports that it is done.
func Read(ctx context.Context, lg log.Log, from log.Position, partitions []int, fn func(*log.Batch) (done bool, err error)) error {
	err := lg.Read(ctx, from, partitions, func(b *log.Batch) error {
		if done, err := fn(b); err != nil || !done {
			return err
		}
		return errDone
	})
	if errors.Is(err, errDone) {
		return nil
	}
	return err
}

// ReadTo reads some partitions until each is exact, and at or past end. It
// returns how far it got. fn is called as by [log.Log.Read].
func ReadTo(ctx context.Context, lg log.Log, from, end log.Position, partitions []int, fn func(*log.Batch) error) (log.Position, error) {
	type mark struct {
		next       log.Offset
		checkpoint string
	}
	if len(partitions) == 0 {
		return from, nil
	}
	var mu sync.Mutex
	arrived, began := map[int]mark{}, time.Now()
	err := Read(ctx, lg, from, partitions, func(b *log.Batch) (bool, error) {
		mu.Lock()
		_, done := arrived[b.Partition]
		mu.Unlock()
		if done {
			return false, nil
		}
		// A log that was truncated since no longer has that end, and only AsOf tells.
		if err := fn(b); err != nil || !b.Exact || b.Next.Compare(end.Offset(b.Partition)) < 0 && !b.AsOf.After(began) {
			return false, err
		}
		mu.Lock()
		defer mu.Unlock()
		arrived[b.Partition] = mark{b.Next, b.Checkpoint}
		return len(arrived) == len(partitions), nil
	})
	if err != nil {
		return from, err
	}
	for partition, m := range arrived {
		from = from.With(partition, m.next, m.checkpoint)
	}
	return from, nil
}

// Partitions returns how many partitions a log has, given its [log.Log.End].
func Partitions(end log.Position) (n int) {
	for partition := range end.Offsets() {
		n = partition + 1
	}
	return n
}
