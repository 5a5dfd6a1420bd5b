package wire

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar/internal/wire/pb"
)

const (
	// windowBytes is about what a broker may send ahead of a consumer. Its permits
	// count messages, so they are reckoned from the sizes so far.
	windowBytes = 4 << 20
	maxPermits  = 1 << 16
	// maxQueuedBytes ends a consumer whose messages have suddenly grown.
	maxQueuedBytes = 64 << 20
)

var (
	errDropped = errors.New("the broker dropped the reader")
	errOverrun = errors.New("the broker sent more than a reader may hold")
)

// Latest starts a subscription after the last entry.
var Latest = ID{math.MaxInt64, math.MaxInt64}

// Subscription says what a [Consumer] reads.
type Subscription struct {
	Topic string
	// Start is the first entry wanted, [None] for the oldest, or [Latest].
	Start ID
	// Compacted reads the compacted view as far as that goes, and then the raw log.
	Compacted bool
	// Create lets the broker make the partition.
	Create bool
}

// Consumer is a non-durable subscription to one partition. It is sent nothing until
// the first call of Next, which one goroutine at a time may call.
type Consumer struct {
	conn   *Conn
	id     uint64
	life   context.Context
	end    context.CancelCauseFunc
	filled chan struct{}

	mu      sync.Mutex
	queue   []Frame
	queued  int   // bytes
	arrived int64 // entries

	entry        Entry // the last one taken
	permits      int   // that the broker has, as of that entry
	messageBytes int   // a recent size, or zero before the first
}

// Subscribe returns a consumer, which the caller must close.
func (c *Conn) Subscribe(ctx context.Context, to Subscription) (*Consumer, error) {
	s := &Consumer{conn: c, id: c.ids.Add(1), filled: make(chan struct{}, 1)}
	s.life, s.end = context.WithCancelCause(c.life)
	request := &pb.Subscribe{
		Topic: to.Topic, Name: "tabled-" + rand.Text(), Consumer: s.id, Shared: new(false), Durable: new(false),
		Compacted: to.Compacted, FromEarliest: to.Start == None, Create: &to.Create,
	}
	if to.Start != None && to.Start != Latest {
		request.Start = to.Start.message()
	}
	c.mu.Lock()
	c.consumers[s.id] = s
	c.mu.Unlock()
	if _, err := c.ask(ctx, &request.Request, &pb.Command{Body: &pb.Command_Subscribe{Subscribe: request}}); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close ends the subscription, without waiting for the broker.
func (s *Consumer) Close() {
	c := s.conn
	s.end(&ConnError{c.Address, errDropped})
	c.mu.Lock()
	delete(c.consumers, s.id)
	c.mu.Unlock()
	c.send(&pb.Command{Body: &pb.Command_CloseConsumer{CloseConsumer: &pb.ConsumerRequest{Consumer: s.id, Request: c.ids.Add(1)}}})
}

func (s *Consumer) push(f Frame) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.queued > maxQueuedBytes {
		s.end(&ConnError{s.conn.Address, errOverrun})
	}
	if s.life.Err() != nil {
		return
	}
	s.queue, s.queued, s.arrived = append(s.queue, f), s.queued+len(f.entry), s.arrived+1
	select {
	case s.filled <- struct{}{}:
	default:
	}
}

// Next lends the next entry until the next call. It returns nil if none has come by
// the time that either channel is ready. What has arrived comes before any error.
func (s *Consumer) Next(ctx context.Context, timer <-chan time.Time, wake <-chan struct{}) (*Entry, error) {
	window := 1
	if s.messageBytes > 0 {
		window = min(max(windowBytes/s.messageBytes, 1), maxPermits)
	}
	if s.permits <= window/2 {
		s.conn.send(&pb.Command{Body: &pb.Command_Flow{Flow: &pb.Flow{Consumer: s.id, Permits: uint32(window - s.permits)}}})
		s.permits = window
	}
	for ctx.Err() == nil {
		ended := context.Cause(s.life)
		if f, ok := s.pop(); ok {
			if err := s.entry.load(f); err != nil {
				return nil, err
			}
			s.permits -= s.entry.Slots
			s.messageBytes = max(len(f.entry)/s.entry.Slots+1, s.messageBytes-s.messageBytes/8)
			return &s.entry, nil
		} else if ended != nil {
			return nil, ended
		}
		select {
		case <-s.filled:
		case <-s.life.Done():
		case <-ctx.Done():
		case <-timer:
			return nil, nil
		case <-wake:
			return nil, nil
		}
	}
	return nil, context.Cause(ctx)
}

func (s *Consumer) pop() (f Frame, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.queue) == 0 {
		return f, false
	}
	f = s.queue[0]
	s.queue[0], s.queue, s.queued = Frame{}, s.queue[1:], s.queued-len(f.entry)
	return f, true
}

// Arrived returns how many entries have, as [Entry.Number] counts them.
func (s *Consumer) Arrived() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.arrived
}

// Ack acknowledges everything through an entry.
func (s *Consumer) Ack(through ID) {
	s.conn.send(&pb.Command{Body: &pb.Command_Ack{Ack: &pb.Ack{Consumer: s.id, Cumulative: true, Id: through.message()}}})
}

// Status is a broker's word on a subscription.
type Status struct {
	// End is the offset after the last entry that it can be sent, or zero for none.
	End log.Offset
	// MarkDelete is the place through which it counts as done. That is where it began,
	// or what was acknowledged, unless the broker has moved it on: past what it has
	// trimmed or expired, or was told to skip. It moves a subscription in no other way.
	MarkDelete ID
}

// Status asks the broker. It may be called concurrently.
func (s *Consumer) Status(ctx context.Context) (Status, error) {
	if err := context.Cause(s.life); err != nil {
		return Status{}, err
	}
	request := &pb.ConsumerRequest{Consumer: s.id}
	reply, err := s.conn.ask(ctx, &request.Request, &pb.Command{Body: &pb.Command_LastRequest{LastRequest: request}})
	if err != nil {
		return Status{}, err
	}
	last := reply.GetLast()
	if last.GetMarkDelete() == nil {
		return Status{}, fmt.Errorf("%w: the broker does not tell where a subscription stands; use Pulsar 2.10 or later", log.ErrFormat)
	}
	status := Status{MarkDelete: idOf(last.MarkDelete)}
	if id := idOf(last.Last); id.Ledger >= 0 && id.Entry >= 0 && last.Last != nil {
		status.End = id.Offset(int(max(last.Last.Index, 0)) + 1)
	}
	return status, nil
}
