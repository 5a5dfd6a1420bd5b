package kafka

import (
	"context"
	"errors"

	"github.com/tabled/tabled/log/kafka/internal/wire"
)

// Client is the connections to one cluster, for any number of logs to share through
// [Config.Client]. Their idle reads then share one fetch to each broker. A log that
// names no Client has one to itself. It is safe for concurrent use.
type Client struct {
	cfg    Config
	pool   *wire.Pool
	shared *sharedFetches

	life context.Context // ends at Close
	end  context.CancelFunc
}

// NewClient uses the Brokers, TLS, SASL, ClientID, Rack, Timeout and Dial of cfg. The
// rest is for each log's own Config. It does not connect.
func NewClient(cfg Config) (*Client, error) {
	if cfg.Client != nil {
		return nil, errors.New("a Kafka Client cannot be made from another; use that one, or leave Config.Client unset")
	}
	cfg, err := cfg.complete()
	if err != nil {
		return nil, err
	}
	return newClient(cfg), nil
}

// newClient takes a complete Config.
func newClient(cfg Config) *Client {
	connection := wire.Config{Brokers: cfg.Brokers, TLS: cfg.TLS, ClientID: cfg.ClientID, Timeout: cfg.Timeout, Dial: cfg.Dial}
	if s := cfg.SASL; s != nil {
		connection.SASL = &wire.SASL{Mechanism: string(s.Mechanism), Username: s.Username, Password: s.Password, Token: s.Token, Extensions: s.Extensions}
	}
	c := &Client{cfg: cfg, pool: wire.NewPool(connection)}
	c.life, c.end = context.WithCancel(context.Background())
	c.shared = &sharedFetches{pool: c.pool, life: c.life, members: map[sharedKey][]*member{}}
	return c
}

// Close closes the client's logs and its connections. It may be called more than once.
func (c *Client) Close() error {
	c.end()
	c.shared.wait()
	c.pool.Close()
	return nil
}
