// Package quota bounds the memory that many slow consumers hold together. Each may be within
// its own limit while their sum is not. The one that holds most is then evicted.
package quota

import (
	"sync"
	"sync/atomic"
)

// Holder is one consumer. Its methods are called on any goroutine.
type Holder interface {
	// Held returns the bytes that it may be evicted for.
	Held() int
	// Evict ends it. It must have given its bytes back by the time that this returns.
	Evict()
}

// Quota counts bytes, and is safe for concurrent use. A nil one has no limit.
type Quota struct {
	limit int64
	used  atomic.Int64

	mu      sync.Mutex
	holders map[Holder]struct{}
}

// New returns a quota of some bytes.
func New(limit int) *Quota { return &Quota{limit: int64(limit), holders: map[Holder]struct{}{}} }

// Join makes h a candidate for eviction, until leave is called.
func (q *Quota) Join(h Holder) (leave func()) {
	if q == nil {
		return func() {}
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.holders[h] = struct{}{}
	return func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		delete(q.holders, h)
	}
}

// Add counts bytes that were taken, or with a minus given back.
func (q *Quota) Add(bytes int) {
	if q != nil {
		q.used.Add(int64(bytes))
	}
}

// Enforce evicts holders until the rest fit. The caller holds no lock that they take.
func (q *Quota) Enforce() {
	if q == nil || q.used.Load() <= q.limit {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.used.Load() > q.limit {
		var largest Holder
		most, all := 0, int64(0)
		for h := range q.holders {
			held := h.Held()
			if all += int64(held); held > most {
				largest, most = h, held
			}
		}
		if all <= q.limit { // the excess is in bytes that no eviction frees
			return
		}
		delete(q.holders, largest)
		largest.Evict()
	}
}
