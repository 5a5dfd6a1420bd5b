package integration

import (
	"context"
	"testing"
	"time"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/kafka"
)

func TestKafkaFaults(t *testing.T) {
	t.Parallel()
	c := newKafkaCluster(t)
	cfg := c.create(t, log.CreateOptions{Partitions: 3, TombstoneRetention: 3 * time.Second})
	cfg.Lazy = true // a client may be opened in the midst of a fault
	open := func(ctx context.Context) (log.Log, error) { return kafka.Open(ctx, cfg) }
	transactional := cfg
	transactional.Transactions = true
	conditional := func(ctx context.Context) (log.Log, error) { return kafka.Open(ctx, transactional) }
	shared := startSharedTopic(t, c)
	runFaults(t, wholeSchedule(t), open, conditional, append(c.faults(cfg.Topic), shared.faults()...), func(keys []string) bool {
		gone, err := c.purged(t.Context(), cfg.Topic, keys)
		if err != nil || len(gone) > 0 {
			t.Logf("%d of %d deleted keys are purged; error %v", len(gone), len(keys), err)
		}
		return len(gone) > 0
	})
	shared.finish()
	for i, p := range c.proxies {
		t.Logf("proxy %d: %+v", i+1, p.Counts())
	}
}
