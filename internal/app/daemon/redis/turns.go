package redis

import (
	"context"
	"iter"
	"slices"

	"github.com/tabled/tabled/internal/engine"
)

// takeTurns queues behind the other conditional writes of some keys, which would otherwise
// undo each other's work. The conditions alone keep the writes right.
func takeTurns(ctx context.Context, queue *engine.KeyQueue, keys iter.Seq[string]) (release func(), err error) {
	var ends []func()
	release = func() {
		for _, end := range ends {
			end()
		}
	}
	for _, key := range slices.Sorted(keys) { // in one order, or two writes could wait for each other
		end, err := queue.Wait(ctx, key)
		if err != nil {
			release()
			return nil, err
		}
		ends = append(ends, end)
	}
	return release, nil
}
