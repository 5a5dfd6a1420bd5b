package integration

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar"
)

// lateProducer holds up the first request for a producer on a topic until the client has
// given it up. The broker then gets it together with its close, as it does after a stall.
type lateProducer struct {
	topic     string
	delivered chan struct{}
	held      atomic.Bool
}

func (p *lateProducer) newScript() relayScript {
	var request []byte
	return func(frame relayFrame) bool {
		switch {
		case frame.command == pulsarProducer && bytes.Contains(frame.data, []byte(p.topic)) && p.held.CompareAndSwap(false, true):
			request = frame.data
		case frame.command == pulsarCloseProducer && request != nil:
			frame.data, request = slices.Concat(request, frame.data), nil
			frame.pass()
			time.Sleep(500 * time.Millisecond) // or the client's next request may get the partition first
			close(p.delivered)
		default:
			frame.pass()
		}
		return true
	}
}

func TestPulsarLateProducerFreesThePartition(t *testing.T) {
	direct, ctx := newWrittenTopic(t, 1), patientContext(t)
	direct.holds(0) // which has the broker load the topic
	late := &lateProducer{topic: direct.cfg.Topic, delivered: make(chan struct{})}
	client, err := pulsar.NewClient(pulsar.Config{URL: startPulsarRelay(t, direct.broker, late.newScript), Timeout: 3 * time.Second})
	direct.check(err)
	t.Cleanup(func() { direct.check(client.Close()) })
	onClient := func(c *pulsar.Config) {
		*c = pulsar.Config{Client: client, Topic: c.Topic, WriteTimeout: 20 * time.Second, Lazy: true}
	}
	w, busy := direct.open(onClient), newWrittenTopic(t, 1).open(onClient)

	// This log's producer shares the connection and is never idle. None of its entries may be cut off.
	busy.insist(log.ErrUnavailable, "b=1")
	writing, stop := context.WithCancel(ctx)
	var writer sync.WaitGroup
	defer writer.Wait()
	defer stop()
	writer.Go(func() {
		for ; writing.Err() == nil; time.Sleep(10 * time.Millisecond) {
			if err := busy.try(0, "b=2"); err != nil && !errors.Is(err, log.ErrUnavailable) {
				t.Errorf("a write to another topic = %v", err)
			}
		}
	})

	w.await("the partition to be free", func() bool {
		if err = w.tryIf(ctx, "a", "1", passingCheck); err != nil {
			t.Log(err)
		}
		return !errors.Is(err, log.ErrUnavailable)
	})
	w.check(err)
	select {
	case <-late.delivered:
	default:
		t.Fatal("no request came late")
	}
	direct.insist(log.ErrUnavailable, "a=2")
	direct.holds(0, "a=1", "a=2")
}
