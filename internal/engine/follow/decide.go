package follow

import (
	"errors"
	"fmt"
	"time"

	"github.com/tabled/tabled/internal/engine/apply"
	"github.com/tabled/tabled/internal/engine/errs"
	"github.com/tabled/tabled/internal/engine/read"
	"github.com/tabled/tabled/internal/logio/backoff"
	"github.com/tabled/tabled/log"
)

const (
	minRetryDelay = 20 * time.Millisecond
	maxRetryDelay = 2 * time.Second
	// Loads are costly, so one that keeps failing is retried more rarely.
	minLoadDelay = 100 * time.Millisecond
	maxLoadDelay = 30 * time.Second
	// MaxStaleLoads loads in a row may go stale before that is an error.
	MaxStaleLoads = 3
)

// step is something that the follower does until an event ends it.
type step int

const (
	connect step = iota // ask the log for its end and its settings
	load                // read the whole log into a new generation
	tail                // commit batches as they come
	seed                // take a snapshot for the generation
	stop                // end the view
)

type eventKind int

const (
	opened     eventKind = iota // the store was; err is why its generation is of no use
	connected                   // err is why the generation is not of this log
	loaded                      // a new generation is whole
	seeded                      // a snapshot is the generation, or err is why none is
	progressed                  // records have come since the last fault
	caughtUp                    // the tail has reached the end that it set out for
	changed                     // the log's partitions or settings have, or a record is now skipped
	diverged                    // the generation cannot be continued, because of err
	failed                      // with err
)

// event is what has just happened.
type event struct {
	kind eventKind
	err  error
	at   time.Time
	// empty, with connected, means that the view holds nothing of the log yet.
	empty bool
	// seedable, with connected, means that a seed is left to try.
	seedable bool
	// replaced, with connected, means that a log of the same name has taken the old one's place.
	replaced bool
	// intact, with diverged, means that the rows are still right as of their position.
	intact bool
	// offline, with failed, means that the stored rows may be served during an outage.
	offline bool
}

// state is all that decisions depend on. They leave its Generation, Info and Ended alone.
type state struct {
	read.Health
	step       step
	staleLoads int // since the view last caught up
	loadedAt   time.Time
	retry      backoff.Backoff
	reload     backoff.Backoff
}

func newState() state {
	return state{retry: backoff.Backoff{Min: minRetryDelay, Max: maxRetryDelay}, reload: backoff.Backoff{Min: minLoadDelay, Max: maxLoadDelay}}
}

// effects are what must be done before the state's step is taken.
type effects struct {
	// markStale keeps a later run that starts offline from serving the generation.
	markStale bool
	// endWatches ends them with the state's refusal.
	endWatches bool
	delay      time.Duration
}

// decide returns the state after an event. It reads no clock, and does no I/O.
func decide(s state, e event) (state, effects) {
	var do effects
	switch e.kind {
	case opened:
		// This is not saved: under its own options, the generation is as good as it was.
		s.step, s.Stale = connect, e.err
	case connected:
		if e.err != nil {
			s.becomeStale(e.err, false)
			do.markStale = e.replaced // or else the caller may go back to the other log
		}
		// Sorting pays from a few thousand records on, but only an empty table can
		// take sorted files.
		if s.step = tail; s.Stale != nil || e.empty && !s.Ready {
			s.step = load
		}
		// A snapshot is older than what a ready view has shown, and is not yet judged by the log.
		if s.step == load && e.seedable && !s.Ready {
			s.step = seed
		}
	case seeded:
		if s.step = connect; e.err == nil { // and from here it is a view that has restarted
			s.Stale, s.Intact = nil, false
		}
	case loaded:
		if s.Stale != nil {
			s.Rebuilds++
		}
		s.recover()
		s.step, s.Ready, s.Stale, s.Intact, s.Refusal = tail, true, nil, false, nil
		s.loadedAt, s.staleLoads = e.at, s.staleLoads+1 // until it has caught up
	case progressed:
		// A load has yet to meet again a fault of the disk's or a processor's. And once the
		// view is ready, a log that answers and then fails at the same place has not recovered.
		if s.step == load && isOfReading(s.Fault) || s.step == tail && !s.Ready {
			s.recover()
		}
	case caughtUp:
		s.recover()
		s.Ready, s.staleLoads = true, 0
	case changed:
		s.step = connect
	case diverged:
		do = s.diverge(e)
	case failed:
		do = s.fail(e)
	}
	return s, do
}

func (s *state) becomeStale(cause error, intact bool) {
	if s.Stale == nil || s.Intact && !intact {
		s.Stale, s.Intact = cause, intact
	}
}

func (s *state) recover() {
	s.Fault, s.Stopped, s.Since, s.OutageSince = nil, false, time.Time{}, time.Time{}
}

func isOfReading(fault error) bool {
	return errors.Is(fault, log.ErrUnavailable) || errors.Is(fault, log.ErrNotFound) || errors.Is(fault, log.ErrDenied) || apply.AsMappingError(fault) != nil
}

// diverge starts a rebuild at once, unless rebuilds are not getting through.
func (s *state) diverge(e event) (do effects) {
	if s.step == load {
		s.staleLoads++
	}
	s.becomeStale(e.err, e.intact)
	soonAfterLoad := e.at.Sub(s.loadedAt) <= maxLoadDelay
	if !soonAfterLoad {
		s.reload.Reset()
	}
	if apply.AsMappingError(s.Fault) != nil {
		s.recover() // the record may be gone; the load will tell
	} else if errors.Is(s.Fault, log.ErrUnavailable) && errors.Is(e.err, log.ErrStale) {
		s.recover() // the log has answered
	}
	switch {
	case e.intact && soonAfterLoad: // the disk has failed again
		do = s.fail(e)
	case s.staleLoads < MaxStaleLoads:
		s.step = connect
	case errors.Is(e.err, log.ErrStale):
		e.err = fmt.Errorf("compaction overtook %d loads in a row; keep tombstones for longer than a load takes "+
			"(the tombstone retention; on Kafka delete.retention.ms, on Pulsar the topic's retention): %w", s.staleLoads, e.err)
		fallthrough
	default:
		do = s.fail(e)
	}
	do.markStale = !e.intact
	return do
}

// fail notes a fault, and chooses between a retry and the view's end.
func (s *state) fail(e event) (do effects) {
	if errors.Is(e.err, errs.ErrPartial) && !s.Intact {
		s.Refusal, do.endWatches = e.err, true
	}
	if s.Fault == nil {
		s.Since = e.at
		s.retry.Reset()
	}
	outage, mapping := errors.Is(e.err, log.ErrUnavailable), apply.AsMappingError(e.err)
	if !outage || mapping != nil {
		s.OutageSince = time.Time{}
	} else if s.OutageSince.IsZero() {
		s.OutageSince = e.at
	}
	s.Fault, s.Stopped, s.Ready = e.err, mapping.Stops(), s.Ready || outage && e.offline && s.Stale == nil

	// An outage or a mapping's fault costs a load none of what it has read.
	resumable := s.step == load && (outage || mapping != nil) && (s.Stale != nil || !s.Ready)
	if errors.Is(e.err, log.ErrClosed) || !s.Ready && !outage {
		s.step = stop
		return do
	} else if !resumable {
		s.step = connect
	}
	switch do.delay = s.retry.Next(); {
	case s.Stopped:
		do.delay = maxLoadDelay // only the record's removal is likely to help
	case s.Stale != nil && !outage && !errors.Is(e.err, log.ErrNotFound):
		do.delay = s.reload.Next()
	}
	return do
}
