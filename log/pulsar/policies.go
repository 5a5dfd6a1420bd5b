package pulsar

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar/internal/wire"
)

// policies are those in force on a topic, at whatever level they were set.
type policies struct {
	threshold       int64
	ttlSeconds      int64
	maxMessageBytes int
	retention       retentionPolicy
	// losses are the recorded ones, by partition.
	losses map[int]wire.ID
}

// retentionPolicy has -1 for no limit. A zero in either field keeps nothing.
type retentionPolicy struct {
	Minutes int64 `json:"retentionTimeInMinutes"`
	MiB     int64 `json:"retentionSizeInMB"`
}

var forEver = retentionPolicy{-1, -1}

func (r retentionPolicy) isForEver() bool { return r.Minutes < 0 && r.MiB < 0 }

// covers reports whether it keeps all of a partition of some age and size.
func (r retentionPolicy) covers(age time.Duration, bytes int64) bool {
	return (r.Minutes < 0 || r.Minutes > 0 && age.Minutes() < float64(r.Minutes)) && (r.MiB < 0 || bytes/mib < r.MiB)
}

// dropsUncompacted reports that the raw log is trimmed, and that the broker does not compact it first.
func (p *policies) dropsUncompacted() bool { return p.threshold <= 0 && !p.retention.isForEver() }

// isUncompacted reports whether a partition is known to drop records that were never compacted.
// Either of p and s may be nil.
func (p *policies) isUncompacted(s *storage) bool {
	return s != nil && !s.isCompacted() && p != nil && p.dropsUncompacted()
}

// mayBeUncompacted likewise reports whether the policies are unknown, and nothing shows a compaction.
func (p *policies) mayBeUncompacted(s *storage) bool {
	return p == nil && (s == nil || !s.isCompacted())
}

// keepsFirstEntry likewise reports whether it is known to be one that retention does not trim.
func (p *policies) keepsFirstEntry(s *storage) bool {
	return s != nil && !s.isCompacted() && (p != nil && p.retention.isForEver() || s.horizon() != wire.None)
}

// loadPolicies returns what it could read, even with an error.
func (l *Log) loadPolicies(ctx context.Context) (policies, error) {
	var set policies
	if l.admin == nil {
		return set, errNeedsAdmin("read its settings")
	}
	topic := l.topic.String()
	var errs [5]error
	var requests sync.WaitGroup
	requests.Go(func() { errs[0] = l.admin.getJSON(ctx, topic, "compactionThreshold?applied=true", &set.threshold) })
	requests.Go(func() { errs[1] = l.admin.getJSON(ctx, topic, "messageTTL?applied=true", &set.ttlSeconds) })
	requests.Go(func() { errs[2] = l.admin.getJSON(ctx, topic, "retention?applied=true", &set.retention) })
	requests.Go(func() {
		var properties map[string]string
		if errs[4] = l.admin.getJSON(ctx, topic, "properties", &properties); errs[4] == nil {
			set.losses, errs[4] = parseLosses(properties)
		}
	})
	errs[3] = l.admin.getJSON(ctx, topic, "maxMessageSize", &set.maxMessageBytes)
	requests.Wait()
	err := cmp.Or(errs[:]...)
	if err == nil {
		l.policies.Store(&set)
	}
	return set, err
}

// warnings has none for a topic that keeps its raw log: no TTL, quota or compactor takes
// anything from that.
func (p *policies) warnings(topic string) []log.Warning {
	if p.retention.isForEver() {
		return nil
	}
	var warnings []log.Warning
	warn := func(code log.WarningCode, problem string) {
		warnings = append(warnings, log.Warning{Code: code, Message: fmt.Sprintf("topic %q %s; keep its raw log with: tabled doctor %s --keep-raw-log", topic, problem, topic)})
	}
	if p.threshold <= 0 {
		warn(log.WarnNotCompacted, "has no compaction threshold, so the broker never compacts it by itself")
		warn(log.WarnKeysExpire, "may drop records that were never compacted, even of live keys, once its retention has passed")
	} else {
		warn(log.WarnRawLogTrimmed, "trims its raw log once that is compacted, so a row is lost for good if Pulsar's compactor or a backlog quota drops it")
		if p.ttlSeconds > 0 {
			warn(log.WarnKeysExpire, "has a message TTL, which on some brokers expires records of live keys before they are compacted")
		}
	}
	if p.retention.Minutes == 0 || p.retention.MiB == 0 {
		warn(log.WarnNoRetention, "retains no history, so a view that is behind when it is compacted has to rebuild")
	}
	return warnings
}

