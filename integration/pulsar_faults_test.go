package integration

import (
	"context"
	"math/rand/v2"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar"
)

func TestPulsarFaults(t *testing.T) {
	// Not t.Parallel: beside other brokers, this one takes minutes to restart and to compact.
	c := newPulsarCluster(t)
	// The broker also compacts by itself, as often as it can, and through every fault.
	inParts(t, "kept", func(t *testing.T, s schedule) {
		cfg := c.create(t, log.CreateOptions{Partitions: 2})
		c.runFaults(t, s, cfg, false,
			fault{"compact", func(t *testing.T, _ *rand.Rand) { c.insist(t, "compact", cfg.Topic, c.compactAndVerify) }},
			fault{"damage", func(t *testing.T, _ *rand.Rand) { c.damage(t, cfg.Topic) }},
			fault{"kill", func(t *testing.T, _ *rand.Rand) { c.restart(t, cfg.Topic) }})
	})
	// Here the compacted view is the only copy, so only tabled compacts.
	inParts(t, "trimmed", func(t *testing.T, s schedule) {
		cfg := harnessConfig(c.Pulsar, topicName(t))
		if err := pulsar.Create(t.Context(), cfg, log.CreateOptions{Partitions: 2}); err != nil {
			t.Fatal(err)
		}
		cfg.URL, cfg.Timeout = c.ProxyURL(), pulsarClusterTimeout
		c.runFaults(t, s, cfg, true, fault{"trim", func(t *testing.T, _ *rand.Rand) { c.trim(t, cfg.Topic) }})
	})
	if t.Logf("proxy: %+v", c.proxy.Counts()); t.Failed() {
		t.Logf("the broker's log: %s", c.keepLog())
	}
}

// inParts runs and checks each two minutes of the schedule on a topic of its own. Most writes
// leave a key, so on a single topic each compaction would take longer than the last, until
// the broker did little else.
func inParts(t *testing.T, name string, run func(*testing.T, schedule)) {
	t.Helper()
	for _, s := range wholeSchedule(t).parts(2 * time.Minute) {
		t.Run(name, func(t *testing.T) { run(t, s) })
	}
}

func (c *pulsarCluster) runFaults(t *testing.T, s schedule, cfg pulsar.Config, trimmed bool, more ...fault) {
	t.Helper()
	cfg.Lazy = true // a client may be opened in the midst of a fault
	var clients atomic.Int64
	open := func(ctx context.Context) (log.Log, error) {
		cfg := cfg
		if clients.Add(1)%2 == 0 {
			cfg.AdminURL = "" // a reader then knows of no verified ledger
		}
		return pulsar.Open(ctx, cfg)
	}
	// No row has a deadline, since writers that never pause would keep the sweepers out.
	runFaults(t, s, open, nil, append(c.faults(cfg.Topic), more...), func(keys []string) bool {
		if trimmed {
			c.trim(t, cfg.Topic)
		} else { // so that the view that starts cold has a verified ledger
			c.insist(t, "compact", cfg.Topic, c.compactAndVerify)
		}
		gone, err := c.purged(t.Context(), cfg.Topic, keys, trimmed)
		t.Logf("%d of %d deleted keys are purged; error %v", len(gone), len(keys), err)
		return len(gone) > 0
	})
}

// keepLog moves the broker's log to where it outlives the broker, and returns
// its path or why it could not.
func (c *pulsarCluster) keepLog() string {
	file, err := os.CreateTemp("", "tabled-pulsar-*.log")
	if err != nil {
		return err.Error()
	}
	_ = file.Close() // only its name is needed
	if err := os.Rename(c.LogFile(), file.Name()); err != nil {
		return err.Error()
	}
	return file.Name()
}
