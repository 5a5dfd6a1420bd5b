package integration

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tabled/tabled/integration/internal/proxy"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/kafka"
	"github.com/tabled/tabled/table"
)

// requestIn returns the kind of request that data begins, and how many of its
// bytes are still to come. The kind is -1 if data is too short to tell.
func requestIn(data []byte) (key kmsg.Key, missing int) {
	if len(data) < 6 {
		return -1, 0
	}
	return kmsg.Key(binary.BigEndian.Uint16(data[4:])), 4 + int(binary.BigEndian.Uint32(data)) - len(data)
}

// openPipeline returns a new topic whose batches take 4,000 bytes, and a pipeline to it.
func openPipeline(t *testing.T, change func(*kafka.Config)) (*kafkaTopic, *table.Pipeline[string]) {
	t.Helper()
	cluster := sharedKafka(t)
	cfg := kafka.Config{Brokers: cluster.Brokers(), Topic: topicName(t), Timeout: time.Minute, TopicSettings: map[string]string{
		"max.message.bytes": "4000", "message.timestamp.after.max.ms": "3600000", "segment.ms": "",
	}}
	k := &kafkaTopic{t: t, cfg: cfg, cluster: cluster}
	k.check(kafka.Create(t.Context(), cfg, log.CreateOptions{}))
	k = k.reopen(change)
	return k, table.NewWriter(k.Log, table.String(), table.WriterOptions{}).Pipeline(t.Context())
}

// watchedConn calls produced after each write that begins a produce request.
type watchedConn struct {
	net.Conn
	produced func()
}

func (c watchedConn) Write(data []byte) (int, error) {
	if key, _ := requestIn(data); key == kmsg.Produce {
		defer c.produced()
	}
	return c.Conn.Write(data)
}

// direct returns a client of the topic that nothing watches or breaks.
func (k *kafkaTopic) direct() *kafkaTopic {
	return k.reopen(func(cfg *kafka.Config) { cfg.Dial, cfg.WriteTimeout = nil, 0 })
}

func TestKafkaPipelineThroughBrokenConnections(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*proxy.Proxy){"cuts": (*proxy.Proxy).Cut, "half answers": (*proxy.Proxy).HalfAnswer} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			link, err := proxy.Start(sharedKafka(t).Brokers()[0])
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(link.Close)
			var batches atomic.Int32
			k, pipeline := openPipeline(t, func(cfg *kafka.Config) {
				cfg.Compression = kafka.Zstd
				cfg.Dial = func(ctx context.Context, network, _ string) (net.Conn, error) {
					c, err := new(net.Dialer).DialContext(ctx, network, link.Addr())
					return watchedConn{c, func() {
						if batches.Add(1)%4 == 1 {
							fault(link)
						}
					}}, err
				}
			})
			var want []string
			for n := range 5000 {
				want = append(want, fmt.Sprint(n, "=v"))
				k.check(pipeline.Put(fmt.Sprint(n), "v"))
			}
			_, err = pipeline.Close()
			if hit := link.Counts(); err != nil || pipeline.Stored() != 5000 || hit.Cut+hit.Halved == 0 {
				t.Fatalf("Close = %v, with %d records stored through %+v", err, pipeline.Stored(), hit)
			}
			k.direct().want(log.Position{}, want...)
		})
	}
}

func TestKafkaPipelineBatchBehindAFailure(t *testing.T) {
	t.Parallel()
	filling := strings.Repeat("x", 3000) // two overflow a batch
	shown := "=" + filling[:20]
	finish := func(pipeline *table.Pipeline[string], keys ...string) error {
		for _, key := range keys {
			_ = pipeline.Put(key, filling) // Close gives the same error
		}
		_, err := pipeline.Close()
		return err
	}

	// The broker has no state for the producer yet, and would accept any sequence.
	t.Run("is not stored after a refused first batch", func(t *testing.T) {
		t.Parallel()
		k, pipeline := openPipeline(t, func(*kafka.Config) {})
		k.check(pipeline.Append(log.Record{Key: []byte("a"), Value: []byte(filling), Time: time.Now().Add(48 * time.Hour)}))
		if err := finish(pipeline, "b", "c"); !errors.Is(err, log.ErrRefused) || errors.Is(err, log.ErrUnknownOutcome) || pipeline.Stored() != 0 {
			t.Fatalf("Close = %v, with %d records stored", err, pipeline.Stored())
		}
		k.write("next=1")
		k.want(log.Position{}, "next=1")
	})

	t.Run("is not stored after a batch in doubt", func(t *testing.T) {
		t.Parallel()
		faults := &requestFaults{key: kmsg.Produce}
		k, pipeline := openPipeline(t, func(cfg *kafka.Config) { cfg.Dial, cfg.WriteTimeout = faults.dial, time.Second })
		direct := k.direct()
		direct.write("first=1") // a new broker may take longer than a second over its first producer
		faults.loseResponses.Store(1 << 20)
		if err := finish(pipeline, "a", "b", "c"); !errors.Is(err, log.ErrUnknownOutcome) || pipeline.Stored() != 0 {
			t.Fatalf("Close = %v, with %d records stored", err, pipeline.Stored())
		}
		direct.want(log.Position{}, "first=1", "a"+shown)
	})
}
