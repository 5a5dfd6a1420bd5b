package integration

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tabled/tabled/integration/internal/broker"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/kafka"
	"github.com/tabled/tabled/log/pulsar"
)

// meter counts open connections, and the bytes that are read from each address.
type meter struct {
	open atomic.Int64
	read sync.Map // of *atomic.Int64
}

func (m *meter) bytesFrom(address string) *atomic.Int64 {
	n, _ := m.read.LoadOrStore(address, new(atomic.Int64))
	return n.(*atomic.Int64)
}

func (m *meter) dial(ctx context.Context, network, address string) (net.Conn, error) {
	c, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	m.open.Add(1)
	return meteredConn{c, m.bytesFrom(address), sync.OnceFunc(func() { m.open.Add(-1) })}, nil
}

type meteredConn struct {
	net.Conn
	read   *atomic.Int64
	closed func()
}

func (c meteredConn) Read(data []byte) (int, error) {
	n, err := c.Conn.Read(data)
	c.read.Add(int64(n))
	return n, err
}

func (c meteredConn) Close() error { c.closed(); return c.Conn.Close() }

// countingRead is a read of partition 0, whose keys must count from 0.
type countingRead struct {
	records atomic.Int64
	asOf    atomic.Pointer[time.Time]
	err     atomic.Pointer[error]
}

// startCountingRead calls each, unless nil, before it counts a batch.
func startCountingRead(t *testing.T, lg log.Log, each func(*log.Batch)) *countingRead {
	t.Helper()
	r := new(countingRead)
	r.asOf.Store(new(time.Time))
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		r.err.Store(new(lg.Read(t.Context(), log.Position{}, []int{0}, func(b *log.Batch) error {
			if each != nil {
				each(b)
			}
			for _, record := range b.Records {
				if want := fmt.Sprint(r.records.Add(1) - 1); string(record.Key) != want {
					return fmt.Errorf("got key %s, want %s", record.Key, want)
				}
			}
			if !b.AsOf.IsZero() {
				r.asOf.Store(new(b.AsOf))
			}
			return nil
		})))
	})
	return r
}

// await returns when the read is fresh, with so many records.
func (r *countingRead) await(t *testing.T, records int64) {
	t.Helper()
	r.awaitSince(t, time.Now(), records)
}

func (r *countingRead) awaitSince(t *testing.T, since time.Time, records int64) {
	t.Helper()
	eventually(t, "the read is fresh", func() bool { return r.err.Load() != nil || r.asOf.Load().After(since) })
	if err := r.err.Load(); err != nil {
		t.Fatalf("Read = %v", *err)
	} else if got := r.records.Load(); got != records {
		t.Fatalf("a fresh read has %d records, want %d", got, records)
	}
}

func (r *countingRead) awaitEnd(t *testing.T, want error) {
	t.Helper()
	eventually(t, "the read has ended", func() bool { return r.err.Load() != nil })
	if err := *r.err.Load(); !errors.Is(err, want) {
		t.Errorf("Read = %v, want %v", err, want)
	}
}

func appendNumber(t *testing.T, lg log.Log, n int, value string) {
	t.Helper()
	_, err := lg.Append(t.Context(), 0, kafkaRecords(fmt.Sprint(n, "=", value)), nil)
	scenarioStep(t, err)
}

// testSharedClient takes empty logs of one client, and leaves each with a read of three
// records, but for the first, which it closes. idle is called while all reads are.
func testSharedClient(t *testing.T, logs []log.Log, idle func()) (reads []*countingRead) {
	blocked, release := context.WithCancel(t.Context())
	defer release()
	for i, lg := range logs {
		reads = append(reads, startCountingRead(t, lg, func(b *log.Batch) {
			if i == 0 && len(b.Records) > 0 {
				<-blocked.Done()
			}
		}))
	}
	awaitAll := func(reads []*countingRead, records int64) {
		t.Helper()
		since := time.Now()
		for _, r := range reads {
			r.awaitSince(t, since, records)
		}
	}
	awaitAll(reads, 0)
	idle()
	awaitAll(reads, 0)

	for n := range 3 {
		for _, lg := range logs {
			appendNumber(t, lg, n, "v")
		}
	}
	awaitAll(reads[1:], 3)
	release()
	reads[0].await(t, 3)

	scenarioStep(t, logs[0].Close())
	reads[0].awaitEnd(t, log.ErrClosed)
	awaitAll(reads[1:], 3)
	return reads
}

