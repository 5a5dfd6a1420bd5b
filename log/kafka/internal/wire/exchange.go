package wire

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

// Exchange is one request and its response, as a message that kafka-go hands
// the bare connection to.
type Exchange struct {
	Request  kmsg.Request
	Response kmsg.Response
	// Wait is how long the broker may hold the request on purpose.
	Wait time.Duration
	// Buffer, unless nil, provides the memory that the response points into.
	Buffer func(size int) ([]byte, error)
	// Sent is set once the broker may have the whole request.
	Sent bool

	conn *Conn
}

var _ protocol.RawExchanger = (*Exchange)(nil)

// ApiKey is for kafka-go.
func (x *Exchange) ApiKey() protocol.ApiKey { return protocol.ApiKey(x.Request.Key()) } //nolint:revive // kafka-go's name

// Required tells kafka-go to call RawExchange.
func (x *Exchange) Required(map[protocol.ApiKey]int16) bool { return true }

// RawExchange sends the request and reads the response.
func (x *Exchange) RawExchange(rw io.ReadWriter) (protocol.Message, error) {
	if err := x.send(rw); err != nil {
		return x, err
	}
	x.Sent = true
	return x, x.receive(rw)
}

// Scratch holds buffers for encoding.
var Scratch = sync.Pool{New: func() any { return new([]byte) }}

func (x *Exchange) send(w io.Writer) error {
	c, out := x.conn, Scratch.Get().(*[]byte)
	defer Scratch.Put(out)
	c.lastID++
	*out = c.formatter.AppendRequest((*out)[:0], x.Request, c.lastID)
	return c.transfer(*out, 0, w.Write)
}

func (x *Exchange) receive(r io.Reader) error {
	c := x.conn
	read := func(part []byte) (int, error) { return io.ReadFull(r, part) }
	var head [8]byte
	err := c.transfer(head[:], x.Wait, read)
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
	if x.Buffer == nil {
		body = make([]byte, size)
	} else if body, err = x.Buffer(size); err != nil {
		return err
	}
	if err := c.transfer(body, 0, read); err != nil {
		return err
	}
	if x.Response.IsFlexible() {
		if body = skipTags(body); body == nil {
			return errNotKafka
		}
	}
	return x.Response.ReadFrom(body)
}

// transfer moves data in steps, each under a deadline of its own.
func (c *Conn) transfer(data []byte, wait time.Duration, move func([]byte) (int, error)) error {
	for len(data) > 0 {
		if err := c.stream.SetDeadline(time.Now().Add(c.timeout + wait)); err != nil {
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
