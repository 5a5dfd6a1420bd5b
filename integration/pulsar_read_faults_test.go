package integration

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	client "github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/crypto"

	"github.com/tabled/tabled/integration/internal/broker"
	"github.com/tabled/tabled/integration/internal/jvm"
	"github.com/tabled/tabled/integration/internal/proxy"
	"github.com/tabled/tabled/internal/testkit/effort"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

func TestPulsarReadStopsAtChunks(t *testing.T) {
	t.Parallel()
	r := newReadTopic(t, sharedPulsar(t), 1, true)
	r.put("a=1")
	producer := r.foreign(client.ProducerOptions{DisableBatching: true, EnableChunking: true, ChunkMaxMessageSize: 100})
	r.send(producer, "big", make([]byte, 350))
	r.put("b=1")
	r.wantError(r.readOn(new(reading), nil), log.ErrFormat, "chunked")
	r.trim()
	r.wantError(r.readOn(new(reading), nil), log.ErrFormat, "chunked")
}

func TestPulsarReadStopsAtEncryption(t *testing.T) {
	t.Parallel()
	r := newReadTopic(t, sharedPulsar(t), 1, false)
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	r.must(err)
	public, err := x509.MarshalPKIXPublicKey(&key.PublicKey)
	r.must(err)
	file := filepath.Join(t.TempDir(), "public.pem")
	r.must(os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public}), 0o600))
	producer := r.foreign(client.ProducerOptions{
		Encryption: &client.ProducerEncryptionInfo{KeyReader: crypto.NewFileKeyReader(file, ""), Keys: []string{"k"}},
	})
	r.send(producer, "secret", []byte("1"))
	_, err = table.Open(r.ctx, r.Log, table.String(), table.Options{})
	r.wantError(err, log.ErrFormat, "encrypted")
}

// TestPulsarReadOnAHarshBroker has a broker that rolls ledgers every few entries,
// expires all that it may, and is killed.
func TestPulsarReadOnAHarshBroker(t *testing.T) {
	t.Parallel()
	p := ownPulsar(t, broker.PulsarOptions{Properties: map[string]string{
		"managedLedgerMaxEntriesPerLedger":                     "4",
		"transactionCoordinatorEnabled":                        "true",
		"brokerDeleteInactiveTopicsEnabled":                    "true",
		"brokerDeleteInactiveTopicsFrequencySeconds":           "1",
		"brokerDeleteInactiveTopicsMaxInactiveDurationSeconds": "3",
		"subscriptionExpirationTimeMinutes":                    "1",
		"subscriptionExpiryCheckIntervalInMinutes":             "1",
	}})
	t.Run("running", func(t *testing.T) {
		for name, test := range map[string]func(*testing.T, *readTopic){
			"ReconnectInAScan":     testReconnectInAScan,
			"IdlePastExpiry":       testIdlePastExpiry,
			"MarkerAtTheEnd":       testMarkerAtTheEnd,
			"LaggingReaderIsStale": testLaggingReader,
			"KeepingUpIsNotStale":  testKeepingUp,
			"ThrottledReader":      testThrottledReader,
			"TrimmedAnchor":        testTrimmedAnchor,
			"SkipOverLedgers":      testSkippedSubscription,
			"LostStart":            testUncompactedTopicLosesItsStart,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t, newReadTopic(t, p, 1, false))
			})
		}
	})
	t.Run("BrokerStopsDuringTheStart", func(t *testing.T) {
		r := newReadTopic(t, p, 1, false)
		r.fill("k", 130, 100, 1)
		r.cfg.Timeout, r.cfg.Lazy = time.Second, true
		dying := &dyingLog{Log: r.open(r.cfg), kill: sync.OnceFunc(p.Kill)}
		ctx, cancel := context.WithTimeout(r.ctx, time.Minute)
		defer cancel()
		_, err := table.Open(ctx, dying, table.String(), table.Options{})
		r.wantError(err, log.ErrUnavailable, "")
	})
}

// dyingLog kills its broker at the first batch.
type dyingLog struct {
	log.Log
	kill func()
}

func (d *dyingLog) Read(ctx context.Context, from log.Position, partitions []int, fn func(*log.Batch) error) error {
	return d.Log.Read(ctx, from, partitions, func(b *log.Batch) error { d.kill(); return fn(b) })
}

// throughProxy has the reader connect through a proxy, whose connections cut drops.
func (r *readTopic) throughProxy() (cut func()) {
	p, err := proxy.StartAt(r.broker.Proxy())
	r.must(err)
	r.t.Cleanup(p.Close)
	r.cfg.URL = r.broker.ProxyURL()
	r.Log = r.open(r.cfg)
	return p.Cut
}

