package pulsar

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"github.com/tabled/tabled/log"
)

// control asks brokers what pulsar-client-go cannot: whether a topic exists,
// without creating it; its schemas; the largest message; a namespace's
// topics; and why a connection is refused, which the client reports only as a
// timeout. No record passes through it.
type control struct {
	cfg         Config
	credentials *credentials
	addresses   []string
	preferred   atomic.Int64 // the address that answered last
	idle        chan *controlConn
}

const (
	maxIdleConns = 4
	// maxConnIdle is less than the time after which a broker gives up on a
	// connection that does not answer its pings.
	maxConnIdle = 25 * time.Second
)

func newControl(cfg Config, credentials *credentials) (*control, error) {
	_, addresses, err := parseServiceURL(cfg.URL)
	return &control{cfg: cfg, credentials: credentials, addresses: addresses, idle: make(chan *controlConn, maxIdleConns)}, err
}

// close must follow every other call.
func (c *control) close() {
	for len(c.idle) > 0 {
		(<-c.idle).close()
	}
}

// with lends fn a connection. fn may be called twice.
func (c *control) with(ctx context.Context, fn func(*controlConn) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case conn := <-c.idle:
		if time.Since(conn.used) > maxConnIdle {
			conn.close()
			break
		}
		// The broker may have hung up meanwhile, or the token may have expired.
		err := c.lend(ctx, conn, fn)
		if errors.Is(err, errSilent) || !errors.Is(err, log.ErrUnavailable) && !errors.Is(err, log.ErrDenied) {
			return err
		}
	default:
	}
	conn, err := c.connect(ctx)
	if err != nil {
		return err
	}
	return c.lend(ctx, conn, fn)
}

func (c *control) lend(ctx context.Context, conn *controlConn, fn func(*controlConn) error) error {
	stop := context.AfterFunc(ctx, conn.close)
	err := fn(conn)
	if !stop() || err != nil {
		conn.close()
		return err
	}
	conn.used = time.Now()
	select {
	case c.idle <- conn:
	default:
		conn.close()
	}
	return nil
}

// connect returns a new connection to the first broker that answers.
func (c *control) connect(ctx context.Context) (conn *controlConn, err error) {
	token, err := c.credentials.token(ctx)
	if err != nil {
		return nil, err
	}
	first := int(c.preferred.Load())
	for i := range c.addresses {
		n := (first + i) % len(c.addresses)
		conn, err = c.dial(ctx, c.addresses[n], "", token)
		if !errors.Is(err, log.ErrUnavailable) {
			c.preferred.Store(int64(n))
			break
		}
	}
	return conn, err
}

// dial connects to address or, if that is a proxy, to the broker behind it.
func (c *control) dial(ctx context.Context, address, behind, token string) (*controlConn, error) {
	ctx, cancel := context.WithTimeout(ctx, c.cfg.Timeout)
	defer cancel()
	dial := new(net.Dialer).DialContext
	if c.cfg.usesTLS() {
		dial = (&tls.Dialer{Config: c.cfg.TLS}).DialContext
	}
	socket, err := dial(ctx, "tcp", address)
	if err != nil {
		return nil, transportError("the Pulsar broker at "+address, err)
	}
	conn := &controlConn{control: c, socket: socket, address: address}
	stop := context.AfterFunc(ctx, conn.close)
	err = conn.handshake(behind, token)
	if !stop() {
		err = transportError("the Pulsar broker at "+address, ctx.Err())
	}
	if err != nil {
		conn.close()
		return nil, err
	}
	return conn, nil
}
