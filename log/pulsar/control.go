package pulsar

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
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
	// maxReplyBytes is ample for a namespace's topics, and far less than what
	// the first bytes of HTTP or TLS come to when read as a length.
	maxReplyBytes = 64 * mib

	protocolVersion        = 19
	defaultMaxMessageBytes = 5 * mib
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
		conn, err = c.dial(ctx, c.addresses[n], token)
		if !errors.Is(err, log.ErrUnavailable) {
			c.preferred.Store(int64(n))
			break
		}
	}
	return conn, err
}

func (c *control) dial(ctx context.Context, address, token string) (*controlConn, error) {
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
	err = conn.handshake(token)
	if !stop() {
		err = transportError("the Pulsar broker at "+address, ctx.Err())
	}
	if err != nil {
		conn.close()
		return nil, err
	}
	return conn, nil
}

// brokerTraits are what a broker says of itself.
type brokerTraits struct {
	maxMessageBytes      int
	looksWithoutCreating bool
}

// controlConn carries one request at a time.
type controlConn struct {
	brokerTraits
	control *control
	socket  net.Conn
	address string
	request uint64
	used    time.Time
}

func (c *controlConn) close() { _ = c.socket.Close() }

// The commands of PulsarApi.proto. Each is also the number of its field in a
// BaseCommand, and a reply is the command after its request. The bare numbers
// below are the fields of these commands.
const (
	cmdConnect    = 2
	cmdError      = 14
	cmdPing       = 18
	cmdPong       = 19
	cmdPartitions = 21
	cmdTopics     = 32
	cmdSchema     = 34
)

func (c *controlConn) handshake(token string) error {
	hello := protoWriter{}.text(1, "tabled").text(3, token).number(4, protocolVersion).text(5, c.control.credentials.method)
	reply, err := c.ask(cmdConnect, hello, "connect")
	if err != nil {
		return err
	}
	c.maxMessageBytes = defaultMaxMessageBytes
	if n := int32(reply.number(3)); n > 0 {
		c.maxMessageBytes = int(n)
	}
	c.looksWithoutCreating = reply.message(4).number(5) != 0
	return nil
}

// partitions returns 0 for a plain topic.
func (c *controlConn) partitions(topic topicName) (int, error) {
	const autoCreate = 6
	action := fmt.Sprintf("look up topic %q", topic)
	c.request++
	reply, err := c.ask(cmdPartitions, protoWriter{}.text(1, topic.String()).number(2, c.request).number(autoCreate, 0), action)
	switch {
	case err != nil:
		return 0, err
	case reply.has(4) || reply.number(3) != 0:
		return 0, c.refusal(reply.number(4), reply.text(5), action)
	case reply.number(1) > maxPartitions:
		return 0, fmt.Errorf("topic %q has %d partitions, and the limit is %d", topic, reply.number(1), maxPartitions)
	}
	return int(reply.number(1)), nil
}

// topics returns the full names of a namespace's plain topics and partitions.
func (c *controlConn) topics(namespace string) ([]string, error) {
	c.request++
	reply, err := c.ask(cmdTopics, protoWriter{}.number(1, c.request).text(2, namespace), fmt.Sprintf("list namespace %q", namespace))
	var names []string
	for _, name := range reply[2] {
		names = append(names, string(name.bytes))
	}
	return names, err
}

// schema returns a version of the topic's schema, or for nil the latest. It is
// zero if there is none.
func (c *controlConn) schema(topic topicName, version []byte) (topicSchema, error) {
	action := fmt.Sprintf("read the schema of topic %q", topic)
	c.request++
	request := protoWriter{}.number(1, c.request).text(2, topic.String())
	if version != nil {
		request = request.text(3, string(version))
	}
	reply, err := c.ask(cmdSchema, request, action)
	if err != nil || reply.number(2) == codeTopicNotFound {
		return topicSchema{}, err
	}
	if reply.has(2) {
		return topicSchema{}, c.refusal(reply.number(2), reply.text(3), action)
	}
	body := reply.message(4)
	s := topicSchema{
		version: reply.text(5), name: body.text(1), definition: body.text(3),
		kind: schemaKind(body.number(4)), properties: map[string]string{},
	}
	for _, property := range body[5] {
		pair, _ := parseProto(property.bytes)
		s.properties[pair.text(1)] = pair.text(2)
	}
	return s, nil
}

// ask sends a command and returns the body of its reply.
func (c *controlConn) ask(command int, body protoWriter, action string) (protoMessage, error) {
	err := errors.Join(c.socket.SetDeadline(time.Now().Add(c.control.cfg.Timeout)), c.send(command, body))
	// Even after a failed write there may be a TLS alert to read, which says why.
	for {
		reply, readErr := c.receive()
		if readErr != nil {
			return nil, c.lost(command, readErr)
		}
		switch kind := int(reply.number(1)); {
		case kind == cmdError:
			failure := reply.message(cmdError)
			return nil, c.refusal(failure.number(2), failure.text(3), action)
		case err != nil:
			return nil, c.lost(command, err)
		case kind == command+1:
			return reply.message(kind), nil
		case kind == cmdPing:
			err = c.send(cmdPong, nil)
		default:
			return nil, c.lost(command, errNotPulsar)
		}
	}
}

var errNotPulsar = errors.New("the reply is not in Pulsar's protocol")

func (c *controlConn) lost(command int, err error) error {
	if command == cmdConnect && !c.control.cfg.usesTLS() {
		err = fmt.Errorf("%w (a TLS port needs pulsar+ssl://)", err)
	}
	return transportError("the Pulsar broker at "+c.address, err)
}

func (c *controlConn) refusal(code uint64, message, action string) error {
	return c.control.credentials.brokerError(serverErrors[code], message, action)
}

func (c *controlConn) send(command int, body protoWriter) error {
	base := protoWriter{}.number(1, uint64(command)).text(command, string(body))
	frame := binary.BigEndian.AppendUint32(nil, uint32(len(base)+4))
	frame = binary.BigEndian.AppendUint32(frame, uint32(len(base)))
	_, err := c.socket.Write(append(frame, base...))
	return err
}

func (c *controlConn) receive() (protoMessage, error) {
	var header [8]byte
	if _, err := io.ReadFull(c.socket, header[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(header[4:])
	if size > maxReplyBytes || binary.BigEndian.Uint32(header[:4]) != size+4 {
		return nil, errNotPulsar
	}
	base := make([]byte, size)
	if _, err := io.ReadFull(c.socket, base); err != nil {
		return nil, err
	}
	reply, ok := parseProto(base)
	if !ok {
		return nil, errNotPulsar
	}
	return reply, nil
}
