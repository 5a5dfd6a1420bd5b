package integration

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tabled/tabled/integration/internal/broker"
	"github.com/tabled/tabled/internal/testkit/logtest"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/kafka"
)

// kafkaHarness makes topics that the real cleaner leaves alone until Compact.
// Compact works on any compacted topic of the cluster, and writes one filler
// key in each partition.
func kafkaHarness(k *broker.Kafka) logtest.Harness {
	return logtest.Harness{
		NoKeyless: true,
		Create: func(t *testing.T, opts log.CreateOptions) func() log.Log {
			t.Helper()
			cfg := createHeldTopic(t, k, opts)
			cfg.Transactions = true
			return func() log.Log {
				lg, err := kafka.Open(t.Context(), cfg)
				if err != nil {
					t.Fatal(err)
				}
				return lg
			}
		},
		Compact: func(t *testing.T, lg log.Log) {
			t.Helper()
			if err := runKafkaCleaner(t.Context(), k, lg); err != nil {
				t.Fatalf("compact: %v", err)
			}
		},
	}
}

// createHeldTopic makes a topic of short segments that is never dirty enough to clean.
func createHeldTopic(t *testing.T, k *broker.Kafka, opts log.CreateOptions) kafka.Config {
	t.Helper()
	cfg := kafka.Config{
		Brokers:       k.Brokers(),
		Topic:         topicName(t),
		Timeout:       20 * time.Second, // the machine may be busy
		TopicSettings: map[string]string{"segment.ms": "50", "min.cleanable.dirty.ratio": "1", "max.compaction.lag.ms": ""},
	}
	if err := kafka.Create(t.Context(), cfg, opts); err != nil {
		t.Fatal(err)
	}
	return cfg
}

func alterKafkaTopic(ctx context.Context, k *broker.Kafka, topic string, settings map[string]string) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(k.Brokers()...))
	if err != nil {
		return err
	}
	defer client.Close()
	var changes []kadm.AlterConfig
	for name, value := range settings {
		changes = append(changes, kadm.AlterConfig{Name: name, Value: &value})
	}
	responses, err := kadm.NewClient(client).AlterTopicConfigs(ctx, changes, topic)
	for _, response := range responses {
		err = errors.Join(err, response.Err)
	}
	return err
}

// runKafkaCleaner rewrites a filler key until its first record is gone. The
// cleaner works from the oldest segment on, so by then it has covered all that
// was written before.
func runKafkaCleaner(ctx context.Context, k *broker.Kafka, lg log.Log) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	info, err := lg.Info(ctx)
	if err != nil {
		return err
	}
	if err := alterKafkaTopic(ctx, k, info.Name, map[string]string{"segment.ms": "50", "min.cleanable.dirty.ratio": "0"}); err != nil {
		return err
	}
	first := map[int]log.Offset{}
	cleaned := map[int]bool{}
	for len(cleaned) < info.Partitions {
		for p := range info.Partitions {
			if cleaned[p] {
				continue
			}
			filler := log.Record{Key: []byte(logtest.FillerPrefix + strconv.Itoa(p)), Value: []byte("0")}
			id, err := lg.Append(ctx, p, []log.Record{filler}, nil)
			if err != nil {
				return err
			}
			if _, ok := first[p]; !ok {
				first[p] = id.Offset
			}
			gone, err := recordIsGone(ctx, lg, log.EventID{Partition: p, Offset: first[p]})
			if err != nil {
				return err
			}
			if gone {
				cleaned[p] = true
			}
		}
		time.Sleep(60 * time.Millisecond)
	}
	return alterKafkaTopic(ctx, k, info.Name, map[string]string{"min.cleanable.dirty.ratio": "1"})
}

// recordIsGone relies on a read without a checkpoint being stale at any gap.
func recordIsGone(ctx context.Context, lg log.Log, id log.EventID) (bool, error) {
	errPresent, errGone := errors.New("present"), errors.New("gone")
	err := lg.Read(ctx, log.Position{}.With(id.Partition, id.Offset, ""), []int{id.Partition}, func(b *log.Batch) error {
		switch {
		case len(b.Records) > 0 && b.Records[0].Offset == id.Offset:
			return errPresent
		case b.Next.Compare(id.Offset) > 0:
			return errGone
		}
		return nil
	})
	switch {
	case errors.Is(err, errPresent):
		return false, nil
	case errors.Is(err, errGone), errors.Is(err, log.ErrStale):
		return true, nil
	}
	return false, err
}
