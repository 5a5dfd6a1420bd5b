package pulsar

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/tabled/tabled/log"
)

// Client is the connections and the credentials of one cluster, for any number of logs
// to share through [Config.Client]. A log that names no Client has one to itself. It is
// safe for concurrent use.
type Client struct {
	cluster   *cluster
	producers *producerClients
	end       context.CancelFunc // of the producers' requests for tokens
	closing   sync.Once

	mu   sync.Mutex
	logs map[*Log]struct{} // nil once it is closed
}

// NewClient uses the URL, AdminURL, TLS, Token, OAuth2 and Timeout of cfg. The rest is
// for each log's own Config. It does not connect.
func NewClient(cfg Config) (*Client, error) {
	if cfg.Client != nil {
		return nil, errors.New("a Pulsar Client cannot be made from another; use that one, or leave Config.Client unset")
	}
	cluster, err := newCluster(cfg)
	if err != nil {
		return nil, err
	}
	life, end := context.WithCancel(context.Background())
	producers, err := newProducerClients(cluster.clientTimeout(), func() (pulsar.Client, error) { return cluster.newProducerClient(life) })
	if err != nil {
		end()
		return nil, err
	}
	return &Client{cluster: cluster, producers: producers, end: end, logs: map[*Log]struct{}{}}, nil
}

// newLog takes a complete Config.
func (c *Client) newLog(cfg Config, topic topicName) (*Log, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.logs == nil {
		return nil, fmt.Errorf("the Pulsar client is %w", log.ErrClosed)
	}
	shared := *c.cluster
	shared.cfg = cfg
	l := &Log{compacting: make(chan struct{}, 1), cluster: &shared, topic: topic, owner: c}
	l.writers.producerName = "tabled-" + rand.Text()
	l.life, l.end = context.WithCancel(context.Background())
	c.logs[l] = struct{}{}
	return l, nil
}

func (c *Client) forget(l *Log) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.logs, l)
}

// Close closes the client's logs and its connections. It may be called more than once.
// While a broker is silent, it can take a few times [Config.Timeout].
func (c *Client) Close() error {
	c.closing.Do(func() {
		c.end()
		c.mu.Lock()
		logs := c.logs
		c.logs = nil
		c.mu.Unlock()
		var stopping sync.WaitGroup
		for l := range logs {
			stopping.Go(l.stop)
		}
		stopping.Wait()
		c.producers.close()
		c.cluster.close()
	})
	return nil
}
