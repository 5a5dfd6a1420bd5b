package kafka

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tabled/tabled/internal/batch"
	"github.com/tabled/tabled/log"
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
	warnings        []log.Warning
}

// loadSettings asks the cluster, once. Settings that this principal may not
// read are a warning, not an error.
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
	if err := l.pool.askAny(ctx, req, res); err != nil {
		return nil, err
	}
	values := map[string]string{}
	for _, r := range res.Resources {
		if err := brokerError(r.ErrorCode, r.ErrorMessage, "describe", l.cfg.Topic); asTransient(err) != nil {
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
	case err == nil:
		set.retention.period = milliseconds(ms)
	case cfg.TombstoneRetention > 0:
		set.retention.period = cfg.TombstoneRetention
	default:
		set.retention = retention{period: defaultRetention, assumedBy: nonce}
		warn(log.WarnSettingsUnknown, "the settings of topic %q cannot be read, so tombstones are assumed to last 24 hours, and a restart "+
			"may rebuild; grant DescribeConfigs on the topic, or configure its tombstone retention in the client")
	}
	policy, known := values["cleanup.policy"]
	if known && !strings.Contains(policy, "compact") {
		warn(log.WarnNotCompacted, "topic %q is not compacted, so a cold start reads its whole history; set cleanup.policy=compact")
	}
	if strings.Contains(policy, "delete") && (values["retention.ms"] != "-1" || values["retention.bytes"] != "-1") {
		warn(log.WarnKeysExpire, "topic %q drops old records even of live keys, so a new view can lack rows that an old one has; set cleanup.policy=compact")
	}
	return set
}

// milliseconds converts without overflow: Long.MAX_VALUE is a common setting.
func milliseconds(ms int64) time.Duration {
	return time.Duration(min(max(ms, 0), math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
}
