package proxy

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Edits change what passes between a client and Kafka. Either may be nil, and both
// are called concurrently.
type Edits struct {
	Request  func(kmsg.Request)
	Response func(kmsg.Request, kmsg.Response)
}

// StartKafka returns a proxy to a cluster of one node, which it advertises as itself.
// Its faults do not apply.
func StartKafka(target string, edits Edits) (*Proxy, error) {
	return start("127.0.0.1:0", target, func(p *Proxy, _ context.Context, client, server net.Conn, l *link) {
		p.tasks.Go(func() {
			defer l.cut()
			for open := true; open; {
				open = p.exchange(client, server, edits) == nil
			}
		})
	})
}

// exchange passes on one request and its answer.
func (p *Proxy) exchange(client, server net.Conn, edits Edits) error {
	frame, err := readFrame(client)
	if err != nil {
		return err
	}
	in := kbin.Reader{Src: frame}
	req := kmsg.RequestForKey(in.Int16())
	req.SetVersion(in.Int16())
	correlation, clientID := in.Int32(), in.String()
	if req.IsFlexible() {
		kmsg.SkipTags(&in)
	}
	if err := req.ReadFrom(in.Src); err != nil {
		return err
	}
	if edits.Request != nil {
		edits.Request(req)
	}
	if _, err := server.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID)).AppendRequest(nil, req, correlation)); err != nil {
		return err
	}

	if frame, err = readFrame(server); err != nil {
		return err
	}
	res := req.ResponseKind()
	in = kbin.Reader{Src: frame[4:]}
	if res.IsFlexible() && req.Key() != kmsg.ApiVersions.Int16() {
		kmsg.SkipTags(&in)
	}
	if err := res.ReadFrom(in.Src); err != nil {
		return err
	}
	if metadata, ok := res.(*kmsg.MetadataResponse); ok {
		for i := range metadata.Brokers {
			metadata.Brokers[i].Port = int32(p.listener.Addr().(*net.TCPAddr).Port)
		}
	}
	if edits.Response != nil {
		edits.Response(req, res)
	}
	frame = res.AppendTo(slices.Clip(frame[:len(frame)-len(in.Src)]))
	_, err = client.Write(append(kbin.AppendInt32(nil, int32(len(frame))), frame...))
	return err
}

func readFrame(conn net.Conn) ([]byte, error) {
	var size uint32
	if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	frame := make([]byte, size)
	_, err := io.ReadFull(conn, frame)
	return frame, err
}
