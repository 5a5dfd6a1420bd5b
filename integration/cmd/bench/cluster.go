package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/tabled/tabled/integration/internal/broker"
)

// cluster is a running broker. One of kafka and pulsar is set.
type cluster struct {
	kafka  *broker.Kafka
	pulsar *broker.Pulsar
	// distant means that it is behind a slow network.
	distant bool

	title  string // its name and version
	where  string // the value of tabled's --log
	stop   func()
	topics map[string]topic // by workload
}

// topic is a workload that is on the broker.
type topic struct {
	name     string
	workload workload
	contents digest
}

// topic returns a workload's topic, which it fills once. Nothing else may write to it.
func (b *bench) topic(ctx context.Context, c *cluster, workload string) (t topic, err error) {
	t, ok := c.topics[workload]
	if ok {
		return t, nil
	}
	w, ok := workloads[workload]
	if !ok {
		return t, fmt.Errorf("there is no workload %q", workload)
	}
	progress("filling %s", workload)
	if c.kafka != nil {
		t, err = b.fillKafkaInChild(ctx, c, workload)
	} else {
		t, err = fillPulsar(ctx, c.pulsar, workload, w.resized(b.records))
	}
	if err != nil {
		return t, fmt.Errorf("fill %s: %w", workload, err)
	}
	c.topics[workload] = t
	return t, nil
}

// kafka returns the broker that all suites share.
func (b *bench) kafka(ctx context.Context) (*cluster, error) {
	if b.kafkaCluster != nil {
		return b.kafkaCluster, nil
	}
	var k *broker.Kafka
	var err error
	if b.heldKafka != "" {
		k, err = broker.AttachKafka(ctx, strings.TrimPrefix(b.heldKafka, "kafka://"))
	} else {
		progress("starting Kafka")
		k, err = broker.StartKafka(ctx, broker.KafkaOptions{
			JVMFlags:   []string{"-Xmx1g"},
			Properties: map[string]string{"log.cleaner.backoff.ms": "15000"}, // Kafka's default
		})
	}
	if err != nil {
		return nil, err
	}
	b.kafkaCluster = &cluster{
		kafka: k, title: "Kafka " + k.Version(), where: "kafka://" + strings.Join(k.Brokers(), ","), stop: k.Stop,
		topics: map[string]topic{},
	}
	b.clusters = append(b.clusters, b.kafkaCluster)
	return b.kafkaCluster, nil
}

// pulsar starts a new broker. It is never quite idle, so stop it after use.
func (b *bench) pulsar(ctx context.Context) (*cluster, error) {
	progress("starting Pulsar")
	p, err := broker.StartPulsar(ctx, broker.PulsarOptions{
		JVMFlags: []string{"-Xmx1g", "-XX:MaxDirectMemorySize=2g"},
		Properties: map[string]string{
			// Pulsar's defaults.
			"managedLedgerMinLedgerRolloverTimeMinutes":       "10",
			"retentionCheckIntervalInSeconds":                 "120",
			"brokerServiceCompactionMonitorIntervalInSeconds": "60",
			// All history is kept, and compaction is on but never due, so that
			// every contender reads the same records.
			"defaultRetentionTimeInMinutes":           "-1",
			"defaultRetentionSizeInMB":                "-1",
			"brokerServiceCompactionThresholdInBytes": "1099511627776",
		},
	})
	if err != nil {
		return nil, err
	}
	c := &cluster{
		pulsar: p, title: "Pulsar " + p.Version(), where: p.URL() + "?admin=" + p.AdminURL(), stop: p.Stop,
		topics: map[string]topic{},
	}
	b.clusters = append(b.clusters, c)
	return c, nil
}