func TestKafkaLogsShareAClient(t *testing.T) {
	t.Parallel()
	k, connections := sharedKafka(t), new(meter)
	client, err := kafka.NewClient(kafka.Config{Brokers: k.Brokers(), Timeout: 20 * time.Second, Dial: connections.dial})
	scenarioStep(t, err)
	defer client.Close()
	var logs []log.Log
	for range 12 {
		cfg := kafka.Config{Client: client, Topic: topicName(t)}
		scenarioStep(t, kafka.Create(t.Context(), cfg, log.CreateOptions{}))
		lg, err := kafka.Open(t.Context(), cfg)
		scenarioStep(t, err)
		logs = append(logs, lg)
	}
	twin := startCountingRead(t, logs[1], nil)
	doomed := newKafkaTopic(t, k, log.CreateOptions{})
	admin := kadm.NewClient(doomed.franz())
	doomedRead := startCountingRead(t, doomed.reopen(func(cfg *kafka.Config) { *cfg = kafka.Config{Client: client, Topic: cfg.Topic} }), nil)

	reads := testSharedClient(t, logs, func() {
		eventually(t, "14 idle reads take 3 connections", func() bool { return connections.open.Load() <= 3 })
		_, err := admin.DeleteTopic(t.Context(), doomed.cfg.Topic)
		scenarioStep(t, err)
		doomedRead.awaitEnd(t, log.ErrStale)
	})
	twin.await(t, 3)
	scenarioStep(t, client.Close())
	for _, r := range reads {
		r.awaitEnd(t, log.ErrClosed)
	}
	if open := connections.open.Load(); open != 0 {
		t.Errorf("%d connections are open after Close", open)
	}
}

func TestPulsarLogsShareAClient(t *testing.T) {
	t.Parallel()
	p := sharedPulsar(t)
	client, err := pulsar.NewClient(harnessConfig(p, ""))
	scenarioStep(t, err)
	defer client.Close()
	var logs []log.Log
	for range 3 {
		cfg := pulsar.Config{Client: client, Topic: topicName(t)}
		scenarioStep(t, pulsar.Create(t.Context(), cfg, log.CreateOptions{}))
		logs = append(logs, openUntilCleanup(t, cfg))
	}
	readersOf := func(lg log.Log, addresses map[string]int) {
		body, err := p.Admin(t.Context(), http.MethodGet, broker.PulsarTopicPath(scenarioInfo(t, lg).Name)+"-partition-0/stats", nil)
		scenarioStep(t, err)
		var stats struct {
			Subscriptions map[string]struct{ Consumers []struct{ Address string } }
		}
		scenarioStep(t, json.Unmarshal(body, &stats))
		for _, s := range stats.Subscriptions {
			for _, c := range s.Consumers {
				addresses[c.Address]++
			}
		}
	}
	first := scenarioInfo(t, logs[0]).Name
	reads := testSharedClient(t, logs, func() {
		addresses := map[string]int{}
		for _, lg := range logs {
			readersOf(lg, addresses)
		}
		if len(addresses) != 1 {
			t.Errorf("the broker sees readers at %v, want one connection", addresses)
		}
	})
	reopened := openUntilCleanup(t, pulsar.Config{Client: client, Topic: first})
	eventually(t, "the closed log has left no reader", func() bool {
		left := map[string]int{}
		readersOf(reopened, left)
		return len(left) == 0
	})
	scenarioStep(t, client.Close())
	for _, r := range reads {
		r.awaitEnd(t, log.ErrClosed)
	}
}

func TestKafkaReadsFromItsRack(t *testing.T) {
	t.Parallel()
	cluster, traffic := newKafkaCluster(t), new(meter)
	writer := newKafkaTopic(t, cluster.Kafka, log.CreateOptions{})
	leader := cluster.awaitInSync(t, writer.cfg.Topic)[0].Leader
	follower := nodeAfter(leader, 1)
	reader := writer.reopen(func(cfg *kafka.Config) { cfg.Rack, cfg.Dial = fmt.Sprint("rack-", follower), traffic.dial })

	// A follower learns the high watermark late, and AsOf must not take its word.
	const writes, size = 8, 100 << 10
	var acknowledged [writes]atomic.Pointer[time.Time]
	read := startCountingRead(t, reader, func(b *log.Batch) {
		if next := b.Next.Int64(); next < writes {
			if at := acknowledged[next].Load(); at != nil && at.Before(b.AsOf) {
				t.Errorf("a batch as of %v lacks record %d, acknowledged at %v", b.AsOf, next, *at)
			}
		}
	})
	for n := range writes {
		appendNumber(t, writer, n, strings.Repeat("x", size))
		acknowledged[n].Store(new(time.Now()))
		time.Sleep(300 * time.Millisecond)
	}
	read.await(t, writes)
	near, far := traffic.bytesFrom(cluster.Brokers()[follower-1]).Load(), traffic.bytesFrom(cluster.Brokers()[leader-1]).Load()
	if near < writes*size || far > size {
		t.Errorf("read %d bytes from the rack and %d from the leader, want all records from the rack", near, far)
	}

	cluster.KillNode(int(follower))
	appendNumber(t, writer, writes, "v")
	read.await(t, writes+1)
}
