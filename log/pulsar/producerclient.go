package pulsar

import (
	"context"
	"fmt"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	clientlog "github.com/apache/pulsar-client-go/pulsar/log"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/tabled/tabled/log"
)

// newProducerClient returns the client that writes. life bounds its requests for tokens.
func (c *cluster) newProducerClient(life context.Context) (pulsar.Client, error) {
	client, err := pulsar.NewClient(pulsar.ClientOptions{
		URL:               c.cfg.URL,
		TLSConfig:         c.cfg.TLS,
		Authentication:    c.credentials.provider(life),
		ConnectionTimeout: c.cfg.Timeout,
		OperationTimeout:  c.cfg.Timeout,
		KeepAliveInterval: c.cfg.Timeout,
		// Past its limit the client blocks in the middle of a batch.
		MemoryLimitBytes:  -1,
		Description:       "tabled",
		Logger:            clientlog.DefaultNopLogger(),
		MetricsRegisterer: prometheus.NewRegistry(),
	})
	if err != nil {
		return nil, fmt.Errorf("set up the Pulsar client: %w", err)
	}
	return client, nil
}

// clientTimeout bounds each wait for the client, whose calls take no context.
// It is a last resort: a call should end by the client's own timeouts, with a
// better error, and one call can meet several of those.
func (c *cluster) clientTimeout() time.Duration { return max(4*c.cfg.Timeout, c.cfg.Timeout) } // the product may overflow

var errClientSilent = fmt.Errorf("%w: a call of the Pulsar client %w; check that the broker is running", log.ErrUnavailable, errSilent)

// callWithTimeout runs call, and leaves it running if it outlasts patience.
func callWithTimeout(patience time.Duration, call func()) {
	ended := make(chan struct{})
	go func() { defer close(ended); call() }()
	select {
	case <-ended:
	case <-time.After(patience):
	}
}

// createProducer gives up after the client's patience, and then closes the
// producer if it still comes.
func (l *Log) createProducer(client pulsar.Client, opts pulsar.ProducerOptions) (pulsar.Producer, error) {
	type outcome struct {
		producer pulsar.Producer
		err      error
	}
	created, abandoned := make(chan outcome), make(chan struct{})
	go func() {
		producer, err := client.CreateProducer(opts)
		select {
		case created <- outcome{producer, err}:
		case <-abandoned:
			if err == nil {
				producer.Close()
			}
		}
	}()
	select {
	case o := <-created:
		return o.producer, o.err
	case <-time.After(l.clientTimeout()):
		close(abandoned)
		return nil, errClientSilent
	}
}
