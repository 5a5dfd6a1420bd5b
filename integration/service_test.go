package integration

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tabled/tabled/integration/internal/proxy"
	"github.com/tabled/tabled/internal/testkit/linear"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/kafka"
	"github.com/tabled/tabled/log/pulsar"
	"github.com/tabled/tabled/statestore"
	"github.com/tabled/tabled/table"
)

// onBothBrokers gives a test a way to make topics that take conditions.
func onBothBrokers(t *testing.T, test func(t *testing.T, create func(partitions int) linearTopics)) {
	t.Helper()
	t.Parallel()
	t.Run("kafka", func(t *testing.T) {
		t.Parallel()
		k := sharedKafka(t)
		p, err := proxy.Start(k.Brokers()[0])
		scenarioStep(t, err)
		t.Cleanup(p.Close)
		test(t, func(partitions int) linearTopics {
			topic := topicName(t)
			scenarioStep(t, kafka.Create(t.Context(), kafka.Config{Brokers: k.Brokers(), Topic: topic}, log.CreateOptions{Partitions: partitions}))
			return linearTopics{Table: topic, Brokers: k.Brokers(), Proxies: map[string]string{k.Brokers()[0]: p.Addr()}, cut: p.Cut}
		})
	})
	t.Run("pulsar", func(t *testing.T) {
		t.Parallel()
		p := sharedPulsar(t)
		test(t, func(partitions int) linearTopics {
			cfg := harnessConfig(p, topicName(t))
			scenarioStep(t, pulsar.Create(t.Context(), cfg, log.CreateOptions{Partitions: partitions}))
			return linearTopics{Table: cfg.Topic, URL: cfg.URL, AdminURL: cfg.AdminURL, cut: func() { scenarioStep(t, p.Unload(t.Context(), cfg.Topic)) }}
		})
	})
}

func (l linearTopics) openTable(t *testing.T) log.Log {
	t.Helper()
	lg, err := l.open(t.Context(), l.Table)
	scenarioStep(t, err)
	t.Cleanup(func() { scenarioStep(t, lg.Close()) })
	return lg
}

func TestExpiryIsLinearizable(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, create func(int) linearTopics) {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
		defer cancel()
		scenarioStep(t, linear.CheckExpiry(ctx, create(2).openTable(t), faultSeed(t), 20))
	})
}

func TestSharedBatchesGiveEachWriteItsVersion(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, create func(int) linearTopics) {
		lg := create(2).openTable(t)
		w, written := table.NewWriter(lg, table.String(), table.WriterOptions{}), make([]table.Row[string], 300)
		var writers errgroup.Group
		for i := range written {
			writers.Go(func() error {
				_, err := w.Put(t.Context(), fmt.Sprint(i), "v", table.TTL(time.Hour), table.Header("trace", fmt.Append(nil, i)), table.Returning(&written[i]))
				return err
			})
		}
		scenarioStep(t, writers.Wait())
		view, err := table.Open(t.Context(), lg, table.String(), table.Options{})
		scenarioStep(t, err)
		defer view.Close()
		for _, want := range written {
			if got, _, err := view.Row(want.Key); err != nil || got.Version != want.Version || !got.Deadline.Equal(want.Deadline) || len(got.Headers) != 2 {
				t.Fatalf("the write was told %+v, and the view has %+v, %v", want, got, err)
			}
		}
		if batches := w.Stats().Batches; batches == int64(len(written)) {
			t.Errorf("the writes took %d batches", batches)
		}
	})
}

type tracedLog struct {
	log.Log
	appends atomic.Int64
}

func (l *tracedLog) Append(ctx context.Context, partition int, records []log.Record, check log.Check) (log.EventID, error) {
	l.appends.Add(1)
	return l.Log.Append(ctx, partition, records, check)
}

func TestAWrappedKafkaLogKeepsItsConditionalWrites(t *testing.T) {
	t.Parallel()
	lg, err := kafka.Open(t.Context(), createHeldTopic(t, sharedKafka(t), log.CreateOptions{}))
	scenarioStep(t, err)
	defer lg.Close()
	traced := &tracedLog{Log: lg}
	states, err := statestore.Open(t.Context(), statestore.Config{Cluster: traced})
	scenarioStep(t, err)
	defer states.Close()
	if _, err := states.Component("c").Set(t.Context(), statestore.Cluster, map[string]string{"a": "1"}); err != nil || traced.appends.Load() == 0 {
		t.Errorf("the write gave %v, after %d appends through the wrapper", err, traced.appends.Load())
	}
}
