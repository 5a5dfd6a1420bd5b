package integration

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar"
)

// TestPulsarFaults keeps the broker's compactor from its own faults, as
// newPulsarCluster says.
func TestPulsarFaults(t *testing.T) {
	t.Parallel()
	c := newPulsarCluster(t)
	cfg := c.create(t, log.CreateOptions{Partitions: 2})
	cfg.Lazy = true // a client may be opened in the midst of a fault
	witness := startPulsarWitness(t, c, cfg.Topic)
	defer witness.testify(t)
	var clients atomic.Int64
	open := func(ctx context.Context) (log.Log, error) {
		cfg := cfg
		if clients.Add(1)%2 == 0 {
			cfg.AdminURL = "" // a reader then has other proofs
		}
		lg, err := pulsar.Open(ctx, cfg)
		if err != nil {
			return nil, err
		}
		return witnessedLog{lg, witness}, nil
	}
	runFaults(t, open, c.faults(cfg.Topic), func(keys []string) bool {
		gone, err := c.purged(t.Context(), cfg.Topic, keys)
		t.Logf("%d of %d deleted keys are purged; error %v", len(gone), len(keys), err)
		if err == nil && len(gone) == 0 {
			c.trim(t, cfg.Topic) // the only trim so far may have come before any delete
		}
		return len(gone) > 0
	})
}

// pulsarWitness tells a key that the broker has lost from one that tabled
// fails to read.
type pulsarWitness struct {
	cluster  *pulsarCluster
	topic    string
	stop     func()
	receipts sync.Map            // acknowledged keys that the workload never changes
	sizes    map[string][]string // of each compacted ledger, by partition
	ledgers  map[int64]bool      // the compacted ledgers that were seen
}

type witnessedLog struct {
	*pulsar.Log
	witness *pulsarWitness
}

func (l witnessedLog) Append(ctx context.Context, partition int, records []log.Record, check log.Check) (log.EventID, error) {
	id, err := l.Log.Append(ctx, partition, records, check)
	for _, record := range records {
		if key := string(record.Key); err == nil && strings.HasPrefix(key, "receipt/") {
			l.witness.receipts.Store(key, true)
		}
	}
	return id, err
}

func startPulsarWitness(t *testing.T, c *pulsarCluster, topic string) *pulsarWitness {
	ctx, cancel := context.WithCancel(t.Context())
	var watching sync.WaitGroup
	w := &pulsarWitness{
		cluster: c, topic: topic, sizes: map[string][]string{}, ledgers: map[int64]bool{},
		stop: func() { cancel(); watching.Wait() },
	}
	watching.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(time.Second) {
			partitions, _ := c.storage(ctx, topic) // none while the broker is down
			for name, p := range partitions {
				if ledger := p.CompactedLedger; ledger.LedgerID >= 0 && !w.ledgers[ledger.LedgerID] {
					w.ledgers[ledger.LedgerID] = true
					w.sizes[name] = append(w.sizes[name], fmt.Sprintf("%s=%d", time.Now().Format(time.TimeOnly), ledger.Entries))
				}
			}
		}
	})
	return w
}

func (w *pulsarWitness) testify(t *testing.T) {
	t.Helper()
	w.stop()
	t.Logf("proxy: %+v; %d compactions seen; guard: %+v", w.cluster.proxy.Counts(), len(w.ledgers), w.cluster.Guarded())
	if guardPulsar() && len(w.ledgers) > 0 && w.cluster.Guarded().Admitted == 0 {
		t.Error("the compactor has got round its guard")
	}
	if !t.Failed() {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(w.sizes)) {
		t.Logf("entries in the compacted ledger of %s: %v", name, w.sizes[name])
	}
	t.Logf("the broker's log: %s", w.cluster.keepLog())
	found, err := w.cluster.stockKeys(t.Context(), w.topic, true)
	if err != nil {
		t.Logf("the stock reader did not finish: %v", err)
		return
	}
	var all, lost int
	for key := range w.receipts.Range {
		if all++; !found[key.(string)] {
			lost++
		}
	}
	t.Logf("the stock reader lacks %d of %d keys that were acknowledged and never changed", lost, all)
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
