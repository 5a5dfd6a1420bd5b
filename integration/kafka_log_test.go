package integration

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tabled/tabled/integration/internal/broker"
	"github.com/tabled/tabled/internal/testkit/logtest"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/kafka"
)

// kafkaTopic is an open topic under test. Its methods end
// the test on an error, except tryRead.
type kafkaTopic struct {
	*kafka.Log
	t       *testing.T
	cfg     kafka.Config
	cluster *broker.Kafka
}

func newKafkaTopic(t *testing.T, k *broker.Kafka, opts log.CreateOptions) *kafkaTopic {
	t.Helper()
	return (&kafkaTopic{t: t, cfg: createHeldTopic(t, k, opts), cluster: k}).reopen(func(*kafka.Config) {})
}

// reopen returns another client of the topic.
func (k *kafkaTopic) reopen(change func(*kafka.Config)) *kafkaTopic {
	k.t.Helper()
	other := *k
	change(&other.cfg)
	var err error
	other.Log, err = kafka.Open(k.t.Context(), other.cfg)
	k.check(err)
	k.t.Cleanup(func() { _ = other.Close() })
	return &other
}

func (k *kafkaTopic) check(err error) {
	k.t.Helper()
	if err != nil {
		k.t.Fatal(err)
	}
}

func (k *kafkaTopic) franz(opts ...kgo.Opt) *kgo.Client {
	k.t.Helper()
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(k.cfg.Brokers...), kgo.DefaultProduceTopic(k.cfg.Topic))...)
	k.check(err)
	k.t.Cleanup(client.Close)
	return client
}

// kafkaRecords reads "key=value", or a bare key for a tombstone.
func kafkaRecords(texts ...string) []log.Record {
	var records []log.Record
	for _, text := range texts {
		key, value, _ := bytes.Cut([]byte(text), []byte("="))
		records = append(records, log.Record{Key: key, Value: value})
	}
	return records
}

func (k *kafkaTopic) write(texts ...string) {
	k.t.Helper()
	_, err := k.Append(k.t.Context(), 0, kafkaRecords(texts...), nil)
	k.check(err)
}

func (k *kafkaTopic) compact() {
	k.t.Helper()
	k.check(runKafkaCleaner(k.t.Context(), k.cluster, k.Log))
}

// tryRead reads partition 0 up to its present end, without filler. It calls
// pause, unless nil, after each batch.
func (k *kafkaTopic) tryRead(ctx context.Context, from log.Position, pause func()) (texts []string, at log.Position, err error) {
	end, err := k.End(ctx)
	if err != nil {
		return nil, from, err
	}
	at = log.Start(end.LogID())
	errEnough := errors.New("enough")
	err = k.Read(ctx, from, []int{0}, func(b *log.Batch) error {
		for _, r := range b.Records {
			switch {
			case bytes.HasPrefix(r.Key, []byte(logtest.FillerPrefix)):
			case r.Value == nil:
				texts = append(texts, string(r.Key))
			default:
				texts = append(texts, fmt.Sprintf("%s=%.20s", r.Key, r.Value))
			}
		}
		if at = at.With(0, b.Next, b.Checkpoint); b.Exact && b.Next.Compare(end.Offset(0)) >= 0 {
			return errEnough
		}
		if pause != nil {
			pause()
		}
		return nil
	})
	if errors.Is(err, errEnough) {
		err = nil
	}
	return texts, at, err
}

func (k *kafkaTopic) want(from log.Position, want ...string) log.Position {
	k.t.Helper()
	ctx, cancel := context.WithTimeout(k.t.Context(), time.Minute)
	defer cancel()
	got, at, err := k.tryRead(ctx, from, nil)
	if err != nil || !slices.Equal(got, want) {
		k.t.Fatalf("read %q and %v, want %q", got, err, want)
	}
	return at
}

func (k *kafkaTopic) wantStale(from log.Position, reason string) {
	k.t.Helper()
	got, _, err := k.tryRead(k.t.Context(), from, nil)
	if !errors.Is(err, log.ErrStale) || !strings.Contains(err.Error(), reason) || len(got) > 0 {
		k.t.Fatalf("read %q and %v, want only ErrStale about %q", got, err, reason)
	}
}

