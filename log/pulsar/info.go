package pulsar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/tabled/tabled/internal/cure"
	"github.com/tabled/tabled/log"
)

// recordOverhead is the length of a message's metadata, and in it the tags and
// varints of the key's length, the value's length, the time, the sequence
// number and the null flag.
const recordOverhead = 4 + 4 + 6 + 8 + 11 + 2

// Info describes the topic as it is now. Settings that cannot be read are a
// warning, not an error.
func (l *Log) Info(ctx context.Context) (log.Info, error) {
	ctx, done, err := l.enter(ctx)
	if err != nil {
		return log.Info{}, err
	}
	defer done()
	meta, err := l.metadata(ctx, l.topic)
	if err != nil {
		return log.Info{}, l.explain(ctx, err)
	}
	layout := l.topic.topology(meta.partitions)
	info := log.Info{ID: layout.id, Name: l.cfg.Topic, Partitions: len(layout.topics), RecordOverhead: recordOverhead, Conditional: true, ForgetsEnd: true}

	set, err := l.loadPolicies(ctx)
	switch {
	case err == nil:
		info.Warnings = set.warnings(l.cfg.Topic)
	case ctx.Err() != nil, errors.Is(err, log.ErrDenied) && statusOf(err) == 0:
		return log.Info{}, l.explain(ctx, err)
	default:
		info.Warnings = []log.Warning{{Code: log.WarnSettingsUnknown, Message: fmt.Sprintf(
			"topic %q needs a compaction threshold and no message TTL, or Pulsar deletes live keys, and that cannot be checked: %v", l.cfg.Topic, err)}}
	}
	if l.admin == nil && !meta.looksWithoutCreating {
		info.Warnings = append(info.Warnings, log.Warning{Code: log.WarnSettingsUnknown, Message: fmt.Sprintf(
			"%s, so a mistyped name gives an empty table; check that %q is meant, and give the admin URL", cure.MayCreateTopic, l.cfg.Topic)})
	}
	info.MaxBatchBytes = batchRoom(min(meta.maxMessageBytes, cmp.Or(max(set.maxMessageBytes, 0), meta.maxMessageBytes)))
	limits := info
	limits.Warnings = nil
	l.limits.Store(&limits)
	return info, nil
}

// batchRoom returns what an entry has left for records. Compression can add a
// little, and the entry's own metadata repeats the first record's key and headers.
func batchRoom(maxMessageBytes int) int {
	room := maxMessageBytes - maxMessageBytes/128 - 512
	return max(room-log.MaxKeyBytes-log.MaxHeaderBytes, room/2, 1)
}

// policies are those in force on a topic, at whatever level they were set.
type policies struct {
	threshold       int64
	ttlSeconds      int64
	maxMessageBytes int
	retention       retentionPolicy
}

// retentionPolicy has -1 for no limit. A zero in either field keeps nothing.
type retentionPolicy struct {
	Minutes int64 `json:"retentionTimeInMinutes"`
	MiB     int64 `json:"retentionSizeInMB"`
}

// loadPolicies returns what it could read, even with an error.
func (l *Log) loadPolicies(ctx context.Context) (policies, error) {
	var set policies
	if l.admin == nil {
		return set, errNeedsAdmin("read its settings")
	}
	topic := l.topic.String()
	var errs [4]error
	var requests sync.WaitGroup
	requests.Go(func() { errs[0] = l.admin.getJSON(ctx, topic, "compactionThreshold?applied=true", &set.threshold) })
	requests.Go(func() { errs[1] = l.admin.getJSON(ctx, topic, "messageTTL?applied=true", &set.ttlSeconds) })
	requests.Go(func() { errs[2] = l.admin.getJSON(ctx, topic, "retention?applied=true", &set.retention) })
	errs[3] = l.admin.getJSON(ctx, topic, "maxMessageSize", &set.maxMessageBytes)
	requests.Wait()
	return set, cmp.Or(errs[:]...)
}

func (p policies) warnings(topic string) []log.Warning {
	var warnings []log.Warning
	warn := func(code log.WarningCode, format string) {
		warnings = append(warnings, log.Warning{Code: code, Message: fmt.Sprintf(format, topic)})
	}
	if p.threshold <= 0 {
		warn(log.WarnNotCompacted, "topic %q has no compaction threshold, so the broker never compacts it by itself; "+
			"set one with pulsar-admin topicPolicies set-compaction-threshold")
		if p.retention.Minutes >= 0 || p.retention.MiB >= 0 {
			warn(log.WarnKeysExpire, "topic %q may drop records that were never compacted, even of live keys, once its retention has passed; "+
				"set a compaction threshold")
		}
	}
	if p.ttlSeconds > 0 {
		warn(log.WarnKeysExpire, "topic %q has a message TTL, which can expire records of live keys before they are compacted; "+
			"turn it off with pulsar-admin topicPolicies set-message-ttl --ttl 0")
	}
	if p.retention.Minutes == 0 || p.retention.MiB == 0 {
		warn(log.WarnNoRetention, "topic %q retains no history, so a view that is behind when it is compacted has to rebuild; "+
			"keep some with pulsar-admin topicPolicies set-retention --time -1 --size 64M")
	}
	return warnings
}
