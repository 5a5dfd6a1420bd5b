package redis

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"time"
)

const (
	// flushBytes of replies are sent without waiting for the pipeline's end.
	flushBytes = 64 << 10
)

type permission int

const (
	mayNothing permission = iota
	mayRead
	mayWrite
)

// conn is one client. All but pushes belongs to whoever holds turn.
type conn struct {
	server  *Server
	id      int64
	ctx     context.Context
	cut     context.CancelFunc // closes the socket at once
	account account
	outbox  *outbox
	socket  net.Conn // the outbox, or TLS over it

	// turn is held from the first command of a read until the replies are sent. No
	// invalidation can thus overtake the reply that it is about.
	turn   sync.Mutex
	out    encoder
	pushes pushQueue

	permission permission
	name       string
	quitting   bool
	lastTable  *servedTable

	batch    []call         // writes of a pipeline that wait for their neighbours
	draft    *draft         // while writes run
	snapshot map[string]row // while a transaction of reads runs
	multi    transaction

	subscriptions map[interest]struct{}
	tracker       *tracker
	caching       bool // CLIENT CACHING came just before
	tracksReads   bool // of the command that runs
}

func newConn(ctx context.Context, s *Server, socket net.Conn, tlsConfig *tls.Config) *conn {
	c := &conn{server: s}
	c.ctx, c.cut = context.WithCancel(ctx)
	c.account = account{quota: s.quota, cut: func() {
		s.cfg.Logger.Warn("disconnected the Redis client that held the most memory, since all together held too much", "client", socket.RemoteAddr(), "limit_bytes", s.limits.held)
		c.cut()
	}}
	c.outbox = newOutbox(socket, s.limits.strangerUnsent, s.limits.send, &c.account, c.cut)
	if c.socket = c.outbox; tlsConfig != nil {
		c.socket = tls.Server(c.outbox, tlsConfig)
	}
	context.AfterFunc(c.ctx, func() { _ = socket.Close() })
	return c
}

// turnAway says why only where that takes no handshake.
func (c *conn) turnAway() {
	defer c.cut()
	if c.socket == net.Conn(c.outbox) {
		_, _ = c.outbox.Conn.Write([]byte("-ERR max number of clients reached\r\n")) // it fits an empty socket
	}
}

func (c *conn) serve() {
	defer c.server.quota.Join(&c.account)()
	defer c.account.close()
	defer c.pushes.sender.Wait()
	defer c.cut()
	defer c.outbox.drain()
	defer c.server.hub.leave(c)

	stranger := time.AfterFunc(c.server.limits.auth, c.cut)
	defer stranger.Stop()
	if secure, ok := c.socket.(*tls.Conn); ok && secure.HandshakeContext(c.ctx) != nil {
		return
	}
	if !c.server.hasTokens() {
		c.permission = mayWrite
	}

	in := &input{conn: c, buf: make([]byte, 0, firstBuffer), stranger: stranger}
	if in.ready() {
		receive(c.socket, in)
	}
}

// answerAll answers the whole commands of input, and returns the rest. It also reports
// whether it ended by sending something.
func (c *conn) answerAll(p *parser, input []byte) (rest []byte, sent bool) {
	c.turn.Lock()
	defer c.turn.Unlock()
	for !c.quitting && c.ctx.Err() == nil {
		limit := c.server.limits.command
		if c.permission == mayNothing {
			limit = c.server.limits.stranger
		}
		args, size, err := p.next(input, limit)
		if err != nil {
			if c.finishBatch(); !errors.Is(err, errForeign) {
				c.out.failure(err)
			}
			c.quitting = true
		}
		if size == 0 {
			break
		}
		if input = input[size:]; len(args) > 0 {
			c.dispatch(args)
		}
		if len(c.out.buf) >= flushBytes {
			c.flush()
		}
	}
	c.finishBatch()
	return input, c.flush()
}

// flush sends the replies and then the pushes, and reports whether there were any.
func (c *conn) flush() bool {
	if c.takePushes(); len(c.out.buf) == 0 {
		return false
	}
	if _, err := c.socket.Write(c.out.buf); err != nil {
		c.cut()
	}
	if c.out.buf = c.out.buf[:0]; cap(c.out.buf) > busyBuffer {
		c.out.buf = nil
	}
	return true
}

// patiently returns the context of a command that may wait for a log.
func (c *conn) patiently() (context.Context, context.CancelFunc) {
	return context.WithTimeout(c.ctx, c.server.limits.wait)
}
