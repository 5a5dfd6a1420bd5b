package pulsar

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/backoff"
	"github.com/apache/pulsar-client-go/pulsar/crypto"

	"github.com/tabled/tabled/log"
)

const (
	// fullWindow is how many messages the broker may send ahead of a reader.
	fullWindow = 2048
	// windowStep is the factor by which a window shrinks and grows.
	windowStep = 8
	// A seek is a reconnect, which the broker refuses until it is ready.
	seekAttempts = 8
)

// These end a subscription, and call for another.
var (
	errReaderDropped = fmt.Errorf("%w: the broker dropped the reader; check that it is running", log.ErrUnavailable)
	errNoLastEntry   = fmt.Errorf("%w: the broker did not name the topic's last message; check that it is running", log.ErrUnavailable)
	errOverrun       = fmt.Errorf("%w: the broker sent more than a reader may hold", log.ErrUnavailable)
	errCramped       = fmt.Errorf("%w: the reader is due a wider window", log.ErrUnavailable)
	errSkipped       = fmt.Errorf("%w: the broker moved the reader past messages; turn off the topic's message TTL and backlog eviction", log.ErrUnavailable)
)

// source says what a subscription reads.
type source struct {
	topic     string
	compacted bool
	start     entryID // the first entry wanted, or noEntry for all
	window    int
	latest    bool // start after the last entry instead
}

// subscription is a non-durable consumer of one partition, on one connection.
// It never reconnects, since the client then loses or repeats messages.
//
// It takes messages as the connection decodes them, which keeps an entry whole
// and in order with those that the client drops. The client's own channel only
// paces the broker. One goroutine at a time may call next, last and close.
type subscription struct {
	source
	readers  *readerSet
	patience time.Duration // for one call of the client
	name     string
	consumer pulsar.Consumer
	pacing   chan pulsar.ConsumerMessage
	paced    int64 // messages taken from pacing

	reconnects uint // the client reads it at each disconnect
	sought     chan struct{}
	asking     atomic.Bool    // for the last message, and the client has yet to call backoff
	asked      atomic.Bool    // ever, so the subscription is open and never reconnects
	calls      sync.WaitGroup // that closing the consumer would strand
	tapped     atomic.Bool
	closing    sync.Once

	mu        sync.Mutex
	seeking   bool // the next disconnect is taken for the seek's
	listening bool
	versions  versionCache
	partial   *entry
	queue     []*entry
	queued    int64 // bytes
	newest    entryID
	received  int64 // messages
	cause     error // why it is lost
	filled    chan struct{}
	lost      chan struct{}
}

// subscribe returns a subscription, which the caller must close.
func (l *Log) subscribe(ctx context.Context, from source) (*subscription, error) {
	c, err := l.readClient()
	if err != nil {
		return nil, err
	}
	s := l.newSubscription(from)
	if err := s.begin(ctx, c); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (l *Log) newSubscription(from source) *subscription {
	l.readers.unreleased.Add(1)
	return &subscription{
		source: from, readers: &l.readers, patience: l.clientPatience(), name: "tabled-" + rand.Text(),
		newest: noEntry, listening: from.start == noEntry && !from.latest,
		pacing: make(chan pulsar.ConsumerMessage, from.window/2), versions: versionCache{names: &l.versions},
		sought: make(chan struct{}), filled: make(chan struct{}, 1), lost: make(chan struct{}),
	}
}

// begin returns once the subscription is open at its start.
func (s *subscription) begin(ctx context.Context, c pulsar.Client) error {
	opened := make(chan error, 1)
	s.calls.Go(func() { opened <- s.open(c) })
	select {
	case err := <-opened:
		if err != nil || s.start == noEntry {
			return err
		}
	case <-time.After(s.patience):
		return errClientSilent
	case <-ctx.Done():
		return ctx.Err()
	}
	// A disconnect just before the seek would pass for the seek's own. The seek
	// then ends the subscription, which this finds out.
	_, err := s.last(ctx, noEntry)
	return err
}

func (s *subscription) open(c pulsar.Client) error {
	defer s.readers.register(s)()
	position := pulsar.SubscriptionPositionLatest
	if s.start == noEntry && !s.latest {
		position = pulsar.SubscriptionPositionEarliest
	}
	if s.start != noEntry {
		s.reconnects = seekAttempts
	}
	var err error
	s.consumer, err = c.Subscribe(pulsar.ConsumerOptions{
		Topic:                       s.topic,
		SubscriptionName:            s.name,
		Type:                        pulsar.Exclusive,
		SubscriptionMode:            pulsar.NonDurable,
		SubscriptionInitialPosition: position,
		StartMessageIDInclusive:     true,
		ReadCompacted:               s.compacted,
		ReceiverQueueSize:           s.window,
		MessageChannel:              s.pacing,
		Interceptors:                pulsar.ConsumerInterceptors{s},
		MaxReconnectToBroker:        &s.reconnects,
		BackOffPolicyFunc:           s.backoff,
		AckGroupingOptions:          &pulsar.AckGroupingOptions{MaxSize: 1}, // no timer
		AutoDiscoveryPeriod:         365 * 24 * time.Hour,
		Decryption:                  &pulsar.MessageDecryptionInfo{ConsumerCryptoFailureAction: crypto.ConsumerCryptoFailureActionDiscard},
	})
	switch {
	case err != nil:
		s.consumer = nil
		return err
	case !s.tapped.Load():
		return fmt.Errorf("%w: this pulsar-client-go does not report the messages that it drops; build with %s", log.ErrFormat, knownClients[0])
	case s.start == noEntry:
		return nil
	}
	if err := s.beginSeek(); err != nil {
		return err
	}
	if err := s.consumer.Seek(s.start.messageID()); err != nil {
		return err
	}
	select {
	case <-s.sought:
		return nil
	case <-s.lost:
		return s.cause
	}
}

// beginSeek refuses after a disconnect. The client is then reconnecting, on the
// goroutine that a seek would wait for, and [retryPolicy] may hold that until
// the consumer is closed.
func (s *subscription) beginSeek() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seeking = s.cause == nil
	return s.cause
}

