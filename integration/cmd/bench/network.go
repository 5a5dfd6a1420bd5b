package main

import (
	"context"
	"strings"
	"time"

	"github.com/tabled/tabled/integration/internal/broker"
	"github.com/tabled/tabled/integration/internal/proxy"
)

// networkSuite loads from three brokers, each 2 ms away on a link of one gigabit.
func networkSuite(ctx context.Context, b *bench) error {
	var proxies []*proxy.Proxy
	defer func() {
		for _, p := range proxies {
			p.Close()
		}
	}()
	progress("starting three Kafka brokers")
	k, err := broker.StartKafka(ctx, broker.KafkaOptions{
		Nodes: 3, JVMFlags: []string{"-Xmx1g"},
		Properties: map[string]string{"log.cleaner.backoff.ms": "15000", "broker.session.timeout.ms": "60000"},
		Advertise: func(address string) (string, error) {
			p, err := proxy.StartSlow(address, proxy.Network{RoundTrip: 2 * time.Millisecond, BytesPerSecond: 125_000_000})
			if err != nil {
				return "", err
			}
			proxies = append(proxies, p)
			return p.Addr(), nil
		},
	})
	if err != nil {
		return err
	}
	defer k.Stop()
	c := &cluster{kafka: k, distant: true, title: "three distant brokers", where: "kafka://" + strings.Join(k.Brokers(), ","), topics: map[string]topic{}}
	_, err = b.measureColdStart(ctx, c, "unique", ours, streamsEager, franzGo)
	return err
}
