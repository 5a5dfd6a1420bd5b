package integration

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar"
)

func TestPulsarFaults(t *testing.T) {
	t.Parallel()
	c := newPulsarCluster(t)
	cfg := c.create(t, log.CreateOptions{Partitions: 2})
	cfg.Lazy = true // a client may be opened in the midst of a fault
	var clients atomic.Int64
	open := func(ctx context.Context) (log.Log, error) {
		cfg := cfg
		if clients.Add(1)%2 == 0 {
			cfg.AdminURL = "" // a reader then has other proofs
		}
		return pulsar.Open(ctx, cfg)
	}
	runFaults(t, open, c.faults(cfg.Topic), func(keys []string) bool {
		gone, err := c.purged(t.Context(), cfg.Topic, keys)
		t.Logf("%d of %d deleted keys are purged; error %v", len(gone), len(keys), err)
		if err == nil && len(gone) == 0 {
			c.trim(t, cfg.Topic) // the only trim so far may have come before any delete
		}
		return len(gone) > 0
	})
	t.Logf("proxy: %+v", c.proxy.Counts())
}
