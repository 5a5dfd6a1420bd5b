package integration

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	client "github.com/apache/pulsar-client-go/pulsar"
)

// These tests make Pulsar's compactor drop live keys, in the ways that
// docs/pulsar.md describes. Only the stock client writes and reads. If one
// fails on a newer Pulsar, that has the fault no longer.

// compactorTrial is a partition whose keys are each written once.
type compactorTrial struct {
	*readTopic
	cluster  *pulsarCluster
	producer client.Producer
	written  int
}

func newCompactorTrial(t *testing.T, c *pulsarCluster) *compactorTrial {
	t.Helper()
	r := newReadTopic(t, c.Pulsar, 1, true)
	r.admin(http.MethodPost, "/retention", `{"retentionTimeInMinutes":-1,"retentionSizeInMB":-1}`)
	return &compactorTrial{readTopic: r, cluster: c, producer: r.foreign(client.ProducerOptions{DisableBatching: true})}
}

func (r *compactorTrial) write(keys int) {
	r.t.Helper()
	for range keys {
		r.send(r.producer, fmt.Sprint("key-", r.written), []byte("v"))
		r.written++
	}
}

func (r *compactorTrial) start() {
	r.t.Helper()
	r.admin(http.MethodPut, "-partition-0/compaction", "")
}

// startSlowly starts a run that reads four messages a second.
func (r *compactorTrial) startSlowly() {
	r.t.Helper()
	r.admin(http.MethodPost, "/dispatchRate", `{"dispatchThrottlingRateInMsg":4,"dispatchThrottlingRateInByte":-1,"ratePeriodInSecond":1}`)
	time.Sleep(time.Second) // for the policy to arrive
	r.start()
}

func (r *compactorTrial) running() bool {
	r.t.Helper()
	return strings.Contains(string(r.admin(http.MethodGet, "-partition-0/compaction", "")), "RUNNING")
}

func (r *compactorTrial) subscribed() bool {
	r.t.Helper()
	return strings.Contains(string(r.admin(http.MethodGet, "-partition-0/stats", "")), `"consumerName"`)
}

// kept compacts all that is written, and counts the keys of the compacted view.
func (r *compactorTrial) kept() int {
	r.t.Helper()
	r.compact()
	keys, err := r.cluster.stockKeys(r.ctx, r.cfg.Topic, true)
	r.must(err)
	r.t.Logf("Pulsar %s keeps %d of %d keys", r.broker.Version(), len(keys), r.written)
	return len(keys)
}

// judge wants keys dropped unless the compactor is guarded, and goes on to the
// cure that the manual gives.
func (r *compactorTrial) judge(guarded bool) {
	r.t.Helper()
	if whole := r.kept() == r.written; whole != guarded || guarded && r.broker.Guarded().Averted == 0 {
		r.t.Fatalf("all keys kept: %v; guarded: %v, and turned away %d times", whole, guarded, r.broker.Guarded().Averted)
	} else if whole {
		return
	}
	r.admin(http.MethodDelete, "/subscription/__compaction", "")
	if r.kept() != r.written {
		r.t.Fatal("a compaction from the start of the raw log has not brought the keys back")
	}
}

// onlyInSoak skips a test of the broker, and not of tabled, in a quick run.
func onlyInSoak(t *testing.T) {
	t.Helper()
	if os.Getenv("TABLED_SOAK") != "1" {
		t.Skip("set TABLED_SOAK=1")
	}
}

func TestPulsarCompactorAfterSlowRead(t *testing.T) {
	onlyInSoak(t)
	for _, guard := range []bool{false, true} {
		t.Run(fmt.Sprint("guard=", guard), func(t *testing.T) {
			c := startPulsarCluster(t, guard, map[string]string{
				"managedLedgerMaxReadsInFlightSizeInMB": "1",
				"brokerClient_operationTimeoutMs":       "5000",
			})
			r := newCompactorTrial(t, c)
			r.write(30)
			r.compact()
			r.write(5)

			// A consumer that takes nothing uses up the broker's allowance for reads.
			other := newReadTopic(t, c.Pulsar, 1, true)
			stalled, err := stockPulsarClient(c.ProxyURL())
			r.must(err)
			defer stalled.Close()
			reader, err := stalled.CreateReader(client.ReaderOptions{Topic: other.firstPartition(), StartMessageID: client.EarliestMessageID()})
			r.must(err)
			ballast := other.foreign(client.ProducerOptions{DisableBatching: true})
			other.send(ballast, "ballast", make([]byte, 4<<20))
			_, err = reader.Next(r.ctx) // so the broker has its request for more
			r.must(err)
			c.proxy.Stall(time.Hour)
			for range 12 {
				other.send(ballast, "ballast", make([]byte, 4<<20))
			}
			time.Sleep(2 * time.Second) // for the connection to fill

			r.start()
			r.await("the first run to give up", func() bool { return !r.running() && !r.subscribed() })
			if reading, err := c.CompactorReading(r.ctx, r.firstPartition()); err != nil || !reading {
				t.Fatalf("the first run has left no read behind; error %v", err)
			}
			r.start()
			r.await("the second run to subscribe", func() bool { return r.subscribed() || c.Guarded().Averted > 0 })
			c.proxy.Close()
			r.await("the second run to end", func() bool { return !r.running() })
			r.judge(guard)
		})
	}
}

func TestPulsarCompactorAcrossRollover(t *testing.T) {
	onlyInSoak(t)
	const ledgerEntries = 30
	r := newCompactorTrial(t, startPulsarCluster(t, false, map[string]string{"managedLedgerMaxEntriesPerLedger": fmt.Sprint(ledgerEntries)}))
	r.write(ledgerEntries)
	r.compact() // which ends on a ledger's last entry
	r.write(ledgerEntries - 1)

	r.startSlowly()
	r.await("the run to be in the compacted view", func() bool {
		stats, err := r.cluster.storage(r.ctx, r.cfg.Topic)
		r.must(err)
		cursor := stats["persistent://public/default/"+r.firstPartition()].Cursors["__compaction"]
		return comparePlaces(cursor.ReadPosition, cursor.MarkDeletePosition) < 0
	})
	r.write(2) // which begins a ledger
	r.admin(http.MethodDelete, "/dispatchRate", "")
	r.await("the run to end", func() bool { return !r.running() })
	r.judge(false)
}

func TestPulsarCompactorAcrossUnload(t *testing.T) {
	onlyInSoak(t)
	for _, guard := range []bool{false, true} {
		t.Run(fmt.Sprint("guard=", guard), func(t *testing.T) {
			// A run lets go of its subscription for this long, at an unload and
			// between its two passes. So two runs take turns, and the older ends last.
			pause := fmt.Sprint((8 * time.Second).Nanoseconds())
			r := newCompactorTrial(t, startPulsarCluster(t, guard, map[string]string{
				"brokerClient_initialBackoffIntervalNanos": pause, "brokerClient_maxBackoffIntervalNanos": pause,
			}))
			r.write(30)
			r.send(r.producer, "absent", nil)
			r.startSlowly()
			r.await("the first run to subscribe", r.subscribed)
			time.Sleep(2 * time.Second) // of the eight that its first pass takes
			r.unload()
			r.admin(http.MethodDelete, "/dispatchRate", "")
			r.write(10)
			time.Sleep(2 * time.Second)
			r.start()
			r.await("the second run to end", func() bool { return !r.running() })
			time.Sleep(12 * time.Second) // the broker no longer reports on the first
			r.write(5)
			r.judge(guard)
		})
	}
}
