package pulsar

import (
	"context"
	"fmt"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/tabled/tabled/log"
)

// maxQueuedBytes bounds what one subscription holds, as the window, which counts
// messages, cannot.
const maxQueuedBytes = 64 << 20

// BeforeConsume takes a message on the connection's goroutine.
func (s *subscription) BeforeConsume(message pulsar.ConsumerMessage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.listening {
		return
	}
	m := message.Message
	index := max(m.ID().BatchIdx(), 0)
	if index == 0 && s.partial == nil {
		s.partial = startEntry(m)
		s.partial.schema = s.versions.name(m.SchemaVersion())
	} else if index == 0 || s.partial == nil {
		s.loseLocked(fmt.Errorf("%w: the broker sent a part of a batch", log.ErrUnavailable))
		return
	}
	if s.partial.add(m, index); int64(index)+1 == s.partial.slots {
		s.push(s.partial)
	}
}

// OnAcknowledge is part of [pulsar.ConsumerInterceptor].
func (*subscription) OnAcknowledge(pulsar.Consumer, pulsar.MessageID) {}

// OnNegativeAcksSend is part of [pulsar.ConsumerInterceptor].
func (*subscription) OnNegativeAcksSend(pulsar.Consumer, []pulsar.MessageID) {}

// dropped queues an entry that the client could not read.
func (s *subscription) dropped(id entryID, why flaw) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.listening {
		return
	}
	e := newEntry(id, 1)
	if e.flaw = why; s.partial != nil {
		e.flaw = damaged
	}
	s.push(e)
}

func (s *subscription) push(e *entry) {
	s.partial = nil
	if !s.newest.before(e.id) {
		s.loseLocked(fmt.Errorf("%w: the broker went back from message %v to %v", log.ErrUnavailable, s.newest, e.id))
		return
	}
	if s.queued > maxQueuedBytes {
		s.loseLocked(errOverrun)
		return
	}
	e.arrived = s.readers.now(s.received)
	s.readers.traffic.Add(e.size + e.slots*slotBytes)
	s.queue, s.newest, s.received = append(s.queue, e), e.id, s.received+e.slots
	s.queued += e.cost()
	signal(s.filled)
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// next returns the next entry, which the caller owns, or nil if there is none
// by the time that either channel is ready.
func (s *subscription) next(ctx context.Context, timer <-chan time.Time, wake <-chan struct{}) (*entry, error) {
	for {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if e, err := s.take(); e != nil || err != nil {
			return e, err
		}
		select {
		case <-s.pacing:
			s.pace()
		case <-s.filled:
		case <-s.lost:
		case <-ctx.Done():
		case <-timer:
			return nil, nil
		case <-wake:
			return nil, nil
		}
	}
}

func (s *subscription) take() (*entry, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.queue) == 0 {
		return nil, s.cause
	}
	e := s.queue[0]
	s.queue[0], s.queue, s.queued = nil, s.queue[1:], s.queued-e.cost()
	return e, nil
}

// pace counts one message taken from the client's channel, and takes the rest.
func (s *subscription) pace() {
	for s.paced++; ; s.paced++ {
		select {
		case <-s.pacing:
		default:
			return
		}
	}
}

// progress returns the last entry that has arrived, and how many messages have.
func (s *subscription) progress() (entryID, int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.newest, s.received
}