func (id entryID) messageID() pulsar.MessageID {
	return pulsar.NewMessageID(id.ledger, id.entry, -1, 0)
}

// backoff is called by the client at each disconnect, and at the start of each
// request for the last message.
func (s *subscription) backoff() backoff.Policy {
	s.mu.Lock() // throughout, so that a disconnect comes either before beginSeek or after it
	defer s.mu.Unlock()
	if s.seeking {
		s.reconnects = 0 // the client has read it for this time
		s.seeking, s.listening = false, s.cause == nil
		close(s.sought)
		return backoff.NewDefaultBackoffWithInitialBackOff(2 * time.Millisecond)
	}
	// If a disconnect passes for the request, the request is taken for the disconnect.
	if !s.asking.Swap(false) {
		s.loseLocked(errReaderDropped)
	}
	return &retryPolicy{exit: s.asked.Load()}
}

// retryPolicy puts a retry off until the consumer is closed.
type retryPolicy struct {
	// exit means that only a request for the last message can come to retry. The
	// client would sleep in it until its timeout, even after Close, and has no way
	// to give up. It runs on a goroutine of ours and holds no lock, so that ends.
	exit bool
}

func (p *retryPolicy) Next() time.Duration {
	if p.exit {
		runtime.Goexit()
	}
	return time.Hour
}

func (*retryPolicy) IsMaxBackoffReached() bool { return false }
func (*retryPolicy) Reset()                    {}

// OnConsumerClose learns that the client has given the consumer up.
func (s *subscription) OnConsumerClose(_ pulsar.Consumer, err error) {
	if err == nil {
		err = errReaderDropped
	}
	s.lose(err)
}

// lose ends the subscription. What it has queued is still good.
func (s *subscription) lose(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.loseLocked(cause)
}

func (s *subscription) loseLocked(cause error) {
	if s.listening = false; s.cause != nil {
		return
	}
	s.cause = cause
	close(s.lost)
	if errors.Is(cause, errOverrun) {
		s.release() // at once, for the reader may be held up
	}
}

// last returns the offset after the last entry that the subscription can be
// sent, or the zero offset if there is none. First it acknowledges everything
// through done, so that the broker reports the reader's true backlog.
func (s *subscription) last(ctx context.Context, done entryID) (log.Offset, error) {
	if err := s.beginCall(); err != nil {
		return log.Offset{}, err
	}
	answer := make(chan log.Offset, 1)
	go func() {
		defer s.calls.Done()
		answered := false
		defer func() { // also where retryPolicy ends the goroutine
			if !answered {
				s.lose(errNoLastEntry)
			}
		}()
		if done != noEntry {
			_ = s.consumer.AckIDCumulative(done.messageID()) // nothing depends on it
		}
		s.asked.Store(true)
		s.asking.Store(true)
		ids, err := s.consumer.GetLastMessageIDs()
		switch answered = err == nil && len(ids) == 1; {
		case !answered:
		case ids[0].LedgerID() < 0 || ids[0].EntryID() < 0:
			answer <- log.Offset{}
		default:
			answer <- log.OffsetOf(ids[0].LedgerID(), ids[0].EntryID(), int64(max(ids[0].BatchIdx(), 0))+1)
		}
	}()
	select {
	case end := <-answer:
		return end, nil
	case <-s.lost:
		return log.Offset{}, s.cause
	case <-time.After(s.patience):
		s.lose(errClientSilent)
		return log.Offset{}, errClientSilent
	case <-ctx.Done():
		return log.Offset{}, ctx.Err()
	}
}

func (s *subscription) beginCall() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cause == nil {
		s.calls.Add(1)
	}
	return s.cause
}

// close ends the subscription without waiting for the broker. The client's
// calls take no context; each ends by its timeout, or with the client.
func (s *subscription) close() {
	s.lose(errReaderDropped)
	s.release()
}

func (s *subscription) release() {
	s.closing.Do(func() {
		go func() {
			defer s.readers.unreleased.Done()
			if s.calls.Wait(); s.consumer != nil {
				s.consumer.Close()
			}
		}()
	})
}
