package pulsar

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar/internal/wire"
	"github.com/tabled/tabled/log/pulsar/internal/wire/pb"
)

const maxRedirects = 10

// brokers keeps one connection to each broker that is in use.
type brokers struct {
	wire.Dialer
	addresses []string     // those of the URL
	preferred atomic.Int64 // the one that answered last

	mu    sync.Mutex
	slots map[route]*connSlot
}

// route is a broker's address, or a proxy's and that of the broker behind it.
type route struct{ address, behind string }

type connSlot struct {
	turn chan struct{} // holding it guards conn
	conn *wire.Conn
}

func newBrokers(cfg Config, credentials *credentials) (*brokers, error) {
	b := &brokers{Dialer: wire.Dialer{AuthMethod: credentials.method, Credential: credentials.token, Timeout: cfg.Timeout}, slots: map[route]*connSlot{}}
	if cfg.usesTLS() {
		b.TLS = cfg.TLS
	}
	var err error
	_, b.addresses, err = parseServiceURL(cfg.URL)
	return b, err
}

// close must follow every other call.
func (b *brokers) close() {
	for _, slot := range b.slots {
		if slot.conn != nil {
			slot.conn.Close()
		}
	}
}

func (b *brokers) at(ctx context.Context, r route) (_ *wire.Conn, err error) {
	b.mu.Lock()
	slot := b.slots[r]
	if slot == nil {
		slot = &connSlot{turn: make(chan struct{}, 1)}
		b.slots[r] = slot
	}
	b.mu.Unlock()
	select {
	case slot.turn <- struct{}{}:
		defer func() { <-slot.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(b.Timeout): // or all who wait for a silent broker would dial in turn
		return nil, &wire.ConnError{Address: r.address, Err: os.ErrDeadlineExceeded}
	}
	if slot.conn != nil && slot.conn.Err() != nil {
		slot.conn.Close()
		slot.conn = nil
	}
	if slot.conn == nil {
		slot.conn, err = b.Dial(ctx, r.address, r.behind)
	}
	return slot.conn, err
}

// service returns a connection to the first of the URL's brokers that answers.
func (b *brokers) service(ctx context.Context) (conn *wire.Conn, err error) {
	first := int(b.preferred.Load())
	for i := range b.addresses {
		n := (first + i) % len(b.addresses)
		if conn, err = b.at(ctx, route{address: b.addresses[n]}); !errors.As(err, new(*wire.ConnError)) {
			b.preferred.Store(int64(n))
			break
		}
	}
	return conn, err
}

// owner returns a connection to the broker that serves a partition.
func (b *brokers) owner(ctx context.Context, topic string) (*wire.Conn, error) {
	conn, err := b.service(ctx)
	if err != nil {
		return nil, err
	}
	service, owner := conn.Address, new(pb.Owner)
	for range maxRedirects {
		if owner, err = conn.Lookup(ctx, topic, owner.GetAuthoritative()); err != nil {
			return nil, err
		}
		text := owner.GetUrl()
		if b.TLS != nil {
			text = owner.GetTlsUrl()
		}
		broker, err := url.Parse(text)
		if err != nil || broker.Host == "" {
			return nil, fmt.Errorf("%w: the broker of %s advertises no address of the URL's kind, with or without TLS", log.ErrUnavailable, topic)
		}
		next := route{address: broker.Host}
		if owner.ThroughProxy {
			next = route{service, broker.Host}
		}
		if conn, err = b.at(ctx, next); err != nil || owner.Outcome == pb.Owner_CONNECT {
			return conn, err
		}
	}
	return nil, fmt.Errorf("%w: the brokers keep redirecting the lookup of %s", log.ErrUnavailable, topic)
}
