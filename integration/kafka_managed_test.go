package integration

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tabled/tabled/integration/internal/broker"
	"github.com/tabled/tabled/integration/internal/proxy"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/kafka"
)

// These tests make real Kafka answer as managed and compatible clusters are said to.

// editedKafka returns the address of a proxy to a cluster of one node.
func editedKafka(t *testing.T, k *broker.Kafka, edits proxy.Edits) string {
	t.Helper()
	p, err := proxy.StartKafka(k.Brokers()[0], edits)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p.Addr()
}

func (k *kafkaTopic) edited(edits proxy.Edits) *kafkaTopic {
	k.t.Helper()
	return k.reopen(func(cfg *kafka.Config) { cfg.Brokers = []string{editedKafka(k.t, k.cluster, edits)} })
}

// lacking hides some requests from what a broker says that it takes, and fails the
// test if one is sent.
func lacking(t *testing.T, keys ...kmsg.Key) proxy.Edits {
	return proxy.Edits{Response: func(req kmsg.Request, res kmsg.Response) {
		if slices.Contains(keys, kmsg.Key(req.Key())) {
			t.Errorf("%s was sent to a broker that lacks it", kmsg.NameForKey(req.Key()))
		}
		if versions, ok := res.(*kmsg.ApiVersionsResponse); ok {
			versions.ApiKeys = slices.DeleteFunc(versions.ApiKeys, func(k kmsg.ApiVersionsResponseApiKey) bool { return slices.Contains(keys, kmsg.Key(k.ApiKey)) })
		}
	}}
}

// emptyFetchesWhile takes the records out of the answers to fetches, as a slow storage tier does.
func emptyFetchesWhile(slow func() bool) proxy.Edits {
	return proxy.Edits{Response: func(_ kmsg.Request, res kmsg.Response) {
		if fetch, ok := res.(*kmsg.FetchResponse); ok && slow() {
			for _, topic := range fetch.Topics {
				for i := range topic.Partitions {
					topic.Partitions[i].RecordBatches = []byte{}
				}
			}
		}
	}}
}

func TestKafkaEmptyFetchesSkipNothing(t *testing.T) {
	t.Parallel()
	k := newKafkaTopic(t, sharedKafka(t), log.CreateOptions{})
	var rows []string
	for i := range 5000 {
		rows = append(rows, fmt.Sprintf("%d=1", i))
	}
	k.write(rows...)

	began := sync.OnceValue(time.Now)
	slow := editedKafka(t, k.cluster, emptyFetchesWhile(func() bool { return time.Since(began()) < 8*time.Second }))
	if out, warning := kafkaCLI(t, slow).run(0, "count", k.cfg.Topic); out != "5000\n" || !strings.Contains(warning, "gives no records at offset 0") {
		t.Errorf("count printed %q and %q, want 5000 and why it waited", out, warning)
	}

	never := k.edited(emptyFetchesWhile(func() bool { return true })).reopen(func(cfg *kafka.Config) { cfg.Timeout = 2 * time.Second })
	if _, at, err := never.tryRead(t.Context(), log.Position{}, nil); !errors.Is(err, log.ErrUnavailable) || at.Offset(0) != (log.Offset{}) {
		t.Errorf("a read that got no records is at %v, with %v", at.Offset(0), err)
	}
	never.reopen(func(cfg *kafka.Config) { cfg.SkipEmptyTail = true }).want(log.Position{})
}

func TestKafkaTombstonesThatLastForEver(t *testing.T) {
	t.Parallel()
	k := newKafkaTopic(t, sharedKafka(t), log.CreateOptions{}).edited(proxy.Edits{Response: func(_ kmsg.Request, res kmsg.Response) {
		if described, ok := res.(*kmsg.DescribeConfigsResponse); ok {
			for i, c := range described.Resources[0].Configs {
				if c.Name == "delete.retention.ms" {
					described.Resources[0].Configs[i].Value = new("-1")
				}
			}
		}
	}})
	k.write("a=1", "b=1")
	stopped := k.savedView()
	k.write("a=2")
	k.write("a=3", "b")
	k.compact()
	k.view(stopped).wantRows("a=3").wantRebuilds(0)
	if info, err := k.Info(t.Context()); err != nil || info.TombstoneRetention < 100*365*24*time.Hour {
		t.Errorf("tombstones last %v, with %v", info.TombstoneRetention, err)
	}
}

