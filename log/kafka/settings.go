package kafka

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tabled/tabled/internal/logio/batch"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/kafka/internal/wire"
)

const (
	// Kafka's defaults.
	defaultRetention       = 24 * time.Hour
	defaultMaxMessageBytes = 1048588

	// maxMessageBytes stays below a broker's limit on a whole request, past
	// which it hangs up without a reason.
	maxMessageBytes = 64 << 20
)

// settings is what matters of the topic's configuration. It is immutable.
type settings struct {
	asked           time.Time
	retention       retention
	maxMessageBytes int
	limitedBy       string // the setting that gives maxMessageBytes
	keepsTimes      bool   // known to store a record's own time
	readable        bool
	compacted       bool // known or said to be
	mayTrim         bool // its start may move
	warnings        []log.Warning
}

// loadSettings asks the cluster, once. Settings that this principal may not
// read, or that the cluster tells no one, are a warning, not an error.
func (l *Log) loadSettings(ctx context.Context) (*settings, error) {
	asked := time.Now()
	req, res := kmsg.NewPtrDescribeConfigsRequest(), kmsg.NewPtrDescribeConfigsResponse()
	req.Resources = []kmsg.DescribeConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeTopic,
		ResourceName: l.cfg.Topic,
		ConfigNames: []string{
			"cleanup.policy", "delete.retention.ms", "max.message.bytes", "message.timestamp.type", "retention.ms", "retention.bytes", "segment.bytes",
		},
	}}
	if err := l.pool.AskAny(ctx, req, res); err != nil && !errors.Is(err, log.ErrFormat) {
		return nil, err
	}
	values := map[string]string{}
	for _, r := range res.Resources {
		if err := brokerError(r.ErrorCode, r.ErrorMessage, "describe", l.cfg.Topic); wire.AsTransient(err) != nil {
			return nil, err
		}
		for _, c := range r.Configs {
			if c.Value != nil {
				values[c.Name] = *c.Value
			}
		}
	}
	set := parseSettings(values, l.cfg, l.nonce)
	set.asked = asked
	l.settings.Store(set)
	return set, nil
}

func parseSettings(values map[string]string, cfg Config, nonce int64) *settings {
	set := &settings{maxMessageBytes: defaultMaxMessageBytes, limitedBy: "max.message.bytes", keepsTimes: values["message.timestamp.type"] == "CreateTime"}
	warn := func(code log.WarningCode, format string) {
		set.warnings = append(set.warnings, log.Warning{Code: code, Message: fmt.Sprintf(format, cfg.Topic)})
	}
	if n, err := strconv.ParseInt(values["max.message.bytes"], 10, 64); err == nil {
		set.maxMessageBytes = int(min(max(n, batch.HeaderSize), maxMessageBytes))
	}
	if n, err := strconv.Atoi(values["segment.bytes"]); err == nil && n < set.maxMessageBytes {
		set.maxMessageBytes, set.limitedBy = max(n, batch.HeaderSize), "segment.bytes"
	}
	switch ms, err := strconv.ParseInt(values["delete.retention.ms"], 10, 64); {
	case err == nil && ms < 0: // Redpanda's way to say for ever
		set.retention.period = wire.Milliseconds(math.MaxInt64)
	case err == nil:
		set.retention.period = wire.Milliseconds(ms)
	case cfg.TombstoneRetention > 0:
		set.retention.period = cfg.TombstoneRetention
	default:
		set.retention = retention{period: defaultRetention, assumedBy: nonce}
		warn(log.WarnSettingsUnknown, "the settings of topic %q cannot be read, so tombstones are assumed to last 24 hours, and a restart "+
			"may rebuild; grant DescribeConfigs on the topic, or configure its tombstone retention in the client")
	}
	policy, known := values["cleanup.policy"]
	set.readable, set.mayTrim = known, !known || strings.Contains(policy, "delete")
	set.compacted = strings.Contains(policy, "compact") || !known && cfg.Compacted
	if known && !set.compacted {
		warn(log.WarnNotCompacted, "topic %q is not compacted, so a cold start reads its whole history; set cleanup.policy=compact")
	}
	switch {
	case !strings.Contains(policy, "delete") || values["retention.ms"] == "-1" && values["retention.bytes"] == "-1":
	case set.compacted:
		warn(log.WarnKeysExpire, "topic %q drops old records even of live keys, and their rows then leave the table; to keep them, set cleanup.policy=compact")
	default:
		warn(log.WarnKeysExpire, "topic %q drops old records even of live keys, and once it has, no new view can load it; set cleanup.policy=compact")
	}
	return set
}
