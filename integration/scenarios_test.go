package integration

import (
	"net/http"
	"strconv"
	"testing"
	"time"

	client "github.com/apache/pulsar-client-go/pulsar"
	clientlog "github.com/apache/pulsar-client-go/pulsar/log"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tabled/tabled/integration/internal/broker"
	"github.com/tabled/tabled/internal/testkit/tabletest"
	"github.com/tabled/tabled/log"
)

func TestScenariosOnKafka(t *testing.T) {
	k := sharedKafka(t)
	franz := func(t *testing.T) *kgo.Client {
		c, err := kgo.NewClient(kgo.SeedBrokers(k.Brokers()...))
		scenarioStep(t, err)
		t.Cleanup(c.Close)
		return c
	}
	tabletest.Scenarios(t, tabletest.Backend{
		Harness: kafkaHarness(k),
		Grow: func(t *testing.T, lg log.Log, partitions int) {
			responses, err := kadm.NewClient(franz(t)).UpdatePartitions(t.Context(), partitions, scenarioInfo(t, lg).Name)
			scenarioStep(t, err)
			scenarioStep(t, responses.Error())
			awaitGrowth(t, lg, partitions)
		},
		// A topic takes such a record only while it is not compacted.
		AppendKeyless: func(t *testing.T, lg log.Log) {
			topic, producer := scenarioInfo(t, lg).Name, franz(t)
			scenarioStep(t, alterKafkaTopic(t.Context(), k, topic, map[string]string{"cleanup.policy": "delete"}))
			awaitScenario(t, "the new policy", func() bool { return len(scenarioInfo(t, lg).Warnings) > 0 })
			awaitScenario(t, "a write with no key", func() bool {
				return producer.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Value: []byte("1")}).FirstErr() == nil
			})
		},
	})
}

func TestScenariosOnPulsar(t *testing.T) {
	p := sharedPulsar(t)
	tabletest.Scenarios(t, tabletest.Backend{
		Harness: pulsarHarness(p),
		Trim:    trimmingPulsarHarness(p).Compact,
		Grow: func(t *testing.T, lg log.Log, partitions int) {
			_, err := p.Admin(t.Context(), http.MethodPost, broker.PulsarTopicPath(scenarioInfo(t, lg).Name)+"/partitions", []byte(strconv.Itoa(partitions)))
			scenarioStep(t, err)
			awaitGrowth(t, lg, partitions)
		},
		AppendKeyless: func(t *testing.T, lg log.Log) {
			c, err := client.NewClient(client.ClientOptions{URL: p.URL(), Logger: clientlog.DefaultNopLogger(), MetricsRegisterer: prometheus.NewRegistry()})
			scenarioStep(t, err)
			defer c.Close()
			producer, err := c.CreateProducer(client.ProducerOptions{Topic: scenarioInfo(t, lg).Name})
			scenarioStep(t, err)
			_, err = producer.Send(t.Context(), &client.ProducerMessage{Payload: []byte("1")})
			scenarioStep(t, err)
		},
	})
}

func TestLeaksOnKafka(t *testing.T) { tabletest.Leaks(t, kafkaHarness(sharedKafka(t))) }

func scenarioStep(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func scenarioInfo(t *testing.T, lg log.Log) log.Info {
	t.Helper()
	info, err := lg.Info(t.Context())
	scenarioStep(t, err)
	return info
}

func awaitGrowth(t *testing.T, lg log.Log, partitions int) {
	t.Helper()
	awaitScenario(t, "the new partitions", func() bool { return scenarioInfo(t, lg).Partitions == partitions })
}

func awaitScenario(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
