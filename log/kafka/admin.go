package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tabled/tabled/log"
)

// createWait is how long the controller may take over a new topic.
const createWait = 15 * time.Second

// Create makes a compacted topic with the broker's default replication, and
// returns when it can be read and written. Its segments roll after a minute,
// not Kafka's week, since the cleaner never touches the newest one. It returns
// [log.ErrExists] if the topic exists.
func Create(ctx context.Context, cfg Config, opts log.CreateOptions) error {
	if opts.Partitions < 0 || opts.Partitions > math.MaxInt32 || opts.TombstoneRetention < 0 {
		return fmt.Errorf("cannot create a topic with %d partitions and a tombstone retention of %v; give positive values, or zero for the defaults",
			opts.Partitions, opts.TombstoneRetention)
	}
	l, err := newLog(cfg)
	if err != nil {
		return err
	}
	defer l.release()
	req := createRequest(l.cfg, opts)
	maybeCreated := false
	if err := l.pool.retry(ctx, func(ctx context.Context) error { return l.create(ctx, req, &maybeCreated) }); err != nil {
		return err
	}
	// Many partitions take the brokers a while to set up.
	for wait := newBackoff(); ; {
		err := l.pool.retry(ctx, l.usable)
		if !errors.Is(err, log.ErrUnavailable) || wait.elapsed() >= createWait {
			return err
		}
	}
}

func createRequest(cfg Config, opts log.CreateOptions) *kmsg.CreateTopicsRequest {
	values := map[string]string{
		"cleanup.policy":            "compact",
		"delete.retention.ms":       strconv.FormatInt(max(cmp.Or(opts.TombstoneRetention, defaultRetention).Milliseconds(), 1), 10),
		"segment.ms":                "60000",
		"segment.bytes":             strconv.Itoa(64 << 20),
		"min.cleanable.dirty.ratio": "0.2",
		"max.compaction.lag.ms":     "3600000",
	}
	maps.Copy(values, cfg.TopicSettings)
	topic := kmsg.CreateTopicsRequestTopic{Topic: cfg.Topic, NumPartitions: int32(cmp.Or(opts.Partitions, 1)), ReplicationFactor: -1}
	for name, value := range values {
		if value != "" {
			topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
		}
	}
	req := kmsg.NewPtrCreateTopicsRequest()
	req.Topics = []kmsg.CreateTopicsRequestTopic{topic}
	req.TimeoutMillis = int32(createWait.Milliseconds())
	return req
}

// create is one attempt. maybeCreated says whether an earlier one may have
// worked, in which case the topic that exists is taken to be ours.
func (l *Log) create(ctx context.Context, req *kmsg.CreateTopicsRequest, maybeCreated *bool) error {
	cluster := kmsg.NewPtrMetadataResponse()
	if err := l.pool.askAny(ctx, metadataRequest(), cluster); err != nil {
		return err
	}
	address, ok := brokerAddresses(cluster)[cluster.ControllerID]
	if !ok {
		return transient("the cluster has no controller")
	}
	res := kmsg.NewPtrCreateTopicsResponse()
	x := &exchange{request: req, response: res, wait: createWait}
	if err := l.pool.do(ctx, address, x); err != nil {
		*maybeCreated = *maybeCreated || x.sent
		return err
	}
	if len(res.Topics) != 1 {
		return errIncomplete(l.cfg.Topic)
	}
	t := res.Topics[0]
	code := kafkago.Error(t.ErrorCode)
	if code == kafkago.TopicAlreadyExists {
		if *maybeCreated {
			return nil
		}
		return fmt.Errorf("%w: Kafka already has a topic %q; use it, or choose another name", log.ErrExists, l.cfg.Topic)
	}
	*maybeCreated = *maybeCreated || code == kafkago.RequestTimedOut
	return brokerError(t.ErrorCode, t.ErrorMessage, "create", l.cfg.Topic)
}

// usable returns nil once every leader serves its partitions, and no broker
// would tell a client that the topic is missing.
func (l *Log) usable(ctx context.Context) error {
	cluster := kmsg.NewPtrMetadataResponse()
	if err := l.pool.askAny(ctx, metadataRequest(), cluster); err != nil {
		return err
	}
	var lay *layout
	for _, address := range brokerAddresses(cluster) {
		res := kmsg.NewPtrMetadataResponse()
		err := l.pool.ask(ctx, address, metadataRequest(l.cfg.Topic), res)
		if asTransient(err) != nil {
			continue // a broker that is down misleads no one
		}
		if err == nil {
			lay, err = parseLayout(res, l.cfg.Topic)
		}
		if errors.Is(err, log.ErrNotFound) {
			return transient("topic %q was created, but broker %s does not know it yet", l.cfg.Topic, address)
		}
		if err != nil {
			return err
		}
	}
	if lay == nil {
		return transient("topic %q was created, but no broker answers at its advertised address", l.cfg.Topic)
	}
	_, err := l.listOffsets(ctx, lay, lay.all(), highWatermark)
	return err
}

// Topics returns, in order, the names of the topics that this principal may
// describe, without Kafka's internal ones.
func Topics(ctx context.Context, cfg Config) ([]string, error) {
	cfg, err := cfg.complete()
	if err != nil {
		return nil, err
	}
	p := newPool(cfg)
	defer p.close()
	req, res := metadataRequest(), kmsg.NewPtrMetadataResponse()
	req.Topics = nil
	if err := p.retry(ctx, func(ctx context.Context) error { return p.askAny(ctx, req, res) }); err != nil {
		return nil, err
	}
	var names []string
	for _, t := range res.Topics {
		if t.Topic != nil && !t.IsInternal {
			names = append(names, *t.Topic)
		}
	}
	slices.Sort(names)
	return names, nil
}
