package pulsar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar/internal/wire"
)

// unfinishedProperty marks a topic until Create has given it its policies.
const unfinishedProperty = "tabled.unfinished"

// Create makes a topic fit for a table. It keeps its raw log for ever, and has no
// backlog quota, no message TTL, no deletion when idle, and no compaction but that of
// [Log.Compact]. [Config.RetentionBytes] and [Config.CompactionThreshold] choose
// otherwise. The topic is partitioned even if it has one partition, so that it can grow.
//
// Create returns when the settings are in force, or [log.ErrExists] if the name is
// taken. After any other error it can be called again. It needs cfg.AdminURL. Pulsar
// gives tombstones no grace period, so opts.TombstoneRetention must be zero.
func Create(ctx context.Context, cfg Config, opts log.CreateOptions) error {
	c, err := newCluster(cfg)
	if err != nil {
		return err
	}
	defer c.close()
	topic, err := parseTopic(c.cfg.Topic, c.cfg.Namespace)
	switch {
	case err != nil:
		return err
	case opts.Partitions < 0 || opts.Partitions > maxPartitions:
		return fmt.Errorf("a topic cannot have %d partitions; use 1 to %d", opts.Partitions, maxPartitions)
	case opts.TombstoneRetention != 0:
		return errors.New("a tombstone retention cannot be set on Pulsar, whose compactor removes tombstones at once; leave it out, and views resume from the raw log")
	case c.admin == nil:
		return errNeedsAdmin("create a topic")
	}
	partitions := max(opts.Partitions, 1)
	if err := c.makeTopic(ctx, topic, partitions); err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	if err := c.configure(ctx, topic, partitions); err != nil {
		// It is not deleted, since another process may have written to it by now.
		return fmt.Errorf("topic %q is not yet fit for a table; create it again to finish it: %w", topic, err)
	}
	return nil
}

// makeTopic makes a topic, or finds one that an earlier call has left unfinished.
func (c *cluster) makeTopic(ctx context.Context, topic topicName, partitions int) error {
	bounded, cancel := context.WithTimeout(ctx, c.cfg.WriteTimeout)
	defer cancel()
	body := fmt.Appendf(nil, `{"partitions":%d,"properties":{%q:"1"}}`, partitions, unfinishedProperty)
	err := c.admin.do(bounded, http.MethodPut, topic.String(), "partitions", body, nil)
	if statusOf(err) != http.StatusConflict {
		return err
	}
	var found struct {
		Partitions int
		Properties map[string]string
	}
	switch err := c.admin.getJSON(ctx, topic.String(), "partitions", &found); {
	case err != nil:
		return err
	case found.Properties[unfinishedProperty] == "":
		return fmt.Errorf("%w: topic %q; use it as it is, or choose another name", log.ErrExists, topic)
	case found.Partitions != partitions:
		return fmt.Errorf("%w: topic %q was left unfinished with %d partitions; create it with as many, or delete it", log.ErrExists, topic, found.Partitions)
	}
	return c.change(ctx, http.MethodPost, topic.String(), "createMissedPartitions", "")
}

func (c *cluster) configure(ctx context.Context, topic topicName, partitions int) error {
	want := policies{retention: forEver, threshold: c.cfg.CompactionThreshold}
	if c.cfg.RetentionBytes > 0 {
		want.retention.MiB, want.threshold = (c.cfg.RetentionBytes-1)/mib+1, cmp.Or(want.threshold, 64*mib)
	}
	if err := c.setPolicies(ctx, topic, want); err != nil {
		return err
	}
	// Until the compactor has a cursor, nothing keeps uncompacted records from a trim.
	for _, name := range topic.topology(partitions).topics {
		if want.retention.isForEver() {
			break
		}
		err := retry(ctx, c.cfg.WriteTimeout, func() error {
			var s storage
			err := c.admin.getJSON(ctx, name, "internalStats", &s)
			if err == nil && s.horizon() == wire.None {
				err = fmt.Errorf("%w: the compaction threshold has not reached %q", log.ErrUnavailable, name)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return c.change(ctx, http.MethodDelete, topic.String(), "properties?key="+unfinishedProperty, "")
}