func testReconnectInAScan(_ *testing.T, r *readTopic) {
	want := r.fill("k", 130, 100, 1)
	cut := r.throughProxy()
	for _, shrink := range []func(){func() {}, r.compact, r.trim} {
		shrink()
		g := new(reading)
		r.must(r.readAround(g, cut))
		r.wantTexts("a reader that was cut off", g.texts, want)

		g = new(reading)
		r.wantError(r.readOn(g, func() error { return io.EOF }), io.EOF, "")
		r.must(r.readOn(g, nil))
		r.wantTexts("a reader that stopped and resumed", g.texts, want)
	}
}

// A subscription expires after a minute at the least, so only a soak waits for that.
func testIdlePastExpiry(_ *testing.T, r *readTopic) {
	want := r.fill("k", 5, 2, 1)
	r.trim()
	r.must(r.Close())
	idle := 6 * time.Second
	if effort.Soak() {
		idle = 130 * time.Second
	}
	time.Sleep(idle)
	r.Log = r.open(r.cfg)
	r.wantRows(r.view(""), want...)
}

// The Go client does not mark a message with its transaction, so the broker
// cannot hold back one that it aborts.
const pulsarTransactionSource = `
import org.apache.pulsar.client.api.*;

public class PulsarTransaction {
    public static void main(String[] args) throws Exception {
        var client = PulsarClient.builder().serviceUrl(args[0]).enableTransaction(true).build();
        var producer = client.newProducer().topic(args[1]).sendTimeout(0, java.util.concurrent.TimeUnit.SECONDS).create();
        var txn = client.newTransaction().build().get();
        producer.newMessage(txn).key(args[2]).value(new byte[] {'1'}).send();
        (args[2].equals("committed") ? txn.commit() : txn.abort()).get();
        System.exit(0);
    }
}`

func testMarkerAtTheEnd(t *testing.T, r *readTopic) {
	live := r.view("")
	classPath, err := r.broker.ClassPath().Compile(r.ctx, "PulsarTransaction", pulsarTransactionSource)
	r.must(err)
	for _, key := range []string{"committed", "aborted"} {
		runTool(t, classPath.Command(r.ctx, slices.Concat(jvm.Quick, broker.PulsarOpens()), "PulsarTransaction", r.broker.URL(), r.cfg.Topic, key), "")
		r.wantRows(live, "committed=1")
		r.wantRows(r.view(""), "committed=1")
	}
	r.put("later=1")
	r.wantRows(live, "committed=1", "later=1")
	r.wantRows(r.view(""), "committed=1", "later=1")
}

// trimLive has the broker trim every closed ledger, and drops no reader.
func (r *readTopic) trimLive() {
	r.t.Helper()
	r.compact() // first, for until then nothing keeps what is not compacted
	r.admin(http.MethodPost, "/retention", `{"retentionTimeInMinutes":0,"retentionSizeInMB":0}`)
	path := broker.PulsarTopicPath(r.firstPartition())
	r.await("closed ledgers to go", func() bool {
		_, err := r.broker.Admin(r.ctx, http.MethodPost, path+"/trim", nil)
		r.must(err)
		answer, err := r.broker.Admin(r.ctx, http.MethodGet, path+"/internalStats", nil)
		r.must(err)
		var stats struct{ NumberOfEntries int }
		r.must(json.Unmarshal(answer, &stats))
		return stats.NumberOfEntries < 4
	})
}

func testLaggingReader(_ *testing.T, r *readTopic) {
	for _, later := range [][]string{{"x=1", "x=2", "x=3"}, {"x=1", "x=2", "x=3", "x=4"}} {
		r.put("a=1")
		r.wantError(r.readAround(new(reading), func() {
			r.fill("k", 7, 5000, 1) // the reader's permits run out
			for _, text := range slices.Concat([]string{"a"}, later) {
				r.put(text)
			}
			r.trimLive()
		}), log.ErrStale, "trimmed")
	}
}

func testKeepingUp(t *testing.T, r *readTopic) {
	v := r.view("")
	var want []string
	for round, each := range []int{1, 3000, 1} {
		r.put("a=1")
		r.put("a")
		// A value that lasts ends the ledger, and shows that the trim is no truncation.
		want = append(want, r.fill(fmt.Sprint("k", round), 2, each, 1)...)
		// The ledger is now full, so the trim leaves nothing, not even the anchor.
		// Twice, since the first time it may not yet have renewed the broker's permits.
		for range 2 {
			since := time.Now()
			r.await("the view to find itself at the end", func() bool { return v.Status().AsOf.After(since) })
		}
		r.trimLive()
		if each > 1 {
			r.wantRows(v, want...)
		}
	}
	r.must(v.WaitFor(r.ctx, r.put("last=1")))
	if s := v.Status(); s.Rebuilds != 0 || s.Rows != 6005 {
		t.Errorf("the view has %d rows after %d rebuilds, want 6005 after none", s.Rows, s.Rebuilds)
	}
}
