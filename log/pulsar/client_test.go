package pulsar

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/tabled/tabled/log"
)

// stuckClient answers at once, except in one call, which waits for freed.
type stuckClient struct {
	pulsar.Client
	readers *readerSet
	stuckIn string
	freed   chan struct{}
	// droppedEarly has the broker drop a consumer before it has confirmed it.
	droppedEarly bool
	open         atomic.Int64 // consumers and producers
}

func (c *stuckClient) call(name string) {
	if name == c.stuckIn {
		<-c.freed
	}
}

func (c *stuckClient) Close() { c.call("Close") }

func (c *stuckClient) Subscribe(opts pulsar.ConsumerOptions) (pulsar.Consumer, error) {
	c.call("Subscribe")
	c.open.Add(1)
	c.readers.subscription(opts.SubscriptionName).tapped.Store(true)
	consumer := &stuckConsumer{client: c, opts: opts}
	if c.droppedEarly {
		consumer.busy = opts.BackOffPolicyFunc().Next() // after a reconnect that failed
	}
	return consumer, nil
}

func (c *stuckClient) CreateProducer(pulsar.ProducerOptions) (pulsar.Producer, error) {
	c.call("CreateProducer")
	c.open.Add(1)
	return stuckProducer{client: c}, nil
}

type stuckConsumer struct {
	pulsar.Consumer
	client *stuckClient
	opts   pulsar.ConsumerOptions
	busy   time.Duration // the goroutine that serves Seek
}

func (c *stuckConsumer) Seek(pulsar.MessageID) error {
	time.Sleep(c.busy)
	if c.client.call("Seek"); c.client.stuckIn != "the seek's disconnect" {
		c.opts.BackOffPolicyFunc()
	}
	return nil
}

func (c *stuckConsumer) GetLastMessageIDs() ([]pulsar.TopicMessageID, error) {
	c.opts.BackOffPolicyFunc()
	c.client.call("GetLastMessageIDs")
	return nil, errors.New("refused")
}

func (c *stuckConsumer) Close() { c.client.call("Close"); c.client.open.Add(-1) }

type stuckProducer struct {
	pulsar.Producer
	client *stuckClient
}

func (p stuckProducer) Close() { p.client.call("Close"); p.client.open.Add(-1) }

// withStuckClient runs use, closes the Log while the client is still stuck, and
// checks that nothing is left once it is freed.
func withStuckClient(t *testing.T, stuckIn string, use func(*testing.T, *Log, *stuckClient)) {
	synctest.Test(t, func(t *testing.T) {
		cluster, err := newCluster(Config{URL: "pulsar://127.0.0.1:1"})
		if err != nil {
			t.Fatal(err)
		}
		l := &Log{cluster: cluster}
		l.life, l.end = context.WithCancel(t.Context())
		c := &stuckClient{readers: &l.readers, stuckIn: stuckIn, freed: make(chan struct{})}
		l.client, l.readers.client = c, c
		use(t, l, c)
		start := time.Now()
		if err := l.Close(); err != nil || time.Since(start) > 13*l.cfg.Timeout {
			t.Errorf("Close = %v after %v", err, time.Since(start))
		}
		close(c.freed)
		if synctest.Wait(); c.open.Load() != 0 {
			t.Errorf("%d consumers or producers are left open", c.open.Load())
		}
	})
}

func TestDisconnectBeforeTheSeekEndsAtOnce(t *testing.T) {
	withStuckClient(t, "", func(t *testing.T, l *Log, c *stuckClient) {
		c.droppedEarly = true
		start := time.Now()
		_, err := l.subscribe(t.Context(), source{start: entryID{1, 1}, window: 1})
		if !errors.Is(err, errReaderDropped) || time.Since(start) != 0 {
			t.Errorf("subscribe = %v after %v", err, time.Since(start))
		}
	})
}

func TestNoWaitForTheClientIsUnbounded(t *testing.T) {
	subscribe := func(t *testing.T, l *Log) error {
		_, err := l.subscribe(t.Context(), source{start: entryID{1, 1}, window: 1})
		return err
	}
	produce := func(_ *testing.T, l *Log) (err error) {
		lane := l.lanes.get(0)
		lane.producer, err = l.openProducer(lane, 1, false)
		return err
	}
	for stuckIn, call := range map[string]func(*testing.T, *Log) error{
		"Subscribe": subscribe, "Seek": subscribe, "the seek's disconnect": subscribe, "GetLastMessageIDs": subscribe, "CreateProducer": produce,
	} {
		t.Run(stuckIn, func(t *testing.T) {
			withStuckClient(t, stuckIn, func(t *testing.T, l *Log, _ *stuckClient) {
				start := time.Now()
				if err := call(t, l); !errors.Is(err, log.ErrUnavailable) || time.Since(start) != 4*l.cfg.Timeout {
					t.Errorf("got %v after %v", err, time.Since(start))
				}
			})
		})
	}
	t.Run("Close", func(t *testing.T) {
		withStuckClient(t, "Close", func(t *testing.T, l *Log, _ *stuckClient) {
			s, err := l.subscribe(t.Context(), source{start: noEntry, window: 1})
			if err = errors.Join(err, produce(t, l)); err != nil {
				t.Fatal(err)
			}
			s.close()
		})
	})
}
