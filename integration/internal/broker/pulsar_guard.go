package broker

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

const compactorSubscription = "__compaction"

// Of Pulsar's protocol. A command's type is also the number of its field.
const (
	commandSubscribe  = 4
	subscribeTopic    = 1
	subscribeName     = 2
	subscribeConsumer = 4
	subscribeRequest  = 5

	commandError  = 14
	errorBusy     = 5 // the compactor tries again
	errorNotReady = 6 // it gives its run up
)

// compactorGuard relays the connections that the broker makes to itself, and
// turns the compactor away where it would drop keys, as docs/pulsar.md
// describes: while a read for its last subscription is under way, and once a
// later run has begun.
type compactorGuard struct {
	broker *Pulsar
	stop   context.CancelFunc
	tasks  sync.WaitGroup

	admitted, averted atomic.Int64
}

func startCompactorGuard(p *Pulsar) (*compactorGuard, error) {
	ctx, cancel := context.WithCancel(context.Background())
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", p.guarded)
	if err != nil {
		cancel()
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	g := &compactorGuard{broker: p, stop: cancel}
	g.tasks.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			g.tasks.Go(func() { g.relay(ctx, client) })
		}
	})
	return g, nil
}

func (g *compactorGuard) close() {
	g.stop()
	g.tasks.Wait()
}

// relay writes each frame in one call, which a connection keeps whole.
func (g *compactorGuard) relay(ctx context.Context, client net.Conn) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = client.Close() })
	server, err := new(net.Dialer).DialContext(ctx, "tcp", g.broker.service)
	if err != nil {
		return
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	g.tasks.Go(func() {
		defer cancel()
		eachFrame(server, func(frame []byte) { _, _ = client.Write(frame) }) // a read fails next
	})
	var turn sync.Mutex
	newest := map[string]uint64{} // by partition; each run is a consumer, and they count up
	eachFrame(client, func(frame []byte) {
		subscribe := protoField(frame[8:8+binary.BigEndian.Uint32(frame[4:])], commandSubscribe)
		if string(protoField(subscribe, subscribeName)) != compactorSubscription {
			_, _ = server.Write(frame)
			return
		}
		partition, request := string(protoField(subscribe, subscribeTopic)), protoField(subscribe, subscribeRequest)
		run, _ := protowire.ConsumeVarint(protoField(subscribe, subscribeConsumer))
		// Other frames go on, as the broker may need them to answer.
		g.tasks.Go(func() {
			turn.Lock()
			defer turn.Unlock()
			switch {
			case run < newest[partition]:
				g.averted.Add(1)
				_, _ = client.Write(refusalFrame(request, errorNotReady))
			case g.admits(ctx, partition):
				newest[partition] = run
				g.admitted.Add(1)
				_, _ = server.Write(frame)
			default:
				_, _ = client.Write(refusalFrame(request, errorBusy))
			}
		})
	})
}

// admits asks for consumers first, since without one no new read can begin.
func (g *compactorGuard) admits(ctx context.Context, topic string) bool {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second) // the compactor waits for 30
	defer cancel()
	var stats struct {
		Subscriptions map[string]struct{ Consumers []struct{} }
	}
	err := g.broker.getJSON(ctx, PulsarTopicPath(topic)+"/stats", &stats)
	if err != nil || len(stats.Subscriptions[compactorSubscription].Consumers) > 0 {
		return false
	}
	reading, err := g.broker.CompactorReading(ctx, topic)
	if reading {
		g.averted.Add(1)
	}
	return err == nil && !reading
}

// CompactorReading reports whether the broker has a read under way for the
// compactor of a partition.
func (p *Pulsar) CompactorReading(ctx context.Context, partition string) (bool, error) {
	var stats struct {
		Cursors map[string]struct{ SubscriptionHavePendingRead bool }
	}
	err := p.getJSON(ctx, PulsarTopicPath(partition)+"/internalStats", &stats)
	return stats.Cursors[compactorSubscription].SubscriptionHavePendingRead, err
}

// GuardCounts say what [PulsarOptions.GuardCompactor] has done with the
// compactor's requests to subscribe.
type GuardCounts struct {
	// Admitted were passed on.
	Admitted int
	// Averted met an unfinished read or a later run, and were refused.
	Averted int
}

// Guarded returns the counts so far, which are zero with no guard.
func (p *Pulsar) Guarded() GuardCounts {
	if p.guard == nil {
		return GuardCounts{}
	}
	return GuardCounts{Admitted: int(p.guard.admitted.Load()), Averted: int(p.guard.averted.Load())}
}

// eachFrame hands on frames, with their two lengths, until the connection fails.
func eachFrame(from io.Reader, visit func(frame []byte)) {
	for {
		frame := make([]byte, 4)
		_, err := io.ReadFull(from, frame)
		if frame = append(frame, make([]byte, binary.BigEndian.Uint32(frame))...); err != nil || len(frame) < 8 {
			return
		}
		if _, err := io.ReadFull(from, frame[4:]); err != nil {
			return
		}
		visit(frame)
	}
}

// protoField returns a field's bytes, or its varint as it is encoded, or nil.
func protoField(message []byte, want protowire.Number) []byte {
	for {
		number, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			return nil
		}
		if number == want {
			value := message[protowire.SizeTag(number):size]
			if kind == protowire.BytesType {
				value, _ = protowire.ConsumeBytes(value)
			}
			return value
		}
		message = message[size:]
	}
}

// refusalFrame refuses the request whose ID is this varint.
func refusalFrame(request []byte, code byte) []byte {
	refusal := append(protowire.AppendTag(nil, 1, protowire.VarintType), request...)
	refusal = append(protowire.AppendTag(refusal, 2, protowire.VarintType), code)
	refusal = protowire.AppendString(protowire.AppendTag(refusal, 3, protowire.BytesType), "the test's guard keeps the compactor out")
	command := append(protowire.AppendTag(nil, 1, protowire.VarintType), commandError)
	command = protowire.AppendBytes(protowire.AppendTag(command, commandError, protowire.BytesType), refusal)
	frame := binary.BigEndian.AppendUint32(nil, uint32(len(command)+4))
	return append(binary.BigEndian.AppendUint32(frame, uint32(len(command))), command...)
}
