// Package wire speaks the reading half of Pulsar's binary protocol.
//
// A [Conn] carries any number of requests and [Consumer] values at once. It never
// reconnects: its callers know where to go on from, and it does not.
package wire

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tabled/tabled/log/pulsar/internal/wire/pb"
)

const (
	clientName      = "tabled"
	protocolVersion = 19
	// A request may wait behind entries for this many timeouts, while those arrive.
	maxTimeouts = 4
)

// Refusal is a broker's answer that it will not do something.
type Refusal struct { //nolint:errname // it reads as one at each use
	Code   pb.Code
	Reason string
}

func (r *Refusal) Error() string { return r.Code.String() + ": " + r.Reason }

// ConnError is a failure to talk to a broker.
type ConnError struct {
	Address string
	Err     error
}

func (e *ConnError) Error() string { return e.Address + ": " + e.Err.Error() }
func (e *ConnError) Unwrap() error { return e.Err }

// Dialer says how to connect to brokers.
type Dialer struct {
	// TLS is nil for plain connections.
	TLS        *tls.Config
	AuthMethod string
	// Credential is called for each connection, and when a broker wants a fresh one.
	Credential func(context.Context) (string, error)
	// Timeout is how long a broker may be silent when it owes an answer.
	Timeout time.Duration
}

// Conn is a connection to one broker. It is safe for concurrent use.
type Conn struct {
	// Connected is what the broker says of itself.
	*pb.Connected
	Address string

	dialer    *Dialer
	socket    net.Conn
	life      context.Context // its cause is why the connection ended
	end       context.CancelCauseFunc
	receiving sync.WaitGroup
	ids       atomic.Uint64 // of requests and consumers
	frames    atomic.Uint64 // that have arrived
	sending   sync.Mutex

	mu        sync.Mutex
	requests  map[uint64]chan *pb.Command
	consumers map[uint64]*Consumer
}

// Dial connects to address or, if that is a proxy, to the broker behind it.
func (d *Dialer) Dial(ctx context.Context, address, behind string) (*Conn, error) {
	credential, err := d.Credential(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, d.Timeout)
	defer cancel()
	dial := new(net.Dialer).DialContext
	if d.TLS != nil {
		dial = (&tls.Dialer{Config: d.TLS}).DialContext
	}
	socket, err := dial(ctx, "tcp", address)
	if err != nil {
		return nil, &ConnError{address, err}
	}
	c := &Conn{Address: address, dialer: d, socket: socket, requests: map[uint64]chan *pb.Command{}, consumers: map[uint64]*Consumer{}}
	c.life, c.end = context.WithCancelCause(context.Background())
	interrupt := context.AfterFunc(ctx, func() { c.fail(ctx.Err()) })
	err = c.handshake(&pb.Connect{
		Client: clientName, ProtocolVersion: protocolVersion, AuthMethod: d.AuthMethod, Credential: &credential,
		BehindProxy: behind, Features: &pb.Features{RefreshesAuth: true},
	})
	if !interrupt() {
		err = &ConnError{address, ctx.Err()}
	}
	if err != nil {
		c.fail(err)
		return nil, err
	}
	c.receiving.Go(func() { c.fail(c.receive()) })
	return c, nil
}

func (c *Conn) handshake(hello *pb.Connect) error {
	c.send(&pb.Command{Body: &pb.Command_Connect{Connect: hello}})
	reply, err := ReadFrame(c.socket)
	if failure := reply.GetFailure(); failure != nil {
		return &Refusal{failure.Code, string(failure.Reason)}
	}
	if c.Connected = reply.GetConnected(); c.Connected != nil {
		return nil
	}
	if err = cmp.Or(err, errNotPulsar); c.dialer.TLS == nil {
		err = fmt.Errorf("%w (a TLS port needs pulsar+ssl://)", err)
	}
	return &ConnError{c.Address, err}
}

// Err returns why the connection has ended, or nil.
func (c *Conn) Err() error { return context.Cause(c.life) }

// Close ends the connection, and all that uses it.
func (c *Conn) Close() {
	c.fail(net.ErrClosed)
	c.receiving.Wait()
}

func (c *Conn) fail(cause error) {
	c.end(&ConnError{c.Address, cause})
	_ = c.socket.Close()
}

// send leaves a failure for a read to report, which may find a TLS alert that says why.
func (c *Conn) send(command *pb.Command) {
	c.sending.Lock()
	defer c.sending.Unlock()
	if c.socket.SetWriteDeadline(time.Now().Add(c.dialer.Timeout)) != nil || WriteFrame(c.socket, command) != nil {
		_ = c.socket.SetReadDeadline(time.Now().Add(100 * time.Millisecond))
	}
}

// receive hands each frame to whoever waits for it, until the connection fails.
func (c *Conn) receive() error {
	for in := bufio.NewReaderSize(c.socket, 16<<10); ; c.frames.Add(1) {
		f, err := ReadFrame(in)
		if err != nil {
			return err
		}
		switch body := f.Body.(type) {
		case *pb.Command_Delivery:
			c.withConsumer(body.Delivery.Consumer, func(s *Consumer) { s.push(f) })
			continue
		case *pb.Command_CloseConsumer:
			c.withConsumer(body.CloseConsumer.Consumer, func(s *Consumer) { s.end(&ConnError{c.Address, errDropped}) })
		case *pb.Command_Ping:
			c.send(&pb.Command{Body: &pb.Command_Pong{Pong: &pb.Empty{}}})
		case *pb.Command_AuthChallenge:
			credential, err := c.dialer.Credential(c.life)
			if err != nil {
				return err
			}
			auth := &pb.AuthResponse_Auth{Method: c.dialer.AuthMethod, Credential: &credential}
			c.send(&pb.Command{Body: &pb.Command_AuthResponse{AuthResponse: &pb.AuthResponse{Client: clientName, ProtocolVersion: protocolVersion, Auth: auth}}})
		default:
			c.answer(f.Command)
		}
		f.release()
	}
}

func (c *Conn) withConsumer(id uint64, fn func(*Consumer)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.consumers[id]; s != nil {
		fn(s)
	}
}

func (c *Conn) answer(reply *pb.Command) {
	request := cmp.Or(reply.GetSuccess().GetRequest(), reply.GetFailure().GetRequest(), reply.GetPartitions().GetRequest(),
		reply.GetOwner().GetRequest(), reply.GetLast().GetRequest(), reply.GetTopics().GetRequest(), reply.GetSchemaVersion().GetRequest())
	c.mu.Lock()
	defer c.mu.Unlock()
	if waiting := c.requests[request]; waiting != nil {
		waiting <- reply
		delete(c.requests, request)
	}
}

// ask gives a command the ID that request points to, sends it, and returns the reply.
func (c *Conn) ask(ctx context.Context, request *uint64, command *pb.Command) (*pb.Command, error) {
	id, replies := c.ids.Add(1), make(chan *pb.Command, 1)
	c.mu.Lock()
	*request, c.requests[id] = id, replies
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.requests, id)
	}()
	c.send(command)
	for range maxTimeouts {
		frames := c.frames.Load()
		select {
		case reply := <-replies:
			if failure := reply.GetFailure(); failure != nil {
				return nil, &Refusal{failure.Code, string(failure.Reason)}
			}
			return reply, nil
		case <-c.life.Done():
			return nil, c.Err()
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(c.dialer.Timeout):
			if c.frames.Load() == frames {
				c.fail(os.ErrDeadlineExceeded)
			}
		}
	}
	return nil, &ConnError{c.Address, os.ErrDeadlineExceeded}
}
