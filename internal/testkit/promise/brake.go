package promise

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/tabled/tabled/log"
)

// brake lets a view's reads run freely, and in between stops or slows them.
type brake struct {
	*Run
	phaseMu sync.Mutex
	choice  *rand.Rand
	until   time.Time     // the end of the phase
	delay   time.Duration // of each batch in the phase
}

// next returns how long a batch must wait.
func (b *brake) next() time.Duration {
	b.phaseMu.Lock()
	defer b.phaseMu.Unlock()
	if now := time.Now(); now.After(b.until) {
		length := b.upTo(b.choice, 150)
		if b.delay > 0 || b.until.IsZero() {
			b.delay = 0
		} else {
			length = b.absence(b.choice)
			b.delay = []time.Duration{length, 4 * b.cfg.Pace}[b.choice.IntN(2)]
			b.record(func() { b.counts.Pauses++ })
		}
		b.until = now.Add(length)
	}
	return min(b.delay, time.Until(b.until))
}

type brakedLog struct {
	log.Log
	brake *brake
}

func (l brakedLog) Read(ctx context.Context, from log.Position, partitions []int, fn func(*log.Batch) error) error {
	held, release := context.WithCancel(ctx)
	defer release()
	defer context.AfterFunc(l.brake.ending, release)()
	return l.Log.Read(ctx, from, partitions, func(b *log.Batch) error {
		if held.Err() == nil {
			if delay := l.brake.next(); delay > 0 {
				sleep(held, delay)
			}
		}
		return fn(b)
	})
}
