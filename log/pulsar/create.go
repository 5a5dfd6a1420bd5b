package pulsar

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/tabled/tabled/log"
)

// Create makes a topic fit for a table: with a compaction threshold, retention
// by size, no message TTL, and no deletion when idle. The topic is partitioned
// even if it has one partition, so that it can grow. Create returns when the
// settings are in force, or [log.ErrExists] if the name is taken.
//
// It needs cfg.AdminURL. Pulsar gives tombstones no grace period, so
// opts.TombstoneRetention must be zero; see [Config.RetentionBytes].
//
// Pulsar's compactor can drop live keys, and only the retained history can
// bring them back; docs/pulsar.md says when, and how.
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
		return errors.New("a tombstone retention cannot be set on Pulsar, whose compactor removes tombstones at once; leave it out, and views resume from the history that the topic retains by size")
	case c.admin == nil:
		return errNeedsAdmin("create a topic")
	}
	partitions := max(opts.Partitions, 1)

	bounded, cancel := context.WithTimeout(ctx, c.cfg.WriteTimeout)
	defer cancel()
	// This is not retried: a second attempt could not tell whose topic it found.
	err = c.admin.do(bounded, http.MethodPut, topic.String(), "partitions", []byte(strconv.Itoa(partitions)), nil)
	switch {
	case statusOf(err) == http.StatusConflict:
		return fmt.Errorf("%w: topic %q; use it as it is, or choose another name", log.ErrExists, topic)
	case err != nil && ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		return err
	}
	if err := c.configure(ctx, topic, partitions); err != nil {
		// It is not deleted, since another process may have written to it by now.
		return fmt.Errorf("topic %q was made, but is not fit for a table; delete it and try again, or set its compaction threshold and retention: %w", topic, err)
	}
	return nil
}

func (c *cluster) configure(ctx context.Context, topic topicName, partitions int) error {
	// One at a time: each rewrites all of the topic's policies.
	for _, policy := range []struct{ resource, body string }{
		{"compactionThreshold", strconv.FormatInt(c.cfg.CompactionThreshold, 10)},
		{"retention", fmt.Sprintf(`{"retentionTimeInMinutes":-1,"retentionSizeInMB":%d}`, (c.cfg.RetentionBytes-1)/mib+1)},
		{"messageTTL?messageTTL=0", ""},
		{"inactiveTopicPolicies", `{"inactiveTopicDeleteMode":"delete_when_no_subscriptions","maxInactiveDurationSeconds":60,"deleteWhileInactive":false}`},
	} {
		err := keepTrying(ctx, c.cfg.WriteTimeout, func() error {
			return c.admin.do(ctx, http.MethodPost, topic.String(), policy.resource, []byte(policy.body), nil)
		})
		if err != nil {
			return err
		}
	}
	// Until the compactor has a cursor, nothing keeps uncompacted records.
	for _, partition := range topic.topology(partitions).topics {
		err := keepTrying(ctx, c.cfg.WriteTimeout, func() error {
			var progress compactorProgress
			err := c.admin.getJSON(ctx, partition, "internalStats", &progress)
			if err == nil && progress.Cursors.Compaction == nil {
				err = fmt.Errorf("%w: the compaction threshold has not reached %q", log.ErrUnavailable, partition)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
