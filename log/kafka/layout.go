package kafka

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"math"
	"net"
	"slices"
	"strconv"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/kafka/internal/wire"
)

// layout is the topic's identity and where its partitions are led. It is
// immutable.
type layout struct {
	id      string
	topic   string
	topicID [16]byte // zero before Kafka 2.8

	// By partition.
	leaders []leader
	nearest []replica // in the configured rack, or else the leader
	sources []replica // where records are fetched
}

type replica struct {
	broker  int32
	address string // empty if it is down
}

type leader struct {
	replica
	epoch int32
}

func metadataRequest(topics ...string) *kmsg.MetadataRequest {
	req := kmsg.NewPtrMetadataRequest()
	req.AllowAutoTopicCreation = false
	req.Topics = []kmsg.MetadataRequestTopic{} // nil would mean all
	for _, topic := range topics {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	return req
}

func brokerAddresses(res *kmsg.MetadataResponse) map[int32]string {
	addresses := make(map[int32]string, len(res.Brokers))
	for _, b := range res.Brokers {
		addresses[b.NodeID] = net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
	}
	return addresses
}

// loadLayout asks the cluster, once.
func (l *Log) loadLayout(ctx context.Context) (*layout, error) {
	res := kmsg.NewPtrMetadataResponse()
	if err := l.pool.AskAny(ctx, metadataRequest(l.cfg.Topic), res); err != nil {
		return nil, err
	}
	if len(res.Brokers) == 0 {
		return nil, wire.Transient("the cluster is starting, and names no broker yet")
	}
	l.pool.SetKnown(slices.Collect(maps.Values(brokerAddresses(res))))
	lay, err := parseLayout(res, l.cfg.Topic, l.cfg.Rack)
	if err == nil {
		l.layout.Store(lay)
	}
	return lay, err
}

func parseLayout(res *kmsg.MetadataResponse, topic, rack string) (*layout, error) {
	if len(res.Topics) != 1 {
		return nil, errIncomplete(topic)
	}
	t := &res.Topics[0]
	if kafkago.Error(t.ErrorCode) == kafkago.UnknownTopicOrPartition {
		return nil, fmt.Errorf("%w: Kafka has no topic %q; check the name, or create it first", log.ErrNotFound, topic)
	}
	if err := brokerError(t.ErrorCode, nil, "describe", topic); err != nil {
		return nil, err
	}
	if len(t.Partitions) == 0 {
		return nil, errIncomplete(topic)
	}
	lay := &layout{id: topic, topic: topic, topicID: t.TopicID, leaders: make([]leader, len(t.Partitions))}
	if t.TopicID != [16]byte{} {
		lay.id = base64.RawURLEncoding.EncodeToString(t.TopicID[:])
	}
	if res.ClusterID != nil {
		lay.id = *res.ClusterID + "/" + lay.id
	}
	lay.nearest, lay.sources = make([]replica, len(t.Partitions)), make([]replica, len(t.Partitions))
	addresses := brokerAddresses(res)
	for _, p := range t.Partitions {
		if p.Partition < 0 || int(p.Partition) >= len(lay.leaders) {
			return nil, errIncomplete(topic)
		}
		leading, nearest := replica{p.Leader, addresses[p.Leader]}, nearestBroker(res.Brokers, &p, rack)
		lay.leaders[p.Partition], lay.sources[p.Partition] = leader{leading, p.LeaderEpoch}, leading
		lay.nearest[p.Partition] = replica{nearest, addresses[nearest]}
	}
	return lay, nil
}

func errIncomplete(topic string) error {
	return wire.Transient("a broker's answer about topic %q is incomplete", topic)
}

func (lay *layout) all() []int {
	partitions := make([]int, len(lay.leaders))
	for p := range partitions {
		partitions[p] = p
	}
	return partitions
}

// address returns where a partition is led.
func (lay *layout) address(partition int) (string, error) {
	if partition >= len(lay.leaders) || lay.leaders[partition].address == "" {
		return "", wire.Transient("partition %d of topic %q has no leader", partition, lay.topic)
	}
	return lay.leaders[partition].address, nil
}

// sourceAddress returns where a partition that has a leader is fetched.
func (lay *layout) sourceAddress(partition int) (string, error) {
	if _, err := lay.address(partition); err != nil {
		return "", err
	}
	return lay.sources[partition].address, nil
}

func groupByAddress(partitions []int, addressOf func(partition int) (string, error)) (map[string][]int, error) {
	groups := map[string][]int{}
	for _, p := range partitions {
		address, err := addressOf(p)
		if err != nil {
			return nil, err
		}
		groups[address] = append(groups[address], p)
	}
	return groups, nil
}

// The special times of ListOffsets.
const (
	highWatermark = -1
	logStart      = -2
	// firstRecord is the earliest time. It finds the first record that remains, or
	// gives [math.MaxInt64] if none does. A later time would prove nothing about the
	// records after a given one, since producers' clocks need not agree.
	firstRecord = 0
	// lastStable is ours: the high watermark as a read-committed consumer sees it.
	lastStable = math.MinInt64
)

// listOffsets asks the leaders for one end of some partitions, or for their first
// records at or after a time in Unix milliseconds. Unlike a fetch, it is refused
// by a new leader whose high watermark is still behind.
func (l *Log) listOffsets(ctx context.Context, lay *layout, partitions []int, which int64) (map[int]int64, error) {
	groups, err := groupByAddress(partitions, lay.address)
	if err != nil {
		return nil, err
	}
	var isolation int8
	if which == lastStable {
		which, isolation = highWatermark, 1
	}
	offsets := make(map[int]int64, len(partitions))
	for address, group := range groups {
		req, res := kmsg.NewPtrListOffsetsRequest(), kmsg.NewPtrListOffsetsResponse()
		req.ReplicaID, req.IsolationLevel = -1, isolation
		req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: lay.topic}}
		for _, p := range group {
			req.Topics[0].Partitions = append(req.Topics[0].Partitions, kmsg.ListOffsetsRequestTopicPartition{
				Partition: int32(p), CurrentLeaderEpoch: lay.leaders[p].epoch, Timestamp: which,
			})
		}
		if err := l.pool.Ask(ctx, address, req, res); err != nil {
			return nil, err
		}
		for _, t := range res.Topics {
			for _, p := range t.Partitions {
				if err := brokerError(p.ErrorCode, nil, "describe", lay.topic); err != nil {
					return nil, err
				}
				if which >= firstRecord && p.Offset < 0 {
					p.Offset = math.MaxInt64
				}
				offsets[int(p.Partition)] = p.Offset
			}
		}
	}
	for _, p := range partitions {
		if offset, ok := offsets[p]; !ok || offset < 0 {
			return nil, errIncomplete(lay.topic)
		}
	}
	return offsets, nil
}

// End returns the high watermark of every partition, which lies past open
// transactions too. A read may start from it.
func (l *Log) End(ctx context.Context) (log.Position, error) {
	ctx, done := l.begin(ctx)
	defer done()
	if err := l.loadOnce(ctx); err != nil {
		return log.Position{}, l.explain(ctx, err)
	}
	var end log.Position
	err := l.pool.Retry(ctx, func(ctx context.Context) error {
		asked := time.Now()
		lay, err := l.loadLayout(ctx)
		if err != nil {
			return err
		}
		offsets, err := l.listOffsets(ctx, lay, lay.all(), highWatermark)
		if err != nil {
			return err
		}
		mark := blankCheckpoint(lay.id)
		mark.lease = lease{since: asked, replica: anyReplica, retention: l.settings.Load().retention}
		text := mark.String()
		end = log.Start(lay.id)
		for p := range lay.leaders {
			end = end.With(p, log.OffsetAt(offsets[p]), text)
		}
		return nil
	})
	if err != nil {
		return log.Position{}, l.explain(ctx, err)
	}
	return end, nil
}
