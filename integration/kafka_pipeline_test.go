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

// headStarts watches for produce requests that are sent but for their last byte.
// It holds back the answer to the first batch until the second is that far.
type headStarts struct {
	dial  func(ctx context.Context, network, address string) (net.Conn, error)
	after func(n int32) // runs on the sender's goroutine, from 1

	count atomic.Int32
	first context.Context // ends at the first, or after a minute
	seen  context.CancelFunc
}

type watchedConn struct {
	net.Conn
	starts   *headStarts
	produced atomic.Bool
}

func (c *watchedConn) Write(data []byte) (int, error) {
	n, err := c.Conn.Write(data)
	if key, missing := requestIn(data); key == kmsg.Produce {
		c.produced.Store(true)
		if h := c.starts; missing == 1 {
			count := h.count.Add(1)
			if h.seen(); h.after != nil {
				h.after(count)
			}
		}
	}
	return n, err
}

func (c *watchedConn) Read(data []byte) (int, error) {
	if c.produced.Load() {
		<-c.starts.first.Done()
	}
	return c.Conn.Read(data)
}

// open returns a new topic whose batches take 4,000 bytes, and a pipeline to it.
func (h *headStarts) open(t *testing.T, change func(*kafka.Config)) (*kafkaTopic, *table.Pipeline[string]) {
	t.Helper()
	cluster := sharedKafka(t)
	cfg := kafka.Config{Brokers: cluster.Brokers(), Topic: topicName(t), Timeout: time.Minute, TopicSettings: map[string]string{
		"max.message.bytes": "4000", "message.timestamp.after.max.ms": "3600000", "segment.ms": "",
	}}
	k := &kafkaTopic{t: t, cfg: cfg, cluster: cluster}
	k.check(kafka.Create(t.Context(), cfg, log.CreateOptions{}))
	if h.dial == nil {
		h.dial = new(net.Dialer).DialContext
	}
	h.first, h.seen = context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(func() {
		if h.count.Load() == 0 {
			t.Error("no batch was sent ahead")
		}
	})
	k = k.reopen(func(cfg *kafka.Config) {
		change(cfg)
		cfg.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			c, err := h.dial(ctx, network, address)
			return &watchedConn{Conn: c, starts: h}, err
		}
	})
	return k, table.NewWriter(k.Log, table.String(), table.WriterOptions{}).Pipeline(t.Context())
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
			starts := &headStarts{
				dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
					return new(net.Dialer).DialContext(ctx, network, link.Addr())
				},
				after: func(n int32) {
					if n%4 == 1 {
						fault(link)
					}
				},
			}
			k, pipeline := starts.open(t, func(cfg *kafka.Config) { cfg.Compression = kafka.Zstd })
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

func TestKafkaPipelineBatchThatIsSentAhead(t *testing.T) {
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
		k, pipeline := new(headStarts).open(t, func(*kafka.Config) {})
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
		k, pipeline := (&headStarts{dial: faults.dial}).open(t, func(cfg *kafka.Config) { cfg.WriteTimeout = time.Second })
		direct := k.direct()
		direct.write("first=1") // a new broker may take longer than a second over its first producer
		faults.loseResponses.Store(1 << 20)
		if err := finish(pipeline, "a", "b", "c"); !errors.Is(err, log.ErrUnknownOutcome) || pipeline.Stored() != 0 {
			t.Fatalf("Close = %v, with %d records stored", err, pipeline.Stored())
		}
		direct.want(log.Position{}, "first=1", "a"+shown)
	})

	// Under the sequence that it was sent with, it would pass for the other's repeat.
	t.Run("is sent anew if another write takes its place", func(t *testing.T) {
		t.Parallel()
		starts := new(headStarts)
		k, pipeline := starts.open(t, func(*kafka.Config) {})
		var other error
		starts.after = func(n int32) {
			if n == 1 {
				_, other = k.Append(t.Context(), 0, kafkaRecords("other=1"), nil)
			}
		}
		k.check(finish(pipeline, "a", "b", "c"))
		k.check(other)
		k.want(log.Position{}, "a"+shown, "other=1", "b"+shown, "c"+shown)
	})
}
