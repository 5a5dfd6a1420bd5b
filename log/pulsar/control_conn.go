package pulsar

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"
)

const (
	// maxReplyBytes is ample for a namespace's topics, and far less than what
	// the first bytes of HTTP or TLS come to when read as a length.
	maxReplyBytes = 64 * mib

	protocolVersion        = 19
	defaultMaxMessageBytes = 5 * mib
)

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
	cmdSubscribe  = 4
	cmdMessage    = 9
	cmdFlow       = 11
	cmdSuccess    = 13
	cmdError      = 14
	cmdPing       = 18
	cmdPong       = 19
	cmdPartitions = 21
	cmdLookup     = 23
	cmdTopics     = 32
	cmdSchema     = 34
)

func (c *controlConn) handshake(behind, token string) error {
	hello := protoWriter{}.text(1, "tabled").text(3, token).number(4, protocolVersion).text(5, c.control.credentials.method)
	if behind != "" {
		hello = hello.text(6, behind)
	}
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
		reply, _, readErr := c.receive()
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

// exchange is ask for a consumer's connection, where other commands may come
// first. It also returns the bytes that follow the command wanted.
func (c *controlConn) exchange(command int, body protoWriter, want int) (protoMessage, []byte, error) {
	err := c.socket.SetDeadline(time.Now().Add(c.control.cfg.Timeout))
	if err == nil {
		err = c.send(command, body)
	}
	for err == nil {
		reply, data, readErr := c.receive()
		if readErr != nil {
			return nil, nil, c.lost(command, readErr)
		}
		switch int(reply.number(1)) {
		case want:
			return reply.message(want), data, nil
		case cmdError:
			return nil, nil, c.refusal(reply.message(cmdError).number(2), reply.message(cmdError).text(3), "read a message")
		case cmdPing:
			err = c.send(cmdPong, nil)
		}
	}
	return nil, nil, c.lost(command, err)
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

// receive returns a command, and the bytes that follow it in its frame.
func (c *controlConn) receive() (protoMessage, []byte, error) {
	var header [8]byte
	if _, err := io.ReadFull(c.socket, header[:]); err != nil {
		return nil, nil, err
	}
	total, size := binary.BigEndian.Uint32(header[:]), binary.BigEndian.Uint32(header[4:])
	if total > maxReplyBytes || uint64(size)+4 > uint64(total) {
		return nil, nil, errNotPulsar
	}
	frame := make([]byte, total-4)
	if _, err := io.ReadFull(c.socket, frame); err != nil {
		return nil, nil, err
	}
	reply, ok := parseProto(frame[:size])
	if !ok {
		return nil, nil, errNotPulsar
	}
	return reply, frame[size:], nil
}
