package kafka

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tabled/tabled/internal/logio/backoff"
)

// producer is the state of idempotent writes.
type producer struct {
	mu          sync.Mutex
	streams     map[int]*stream
	transactors map[int]*transactor
	first       *identity // the first that the cluster gave, which every stream starts with
}

type identity struct {
	id    int64
	epoch int16
}

// place is where a batch stands in a producer's stream.
type place struct {
	identity
	sequence int32
}

func (p place) after(records int) place {
	p.sequence = int32((int64(p.sequence) + int64(records)) & math.MaxInt32)
	return p
}

// stream is one partition's series of writes, one at a time. A broker keeps a
// producer's epoch and sequence by partition, so streams are independent.
type stream struct {
	turn chan struct{} // holding it guards the rest
	place
	identified     bool
	used           bool      // it has had an identity, so the shared one is spent
	throttledUntil time.Time // a quota asks for no write before this
}

func (p *producer) stream(partition int) *stream {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.streams[partition] == nil {
		if p.streams == nil {
			p.streams = map[int]*stream{}
		}
		p.streams[partition] = &stream{turn: make(chan struct{}, 1)}
	}
	return p.streams[partition]
}

func (s *stream) lock(ctx context.Context) error {
	select {
	case s.turn <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	if wait := time.Until(s.throttledUntil); wait > 0 {
		if err := backoff.Sleep(ctx, wait); err != nil {
			s.unlock()
			return err
		}
	}
	return nil
}

func (s *stream) unlock() { <-s.turn }

// fence starts a new epoch. Once the broker has a batch of it, it refuses any
// older request that is still on its way, which would otherwise land out of
// order.
func (s *stream) fence() {
	s.sequence = 0
	if s.epoch++; s.epoch == math.MaxInt16 {
		s.identified = false
	}
}

// identify gives a stream a producer ID if it lacks one.
func (l *Log) identify(ctx context.Context, s *stream) error {
	if s.identified {
		return nil
	}
	l.producer.mu.Lock()
	who := l.producer.first
	l.producer.mu.Unlock()
	if who == nil || s.used {
		req, res := kmsg.NewPtrInitProducerIDRequest(), kmsg.NewPtrInitProducerIDResponse()
		if err := l.pool.AskAny(ctx, req, res); err != nil {
			return err
		}
		if err := brokerError(res.ErrorCode, nil, "write", l.cfg.Topic); err != nil {
			return err
		}
		who = &identity{res.ProducerID, res.ProducerEpoch}
		l.producer.mu.Lock()
		if l.producer.first == nil {
			l.producer.first = who
		}
		l.producer.mu.Unlock()
	}
	s.identity, s.sequence, s.identified, s.used = *who, 0, true, true
	return nil
}
