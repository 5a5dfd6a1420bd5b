package pulsar

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tabled/tabled/log"
)

const (
	// probeLife is how long End keeps a subscription that nobody uses.
	probeLife = 5 * time.Second
	// maxProbing partitions are asked for their end at once.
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
		return log.Position{}, l.explain(ctx, err)
	}
	ends := make([]log.Offset, len(top.topics))
	group, asking := errgroup.WithContext(ctx)
	group.SetLimit(maxProbing)
	for partition, topic := range top.topics {
		group.Go(func() error {
			return l.persist(asking, func(again bool) (bool, error) {
				if again {
					if _, err := l.describe(asking); err != nil {
						return false, err
					}
				}
				var err error
				ends[partition], err = l.rawEnd(asking, topic)
				return false, err
			})
		})
	}
	if err := group.Wait(); err != nil {
		return log.Position{}, l.explain(ctx, err)
	}
	position, forgotten := log.Start(top.id), false
	for partition, end := range ends {
		position, forgotten = position.With(partition, end, ""), forgotten || end == log.Offset{}
	}
	if forgotten {
		l.readers.wakeAll()
	}
	return position, nil
}

// rawEnd returns the offset after the last entry in a partition's raw log.
func (l *Log) rawEnd(ctx context.Context, topic string) (log.Offset, error) {
	for {
		s, kept := l.readers.takeProbe(topic)
		if !kept {
			var err error
			if s, err = l.subscribe(ctx, source{topic: topic, start: noEntry, latest: true, window: 1}); err != nil {
				return log.Offset{}, err
			}
		}
		end, err := s.last(ctx, noEntry)
		if err == nil {
			l.readers.keepProbe(l.life, s)
			return end, nil
		}
		if s.close(); !kept || ctx.Err() != nil {
			return log.Offset{}, err
		}
	}
}

// idleProbe is a subscription that End may use again.
type idleProbe struct {
	*subscription
	// rescue reports whether it kept the subscription from being closed.
	rescue func() bool
}

// keepProbe closes s after probeLife, or with life, unless it is taken first.
func (r *readerSet) keepProbe(life context.Context, s *subscription) {
	idle, cancel := context.WithTimeout(life, probeLife)
	stop := context.AfterFunc(idle, s.close)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.probes == nil {
		r.probes = map[string][]idleProbe{}
	}
	r.probes[s.topic] = append(r.probes[s.topic], idleProbe{s, func() bool { defer cancel(); return stop() }})
}

func (r *readerSet) takeProbe(topic string) (*subscription, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for idle := r.probes[topic]; len(idle) > 0; {
		probe := idle[len(idle)-1]
		idle = idle[:len(idle)-1]
		if r.probes[topic] = idle; probe.rescue() {
			return probe.subscription, true
		}
	}
	return nil, false
}
