package pulsar

import (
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
	stuckIn string
	freed   chan struct{}
	open    atomic.Int64 // producers
}

func (c *stuckClient) call(name string) {
	if name == c.stuckIn {
		<-c.freed
	}
}

func (c *stuckClient) Close() { c.call("Close") }

func (c *stuckClient) CreateProducer(pulsar.ProducerOptions) (pulsar.Producer, error) {
	c.call("CreateProducer")
	c.open.Add(1)
	return stuckProducer{client: c}, nil
}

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
		c := &stuckClient{stuckIn: stuckIn, freed: make(chan struct{})}
		producers, err := newProducerClients(cluster.clientTimeout(), func() (pulsar.Client, error) { return c, nil })
		if err != nil {
			t.Fatal(err)
		}
		owner := &Client{cluster: cluster, producers: producers, end: func() {}, logs: map[*Log]struct{}{}}
		l, err := owner.newLog(cluster.cfg, topicName{})
		if err != nil {
			t.Fatal(err)
		}
		use(t, l, c)
		start := time.Now()
		if err := l.Close(); err != nil || time.Since(start) > 13*l.cfg.Timeout {
			t.Errorf("Close = %v after %v", err, time.Since(start))
		}
		close(c.freed)
		if synctest.Wait(); c.open.Load() != 0 {
			t.Errorf("%d producers are left open", c.open.Load())
		}
	})
}

func TestNoWaitForTheClientIsUnbounded(t *testing.T) {
	for stuckIn, want := range map[string]error{"CreateProducer": log.ErrUnavailable, "Close": nil} {
		t.Run(stuckIn, func(t *testing.T) {
			withStuckClient(t, stuckIn, func(t *testing.T, l *Log, _ *stuckClient) {
				var err error
				writer, start := l.writers.get(0), time.Now()
				if writer.producer, err = l.openProducer(writer, 1, false); !errors.Is(err, want) || time.Since(start) > 4*l.cfg.Timeout {
					t.Errorf("got %v after %v", err, time.Since(start))
				}
			})
		})
	}
}
