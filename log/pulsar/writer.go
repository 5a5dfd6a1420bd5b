package pulsar

import (
	"context"
	"sync"
	"time"
)

// producerIdle is how long an unused producer stays. While it does, no other
// process can have its partition exclusively, or delete the topic.
const producerIdle = 2 * time.Second

// writerSet holds a writer for each partition that was written to.
type writerSet struct {
	// producerName is that of all of a Log's producers. A broker admits one
	// producer of a name to a partition, so a new one cannot overtake what an
	// old one still has on its way.
	producerName string

	mu      sync.Mutex
	writers map[int]*partitionWriter
}

func (s *writerSet) get(partition int) *partitionWriter {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.writers == nil {
		s.writers = map[int]*partitionWriter{}
	}
	if s.writers[partition] == nil {
		s.writers[partition] = &partitionWriter{turn: make(chan struct{}, 1)}
	}
	return s.writers[partition]
}

// close must follow every other call.
func (s *writerSet) close() {
	var closing sync.WaitGroup
	for _, writer := range s.writers {
		if writer.idle != nil {
			writer.idle.Stop()
		}
		closing.Go(writer.retire)
	}
	closing.Wait()
}

// partitionWriter is the way into one partition. Its holder alone uses the producer, which
// would mix two callers' records in one entry, and can panic if it is closed
// during a send.
type partitionWriter struct {
	turn chan struct{} // guards the rest

	logID      string
	topic      string
	producer   *producer // nil when there is none
	schema     topicSchema
	schemaRead time.Time
	turns      turns
	idle       *time.Timer
}

func (w *partitionWriter) acquire(ctx context.Context) error {
	select {
	case w.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// release ends an append, which may have stored its entry.
func (w *partitionWriter) release(l *Log, stored bool) {
	if w.producer != nil && w.producer.spoiled() {
		w.retire()
	}
	if w.producer != nil {
		switch keep := w.turns.keep(time.Now(), w.producer.exclusive, stored); {
		case keep == 0:
			w.retire()
			w.turns.ended = time.Now()
		case w.idle == nil:
			w.idle = time.AfterFunc(keep, func() { w.expire(l) })
		default:
			w.idle.Reset(keep)
		}
	}
	<-w.turn
}

func (w *partitionWriter) expire(l *Log) {
	_, done, err := l.enter(context.Background())
	if err != nil {
		return
	}
	defer done()
	select {
	case w.turn <- struct{}{}:
		w.retire()
		<-w.turn
	default: // its holder sets the timer again
	}
}

// retire closes the producer, which discards an entry that is only staged.
func (w *partitionWriter) retire() {
	if w.producer != nil {
		w.producer.close()
		w.producer = nil
	}
}
