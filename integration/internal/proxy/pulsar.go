package proxy

import (
	"context"
	"encoding/binary"
	"io"
	"net"
)

// PulsarCommand is the type of a command in Pulsar's protocol.
type PulsarCommand byte

// The commands that open and close a producer.
const (
	PulsarProducer      PulsarCommand = 5
	PulsarCloseProducer PulsarCommand = 15
)

// StartPulsar returns a proxy at listen that gives each whole frame from a client to pass,
// which writes it to that client's broker when it likes. pass is called concurrently.
// The proxy's faults do not apply.
func StartPulsar(listen, target string, pass func(command PulsarCommand, frame []byte, broker io.Writer)) (*Proxy, error) {
	// The type is the first field, after the command's size and the field's tag.
	const typeAt = 5
	return start(listen, target, func(p *Proxy, _ context.Context, client, server net.Conn, l *link) {
		p.tasks.Go(func() { _, _ = io.Copy(client, server); l.cut() })
		p.tasks.Go(func() {
			defer l.cut()
			for {
				body, err := readFrame(client)
				if err != nil || len(body) <= typeAt {
					return
				}
				pass(PulsarCommand(body[typeAt]), append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...), server)
			}
		})
	})
}