// refusing fails the creation of a topic that has one of some settings.
func refusing(code *kerr.Error, names ...string) proxy.Edits {
	refused := func(req *kmsg.CreateTopicsRequest) string {
		for _, c := range req.Topics[0].Configs {
			if slices.Contains(names, c.Name) {
				return c.Name
			}
		}
		return ""
	}
	return proxy.Edits{
		Request: func(req kmsg.Request) {
			if create, ok := req.(*kmsg.CreateTopicsRequest); ok {
				create.ValidateOnly = refused(create) != ""
			}
		},
		Response: func(req kmsg.Request, res kmsg.Response) {
			if create, ok := req.(*kmsg.CreateTopicsRequest); ok && create.ValidateOnly {
				topic := &res.(*kmsg.CreateTopicsResponse).Topics[0]
				topic.ErrorCode, topic.ErrorMessage = code.Code, new(refused(create)+" cannot be set")
			}
		},
	}
}

func TestKafkaCreateWhereSettingsAreRefused(t *testing.T) {
	t.Parallel()
	k := sharedKafka(t)
	client := franzPeer(t, k)
	defer client.Close()
	wantSettings := func(topic string, want map[string]string) {
		t.Helper()
		described, err := kadm.NewClient(client).DescribeTopicConfigs(t.Context(), topic)
		if err != nil {
			t.Fatal(err)
		}
		got := map[string]string{}
		for _, c := range described[0].Configs {
			if c.Source == kmsg.ConfigSourceDynamicTopicConfig {
				got[c.Key] = c.MaybeValue()
			}
		}
		if !maps.Equal(got, want) {
			t.Errorf("the topic has the settings %v, want %v", got, want)
		}
	}

	untunable, topic := kafkaCLI(t, editedKafka(t, k, refusing(kerr.PolicyViolation, "min.cleanable.dirty.ratio"))), topicName(t)
	untunable.fails([]string{"min.cleanable.dirty.ratio"}, "create", topic, "--set", "min.cleanable.dirty.ratio=0.1")
	untunable.run(0, "create", topic, "--tombstone-retention", "2h", "--set", "cleanup.policy=compact,delete", "--set", "segment.ms=600000")
	wantSettings(topic, map[string]string{"cleanup.policy": "compact,delete", "delete.retention.ms": "7200000", "segment.ms": "600000"})

	tiered, topic := kafkaCLI(t, editedKafka(t, k, refusing(kerr.InvalidConfig, "delete.retention.ms"))), topicName(t)
	tiered.fails([]string{"delete.retention.ms"}, "create", topic, "--tombstone-retention", "2h")
	tiered.run(0, "create", topic)
	wantSettings(topic, map[string]string{"cleanup.policy": "compact"})

	deaf := kafkaCLI(t, editedKafka(t, k, proxy.Edits{Request: func(req kmsg.Request) {
		if create, ok := req.(*kmsg.CreateTopicsRequest); ok {
			create.Topics[0].Configs = nil
		}
	}}))
	deaf.fails([]string{"did not make it compacted"}, "create", topicName(t))
}

func TestKafkaWithoutDescribeConfigsOrEpochs(t *testing.T) {
	t.Parallel()
	k := newKafkaTopic(t, sharedKafka(t), log.CreateOptions{})
	address := editedKafka(t, k.cluster, lacking(t, kmsg.DescribeConfigs, kmsg.OffsetForLeaderEpoch))
	tabled, topic := kafkaCLI(t, address), k.cfg.Topic
	tabled.run(0, "create", topicName(t))
	for i, key := range []string{"a", "b", "c"} {
		tabled.write("put", topic, key, "1")
		tabled.withState(filepath.Dir(t.TempDir())).prints(fmt.Sprintln(i+1), "count", topic)
	}

	// With its settings unknown, a topic that starts above zero counts as uncompacted.
	k.deleteRecords(1)
	tabled.fails([]string{"?compacted=on", "--allow-partial"}, "count", topic)
	kafkaCLI(t, address+"?compacted=on").prints("2\n", "count", topic)
}
