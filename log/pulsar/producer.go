package pulsar

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/backoff"

	"github.com/tabled/tabled/log"
)

// producer writes whole entries to one partition, over one connection. It never
// reconnects, since the client would then send again what may be stored.
type producer struct {
	client    pulsar.Producer
	origin    *producerClient // which it keeps open
	capacity  int             // the most messages in an entry
	exclusive bool
	// end is the offset after its last entry, or zero. For an exclusive producer
	// that is the end of the partition.
	end log.Offset

	usable context.Context // ends with the connection, the Log or a failed send
	spoil  context.CancelCauseFunc
}

var (
	errProducerLost = errors.New("the connection dropped, or the topic moved to another broker")
	errNoReceipt    = errors.New("no receipt came in time; the broker is stalled, or the write is past a maxMessageSize of the topic's own")
)

// openProducer connects to the writer's partition, under its schema, for entries
// of at least the given number of messages.
func (l *Log) openProducer(writer *partitionWriter, messages int, exclusive bool) (*producer, error) {
	const never = 100 * 365 * 24 * time.Hour
	// The client allocates its queues in full, so they start small.
	p := &producer{capacity: max(2*messages, 1024), exclusive: exclusive}
	mode := pulsar.ProducerAccessModeShared
	if exclusive {
		mode = pulsar.ProducerAccessModeExclusive
	}
	var err error
	if p.origin, err = l.owner.producers.acquire(); err != nil {
		return nil, err
	}
	p.usable, p.spoil = context.WithCancelCause(l.life)
	var created atomic.Bool
	defer created.Store(true)
	asked := time.Now()
	p.client, err = l.createProducer(p.origin, pulsar.ProducerOptions{
		Topic:              writer.topic,
		Name:               l.writers.producerName,
		Schema:             writer.schema.forProducer(),
		ProducerAccessMode: mode,
		CompressionType:    codecs[l.cfg.Compression],
		MessageRouter:      func(*pulsar.ProducerMessage, pulsar.TopicMetadata) int { return 0 },

		// Only a flush may end a batch.
		BatchingMaxPublishDelay: never,
		BatchingMaxMessages:     math.MaxInt32,
		BatchingMaxSize:         math.MaxInt32,
		MaxPendingMessages:      p.capacity,
		DisableBlockIfQueueFull: true,

		// The client's timer for this would outlive Close.
		SendTimeout:                     -1,
		PartitionsAutoDiscoveryInterval: never,
		MaxReconnectToBroker:            new(uint),
		// The client wants a policy for reconnecting once it is disconnected. That only
		// spares a send its timeout: nothing else depends on when, or whether, it asks.
		BackOffPolicyFunc: func() backoff.Policy {
			if created.Load() {
				p.spoil(errProducerLost)
			}
			return backoff.NewDefaultBackoff()
		},
	})
	if err != nil {
		// No request of the client times out sooner.
		if time.Since(asked) >= l.owner.cluster.cfg.Timeout {
			l.owner.producers.replace(p.origin)
		}
		p.spoil(err)
		p.origin.release()
		return nil, err
	}
	return p, nil
}

func (p *producer) spoiled() bool { return p.usable.Err() != nil }

func (p *producer) close() {
	p.spoil(log.ErrClosed)
	callWithTimeout(p.origin.patience, p.client.Close)
	p.origin.release()
}

// stagedEntry is a batch that the client holds and has not sent.
type stagedEntry struct {
	producer *producer

	mu          sync.Mutex
	waiting     int // messages without a receipt
	first, last pulsar.MessageID
	err         error
}

// stage hands the messages to the client. After an error the producer must be
// closed, since a flush would send the rest of them. It does not wait: the
// client's queue has room, and the schema's version came with the producer.
func (p *producer) stage(messages []pulsar.ProducerMessage) (*stagedEntry, error) {
	e := &stagedEntry{producer: p, waiting: len(messages)}
	note := e.note
	for i := range messages {
		// A context that ends would refuse only some of the messages.
		p.client.SendAsync(context.Background(), &messages[i], note)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.err != nil {
		return nil, e.err
	}
	return e, context.Cause(p.usable)
}

func (e *stagedEntry) note(id pulsar.MessageID, _ *pulsar.ProducerMessage, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err != nil {
		e.err = err
		return
	}
	if e.first == nil {
		e.first = id
	}
	e.last = id
	e.waiting--
}

// send returns the offset of the entry's last message.
func (e *stagedEntry) send(timeout time.Duration) (log.Offset, error) {
	ctx, cancel := context.WithTimeoutCause(e.producer.usable, timeout, errNoReceipt)
	defer cancel()
	// The receipts tell the outcome. The flush's error adds nothing to them.
	_ = e.producer.client.FlushWithCtx(ctx)
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case e.waiting == 0 && e.last.EntryID() < 0:
		return log.Offset{}, fmt.Errorf("%w: the broker took the write for a duplicate, and dropped it; try again", log.ErrUnavailable)
	case e.waiting == 0 && e.first.LedgerID() == e.last.LedgerID() && e.first.EntryID() == e.last.EntryID():
		last := log.OffsetOf(e.last.LedgerID(), e.last.EntryID(), int64(e.last.BatchIdx()))
		e.producer.end = last.Next()
		return last, nil
	case e.waiting == 0:
		return log.Offset{}, fmt.Errorf("%w: it was split over several entries, since the broker's maxMessageSize has shrunk; write it again", log.ErrUnknownOutcome)
	}
	cause := errors.Join(e.err, context.Cause(ctx))
	if errors.Is(cause, context.Canceled) {
		cause = log.ErrClosed
	}
	return log.Offset{}, fmt.Errorf("%w: read to find out, or write it again: %w", log.ErrUnknownOutcome, cause)
}
