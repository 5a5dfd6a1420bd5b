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
	"github.com/tabled/tabled/log/kafka/internal/wire"
)

// createWait is how long the controller may take over a new topic.
const createWait = 15 * time.Second

// Create makes a compacted topic with the broker's default replication, and
// returns when it can be read and written. Its segments roll after a minute,
// not Kafka's week, since the cleaner never touches the newest one. A cluster that
// refuses such tuning gets its own defaults, but never in place of a setting that
// was asked for. It returns [log.ErrExists] if the topic exists.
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
	ctx, done := l.begin(ctx)
	defer done()
	if err := l.createAndAwait(ctx, opts); err != nil {
		return l.explain(ctx, err)
	}
	return nil
}

func (l *Log) createAndAwait(ctx context.Context, opts log.CreateOptions) (err error) {
	maybeCreated := false
	for _, settings := range settingsToTry(l.cfg, opts) {
		req := createRequest(l.cfg.Topic, opts.Partitions, settings)
		err = l.pool.Retry(ctx, func(ctx context.Context) error { return l.create(ctx, req, &maybeCreated) })
		if !errors.Is(err, log.ErrRefused) {
			break
		}
	}
	if err != nil {
		return err
	}
	// Many partitions take the brokers a while to set up.
	for start := time.Now(); ; {
		err := l.pool.Retry(ctx, l.usable)
		if err == nil {
			return l.checkCreated(ctx, opts)
		}
		if !errors.Is(err, log.ErrUnavailable) || time.Since(start) >= createWait {
			return err
		}
	}
}

// settingsToTry returns a new topic's settings, and then fewer of them. Managed
// clusters refuse some tuning, and tiered storage a tombstone retention.
func settingsToTry(cfg Config, opts log.CreateOptions) []map[string]string {
	retention := strconv.FormatInt(max(cmp.Or(opts.TombstoneRetention, defaultRetention).Milliseconds(), 1), 10)
	least := map[string]string{"cleanup.policy": "compact"}
	untuned := map[string]string{"cleanup.policy": "compact", "delete.retention.ms": retention}
	tuned := map[string]string{
		"segment.ms":                "60000",
		"segment.bytes":             strconv.Itoa(64 << 20),
		"min.cleanable.dirty.ratio": "0.2",
		"max.compaction.lag.ms":     "3600000",
	}
	maps.Copy(tuned, untuned)
	tries := []map[string]string{tuned, untuned}
	if opts.TombstoneRetention == 0 {
		tries = append(tries, least)
	}
	for _, settings := range tries {
		maps.Copy(settings, cfg.TopicSettings)
	}
	return tries
}

// checkCreated reads the new topic's settings back, since some clusters ignore
// those that they do not take.
func (l *Log) checkCreated(ctx context.Context, opts log.CreateOptions) error {
	if err := l.pool.Retry(ctx, l.refresh); err != nil {
		return err
	}
	set := l.settings.Load()
	_, ownPolicy := l.cfg.TopicSettings["cleanup.policy"]
	_, ownRetention := l.cfg.TopicSettings["delete.retention.ms"]
	switch {
	case !set.readable:
	case !ownPolicy && !set.compacted:
		return fmt.Errorf("topic %q was created, but the cluster did not make it compacted; set cleanup.policy=compact by the cluster's own means", l.cfg.Topic)
	case !ownRetention && set.retention.period < opts.TombstoneRetention.Truncate(time.Millisecond):
		return fmt.Errorf("topic %q was created, but the cluster keeps its tombstones for %v, not %v; use it so, or raise delete.retention.ms by the cluster's own means",
			l.cfg.Topic, set.retention.period, opts.TombstoneRetention)
	}
	return nil
}

func createRequest(name string, partitions int, values map[string]string) *kmsg.CreateTopicsRequest {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: int32(cmp.Or(partitions, 1)), ReplicationFactor: -1}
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
	if err := l.pool.AskAny(ctx, metadataRequest(), cluster); err != nil {
		return err
	}
	address, ok := brokerAddresses(cluster)[cluster.ControllerID]
	if !ok {
		return wire.Transient("the cluster has no controller")
	}
	res := kmsg.NewPtrCreateTopicsResponse()
	x := &wire.Exchange{Request: req, Response: res, Wait: createWait}
	if err := l.pool.Do(ctx, address, x); err != nil {
		*maybeCreated = *maybeCreated || x.Sent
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
	err := brokerError(t.ErrorCode, t.ErrorMessage, "create", l.cfg.Topic)
	if code == kafkago.PolicyViolation || code == kafkago.InvalidConfiguration {
		return fmt.Errorf("%w: %w; change or drop the setting that it names", log.ErrRefused, err)
	}
	return err
}

// usable returns nil once every leader serves its partitions, and no broker
// would tell a client that the topic is missing.
func (l *Log) usable(ctx context.Context) error {
	cluster := kmsg.NewPtrMetadataResponse()
	if err := l.pool.AskAny(ctx, metadataRequest(), cluster); err != nil {
		return err
	}
	var lay *layout
	for _, address := range brokerAddresses(cluster) {
		res := kmsg.NewPtrMetadataResponse()
		err := l.pool.Ask(ctx, address, metadataRequest(l.cfg.Topic), res)
		if wire.AsTransient(err) != nil {
			continue // a broker that is down misleads no one
		}
		if err == nil {
			lay, err = parseLayout(res, l.cfg.Topic, "")
		}
		if errors.Is(err, log.ErrNotFound) {
			return wire.Transient("topic %q was created, but broker %s does not know it yet", l.cfg.Topic, address)
		}
		if err != nil {
			return err
		}
	}
	if lay == nil {
		return wire.Transient("topic %q was created, but no broker answers at its advertised address", l.cfg.Topic)
	}
	_, err := l.listOffsets(ctx, lay, lay.all(), highWatermark)
	return err
}

// Topics returns, in order, the names of the topics that this principal may
// describe, without Kafka's internal ones.
func Topics(ctx context.Context, cfg Config) ([]string, error) {
	l, err := connect(cfg)
	if err != nil {
		return nil, err
	}
	defer l.release()
	ctx, done := l.begin(ctx)
	defer done()
	req, res := metadataRequest(), kmsg.NewPtrMetadataResponse()
	req.Topics = nil
	if err := l.pool.Retry(ctx, func(ctx context.Context) error { return l.pool.AskAny(ctx, req, res) }); err != nil {
		return nil, l.explain(ctx, err)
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
