package integration

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"strings"
	"sync"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tabled/tabled/integration/internal/broker"
)

// pulsarCommand is a BaseCommand.Type of PulsarApi.proto.
type pulsarCommand uint64

const (
	pulsarSubscribe     pulsarCommand = 4
	pulsarProducer      pulsarCommand = 5
	pulsarSuccess       pulsarCommand = 13
	pulsarCloseProducer pulsarCommand = 15
	pulsarCloseConsumer pulsarCommand = 16
	pulsarLookupReply   pulsarCommand = 24
)

// relayFrame is a command on its way through a relay.
type relayFrame struct {
	command pulsarCommand
	data    []byte
	to      io.Writer
}

// pass sends it on. A failure shows in the relay's next read.
func (f relayFrame) pass() { _, _ = f.to.Write(f.data) }

// relayScript sees the commands of one connection, both ways and one at a time.
// It may pass each on at once, later or never, and reports whether the
// connection stays.
type relayScript func(relayFrame) (stay bool)

// startPulsarRelay returns the URL of a way to the broker on which a fault can
// land at a chosen command. Each connection gets a script of its own.
func startPulsarRelay(t *testing.T, p *broker.Pulsar, newScript func() relayScript) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	url := "pulsar://" + listener.Addr().String()
	life, end := context.WithCancel(context.Background()) // the logs close first
	var tasks sync.WaitGroup
	t.Cleanup(func() { end(); _ = listener.Close(); tasks.Wait() })

	serve := func(client net.Conn) {
		defer client.Close()
		server, err := new(net.Dialer).DialContext(life, "tcp", strings.TrimPrefix(p.URL(), "pulsar://"))
		if err != nil {
			return
		}
		defer server.Close()
		link, cut := context.WithCancel(life)
		defer cut()
		var turn sync.Mutex
		script := newScript()
		pump := func(to, from net.Conn) {
			defer cut()
			for stay := true; stay; {
				command, frame, err := readPulsarFrame(from)
				if err != nil {
					return
				}
				if command == pulsarLookupReply {
					frame = withOwner(frame, url)
				}
				turn.Lock()
				stay = script(relayFrame{command, frame, to})
				turn.Unlock()
			}
		}
		tasks.Go(func() { pump(server, client) })
		tasks.Go(func() { pump(client, server) })
		<-link.Done()
	}
	tasks.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			tasks.Go(func() { serve(client) })
		}
	})
	return url
}

func readPulsarFrame(from io.Reader) (pulsarCommand, []byte, error) {
	frame := make([]byte, 4)
	if _, err := io.ReadFull(from, frame); err != nil {
		return 0, nil, err
	}
	frame = append(frame, make([]byte, binary.BigEndian.Uint32(frame))...)
	if _, err := io.ReadFull(from, frame[4:]); err != nil {
		return 0, nil, err
	}
	command, _ := protowire.ConsumeVarint(frame[9:]) // after two sizes and the tag of the first field
	return pulsarCommand(command), frame, nil
}

// withOwner makes a lookup's reply name url as the broker. In protobuf a message
// that is given twice is merged, and the later field wins.
func withOwner(frame []byte, url string) []byte {
	owner := protowire.AppendString(protowire.AppendTag(nil, 1, protowire.BytesType), url)
	frame = protowire.AppendBytes(protowire.AppendTag(frame, protowire.Number(pulsarLookupReply), protowire.BytesType), owner)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	binary.BigEndian.PutUint32(frame[4:], uint32(len(frame)-8))
	return frame
}
