package wire

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/tabled/tabled/log/pulsar/internal/wire/pb"
)

// maxFrameBytes is ample for an entry or a namespace's topics, and less than what
// the first bytes of HTTP or TLS come to when they are read as a length.
const maxFrameBytes = 256 << 20

var errNotPulsar = errors.New("the reply is not in Pulsar's protocol")

// Frame is a command, and the entry that follows a delivery.
type Frame struct {
	*pb.Command
	entry  []byte
	buffer *[]byte
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// release ends all use of the frame's entry.
func (f Frame) release() {
	if f.buffer != nil {
		buffers.Put(f.buffer)
	}
}

// ReadFrame reads the next frame.
func ReadFrame(from io.Reader) (Frame, error) {
	var header [8]byte
	if _, err := io.ReadFull(from, header[:]); err != nil {
		return Frame{}, err
	}
	total, size := binary.BigEndian.Uint32(header[:]), binary.BigEndian.Uint32(header[4:])
	if total > maxFrameBytes || uint64(size)+4 > uint64(total) {
		return Frame{}, errNotPulsar
	}
	f := Frame{Command: new(pb.Command), buffer: buffers.Get().(*[]byte)}
	if n := int(total - 4); cap(*f.buffer) < n || cap(*f.buffer) > 4*n { // a queue is bounded by its frames' lengths
		*f.buffer = slices.Grow([]byte(nil), n)
	}
	data := (*f.buffer)[:total-4]
	if _, err := io.ReadFull(from, data); err != nil {
		return Frame{}, err
	}
	if f.entry = data[size:]; proto.Unmarshal(data[:size], f.Command) != nil {
		return Frame{}, errNotPulsar
	}
	return f, nil
}

// WriteFrame sends a command, whose kind it fills in.
func WriteFrame(to io.Writer, command *pb.Command) error {
	m := command.ProtoReflect()
	command.Kind = int32(m.WhichOneof(m.Descriptor().Oneofs().Get(0)).Number())
	frame, err := proto.MarshalOptions{}.MarshalAppend(make([]byte, 8, 128), command)
	if err != nil {
		return err
	}
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	binary.BigEndian.PutUint32(frame[4:], uint32(len(frame)-8))
	_, err = to.Write(frame)
	return err
}
