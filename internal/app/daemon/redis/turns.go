package redis

import (
	"context"
	"hash/maphash"
	"iter"
	"slices"
)

// keyTurns queues the conditional writes of a key, which would otherwise undo each other's
// work. Keys share turns by their hashes. The conditions alone keep the writes right.
type keyTurns struct {
	seed  maphash.Seed
	turns [256]chan struct{}
}

func newKeyTurns() *keyTurns {
	k := &keyTurns{seed: maphash.MakeSeed()}
	for i := range k.turns {
		k.turns[i] = make(chan struct{}, 1)
	}
	return k
}

// take waits for the keys' turns, always in the same order.
func (k *keyTurns) take(ctx context.Context, keys iter.Seq[string]) (release func(), err error) {
	var wanted []int
	for key := range keys {
		wanted = append(wanted, int(maphash.String(k.seed, key)%uint64(len(k.turns))))
	}
	slices.Sort(wanted)
	var held []int
	release = func() {
		for _, i := range held {
			<-k.turns[i]
		}
	}
	for _, i := range slices.Compact(wanted) {
		select {
		case k.turns[i] <- struct{}{}:
			held = append(held, i)
		case <-ctx.Done():
			release()
			return nil, context.Cause(ctx)
		}
	}
	return release, nil
}
