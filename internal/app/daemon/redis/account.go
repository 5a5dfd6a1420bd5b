package redis

import (
	"sync"

	"github.com/tabled/tabled/internal/engine/quota"
)

// account counts the memory that one connection holds against the quota of all.
type account struct {
	quota *quota.Quota
	cut   func()

	mu     sync.Mutex
	held   int
	closed bool
}

// set records what one part of the connection holds now. The caller guards counted.
func (a *account) set(counted *int, now int) {
	more := now - *counted
	if *counted = now; more == 0 {
		return
	}
	a.mu.Lock()
	if !a.closed {
		a.held += more
		a.quota.Add(more)
	}
	a.mu.Unlock()
	if more > 0 {
		a.quota.Enforce()
	}
}

// close gives all back, and counts no more.
func (a *account) close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.quota.Add(-a.held)
	a.held, a.closed = 0, true
}

// Held implements [quota.Holder].
func (a *account) Held() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.held
}

// Evict implements [quota.Holder].
func (a *account) Evict() {
	a.close()
	a.cut()
}
