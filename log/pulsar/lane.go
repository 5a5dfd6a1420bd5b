package pulsar

import (
	"context"
	"sync"
	"time"
)

// producerIdle is how long an unused producer stays. While it does, no other
// process can have its partition exclusively, or delete the topic.
const producerIdle = 2 * time.Second

// laneSet holds a lane for each partition that was written to.
type laneSet struct {
	// producerName is that of all of a Log's producers. A broker admits one
	// producer of a name to a partition, so a new one cannot overtake what an
	// old one still has on its way.
	producerName string

	mu    sync.Mutex
	lanes map[int]*lane
}

func (s *laneSet) get(partition int) *lane {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lanes == nil {
		s.lanes = map[int]*lane{}
	}
	if s.lanes[partition] == nil {
		s.lanes[partition] = &lane{turn: make(chan struct{}, 1)}
	}
	return s.lanes[partition]
}

// close must follow every other call.
func (s *laneSet) close() {
	var closing sync.WaitGroup
	for _, lane := range s.lanes {
		if lane.idle != nil {
			lane.idle.Stop()
		}
		closing.Go(lane.retire)
	}
	closing.Wait()
}

// lane is the way into one partition. Its holder alone uses the producer, which
// would mix two callers' records in one entry, and can panic if it is closed
// during a send.
type lane struct {
	turn chan struct{} // guards the rest

	logID      string
	topic      string
	producer   *producer // nil when there is none
	schema     topicSchema
	schemaRead time.Time
	turns      turns
	idle       *time.Timer
}

func (n *lane) acquire(ctx context.Context) error {
	select {
	case n.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// release ends an append, which may have stored its entry.
func (n *lane) release(l *Log, stored bool) {
	if n.producer != nil && n.producer.spoiled() {
		n.retire()
	}
	if n.producer != nil {
		switch keep := n.turns.keep(time.Now(), n.producer.exclusive, stored); {
		case keep == 0:
			n.retire()
			n.turns.ended = time.Now()
		case n.idle == nil:
			n.idle = time.AfterFunc(keep, func() { n.expire(l) })
		default:
			n.idle.Reset(keep)
		}
	}
	<-n.turn
}

func (n *lane) expire(l *Log) {
	_, done, err := l.enter(context.Background())
	if err != nil {
		return
	}
	defer done()
	select {
	case n.turn <- struct{}{}:
		n.retire()
		<-n.turn
	default: // its holder sets the timer again
	}
}

// retire closes the producer, which discards an entry that is only staged.
func (n *lane) retire() {
	if n.producer != nil {
		n.producer.close()
		n.producer = nil
	}
}
