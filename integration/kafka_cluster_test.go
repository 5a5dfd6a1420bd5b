package integration

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tabled/tabled/integration/internal/broker"
	"github.com/tabled/tabled/integration/internal/proxy"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/kafka"
)

const (
	clusterNodes = 3
	// clusterTimeout is a client's Timeout. Some stalls outlast it, and some do not.
	clusterTimeout = 3 * time.Second
)

// kafkaCluster is three brokers, each behind a proxy, and the harm that can be
// done to them. It knows nothing of any workload.
type kafkaCluster struct {
	*broker.Kafka
	proxies []*proxy.Proxy // in the order of the nodes
	client  *kgo.Client    // goes round the proxies
	admin   *kadm.Client
	topics  []string
}

func newKafkaCluster(t *testing.T) *kafkaCluster {
	t.Helper()
	c := &kafkaCluster{Kafka: ownKafka(t, broker.KafkaOptions{Nodes: clusterNodes, Properties: map[string]string{
		"min.insync.replicas":          "2",
		"auto.leader.rebalance.enable": "false",
		"log.segment.delete.delay.ms":  "5000",
	}})}
	for _, address := range c.Brokers() {
		p, err := proxy.Start(address)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(p.Close)
		c.proxies = append(c.proxies, p)
	}
	var err error
	if c.client, err = kgo.NewClient(kgo.SeedBrokers(c.Brokers()...), kgo.RetryTimeout(2*time.Second)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.client.Close)
	c.admin = kadm.NewClient(c.client)
	return c
}

// create makes a topic that the cleaner works on without pause, and returns a
// configuration whose every connection goes through a proxy.
func (c *kafkaCluster) create(t *testing.T, opts log.CreateOptions) kafka.Config {
	t.Helper()
	cfg := kafka.Config{
		Brokers:       c.Brokers(),
		Topic:         topicName(t),
		Timeout:       time.Minute,
		TopicSettings: map[string]string{"segment.ms": "500", "min.cleanable.dirty.ratio": "0", "max.compaction.lag.ms": ""},
		Dial:          c.dial,
	}
	if err := kafka.Create(t.Context(), cfg, opts); err != nil {
		t.Fatal(err)
	}
	c.topics = append(c.topics, cfg.Topic)
	// Short, so that faults end some writes with an unknown outcome.
	cfg.Timeout, cfg.WriteTimeout = clusterTimeout, clusterTimeout
	return cfg
}

func (c *kafkaCluster) dial(ctx context.Context, network, address string) (net.Conn, error) {
	node := slices.Index(c.Brokers(), address)
	if node < 0 {
		return nil, fmt.Errorf("%s is not a node of the cluster", address)
	}
	return new(net.Dialer).DialContext(ctx, network, c.proxies[node].Addr())
}

// faults returns every kind of fault, aimed at a topic's leaders. Each leaves
// the topic on all nodes, in sync.
func (c *kafkaCluster) faults(topic string) []fault {
	onPartition := func(name string, do func(t *testing.T, topic string, p kmsg.MetadataResponseTopicPartition)) fault {
		return fault{name, func(t *testing.T, rng *rand.Rand) {
			t.Helper()
			partitions := c.awaitInSync(t, topic)
			do(t, topic, partitions[rng.IntN(len(partitions))])
		}}
	}
	return append(proxyFaults(2*clusterTimeout, c.proxies...),
		onPartition("kill-leader", c.killLeader),
		onPartition("depose-leader", c.deposeLeader),
		onPartition("move-partition", c.movePartition),
	)
}

// killLeader starts the node again only once another has taken over.
func (c *kafkaCluster) killLeader(t *testing.T, topic string, p kmsg.MetadataResponseTopicPartition) {
	t.Helper()
	c.withReplicaAway(t, func() {
		c.KillNode(int(p.Leader))
		c.awaitPartition(t, topic, p.Partition, "has another leader", func(now kmsg.MetadataResponseTopicPartition) bool {
			return now.Leader > 0 && now.Leader != p.Leader
		})
		c.start(t, p.Leader)
	})
}

// deposeLeader elects another leader, while the old one stays alive.
func (c *kafkaCluster) deposeLeader(t *testing.T, topic string, p kmsg.MetadataResponseTopicPartition) {
	t.Helper()
	c.assign(t, topic, p.Partition, nodeAfter(p.Leader, 1), nodeAfter(p.Leader, 2), p.Leader)
}

