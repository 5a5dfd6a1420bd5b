package engine

import (
	"cmp"
	"sync"

	"github.com/tabled/tabled/internal/engine/quota"
	"github.com/tabled/tabled/internal/engine/store"
)

// minPooledBudget is what a load gets when the others have taken all. It never waits,
// since theirs may be stuck on a log that is out of reach.
const minPooledBudget = 8 << 20

// pooledWatchBytes bounds the changes that wait for all the watches of a pool.
const pooledWatchBytes = 128 << 20

// Pool is memory that several views share.
type Pool struct {
	cache              *store.Cache
	budget, cacheBytes int
	watches            *quota.Quota

	mu    sync.Mutex
	taken int // of the budget
	views map[*View]bool
}

// NewPool returns a pool. Zero gives a view's default.
func NewPool(memoryBudget, cacheBytes int) *Pool {
	cacheBytes = cmp.Or(cacheBytes, DefaultCacheBytes)
	return &Pool{
		cache: store.NewCache(cacheBytes), budget: cmp.Or(memoryBudget, DefaultMemoryBudget), cacheBytes: cacheBytes,
		watches: quota.New(pooledWatchBytes), views: map[*View]bool{},
	}
}

func (p *Pool) join(v *View) (leave func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.views[v] = true
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.views, v)
	}
}

// takeBudget gives a load an equal share with the views that are not ready yet.
func (p *Pool) takeBudget() (bytes int, giveBack func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	loading := 0
	for v := range p.views {
		if h := v.Health(); !h.Ready && h.Fault == nil {
			loading++
		}
	}
	bytes = max(min(p.budget/max(loading, 1), p.budget-p.taken), min(minPooledBudget, p.budget))
	p.taken += bytes
	return bytes, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.taken -= bytes
	}
}
