package integration

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	client "github.com/apache/pulsar-client-go/pulsar"
	clientlog "github.com/apache/pulsar-client-go/pulsar/log"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/tabled/tabled/integration/internal/broker"
	"github.com/tabled/tabled/integration/internal/proxy"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar"
)

// pulsarCluster is a broker behind a proxy, and the harm that can be done to
// them under any workload.
type pulsarCluster struct {
	*broker.Pulsar
	proxy *proxy.Proxy
}

const (
	pulsarClusterTimeout   = 3 * time.Second // its clients' patience, which some stalls outlast
	pulsarClusterThreshold = 64 << 10
)

// newPulsarCluster returns a stock broker whose ledgers are short. Only the faults trim them.
func newPulsarCluster(t *testing.T) *pulsarCluster {
	t.Helper()
	c := &pulsarCluster{Pulsar: ownPulsar(t, broker.PulsarOptions{LogLevel: "INFO", Properties: map[string]string{
		"retentionCheckIntervalInSeconds":  "3600",
		"managedLedgerMaxEntriesPerLedger": "500",
	}})}
	var err error
	if c.proxy, err = proxy.StartAt(c.Proxy()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.proxy.Close)
	return c
}

// create makes a topic that the broker compacts often, and returns the way to
// it through the proxy.
func (c *pulsarCluster) create(t *testing.T, opts log.CreateOptions) pulsar.Config {
	t.Helper()
	cfg := harnessConfig(c.Pulsar, topicName(t))
	cfg.CompactionThreshold = pulsarClusterThreshold
	if err := pulsar.Create(t.Context(), cfg, opts); err != nil {
		t.Fatal(err)
	}
	cfg.URL, cfg.Timeout = c.ProxyURL(), pulsarClusterTimeout
	return cfg
}

// faults returns the kinds of harm that any topic must survive.
func (c *pulsarCluster) faults(topic string) []fault {
	return append(proxyFaults(2*pulsarClusterTimeout, c.proxy),
		fault{"unload", func(t *testing.T, _ *rand.Rand) { c.insist(t, "unload", topic, c.Unload) }},
	)
}

// compactAndVerify is tabled's own compaction.
func (c *pulsarCluster) compactAndVerify(ctx context.Context, topic string) error {
	lg, err := pulsar.Open(ctx, harnessConfig(c.Pulsar, topic))
	if err != nil {
		return err
	}
	err = errors.Join(lg.Compact(ctx), lg.Close())
	if err != nil && strings.Contains(err.Error(), "restart its broker") {
		return errors.Join(err, c.Restart(ctx))
	}
	return err
}

// damage has the compactor skip what was written in the last moments, and then compact.
// Some writer must be at work. Each step is retried alone: a skip can hang a run that is
// under way, and in a large topic one nearly always is.
func (c *pulsarCluster) damage(t *testing.T, topic string) {
	t.Helper()
	c.insist(t, "compact", topic, c.compactNow)
	time.Sleep(300 * time.Millisecond)
	c.insist(t, "skip in", topic, func(ctx context.Context, topic string) error {
		_, err := c.Admin(ctx, http.MethodPost, broker.PulsarTopicPath(topic)+"/subscription/__compaction/skip_all", nil)
		return err
	})
	time.Sleep(300 * time.Millisecond)
	c.insist(t, "compact", topic, c.compactNow)
}

// insist repeats a step, which a broker may refuse while it loads the topic.
func (c *pulsarCluster) insist(t *testing.T, what, topic string, step func(ctx context.Context, topic string) error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	for err := step(ctx, topic); err != nil; err = step(ctx, topic) {
		if ctx.Err() != nil {
			t.Fatalf("%s %s: %v", what, topic, err)
		}
		t.Logf("%s, to be tried again: %.200v", what, err)
		time.Sleep(500 * time.Millisecond)
	}
}

// restart kills the broker and its bookie, and returns once the topic is served.
func (c *pulsarCluster) restart(t *testing.T, topic string) {
	t.Helper()
	if err := c.Restart(t.Context()); err != nil {
		t.Fatal(err)
	}
	c.insist(t, "load", topic, func(ctx context.Context, topic string) error {
		_, err := c.storage(ctx, topic)
		return err
	})
}

// trim takes the topic's retention away until a partition has lost a ledger,
// with the tombstones in it. Some writer must be at work.
func (c *pulsarCluster) trim(t *testing.T, topic string) {
	t.Helper()
	retain := func(policy string) {
		c.insist(t, "set the retention of", topic, func(ctx context.Context, topic string) error {
			_, err := c.Admin(ctx, http.MethodPost, broker.PulsarTopicPath(topic)+"/retention", []byte(policy))
			return err
		})
	}
	var before map[string]pulsarStorage
	c.insist(t, "list the ledgers of", topic, func(ctx context.Context, topic string) (err error) {
		before, err = c.storage(ctx, topic)
		return err
	})
	c.insist(t, "unload", topic, c.Unload) // the ledger that is open for writing is never trimmed
	c.insist(t, "compact", topic, c.compactAndVerify)
	retain(`{"retentionTimeInMinutes":0,"retentionSizeInMB":0}`)
	c.insist(t, "trim", topic, func(ctx context.Context, topic string) error {
		if _, err := c.Admin(ctx, http.MethodPost, broker.PulsarTopicPath(topic)+"/trim", nil); err != nil {
			return err
		}
		after, err := c.storage(ctx, topic)
		if err == nil && maps.EqualFunc(before, after, func(a, b pulsarStorage) bool { return a.Ledgers[0] == b.Ledgers[0] }) {
			return errors.New("no ledger has gone")
		}
		return err
	})
	retain(`{"retentionTimeInMinutes":-1,"retentionSizeInMB":-1}`)
}

