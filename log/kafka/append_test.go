package kafka

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/kafka/internal/wire"
)

// scriptedBroker leads one partition, and gives the same answer to every batch.
type scriptedBroker struct {
	refusal  kafkago.Error
	throttle time.Duration
	stopped  <-chan struct{}

	batches atomic.Int32
}

func (b *scriptedBroker) serve(c net.Conn) {
	for {
		var size [4]byte
		if _, err := io.ReadFull(c, size[:]); err != nil {
			return
		}
		request := make([]byte, binary.BigEndian.Uint32(size[:]))
		if _, err := io.ReadFull(c, request); err != nil {
			return
		}
		res := b.answer(kmsg.Key(binary.BigEndian.Uint16(request)))
		res.SetVersion(int16(binary.BigEndian.Uint16(request[2:])))
		body := res.AppendTo(request[4:8]) // after the correlation ID
		_, _ = c.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...))
		if _, ok := res.(*kmsg.ProduceResponse); ok {
			select { // as a broker mutes the connection
			case <-time.After(b.throttle):
			case <-b.stopped:
			}
		}
	}
}

func (b *scriptedBroker) answer(key kmsg.Key) kmsg.Response {
	switch key {
	case kmsg.ApiVersions:
		var res kmsg.ApiVersionsResponse
		for key, versions := range wire.Versions { // the oldest have the simplest header
			res.ApiKeys = append(res.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: int16(key), MaxVersion: versions.Min})
		}
		return &res
	case kmsg.Metadata:
		return &kmsg.MetadataResponse{
			Brokers: []kmsg.MetadataResponseBroker{{Host: "broker", Port: 9092}},
			Topics:  []kmsg.MetadataResponseTopic{{Topic: new("t"), Partitions: []kmsg.MetadataResponseTopicPartition{{}}}},
		}
	case kmsg.ListOffsets:
		return &kmsg.ListOffsetsResponse{Topics: []kmsg.ListOffsetsResponseTopic{{Partitions: []kmsg.ListOffsetsResponseTopicPartition{{}}}}}
	case kmsg.Produce:
		b.batches.Add(1)
		return &kmsg.ProduceResponse{
			ThrottleMillis: int32(b.throttle.Milliseconds()),
			Topics:         []kmsg.ProduceResponseTopic{{Partitions: []kmsg.ProduceResponseTopicPartition{{ErrorCode: int16(b.refusal)}}}},
		}
	default:
		return key.Response()
	}
}

// open returns a log on b, and a function that appends one record to it.
func (b *scriptedBroker) open(t *testing.T) (*Log, func(context.Context) error) {
	t.Helper()
	b.stopped = t.Context().Done()
	l, err := Open(t.Context(), served(b.serve))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(l.release)
	return l, func(ctx context.Context) error {
		_, err := l.Append(ctx, 0, []log.Record{{Key: []byte("k")}}, nil)
		return err
	}
}

func TestWritesWaitOutAQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		broker, start := &scriptedBroker{throttle: time.Minute}, time.Now()
		_, write := broker.open(t)
		if err := write(t.Context()); err != nil || time.Since(start) != 0 {
			t.Errorf("the write that met the quota gave %v after %v", err, time.Since(start))
		}
		brief, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := write(brief); !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, log.ErrUnknownOutcome) {
			t.Errorf("a write that could not wait gave %v", err)
		}
		if err := write(t.Context()); err != nil || time.Since(start) != time.Minute || broker.batches.Load() != 2 {
			t.Errorf("the next gave %v after %v, as batch %d", err, time.Since(start), broker.batches.Load())
		}
	})
}

func TestAWriteQuotaHoldsUpNoOtherCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		l, write := (&scriptedBroker{throttle: time.Minute}).open(t)
		if err := write(t.Context()); err != nil {
			t.Fatal(err)
		}
		if _, err := l.Info(t.Context()); err != nil || time.Since(start) != 0 {
			t.Errorf("Info gave %v after %v", err, time.Since(start))
		}
	})
}

func TestRefusalsOfABatch(t *testing.T) {
	for code, want := range map[kafkago.Error]struct {
		kind error
		says string
	}{
		kafkago.MessageSizeTooLarge:          {log.ErrTooLarge, "max.message.bytes"},
		kafkago.RecordListTooLarge:           {log.ErrTooLarge, "segment.bytes"},
		kafkago.InvalidTimestamp:             {log.ErrRefused, "message.timestamp.after.max.ms"},
		kafkago.InvalidRecord:                {log.ErrRefused, "a key"},
		kafkago.NotEnoughReplicas:            {log.ErrUnavailable, "error 19"},
		kafkago.NotEnoughReplicasAfterAppend: {log.ErrUnknownOutcome, "error 20"},
		kafkago.NotLeaderForPartition:        {log.ErrUnknownOutcome, "error 6"},
		kafkago.RequestTimedOut:              {log.ErrUnknownOutcome, "error 7"},
	} {
		synctest.Test(t, func(t *testing.T) {
			_, write := (&scriptedBroker{refusal: code}).open(t)
			err := write(t.Context())
			if !errors.Is(err, want.kind) || !strings.Contains(err.Error(), want.says) ||
				errors.Is(err, log.ErrUnknownOutcome) != errors.Is(want.kind, log.ErrUnknownOutcome) {
				t.Errorf("got %v, want only %v, with %q", err, want.kind, want.says)
			}
		})
	}
}

func TestEveryErrorCodeThatIsRetriedHasATitle(t *testing.T) {
	for code := int16(-1); code < 200; code++ {
		if err := brokerError(code, nil, "read", "t"); wire.AsTransient(err) != nil && strings.Contains(err.Error(), "unknown to tabled") {
			t.Error(err)
		}
	}
}
