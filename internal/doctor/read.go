package doctor

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/tabled/tabled/log"
)

var errArrived = errors.New("arrived")

// readTo reads some partitions until each is exact, and at or past end. It
// returns how far it got. fn is called as by [log.Log.Read].
func readTo(ctx context.Context, lg log.Log, from, end log.Position, partitions []int, fn func(*log.Batch) error) (log.Position, error) {
	type mark struct {
		next       log.Offset
		checkpoint string
	}
	var mu sync.Mutex
	arrived, began := map[int]mark{}, time.Now()
	err := lg.Read(ctx, from, partitions, func(b *log.Batch) error {
		mu.Lock()
		_, done := arrived[b.Partition]
		mu.Unlock()
		if done {
			return nil
		}
		if err := fn(b); err != nil {
			return err
		}
		// A log that was truncated since no longer has that end, and only AsOf tells.
		if !b.Exact || b.Next.Compare(end.Offset(b.Partition)) < 0 && !b.AsOf.After(began) {
			return nil
		}
		mu.Lock()
		defer mu.Unlock()
		if arrived[b.Partition] = (mark{b.Next, b.Checkpoint}); len(arrived) == len(partitions) {
			return errArrived
		}
		return nil
	})
	if !errors.Is(err, errArrived) {
		return from, err
	}
	for partition, m := range arrived {
		from = from.With(partition, m.next, m.checkpoint)
	}
	return from, nil
}
