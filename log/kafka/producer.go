package kafka

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// producer is the state of idempotent writes.
type producer struct {
	mu          sync.Mutex
	lanes       map[int]*lane
	transactors map[int]*transactor
	first       *identity // the first that the cluster gave, which every lane starts with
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

// lane is one partition's stream of writes, one at a time. A broker keeps a
// producer's epoch and sequence by partition, so lanes are independent.
type lane struct {
	next atomic.Pointer[place] // the place after the last batch that was tried
	turn chan struct{}         // holding it guards the rest
	place
	identified bool
	used       bool      // it has had an identity, so the shared one is spent
	quietUntil time.Time // a quota asks for no write before this
}

func (p *producer) lane(partition int) *lane {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lanes[partition] == nil {
		if p.lanes == nil {
			p.lanes = map[int]*lane{}
		}
		p.lanes[partition] = &lane{turn: make(chan struct{}, 1)}
	}
	return p.lanes[partition]
}

func (n *lane) take(ctx context.Context) error {
	select {
	case n.turn <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	if wait := time.Until(n.quietUntil); wait > 0 {
		if err := sleep(ctx, wait); err != nil {
			n.give()
			return err
		}
	}
	return nil
}

func (n *lane) give() { <-n.turn }

// fence starts a new epoch. Once the broker has a batch of it, it refuses any
// older request that is still on its way, which would otherwise land out of
// order.
func (n *lane) fence() {
	n.sequence = 0
	if n.epoch++; n.epoch == math.MaxInt16 {
		n.identified = false
	}
}

// identify gives a lane a producer ID if it lacks one.
func (l *Log) identify(ctx context.Context, n *lane) error {
	if n.identified {
		return nil
	}
	l.producer.mu.Lock()
	who := l.producer.first
	l.producer.mu.Unlock()
	if who == nil || n.used {
		req, res := kmsg.NewPtrInitProducerIDRequest(), kmsg.NewPtrInitProducerIDResponse()
		if err := l.pool.askAny(ctx, req, res); err != nil {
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
	n.identity, n.sequence, n.identified, n.used = *who, 0, true, true
	return nil
}