// movePartition takes a partition off its leader, which drops its files. The
// node then copies the cleaned log from another, and leads again.
func (c *kafkaCluster) movePartition(t *testing.T, topic string, p kmsg.MetadataResponseTopicPartition) {
	t.Helper()
	c.assign(t, topic, p.Partition, nodeAfter(p.Leader, 1), nodeAfter(p.Leader, 2))
	c.withReplicaAway(t, func() {
		c.assign(t, topic, p.Partition, p.Leader, nodeAfter(p.Leader, 1), nodeAfter(p.Leader, 2))
	})
}

func nodeAfter(node, steps int32) int32 { return (node+steps-1)%clusterNodes + 1 }

// withReplicaAway keeps the cleaner off new records from before do until all
// replicas are in sync again. Kafka purges a tombstone without waiting for a
// replica that lacks it, and the replicas then hold different tables for good.
func (c *kafkaCluster) withReplicaAway(t *testing.T, do func()) {
	t.Helper()
	setLag := func(ms string) {
		for _, topic := range c.topics {
			eventually(t, "the compaction lag is set", func() bool {
				return alterKafkaTopic(t.Context(), c.Kafka, topic, map[string]string{"min.compaction.lag.ms": ms}) == nil
			})
		}
	}
	setLag("3600000")
	do()
	for _, topic := range c.topics {
		c.awaitInSync(t, topic)
	}
	setLag("0")
}

func (c *kafkaCluster) start(t *testing.T, node int32) {
	t.Helper()
	if err := c.StartNode(t.Context(), int(node)); err != nil {
		t.Fatal(err)
	}
}

// assign returns once a partition is on just these nodes, and led by the first.
func (c *kafkaCluster) assign(t *testing.T, topic string, partition int32, nodes ...int32) {
	t.Helper()
	var order kadm.AlterPartitionAssignmentsReq
	order.Assign(topic, partition, nodes)
	c.awaitPartition(t, topic, partition, fmt.Sprint("is on nodes ", nodes), func(now kmsg.MetadataResponseTopicPartition) bool {
		// Either request may be refused while the cluster settles.
		switch {
		case !slices.Equal(now.Replicas, nodes):
			_, _ = c.admin.AlterPartitionAssignments(t.Context(), order)
		case now.Leader != nodes[0]:
			_, _ = c.admin.ElectLeaders(t.Context(), kadm.ElectPreferredReplica, kadm.TopicsSet{topic: {partition: {}}})
		default:
			return len(now.ISR) == len(nodes)
		}
		return false
	})
}

// partitions returns a topic's partitions in order, as some broker sees them, or
// none if it does not answer.
func (c *kafkaCluster) partitions(ctx context.Context, topic string) []kmsg.MetadataResponseTopicPartition {
	req := kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}
	res, err := req.RequestWith(ctx, c.client)
	if err != nil || len(res.Topics) != 1 {
		return nil
	}
	return slices.SortedFunc(slices.Values(res.Topics[0].Partitions), func(a, b kmsg.MetadataResponseTopicPartition) int {
		return int(a.Partition - b.Partition)
	})
}

func (c *kafkaCluster) awaitPartition(t *testing.T, topic string, partition int32, what string, holds func(kmsg.MetadataResponseTopicPartition) bool) {
	t.Helper()
	eventually(t, fmt.Sprintf("partition %d %s", partition, what), func() bool {
		all := c.partitions(t.Context(), topic)
		return int(partition) < len(all) && holds(all[partition])
	})
}

func (c *kafkaCluster) awaitInSync(t *testing.T, topic string) (all []kmsg.MetadataResponseTopicPartition) {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Logf("the partitions of %s: %+v", topic, all)
		}
	}()
	eventually(t, "every partition is in sync on every node", func() bool {
		all = c.partitions(t.Context(), topic)
		return len(all) > 0 && !slices.ContainsFunc(all, func(p kmsg.MetadataResponseTopicPartition) bool {
			return p.Leader <= 0 || len(p.ISR) < clusterNodes
		})
	})
	return all
}

// purged returns those of keys that have no record left in a topic, as another
// client than ours reads it.
func (c *kafkaCluster) purged(ctx context.Context, topic string, keys []string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	records, err := fetchAll(ctx, c.Kafka, topic)
	if err != nil {
		return nil, err
	}
	present := map[string]bool{}
	for _, r := range records {
		present[string(r.Key)] = true
	}
	return slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return present[key] }), nil
}
