// Package notify wakes goroutines without ever blocking the one that has news.
package notify

import "sync"

// Signal wakes any number of waiters, and costs little when there are none. The
// zero value works.
type Signal struct {
	mu      sync.Mutex
	waiting chan struct{}
}

// Next returns a channel that the next [Signal.Fire] closes.
func (s *Signal) Next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting == nil {
		s.waiting = make(chan struct{})
	}
	return s.waiting
}

// Fire wakes the present waiters.
func (s *Signal) Fire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting != nil {
		close(s.waiting)
		s.waiting = nil
	}
}

// Flag wakes one goroutine, which receives from it.
type Flag chan struct{}

// NewFlag returns a flag that is not set.
func NewFlag() Flag { return make(Flag, 1) }

// Set sets the flag, unless it is set already.
func (f Flag) Set() {
	select {
	case f <- struct{}{}:
	default:
	}
}