// purge compacts until the topic holds no more than want.
func (k *kafkaTopic) purge(want ...string) {
	k.t.Helper()
	for range 20 {
		k.compact()
		if got, _, err := k.tryRead(k.t.Context(), log.Position{}, nil); err == nil && slices.Equal(got, want) {
			return
		}
	}
	k.want(log.Position{}, want...)
}

func TestKafkaLogConformance(t *testing.T) {
	t.Parallel()
	logtest.Run(t, kafkaHarness(sharedKafka(t)))
}

func TestKafkaLogAdmin(t *testing.T) {
	t.Parallel()
	cluster, ctx := sharedKafka(t), t.Context()
	cfg := kafka.Config{Brokers: cluster.Brokers(), Topic: topicName(t), Timeout: time.Minute}
	if _, err := kafka.Open(ctx, cfg); !errors.Is(err, log.ErrNotFound) || !strings.Contains(err.Error(), "create") {
		t.Errorf("Open of a missing topic = %v", err)
	}
	// Had Open made the topic, this would fail.
	if err := kafka.Create(ctx, cfg, log.CreateOptions{}); err != nil {
		t.Fatal(err)
	}
	if err := kafka.Create(ctx, cfg, log.CreateOptions{}); !errors.Is(err, log.ErrExists) {
		t.Errorf("a second Create = %v", err)
	}
	if names, err := kafka.Topics(ctx, cfg); err != nil || !slices.Contains(names, cfg.Topic) || slices.Contains(names, "__transaction_state") {
		t.Errorf("Topics = %q, %v", names, err)
	}

	k := (&kafkaTopic{t: t, cfg: cfg, cluster: cluster}).reopen(func(*kafka.Config) {})
	// A segment rolls by its records' times, so the minute need not be waited for.
	for i, when := range []time.Duration{-5 * time.Minute, -5 * time.Minute, 0} {
		records := kafkaRecords([]string{"a=1", "a=2", "b=1"}[i])
		records[0].Time = time.Now().Add(when)
		_, err := k.Append(ctx, 0, records, nil)
		k.check(err)
	}
	eventually(t, "Create's own settings get the topic compacted", func() bool {
		got, _, err := k.tryRead(ctx, log.Position{}, nil)
		return err == nil && slices.Equal(got, []string{"a=2", "b=1"})
	})

	k.check(alterKafkaTopic(ctx, cluster, cfg.Topic, map[string]string{"cleanup.policy": "delete", "max.message.bytes": "1000"}))
	eventually(t, "the broker refuses what the cached limit allows", func() bool {
		_, err := k.Append(ctx, 0, kafkaRecords("a="+strings.Repeat("x", 2000)), nil)
		return errors.Is(err, log.ErrTooLarge) && strings.Contains(err.Error(), "max.message.bytes")
	})
	k.write("a=3")
	info, err := k.Info(ctx)
	if err != nil || len(info.Warnings) != 2 || info.Warnings[0].Code != log.WarnNotCompacted || info.Warnings[1].Code != log.WarnKeysExpire {
		t.Errorf("Info = %+v, %v", info, err)
	}

	_, err = kadm.NewClient(k.franz()).CreatePartitions(ctx, 1, cfg.Topic)
	k.check(err)
	eventually(t, "a new partition takes writes", func() bool {
		_, err := k.Append(ctx, 1, kafkaRecords("c=1"), nil)
		return err == nil
	})
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	// Pulsar alone takes a minute to drop the connection of a process that is paused.
	for deadline := time.Now().Add(3 * time.Minute); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("not so after three minutes: %s", what)
		}
	}
}

