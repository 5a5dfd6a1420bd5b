package pulsar

import (
	"fmt"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	clientlog "github.com/apache/pulsar-client-go/pulsar/log"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/tabled/tabled/log"
)

func (l *Log) newClient(logger clientlog.Logger) (pulsar.Client, error) {
	client, err := pulsar.NewClient(pulsar.ClientOptions{
		URL:               l.cfg.URL,
		TLSConfig:         l.cfg.TLS,
		Authentication:    l.credentials.provider(l.life),
		ConnectionTimeout: l.cfg.Timeout,
		OperationTimeout:  l.cfg.Timeout,
		KeepAliveInterval: l.cfg.Timeout,
		// Past its limit the client blocks in the middle of a batch.
		MemoryLimitBytes:  -1,
		Description:       "tabled",
		Logger:            logger,
		MetricsRegisterer: prometheus.NewRegistry(),
	})
	if err != nil {
		return nil, fmt.Errorf("set up the Pulsar client: %w", err)
	}
	return client, nil
}

// clientPatience bounds each wait for the client, whose calls take no context.
// It is a last resort: a call should end by the client's own timeouts, with a
// better error, and one call can meet several of those.
func (l *Log) clientPatience() time.Duration { return max(4*l.cfg.Timeout, l.cfg.Timeout) } // the product may overflow

var errClientSilent = fmt.Errorf("%w: a call of the Pulsar client %w; check that the broker is running", log.ErrUnavailable, errSilent)

// within runs call, and leaves it running if it outlasts patience.
func within(patience time.Duration, call func()) {
	ended := make(chan struct{})
	go func() { defer close(ended); call() }()
	select {
	case <-ended:
	case <-time.After(patience):
	}
}

// createProducer gives up after the client's patience, and then closes the
// producer if it still comes.
func (l *Log) createProducer(opts pulsar.ProducerOptions) (pulsar.Producer, error) {
	type outcome struct {
		producer pulsar.Producer
		err      error
	}
	created, abandoned := make(chan outcome), make(chan struct{})
	go func() {
		producer, err := l.client.CreateProducer(opts)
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
	case <-time.After(l.clientPatience()):
		close(abandoned)
		return nil, errClientSilent
	}
}
