package store

import (
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
)

// scheduler holds compactions back until Pebble has opened. An open that fails does not
// wait for those that it has started, and they then panic on its closed caches.
type scheduler struct {
	pebble.CompactionScheduler
	started atomic.Bool
}

func newScheduler() *scheduler {
	// The default one polls ten times a second, in case more compactions are allowed than
	// before, and its goroutine outlives an open that fails. We allow one at a time, always.
	return &scheduler{CompactionScheduler: pebble.NewConcurrencyLimitSchedulerWithNoPeriodicGrantingForTest()}
}

// TrySchedule implements [pebble.CompactionScheduler].
func (s *scheduler) TrySchedule() (bool, pebble.CompactionGrantHandle) {
	if !s.started.Load() {
		return false, nil
	}
	return s.CompactionScheduler.TrySchedule()
}

// start lets compactions run. A grant that is given back goes to one that waits.
func (s *scheduler) start() {
	s.started.Store(true)
	if granted, grant := s.TrySchedule(); granted {
		grant.Done()
	}
}
