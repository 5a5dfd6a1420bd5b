// Package wire carries requests to Kafka's brokers. It has the connections, with their
// TLS and SASL, and knows nothing of topics or offsets.
package wire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"time"

	"github.com/segmentio/kafka-go/protocol"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tabled/tabled/log"
)

// VersionRange is the oldest and the newest version of a request.
type VersionRange struct{ Min, Max int16 }

// Versions is the versions of each request whose meaning this package knows.
var Versions = map[kmsg.Key]VersionRange{
	kmsg.Produce:              {3, 11},
	kmsg.Fetch:                {4, 13},
	kmsg.ListOffsets:          {2, 7},
	kmsg.Metadata:             {4, 12}, // from 4, a lookup need not create the topic
	kmsg.ApiVersions:          {0, 0},
	kmsg.CreateTopics:         {4, 7}, // from 4, replication may be left to the broker
	kmsg.InitProducerID:       {0, 4},
	kmsg.FindCoordinator:      {1, 3}, // from 1, it finds that of transactions
	kmsg.AddPartitionsToTxn:   {0, 3},
	kmsg.EndTxn:               {0, 3}, // from 5, with Produce 12, the broker picks the epochs
	kmsg.OffsetForLeaderEpoch: {2, 4},
	kmsg.SASLHandshake:        {1, 1}, // from 1, the mechanism's messages go in requests
	kmsg.SASLAuthenticate:     {0, 2},
	kmsg.DescribeConfigs:      {0, 4},
}

const lastFetchByName = 12

// Conn is one connection to one broker, with one request at a time. It is the
// connection that kafka-go's Transport pools, without the Transport, which
// cannot interrupt a request, routes by metadata that is seconds old, and
// cannot retire a connection whose credentials expire.
type Conn struct {
	pool       *Pool
	address    string
	socket     net.Conn // beneath any TLS
	stream     *protocol.Conn
	formatter  *kmsg.RequestFormatter
	timeout    time.Duration
	versions   map[kmsg.Key]VersionRange // the broker's
	lastID     int32
	served     bool      // it has answered more than the greeting
	retireAt   time.Time // zero unless the broker limits the session's life
	mutedUntil time.Time // a quota keeps the broker from reading it before this
	idleSince  time.Time
	broken     bool
	watched    chan error // see Pool.Put
}

// dial returns a connection that is ready for any request.
func (p *Pool) dial(ctx context.Context, address string) (*Conn, error) {
	c := &Conn{
		pool:    p,
		address: address,
		timeout: p.cfg.Timeout,
		watched: make(chan error, 1),
	}
	if err := c.connect(ctx); err != nil {
		return nil, err
	}
	if p.cfg.SASL != nil {
		if err := c.authenticate(ctx, p.cfg.SASL); err != nil {
			c.close()
			return nil, err
		}
	}
	return c, nil
}

// connect opens c's socket, and learns the broker's versions.
func (c *Conn) connect(ctx context.Context) (err error) {
	cfg := &c.pool.cfg
	limit, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	if c.socket, err = cfg.Dial(limit, "tcp", c.address); err != nil {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		// Not wrapped: the dial's own deadline must not pass for the caller's.
		return Transient("cannot connect to broker %s: %s", c.address, err.Error())
	}
	defer func() {
		if err != nil {
			c.close()
		}
	}()
	stream := c.socket
	if cfg.TLS != nil {
		if stream, err = c.encrypt(ctx, limit); err != nil {
			return err
		}
	}
	c.stream = protocol.NewConn(stream, cfg.ClientID)
	c.formatter = kmsg.NewRequestFormatter(kmsg.FormatterClientID(cfg.ClientID))
	c.versions = map[kmsg.Key]VersionRange{kmsg.ApiVersions: {}}
	var res kmsg.ApiVersionsResponse
	if err := c.roundTrip(ctx, &Exchange{Request: kmsg.NewPtrApiVersionsRequest(), Response: &res}); err != nil {
		return err
	}
	for _, api := range res.ApiKeys {
		c.versions[kmsg.Key(api.ApiKey)] = VersionRange{api.MinVersion, api.MaxVersion}
	}
	return nil
}

// close skips TLS's farewell, which can block.
func (c *Conn) close() { _ = c.socket.Close() }

// Do carries out x, over a new socket if the session is about to expire.
// Authenticating again on the old one would fail if the principal had changed,
// or within a second of the last time.
func (c *Conn) Do(ctx context.Context, x *Exchange) error {
	if !c.retireAt.IsZero() && time.Now().After(c.retireAt) && !c.broken {
		c.close()
		fresh, err := c.pool.dial(ctx, c.address)
		if err != nil {
			c.broken = true
			return err
		}
		*c = *fresh
	}
	err := c.roundTrip(ctx, x)
	if t := AsTransient(err); t != nil && !c.served && c.pool.cfg.SASL == nil && !errors.Is(t.Cause, os.ErrDeadlineExceeded) {
		return cmp.Or(c.pool.demandsSASL(ctx, c.address), err)
	}
	c.served = true
	return err
}

// roundTrip carries out x at the best version that both sides know.
func (c *Conn) roundTrip(ctx context.Context, x *Exchange) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	key := kmsg.Key(x.Request.Key())
	ours := Versions[key]
	if fetch, ok := x.Request.(*kmsg.FetchRequest); ok && fetch.Topics[0].TopicID == [16]byte{} {
		ours.Max = lastFetchByName
	}
	theirs, ok := c.versions[key]
	version := min(ours.Max, theirs.Max)
	if !ok || version < max(ours.Min, theirs.Min) {
		return fmt.Errorf("%w: broker %s does not take %s requests of versions %d to %d; upgrade the older of Kafka and tabled",
			log.ErrFormat, c.address, key.Name(), ours.Min, ours.Max)
	}
	x.Request.SetVersion(version)
	x.Response.SetVersion(version)
	x.conn = c

	stop := context.AfterFunc(ctx, c.close)
	_, err := c.stream.RoundTrip(x)
	if err != nil && !x.Sent && key == kmsg.ApiVersions && c.pool.cfg.TLS != nil {
		// TLS 1.3 refuses a client's certificate after the handshake, and the
		// reason may lie unread behind a failed write.
		_, reason := c.stream.Peek(1)
		err = cmp.Or(reason, err)
	}
	c.broken = !stop() || err != nil
	switch {
	case err == nil:
		c.mutedUntil = time.Now().Add(Throttle(x.Response))
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, errSpeaksTLS):
		return &TransientError{Cause: fmt.Errorf("broker %s: %w", c.address, err), Cure: "turn TLS on, or use the broker's plaintext port"}
	}
	return cmp.Or(tlsDenial(c.address, err), Transient("no answer to %s from broker %s: %w", key.Name(), c.address, err))
}

// Throttle returns how long a quota of bytes silences the connection that gave
// res. The caller waits that out itself. Other quotas' pauses are short, and are
// left for the connection's next request to meet.
func Throttle(res kmsg.Response) time.Duration {
	switch res := res.(type) {
	case *kmsg.ProduceResponse:
		return Milliseconds(int64(res.ThrottleMillis))
	case *kmsg.FetchResponse:
		return Milliseconds(int64(res.ThrottleMillis))
	}
	return 0
}

// Milliseconds converts without overflow: Long.MAX_VALUE is a common setting.
func Milliseconds(ms int64) time.Duration {
	return time.Duration(min(max(ms, 0), math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
}