func TestKafkaLogCompression(t *testing.T) {
	t.Parallel()
	k := newKafkaTopic(t, sharedKafka(t), log.CreateOptions{})
	info, err := k.Info(t.Context())
	k.check(err)
	var want []string
	for _, codec := range []kafka.Compression{kafka.Gzip, kafka.Snappy, kafka.LZ4, kafka.Zstd} {
		writer := k.reopen(func(cfg *kafka.Config) { cfg.Compression = codec })
		// The largest value that is allowed, and one that compression enlarges.
		noise := log.Record{Key: []byte(logtest.FillerPrefix)}
		noise.Value = make([]byte, info.MaxBatchBytes-info.Size(noise))
		_, _ = rand.Read(noise.Value)
		_, err := writer.Append(t.Context(), 0, []log.Record{noise}, nil)
		k.check(err)
		want = append(want, string(codec)+"=1")
		writer.write(string(codec) + "=1")
	}
	k.want(log.Position{}, want...)
}

func TestKafkaLogBatchFitsASegment(t *testing.T) {
	t.Parallel()
	k := kafkaTopicWith(t, sharedKafka(t), log.CreateOptions{}, map[string]string{"max.message.bytes": "4000000", "segment.bytes": "1048576"})
	info, err := k.Info(t.Context())
	k.check(err)
	largest := "k=" + strings.Repeat("x", info.MaxBatchBytes-info.Size(log.Record{Key: []byte("k")}))
	k.write(largest)
	if _, err := k.Append(t.Context(), 0, kafkaRecords(largest+"x"), nil); !errors.Is(err, log.ErrTooLarge) || !strings.Contains(err.Error(), "segment.bytes") {
		t.Errorf("Append of one byte more = %v", err)
	}
}

