package kafka

import (
	"encoding/binary"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/segmentio/kafka-go/protocol"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	maxResponseBytes = 1 << 30
	// ioStep is how much must move within one timeout, so that a slow link is
	// not taken for a dead one.
	ioStep = 256 << 10
)

var errNotKafka = errors.New("the answer is not Kafka's protocol")

// exchange is one request and its response, as a message that kafka-go hands
// the bare connection to.
type exchange struct {
	request  kmsg.Request
	response kmsg.Response
	// wait is how long the broker may hold the request on purpose.
	wait time.Duration
	// buffer, unless nil, provides the memory that the response points into.
	buffer func(size int) ([]byte, error)
	// sent is set once the broker may have the whole request.
	sent bool
	// onSent, unless nil, is called at that moment.
	onSent func()
	// withhold ends the round trip before the request's last byte. The next
	// round trip of the same exchange goes on from there.
	withhold bool

	conn *conn
	rest []byte // what was withheld
}

var _ protocol.RawExchanger = (*exchange)(nil)

func (x *exchange) ApiKey() protocol.ApiKey { return protocol.ApiKey(x.request.Key()) } //nolint:revive // kafka-go's name

func (x *exchange) Required(map[protocol.ApiKey]int16) bool { return true }

func (x *exchange) RawExchange(rw io.ReadWriter) (protocol.Message, error) {
	if err := x.send(rw); err != nil || x.rest != nil {
		return x, err
	}
	if x.sent = true; x.onSent != nil {
		x.onSent()
	}
	return x, x.receive(rw)
}

// scratch holds buffers for encoding.
var scratch = sync.Pool{New: func() any { return new([]byte) }}

func (x *exchange) send(w io.Writer) error {
	c, data := x.conn, x.rest
	if x.rest = nil; data == nil {
		out := scratch.Get().(*[]byte)
		defer scratch.Put(out)
		c.lastID++
		*out = c.formatter.AppendRequest((*out)[:0], x.request, c.lastID)
		if data = *out; x.withhold {
			last := len(data) - 1
			data, x.rest = data[:last], []byte{data[last]}
		}
	}
	return c.transfer(data, 0, w.Write)
}

func (x *exchange) receive(r io.Reader) error {
	c := x.conn
	read := func(part []byte) (int, error) { return io.ReadFull(r, part) }
	var head [8]byte
	err := c.transfer(head[:], x.wait, read)
	if c.lastID == 1 && isTLSAlert(head[:]) {
		return errSpeaksTLS
	}
	if err != nil {
		return err
	}
	size := int(int32(binary.BigEndian.Uint32(head[:]))) - 4
	if size < 1 || size > maxResponseBytes || int32(binary.BigEndian.Uint32(head[4:])) != c.lastID {
		return errNotKafka
	}
	var body []byte
	if x.buffer == nil {
		body = make([]byte, size)
	} else if body, err = x.buffer(size); err != nil {
		return err
	}
	if err := c.transfer(body, 0, read); err != nil {
		return err
	}
	if x.response.IsFlexible() {
		if body = skipTags(body); body == nil {
			return errNotKafka
		}
	}
	return x.response.ReadFrom(body)
}

// transfer moves data in steps, each under a deadline of its own.
func (c *conn) transfer(data []byte, wait time.Duration, move func([]byte) (int, error)) error {
	for len(data) > 0 {
		if err := c.wire.SetDeadline(time.Now().Add(c.timeout + wait)); err != nil {
			return err
		}
		n, err := move(data[:min(len(data), ioStep)])
		if err != nil {
			return err
		}
		data = data[n:]
	}
	return nil
}

// skipTags returns what follows a header's tagged fields, or nil if they are
// malformed.
func skipTags(data []byte) []byte {
	number := func() uint64 {
		n, width := binary.Uvarint(data)
		if width <= 0 {
			data = nil
			return 0
		}
		data = data[width:]
		return n
	}
	for tags := number(); tags > 0 && data != nil; tags-- {
		number()
		size := number()
		if size > uint64(len(data)) {
			return nil
		}
		data = data[size:]
	}
	return data
}