// KeepRawLog gives the topic the policies of [Create]'s default. It needs [Config.AdminURL].
// A topic that has lost its start stays one, since no policy brings the records back.
func (l *Log) KeepRawLog(ctx context.Context) error {
	ctx, done, err := l.enter(ctx)
	if err != nil {
		return err
	}
	defer done()
	if l.admin == nil {
		return errNeedsAdmin("change a topic's policies")
	}
	top, err := l.describe(ctx)
	if err != nil {
		return err
	}
	old, err := l.loadPolicies(ctx)
	recordLosses := func() error {
		return l.eachPartition(ctx, top, 1, func(ctx context.Context, n int, p partition) error { return p.recordLoss(ctx, n, &old) })
	}
	if err == nil {
		err = recordLosses()
	}
	if err == nil {
		err = l.setPolicies(ctx, l.topic, policies{retention: forEver})
	}
	if err == nil {
		err = recordLosses() // of the last moments under the old policies
	}
	return l.explain(ctx, err)
}

// setPolicies returns once the retention is in force.
func (c *cluster) setPolicies(ctx context.Context, topic topicName, want policies) error {
	const noQuota = `{"limitSize":-1,"limitTime":-1,"policy":"producer_request_hold"}`
	// One at a time, since each rewrites all of the topic's policies. The quotas come
	// first, for a broker refuses a retention that is below one.
	for _, policy := range []struct{ resource, body string }{
		{"backlogQuota?backlogQuotaType=destination_storage", noQuota},
		{"backlogQuota?backlogQuotaType=message_age", noQuota},
		{"retention", fmt.Sprintf(`{"retentionTimeInMinutes":%d,"retentionSizeInMB":%d}`, want.retention.Minutes, want.retention.MiB)},
		{"compactionThreshold", strconv.FormatInt(want.threshold, 10)},
		{"messageTTL?messageTTL=0", ""},
		{"inactiveTopicPolicies", `{"inactiveTopicDeleteMode":"delete_when_no_subscriptions","maxInactiveDurationSeconds":60,"deleteWhileInactive":false}`},
	} {
		if err := c.change(ctx, http.MethodPost, topic.String(), policy.resource, policy.body); err != nil {
			return err
		}
	}
	return retry(ctx, c.cfg.WriteTimeout, func() error {
		var applied retentionPolicy
		err := c.admin.getJSON(ctx, topic.String(), "retention?applied=true", &applied)
		if err == nil && applied != want.retention {
			err = fmt.Errorf("%w: the retention has not reached %q", log.ErrUnavailable, topic)
		}
		return err
	})
}

// change makes a request that may be repeated. body is JSON, or empty.
func (c *cluster) change(ctx context.Context, method, fullTopic, resource, body string) error {
	return retry(ctx, c.cfg.WriteTimeout, func() error { return c.admin.do(ctx, method, fullTopic, resource, []byte(body), nil) })
}

// hasBacklogQuota reports whether a subscription that falls behind can hold up the topic's
// producers, or be moved on.
func (l *Log) hasBacklogQuota(ctx context.Context) (bool, error) {
	var quotas map[string]struct{ LimitSize, LimitTime int64 }
	err := l.admin.getJSON(ctx, l.topic.String(), "backlogQuotaMap?applied=true", &quotas)
	return quotas["destination_storage"].LimitSize > 0 || quotas["message_age"].LimitTime > 0, err
}
