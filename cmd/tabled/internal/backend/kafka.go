package backend

import (
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/kafka"
)

const defaultKafkaPort = "9092"

var hostPattern = regexp.MustCompile(`^[\w.:%-]+$`)

// kafkaCluster holds a table in each topic.
type kafkaCluster struct{ brokers []string }

// parseKafka reads what follows "kafka://". net/url takes no list of hosts.
func parseKafka(address string) (kafkaCluster, error) {
	address = strings.TrimSuffix(address, "/")
	switch {
	case strings.Contains(address, "@"):
		return kafkaCluster{}, errors.New("the URL cannot carry credentials")
	case strings.ContainsAny(address, "?#"):
		return kafkaCluster{}, errors.New("the URL takes no parameters")
	case strings.Contains(address, "/"):
		return kafkaCluster{}, errors.New("the URL takes no path, since the table's name is the topic")
	}
	var cluster kafkaCluster
	for broker := range strings.SplitSeq(address, ",") {
		broker = strings.TrimSpace(broker)
		if !strings.Contains(broker, ":") || strings.HasSuffix(broker, "]") {
			broker += ":" + defaultKafkaPort
		}
		host, port, splitErr := net.SplitHostPort(broker)
		number, portErr := strconv.ParseUint(port, 10, 16)
		if splitErr != nil || portErr != nil || number == 0 || !hostPattern.MatchString(host) {
			return kafkaCluster{}, fmt.Errorf("broker %d of the URL is not a host and a port", len(cluster.brokers)+1)
		}
		cluster.brokers = append(cluster.brokers, broker)
	}
	return cluster, nil
}

func (c kafkaCluster) Names(ctx context.Context) ([]string, error) {
	return kafka.Topics(ctx, c.config(""))
}

func (c kafkaCluster) Create(ctx context.Context, name string, opts log.CreateOptions) error {
	return kafka.Create(ctx, c.config(name), opts)
}

func (c kafkaCluster) Open(ctx context.Context, name string, _ bool) (log.Log, error) {
	lg, err := kafka.Open(ctx, c.config(name))
	if err != nil {
		return nil, err
	}
	return lg, nil
}

func (c kafkaCluster) CompactAdvice(name string) string {
	return fmt.Sprintf(`Kafka's cleaner runs by itself, as the topic's settings say:
  cleanup.policy             must be compact
  segment.ms, segment.bytes  when the newest segment, which is never cleaned, is closed
  min.cleanable.dirty.ratio  the share of new data that starts a cleaning
  max.compaction.lag.ms      the longest that a record waits for one
  delete.retention.ms        how long tombstones stay
To have it run sooner:
  kafka-configs.sh --bootstrap-server %s --alter --topic %s --add-config max.compaction.lag.ms=60000`, c.brokers[0], name)
}

func (c kafkaCluster) Close() error { return nil }

func (c kafkaCluster) config(topic string) kafka.Config {
	return kafka.Config{Brokers: c.brokers, Topic: topic}
}