// compactNow returns once the compactor has covered what was written before the
// call. It does not wait for the compactor to rest, which under writes is rare.
func (c *pulsarCluster) compactNow(ctx context.Context, topic string) error {
	before, err := c.storage(ctx, topic)
	began := time.Now()
	for now := before; err == nil; now, err = c.storage(ctx, topic) {
		behind := false
		for name, partition := range now {
			if !partition.compactedThrough(before[name].LastConfirmedEntry) {
				behind = true
				_, _ = c.Admin(ctx, http.MethodPut, broker.PulsarTopicPath(name)+"/compaction", nil) // refused during a run
			}
		}
		if !behind {
			break
		}
		// A run whose cursor was skipped under it may never end, not even at an unload.
		if time.Sleep(500 * time.Millisecond); time.Since(began) > 45*time.Second {
			return errors.Join(errors.New("the compactor is stuck, so the broker was restarted"), c.Restart(ctx))
		}
	}
	return err
}

// pulsarStorage is a part of a partition's internalStats.
type pulsarStorage struct {
	LastConfirmedEntry string
	Ledgers            []struct{ LedgerID int64 }
	CompactedLedger    struct{ LedgerID, Entries int64 }
	Cursors            map[string]struct{ MarkDeletePosition, ReadPosition string }
}

func (s pulsarStorage) compactedThrough(place string) bool {
	horizon := s.Cursors["__compaction"].MarkDeletePosition
	return horizon != "" && place != "" && broker.ComparePlaces(horizon, place) >= 0
}

// storage describes each partition, by its name.
func (c *pulsarCluster) storage(ctx context.Context, topic string) (map[string]pulsarStorage, error) {
	answer, err := c.Admin(ctx, http.MethodGet, broker.PulsarTopicPath(topic)+"/partitioned-internalStats", nil)
	if err != nil {
		return nil, err
	}
	var stats struct {
		Metadata   struct{ Partitions int }
		Partitions map[string]pulsarStorage
	}
	if err := json.Unmarshal(answer, &stats); err != nil {
		return nil, err
	}
	maps.DeleteFunc(stats.Partitions, func(_ string, s pulsarStorage) bool { return len(s.Ledgers) == 0 })
	if len(stats.Partitions) < max(stats.Metadata.Partitions, 1) {
		return nil, fmt.Errorf("only %d of %d partitions are loaded", len(stats.Partitions), stats.Metadata.Partitions)
	}
	return stats.Partitions, nil
}

// purged returns those of keys that have no record left in the compacted view, nor in the
// raw log if that is trimmed, as the stock reader finds them.
func (c *pulsarCluster) purged(ctx context.Context, topic string, keys []string, trimmed bool) ([]string, error) {
	gone := slices.Compact(slices.Sorted(slices.Values(keys)))
	for _, compacted := range slices.Compact([]bool{true, !trimmed}) {
		found, err := stockKeys(ctx, c.Pulsar, topic, compacted)
		if err != nil {
			return nil, err
		}
		gone = slices.DeleteFunc(gone, func(key string) bool { return found[key] })
	}
	return gone, nil
}

func stockPulsarClient(url string) (client.Client, error) {
	return client.NewClient(client.ClientOptions{URL: url, Logger: clientlog.DefaultNopLogger(), MetricsRegisterer: prometheus.NewRegistry()})
}

// stockKeys returns the keys that the stock reader finds, deleted or not. It
// can time out with no writer at work, since compaction can remove the message
// that it reads up to.
func stockKeys(ctx context.Context, p *broker.Pulsar, topic string, compacted bool) (map[string]bool, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	found := map[string]bool{}
	stock, err := stockPulsarClient(p.URL())
	if err != nil {
		return found, err
	}
	defer stock.Close()
	partitions, err := stock.TopicPartitions(topic)
	if err != nil {
		return found, err
	}
	for _, partition := range partitions {
		reader, err := stock.CreateReader(client.ReaderOptions{Topic: partition, StartMessageID: client.EarliestMessageID(), ReadCompacted: compacted})
		if err != nil {
			return found, err
		}
		last, err := reader.GetLastMessageID()
		if err != nil {
			return found, err
		}
		for end := log.OffsetOf(last.LedgerID(), last.EntryID(), int64(last.BatchIdx())); last.EntryID() >= 0; {
			m, err := reader.Next(ctx)
			if err != nil {
				return found, err
			}
			found[m.Key()] = true
			if id := m.ID(); log.OffsetOf(id.LedgerID(), id.EntryID(), int64(id.BatchIdx())).Compare(end) >= 0 {
				break
			}
		}
		reader.Close()
	}
	return found, nil
}
