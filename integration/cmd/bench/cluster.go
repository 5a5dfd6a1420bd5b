package main

import (
	"context"
	"strings"

	"github.com/tabled/tabled/integration/internal/broker"
)

var brokers = map[string]func(context.Context) (*cluster, error){"kafka": startKafka, "pulsar": startPulsar}

// cluster is a running broker. One of kafka and pulsar is set.
type cluster struct {
	kafka  *broker.Kafka
	pulsar *broker.Pulsar

	title string // its name and version
	where string // the value of tabled's --log
	fill  func(ctx context.Context, name string, w workload) (topic, error)
	stop  func()
}

func startKafka(ctx context.Context) (*cluster, error) {
	k, err := broker.StartKafka(ctx, broker.KafkaOptions{
		JVMFlags:   []string{"-Xmx1g"},
		Properties: map[string]string{"log.cleaner.backoff.ms": "15000"}, // Kafka's default
	})
	if err != nil {
		return nil, err
	}
	return &cluster{
		kafka: k, title: "Kafka " + k.Version(), where: "kafka://" + strings.Join(k.Brokers(), ","), stop: k.Stop,
		fill: func(ctx context.Context, name string, w workload) (topic, error) {
			return fillKafka(ctx, k.Brokers(), name, w)
		},
	}, nil
}

func startPulsar(ctx context.Context) (*cluster, error) {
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
	return &cluster{
		pulsar: p, title: "Pulsar " + p.Version(), where: p.URL() + "?admin=" + p.AdminURL(), stop: p.Stop,
		fill: func(ctx context.Context, name string, w workload) (topic, error) { return fillPulsar(ctx, p, name, w) },
	}, nil
}
