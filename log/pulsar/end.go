package pulsar

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar/internal/wire"
)

const (
	// probeLife is how long End keeps its subscriptions after its last call.
	probeLife = 5 * time.Second
	// maxProbing partitions are asked at once.
	maxProbing = 32
)

// End returns a position past every write that was acknowledged before the
// call. A partition whose raw log is all trimmed has the zero offset, as
// [log.Info.ForgetsEnd] declares; this Log's readers then report at once.
func (l *Log) End(ctx context.Context) (log.Position, error) {
	ctx, done, err := l.enter(ctx)
	if err != nil {
		return log.Position{}, err
	}
	defer done()
	top, err := l.describe(ctx)
	if err != nil {
		return log.Position{}, err
	}
	ends := make([]log.Offset, len(top.topics))
	err = l.eachPartition(ctx, top, maxProbing, func(ctx context.Context, n int, p partition) error {
		return l.retryRead(ctx, func(bool) (served bool, err error) {
			ends[n], err = l.probes.end(ctx, p)
			return false, err
		})
	})
	if err != nil {
		return log.Position{}, err
	}
	position := log.Start(top.id)
	for n, end := range ends {
		position = position.With(n, end, "")
	}
	if slices.Contains(ends, log.Offset{}) {
		l.readers.wakeAll()
	}
	return position, nil
}

// eachPartition calls fn for up to limit partitions at once.
func (l *Log) eachPartition(ctx context.Context, top topology, limit int, fn func(ctx context.Context, n int, p partition) error) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(limit)
	for n, name := range top.topics {
		group.Go(func() error { return fn(running, n, partition{l, name}) })
	}
	return l.explain(ctx, group.Wait())
}

// probeSet holds the subscriptions through which End asks. They are sent no entry.
type probeSet struct {
	mu    sync.Mutex
	idle  map[string]*wire.Consumer
	timer *time.Timer
}

func (s *probeSet) end(ctx context.Context, p partition) (log.Offset, error) {
	for {
		probe := s.swap(p.name, nil)
		kept := probe != nil
		if !kept {
			var err error
			if probe, err = p.subscribe(ctx, source{start: wire.Latest}); err != nil {
				return log.Offset{}, err
			}
		}
		status, err := probe.Status(ctx)
		if err == nil {
			probe = s.swap(p.name, probe)
		}
		if probe != nil {
			probe.Close()
		}
		if err == nil || !kept {
			return status.End, err
		}
	}
}

// swap keeps a partition's probe, which may be nil, and returns the one before.
func (s *probeSet) swap(name string, probe *wire.Consumer) (old *wire.Consumer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.idle == nil {
		s.idle, s.timer = map[string]*wire.Consumer{}, time.AfterFunc(probeLife, s.close)
	}
	s.timer.Reset(probeLife)
	old, s.idle[name] = s.idle[name], probe
	return old
}

func (s *probeSet) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, probe := range s.idle {
		if s.timer.Stop(); probe != nil {
			probe.Close()
		}
	}
	clear(s.idle)
}

// readerSet holds a channel for each partition that is being read.
type readerSet struct{ sync.Map }

// listen returns a channel that wakeAll signals, until forget.
func (r *readerSet) listen() (wake chan struct{}, forget func()) {
	wake = make(chan struct{}, 1)
	r.Store(wake, nil)
	return wake, func() { r.Delete(wake) }
}

func (r *readerSet) wakeAll() {
	for wake := range r.Range {
		select {
		case wake.(chan struct{}) <- struct{}{}:
		default:
		}
	}
}