// A batch past the fetch limits comes only to the first partition of a request.
func TestKafkaLogLargeBatchesAndAStalledPartition(t *testing.T) {
	t.Parallel()
	const partitions, each = 4, 3
	cluster := sharedKafka(t)
	cfg := kafka.Config{Brokers: cluster.Brokers(), Topic: topicName(t), Timeout: time.Minute, TopicSettings: map[string]string{"max.message.bytes": "12000000"}}
	k := &kafkaTopic{t: t, cfg: cfg, cluster: cluster}
	k.check(kafka.Create(t.Context(), cfg, log.CreateOptions{Partitions: partitions}))
	k = k.reopen(func(*kafka.Config) {})
	for p, size := range [partitions]int{1 << 20, 3 << 20, 9 << 20, 10} {
		for i := range each {
			_, err := k.Append(t.Context(), p, []log.Record{{Key: []byte{byte(i)}, Value: make([]byte, size)}}, nil)
			k.check(err)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var got atomic.Int32
	others := make(chan struct{})
	err := k.Read(ctx, log.Position{}, nil, func(b *log.Batch) error {
		if b.Partition == 0 {
			select {
			case <-others:
			case <-ctx.Done():
			}
		}
		if len(b.Records) > 0 {
			switch got.Add(1) {
			case (partitions - 1) * each:
				close(others)
			case partitions * each:
				cancel()
			}
		}
		return nil
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("Read = %v after %d records", err, got.Load())
	}
}

func TestKafkaLogTransactions(t *testing.T) {
	t.Parallel()
	k, ctx := newKafkaTopic(t, sharedKafka(t), log.CreateOptions{}), t.Context()
	client := k.franz(kgo.TransactionalID(k.cfg.Topic))
	begin := func(key, value string) {
		k.check(client.BeginTransaction())
		k.check(client.ProduceSync(ctx, kgo.KeyStringRecord(key, value)).FirstErr())
	}
	end := func(outcome kgo.TransactionEndTry, next int64) {
		k.check(client.EndTransaction(ctx, outcome))
		eventually(t, "the marker is written", func() bool {
			end, err := k.End(ctx)
			return err == nil && end.Offset(0) == log.OffsetAt(next)
		})
	}

	// The marker is no record, and the reader gets past it.
	begin("k", "1")
	end(kgo.TryCommit, 2)
	at := k.want(log.Position{}, "k=1")

	// An aborted batch is hidden.
	begin("k", "2")
	end(kgo.TryAbort, 4)
	at = k.want(at)

	// The end lies past the open transaction, and is not reached.
	begin("open", "1")
	k.write("later=1")
	brief, cancel := context.WithTimeout(ctx, 700*time.Millisecond)
	defer cancel()
	if got, _, err := k.tryRead(brief, at, nil); !errors.Is(err, context.DeadlineExceeded) || len(got) > 0 {
		t.Fatalf("behind an open transaction, read %q and %v", got, err)
	}
	end(kgo.TryCommit, 7)
	k.want(at, "open=1", "later=1")

	k.want(log.Position{}, "k=1", "open=1", "later=1")
	k.compact()
	k.want(log.Position{}, "k=1", "open=1", "later=1")
}

func TestKafkaLogRecreatedTopic(t *testing.T) {
	t.Parallel()
	k, ctx := newKafkaTopic(t, sharedKafka(t), log.CreateOptions{}), t.Context()
	k.write("a=1", "b=1", "c=1")
	at := k.want(log.Position{}, "a=1", "b=1", "c=1")
	tailing, outcome := make(chan struct{}), make(chan error, 1)
	started := sync.OnceFunc(func() { close(tailing) })
	go func() {
		defer started()
		outcome <- k.Read(ctx, at, nil, func(b *log.Batch) error {
			// The broker may still take x after the controller has deleted the topic.
			if started(); slices.ContainsFunc(b.Records, func(r log.Record) bool { return string(r.Key) != "x" }) {
				return errors.New("the old read got the new topic's records")
			}
			return nil
		})
	}()
	<-tailing

	_, err := kadm.NewClient(k.franz()).DeleteTopic(ctx, k.cfg.Topic)
	k.check(err)
	eventually(t, "a write finds the topic missing", func() bool {
		_, err := k.Append(ctx, 0, kafkaRecords("x=1"), nil)
		return errors.Is(err, log.ErrNotFound)
	})
	k.check(kafka.Create(ctx, k.cfg, log.CreateOptions{}))
	k.wantStale(at, "made again")
	fresh := strings.Fields("0=1 1=1 2=1 3=1 4=1 5=1 6=1 7=1 8=1 9=1")
	k.write(fresh...)
	k.wantStale(at, "made again")
	k.wantStale(log.Position{}.With(0, at.Offset(0), at.Checkpoint(0)), "not from this topic")
	k.want(log.Position{}, fresh...)
	if err := <-outcome; !errors.Is(err, log.ErrStale) {
		t.Errorf("the read in progress = %v, want ErrStale", err)
	}
}

func TestKafkaLogDeletedRecords(t *testing.T) {
	t.Parallel()
	k := newKafkaTopic(t, sharedKafka(t), log.CreateOptions{})
	k.write("a=1")
	at := k.want(log.Position{}, "a=1")
	k.write("a")
	k.write("b=1")
	k.deleteRecords(2)
	k.wantStale(at, "starts at 2")
	k.want(log.Position{}, "b=1")
}

func TestKafkaLogPurgedTombstone(t *testing.T) {
	t.Parallel()
	opts := log.CreateOptions{TombstoneRetention: time.Millisecond}
	// More than a fetch each, so that a paused reader cannot have them all.
	bulk := func(k *kafkaTopic) (texts []string) {
		for i := range 8 {
			text := fmt.Sprintf("bulk%d=%s", i, strings.Repeat("x", 1_000_000))
			k.write(text)
			texts = append(texts, text[:len("bulk0=")+20])
		}
		return texts
	}

	t.Run("restart", func(t *testing.T) {
		t.Parallel()
		k := newKafkaTopic(t, sharedKafka(t), opts)
		k.write("a=1", "b=1")
		at := k.want(log.Position{}, "a=1", "b=1")
		k.write("c=1")
		time.Sleep(10 * time.Millisecond)
		at = k.want(at, "c=1") // long expired, but nothing is missing
		k.write("b")
		k.purge("a=1", "c=1")
		k.wantStale(at, "delete.retention.ms")
	})

	t.Run("paused first read", func(t *testing.T) {
		t.Parallel()
		k := newKafkaTopic(t, sharedKafka(t), opts)
		k.write("b=1")
		rest := bulk(k)
		k.write("b")
		got, _, err := k.tryRead(t.Context(), log.Position{}, sync.OnceFunc(func() { k.purge(rest...) }))
		if !errors.Is(err, log.ErrStale) {
			t.Errorf("read %q and %v, want ErrStale", got, err)
		}
	})

	t.Run("slow first read of a cleaned topic", func(t *testing.T) {
		t.Parallel()
		k := newKafkaTopic(t, sharedKafka(t), opts)
		k.write("a=1", "b=1")
		want := slices.Concat([]string{"a=1"}, bulk(k), []string{"c=1"})
		k.write("b")
		k.write("c=1")
		k.purge(want...)
		got, _, err := k.tryRead(t.Context(), log.Position{}, func() { time.Sleep(5 * time.Millisecond) })
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("read %q and %v, want %q", got, err, want)
		}
	})
}

// requestFaults breaks one kind of request on the connections that it dials.
type requestFaults struct {
	key           kmsg.Key
	beforeNext    atomic.Pointer[func()] // runs once, on the sender's goroutine
	loseResponses atomic.Int32           // how many more
	holdNext      atomic.Bool
	hangUp        bool        // on a held request, instead of staying silent
	held          chan func() // sends the held request, and waits for its answer
}

func (f *requestFaults) dial(ctx context.Context, network, address string) (net.Conn, error) {
	c, err := new(net.Dialer).DialContext(ctx, network, address)
	return &faultyConn{Conn: c, faults: f}, err
}

type faultyConn struct {
	net.Conn
	faults *requestFaults
}

func (c *faultyConn) Write(data []byte) (int, error) {
	if key, missing := requestIn(data); key != c.faults.key || missing > 0 {
		return c.Conn.Write(data)
	}
	if before := c.faults.beforeNext.Swap(nil); before != nil {
		(*before)()
	}
	deliver := func(c net.Conn, data []byte) {
		_, _ = c.Write(data)
		_, _ = c.Read(make([]byte, 1))
		_ = c.Close()
	}
	switch {
	case c.faults.holdNext.Swap(false):
		address, request := c.RemoteAddr().String(), slices.Clone(data)
		c.faults.held <- func() {
			if late, err := net.Dial("tcp", address); err == nil {
				deliver(late, request)
			}
		}
		if c.faults.hangUp {
			_ = c.Close()
		}
	case c.faults.loseResponses.Add(-1) >= 0:
		deliver(c.Conn, data)
	default:
		return c.Conn.Write(data)
	}
	return len(data), nil
}

func TestKafkaLogRetriesNeitherDoubleNorReorder(t *testing.T) {
	t.Parallel()
	faults := &requestFaults{key: kmsg.Produce, held: make(chan func(), 1)}
	k := newKafkaTopic(t, sharedKafka(t), log.CreateOptions{}).reopen(func(cfg *kafka.Config) { cfg.Dial = faults.dial })
	for i, value := range []string{"k=1", "k=2"} {
		faults.loseResponses.Store(2)
		id, err := k.Append(t.Context(), 0, kafkaRecords(value), nil)
		if err != nil || id.Offset != log.OffsetAt(int64(i)) || faults.loseResponses.Load() != -1 {
			t.Fatalf("with two responses lost, Append = %v, %v", id, err)
		}
	}

	// A write is given up in flight, and reaches the broker after the next one.
	ctx, cancel := context.WithCancel(t.Context())
	late := make(chan func(), 1)
	go func() { late <- <-faults.held; cancel() }()
	faults.holdNext.Store(true)
	if _, err := k.Append(ctx, 0, kafkaRecords("k=late"), nil); !errors.Is(err, log.ErrUnknownOutcome) {
		t.Fatalf("Append cancelled in flight = %v", err)
	}
	k.write("k=3")
	(<-late)()
	at := k.want(log.Position{}, "k=1", "k=2", "k=3")

	// A write is stored and never answered. The next must not pass for its repeat.
	hasty := k.reopen(func(cfg *kafka.Config) { cfg.WriteTimeout = time.Second })
	hasty.write("k=4")
	faults.loseResponses.Store(1 << 20)
	if _, err := hasty.Append(t.Context(), 0, kafkaRecords("k=5"), nil); !errors.Is(err, log.ErrUnknownOutcome) {
		t.Fatalf("Append without any answer = %v", err)
	}
	faults.loseResponses.Store(0)
	hasty.write("k=6")
	k.want(at, "k=4", "k=5", "k=6")
}

func TestKafkaLogLeaderChanges(t *testing.T) {
	t.Parallel()
	const partitions = 3
	cluster := newKafkaCluster(t)
	k := newKafkaTopic(t, cluster.Kafka, log.CreateOptions{Partitions: partitions}).reopen(func(cfg *kafka.Config) {
		cfg.Timeout, cfg.WriteTimeout = time.Minute, time.Minute
	})
	ctx, cancel := context.WithCancel(t.Context())
	var readers, writers sync.WaitGroup
	defer readers.Wait()
	defer writers.Wait()
	defer cancel()

	// Each partition counts from 0, so a record's key is also its offset.
	var written, read [partitions]atomic.Int64
	var stop atomic.Bool
	for p := range partitions {
		writers.Go(func() {
			for n := int64(0); !stop.Load(); n++ {
				id, err := k.Append(ctx, p, kafkaRecords(fmt.Sprint(n, "=v")), nil)
				if err != nil || id.Offset != log.OffsetAt(n) {
					t.Errorf("write %d of partition %d = %v, %v", n, p, id, err)
					return
				}
				written[p].Add(1)
				time.Sleep(5 * time.Millisecond)
			}
		})
	}
	readers.Go(func() {
		err := k.Read(ctx, log.Position{}, nil, func(b *log.Batch) error {
			for _, r := range b.Records {
				if want := strconv.FormatInt(read[b.Partition].Add(1)-1, 10); string(r.Key) != want {
					return fmt.Errorf("got key %s, want %s", r.Key, want)
				}
			}
			return nil
		})
		if !errors.Is(err, context.Canceled) {
			t.Errorf("Read = %v", err)
		}
	})
	progress := func(when string, more int64) {
		for p := range partitions {
			target := written[p].Load() + more
			eventually(t, "reads and writes go on "+when, func() bool { return read[p].Load() >= target || t.Failed() })
		}
	}

	progress("at first", 20)

	cluster.deposeLeader(t, k.cfg.Topic, cluster.awaitInSync(t, k.cfg.Topic)[0])
	progress("after an election", 50)

	cluster.KillNode(int(cluster.awaitInSync(t, k.cfg.Topic)[0].Leader))
	progress("after a kill", 20)

	stop.Store(true)
	writers.Wait()
	progress("to the end", 0)
	end, err := k.End(ctx)
	k.check(err)
	for p := range partitions {
		if n := written[p].Load(); end.Offset(p) != log.OffsetAt(n) || read[p].Load() != n {
			t.Errorf("partition %d: wrote %d, read %d, and it ends at %v", p, n, read[p].Load(), end.Offset(p))
		}
	}
	cancel()
	readers.Wait()

	// With the cluster gone, nothing is sent, so no outcome is in doubt.
	brief := k.reopen(func(cfg *kafka.Config) { cfg.Timeout, cfg.Lazy = time.Second, true })
	eventually(t, "a client with a short timeout has written", func() bool {
		_, err := brief.Append(t.Context(), 0, kafkaRecords("k=v"), nil)
		return err == nil
	})
	cluster.Stop()
	if err := brief.Read(t.Context(), end, nil, func(*log.Batch) error { return nil }); !errors.Is(err, log.ErrUnavailable) {
		t.Errorf("Read without brokers = %v", err)
	}
	if _, err := brief.Append(t.Context(), 0, kafkaRecords("k=v"), nil); !errors.Is(err, log.ErrUnavailable) || errors.Is(err, log.ErrUnknownOutcome) {
		t.Errorf("Append without brokers = %v", err)
	}
}
