package integration

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	pulsarclient "github.com/apache/pulsar-client-go/pulsar"
	clientlog "github.com/apache/pulsar-client-go/pulsar/log"
	"go.uber.org/goleak"

	"github.com/tabled/tabled/integration/internal/broker"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar"
)

// writtenTopic is a topic that our backend writes and the stock client checks.
type writtenTopic struct {
	*pulsar.Log
	t      *testing.T
	broker *broker.Pulsar
	cfg    pulsar.Config
}

func nameWrittenTopic(t *testing.T) writtenTopic {
	p := sharedPulsar(t)
	return writtenTopic{t: t, broker: p, cfg: harnessConfig(p, topicName(t))}
}

func newWrittenTopic(t *testing.T, partitions int) writtenTopic {
	t.Helper()
	w := nameWrittenTopic(t)
	w.check(pulsar.Create(t.Context(), w.cfg, log.CreateOptions{Partitions: partitions}))
	return w.open(nil)
}

// newPlainTopic has no partitions and no settings of its own.
func newPlainTopic(t *testing.T) writtenTopic {
	t.Helper()
	w := nameWrittenTopic(t)
	w.admin(http.MethodPut, "", "")
	return w.open(nil)
}

func withoutAdmin(cfg *pulsar.Config) { cfg.AdminURL = "" }

func (w writtenTopic) open(change func(*pulsar.Config)) writtenTopic {
	w.t.Helper()
	if change != nil {
		change(&w.cfg)
	}
	lg, err := pulsar.Open(w.t.Context(), w.cfg)
	w.check(err)
	w.t.Cleanup(func() { w.check(lg.Close()) })
	w.Log = lg
	return w
}

func (w writtenTopic) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w writtenTopic) admin(method, resource, body string) string {
	w.t.Helper()
	answer, err := w.broker.Admin(w.t.Context(), method, broker.PulsarTopicPath(w.cfg.Topic)+resource, []byte(body))
	w.check(err)
	return string(answer)
}

func (w writtenTopic) info() log.Info {
	w.t.Helper()
	info, err := w.Info(w.t.Context())
	w.check(err)
	return info
}

// try appends records written as key=value, or as the key of a tombstone.
func (w writtenTopic) try(partition int, texts ...string) error {
	var records []log.Record
	for _, text := range texts {
		r := log.Record{Key: []byte(text)}
		if key, value, ok := strings.Cut(text, "="); ok {
			r = log.Record{Key: []byte(key), Value: []byte(value)}
		}
		records = append(records, r)
	}
	_, err := w.Append(w.t.Context(), partition, records, nil)
	return err
}

// insist writes to partition 0 under a limit so short that a busy machine may
// pass it, and so repeats the write while it fails in that way.
func (w writtenTopic) insist(passing error, text string) {
	w.t.Helper()
	var err error
	w.await("the write of "+text, func() bool { err = w.try(0, text); return !errors.Is(err, passing) })
	w.check(err)
}

func (w writtenTopic) stock() pulsarclient.Client {
	w.t.Helper()
	client, err := pulsarclient.NewClient(pulsarclient.ClientOptions{URL: w.broker.URL(), Logger: clientlog.DefaultNopLogger()})
	w.check(err)
	w.t.Cleanup(client.Close)
	return client
}

func (w writtenTopic) messages(partition int, compacted bool) []pulsarclient.Message {
	w.t.Helper()
	client := w.stock()
	defer client.Close()
	partitions, err := client.TopicPartitions(w.cfg.Topic)
	w.check(err)
	reader, err := client.CreateReader(pulsarclient.ReaderOptions{
		Topic: partitions[partition], StartMessageID: pulsarclient.EarliestMessageID(), ReadCompacted: compacted,
	})
	w.check(err)
	ctx, cancel := context.WithTimeout(w.t.Context(), time.Minute)
	defer cancel()
	var messages []pulsarclient.Message
	for reader.HasNext() {
		m, err := reader.Next(ctx)
		w.check(err)
		if m.Key() != "" { // not what compaction leaves of a batch's loser
			messages = append(messages, m)
		}
	}
	return messages
}

func (w writtenTopic) texts(partition int, compacted bool) []string {
	w.t.Helper()
	var texts []string
	for _, m := range w.messages(partition, compacted) {
		if m.IsNullValue() {
			texts = append(texts, m.Key())
		} else {
			texts = append(texts, m.Key()+"="+string(m.Payload()))
		}
	}
	return texts
}

func (w writtenTopic) holds(partition int, want ...string) {
	w.t.Helper()
	if got := w.texts(partition, false); !slices.Equal(got, want) {
		w.t.Errorf("partition %d holds %q, want %q", partition, got, want)
	}
}

func (w writtenTopic) await(what string, holds func() bool) {
	w.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (w writtenTopic) warnings() []log.WarningCode {
	w.t.Helper()
	var codes []log.WarningCode
	for _, warning := range w.info().Warnings {
		codes = append(codes, warning.Code)
	}
	return codes
}

func wantPulsarError(t *testing.T, err, kind error, words string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want %v with %q", err, kind, words)
	}
}

func TestPulsarNamesAndNamespaces(t *testing.T) {
	w := nameWrittenTopic(t)
	ctx, namespace := t.Context(), w.cfg.Topic+"/eu.west"
	_, err := w.broker.Admin(ctx, http.MethodPut, "tenants/"+w.cfg.Topic, []byte(`{"allowedClusters":["standalone"]}`))
	w.check(err)
	_, err = w.broker.Admin(ctx, http.MethodPut, "namespaces/"+namespace, nil)
	w.check(err)
	w.cfg.Namespace = namespace

	names := []string{"a b+c&d?e#f;g:h", "users", "ключи"}
	for i, name := range names {
		w.cfg.Topic = name
		w.check(pulsar.Create(ctx, w.cfg, log.CreateOptions{Partitions: i}))
		short := w.open(nil)
		w.check(short.try(0, "name="+name))
		w.check(short.Compact(ctx))
		for _, form := range []string{namespace + "/" + name, "persistent://" + namespace + "/" + name} {
			long := w.open(func(c *pulsar.Config) { c.Topic, c.Namespace, c.AdminURL = form, "", "" })
			if got, want := long.info(), short.info(); got.ID != want.ID || got.Partitions != max(i, 1) {
				t.Errorf("as %q without the admin URL the topic is %+v, and as %q it is %+v", form, got, name, want)
			}
			long.holds(0, "name="+name)
		}
	}
	_, err = w.broker.Admin(ctx, http.MethodPut, "persistent/"+namespace+"/plain", nil)
	w.check(err)
	wantPulsarError(t, pulsar.Create(ctx, w.cfg, log.CreateOptions{}), log.ErrExists, "ключи")
	w.cfg.Topic = "plain"
	wantPulsarError(t, pulsar.Create(ctx, w.cfg, log.CreateOptions{}), log.ErrExists, "plain")

	for _, w.cfg.AdminURL = range []string{"", w.broker.AdminURL()} {
		for _, w.cfg.Topic = range []string{"usres", "public/nowhere/users", "nobody/nowhere/users"} {
			_, err := pulsar.Open(ctx, w.cfg)
			wantPulsarError(t, err, log.ErrNotFound, w.cfg.Topic)
		}
		got, err := pulsar.Topics(ctx, w.cfg)
		if want := slices.Insert(slices.Clone(names), 1, "plain"); err != nil || !slices.Equal(got, want) {
			t.Errorf("Topics = %q, %v; want %q", got, err, want)
		}
	}
	wantPulsarError(t, pulsar.Create(ctx, w.cfg, log.CreateOptions{}), log.ErrNotFound, "namespace")
	w.cfg.Namespace = "public/nowhere"
	_, err = pulsar.Topics(ctx, w.cfg)
	wantPulsarError(t, err, log.ErrNotFound, "public/nowhere")
}

func TestPulsarWarnings(t *testing.T) {
	created := newWrittenTopic(t, 2)
	if got := created.info().Warnings; got != nil {
		t.Errorf("a new table has the warnings %v", got)
	}
	for _, change := range []func(*pulsar.Config){
		withoutAdmin,
		func(c *pulsar.Config) { c.AdminURL += "/mistaken" },
	} {
		if got := created.open(change).warnings(); !slices.Equal(got, []log.WarningCode{log.WarnSettingsUnknown}) {
			t.Errorf("with the settings out of reach the warnings are %v", got)
		}
	}
	created.admin(http.MethodPost, "/messageTTL?messageTTL=3600", "")
	created.admin(http.MethodPost, "/compactionThreshold", "1000000")
	if got := created.warnings(); got != nil {
		t.Errorf("a table that keeps its raw log has the warnings %v", got)
	}
	created.admin(http.MethodPost, "/retention", `{"retentionTimeInMinutes":-1,"retentionSizeInMB":64}`)
	created.await("warnings of the retention and the TTL", func() bool {
		return slices.Equal(created.warnings(), []log.WarningCode{log.WarnRawLogTrimmed, log.WarnKeysExpire})
	})

	want := []log.WarningCode{log.WarnNotCompacted, log.WarnKeysExpire, log.WarnNoRetention}
	if got := newPlainTopic(t).warnings(); !slices.Equal(got, want) {
		t.Errorf("a topic with the broker's defaults has the warnings %v, want %v", got, want)
	}
}

func TestPulsarWritesToAddedPartitions(t *testing.T) {
	w := newWrittenTopic(t, 1)
	before := w.info()
	wantPulsarError(t, w.try(2, "a=1"), log.ErrRefused, "partitions 0 to 0")
	w.admin(http.MethodPost, "/partitions", "3")
	w.check(w.try(2, "a=2"))
	w.holds(2, "a=2")
	if after := w.info(); after.Partitions != 3 || after.ID != before.ID || after.Warnings != nil {
		t.Errorf("Info was %+v, and is %+v", before, after)
	}
}

func TestPulsarWriteDoesNotReviveATopic(t *testing.T) {
	w := newPlainTopic(t).open(withoutAdmin)
	w.check(w.try(0, "a=1"))
	w.await("the idle producer to close", func() bool { return strings.Contains(w.admin(http.MethodGet, "/stats", ""), `"publishers":[]`) })
	w.check(w.try(0, "a=2"))
	w.admin(http.MethodDelete, "?force=true", "")
	w.await("the write to fail for good", func() bool { return errors.Is(w.try(0, "a=3"), log.ErrNotFound) })
	if names, err := pulsar.Topics(t.Context(), w.cfg); err != nil || slices.Contains(names, w.cfg.Topic) {
		t.Errorf("Topics = %q, %v", names, err)
	}
}

func TestPulsarBatchIsOneEntry(t *testing.T) {
	w := newWrittenTopic(t, 5)
	for partition, codec := range []pulsar.Compression{pulsar.Uncompressed, pulsar.LZ4, pulsar.Zlib, pulsar.Zstd, pulsar.Snappy} {
		w := w.open(func(c *pulsar.Config) { c.Compression = codec })
		w.check(w.try(partition, "small=1"))
		info, stamp := w.info(), time.UnixMilli(1_700_000_000_123)
		// The first record has the most metadata, which its entry repeats. The
		// rest fill the batch.
		records := []log.Record{{
			Key: []byte(strings.Repeat("k", log.MaxKeyBytes)), Time: stamp,
			Headers: []log.Header{{Key: "h", Value: []byte(strings.Repeat("h", log.MaxHeaderBytes-13))}},
		}}
		value := []byte(strings.Repeat("v", 100+2000*partition))
		for room := info.MaxBatchBytes - info.Size(records[0]); ; {
			r := log.Record{Key: []byte(strconv.Itoa(len(records))), Value: value, Time: stamp}
			if room -= info.Size(r); room < 0 {
				break
			}
			records = append(records, r)
		}
		id, err := w.Append(t.Context(), partition, records, nil)
		w.check(err)
		ledger, entry, index := id.Offset.Parts()
		got := w.messages(partition, false)[1:]
		if len(got) != len(records) || int(index) != len(records)-1 {
			t.Fatalf("%s: wrote %d records up to %v, and read %d", codec, len(records), id, len(got))
		}
		for i, m := range got {
			if m.ID().LedgerID() != ledger || m.ID().EntryID() != entry || m.Key() != string(records[i].Key) ||
				string(m.Payload()) != string(records[i].Value) || !m.EventTime().Equal(stamp) {
				t.Fatalf("%s: record %d of the batch at %v is %v, key %.20q, time %v", codec, i, id, m.ID(), m.Key(), m.EventTime())
			}
		}
	}
}

func TestPulsarTopicLimit(t *testing.T) {
	w := newWrittenTopic(t, 1)
	w.admin(http.MethodPost, "/maxMessageSize", "10000")
	w.await("the limit", func() bool { return w.info().MaxBatchBytes < 10000 })
	wantPulsarError(t, w.try(0, "a="+strings.Repeat("v", 10000)), log.ErrTooLarge, "write less")
	// The client does not pass the broker's refusal on.
	unaware := w.open(func(c *pulsar.Config) { c.AdminURL, c.WriteTimeout = "", 500*time.Millisecond })
	wantPulsarError(t, unaware.try(0, "a="+strings.Repeat("v", 10000)), log.ErrUnknownOutcome, "maxMessageSize")
	fullest := strings.Repeat("k", w.info().MaxBatchBytes-w.info().RecordOverhead)
	w.check(w.try(0, fullest))
	w.holds(0, fullest)
}

func TestPulsarSchemas(t *testing.T) {
	const record = `{\"type\":\"record\",\"name\":\"User\",\"fields\":[{\"name\":\"n\",\"type\":\"int\"}]}`
	for _, c := range []struct {
		kind, definition, good, bad string
	}{
		{"STRING", "", "é", "\xff"},
		{"INT8", "", "\x07", "17"},
		{"INT32", "", "\x00\x00\x00\x07", "7"},
		{"INT64", "", "\x00\x00\x00\x00\x00\x00\x00\x07", "\x00\x00\x00\x07"},
		{"JSON", record, `{"n":1}`, ""},
	} {
		t.Run(c.kind, func(t *testing.T) {
			w := newWrittenTopic(t, 2).open(withoutAdmin)
			schemaPath := "schemas/public/default/" + w.cfg.Topic + "/schema"
			_, err := w.broker.Admin(t.Context(), http.MethodPost, schemaPath, fmt.Appendf(nil, `{"type":%q,"schema":"%s","properties":{}}`, c.kind, c.definition))
			w.check(err)
			w.admin(http.MethodPost, "/schemaValidationEnforced", "true")
			w.check(w.try(1, "gone"))
			trusting := w.open(func(c *pulsar.Config) { c.TrustEncoding = true })
			if c.bad == "" {
				wantPulsarError(t, w.try(1, "a="+c.good), log.ErrRefused, "TrustEncoding")
				w = trusting
			} else {
				wantPulsarError(t, w.try(1, "a="+c.good, "b="+c.bad), log.ErrRefused, c.kind)
				wantPulsarError(t, trusting.try(1, "b="+c.bad), log.ErrRefused, c.kind)
			}
			w.check(w.try(1, "c="+c.good))
			w.holds(1, "gone", "c="+c.good)
			// Version 0 shows that the write registered no schema of its own.
			if version := w.messages(1, false)[1].SchemaVersion(); string(version) != string(make([]byte, 8)) {
				t.Errorf("the message has the schema version %x", version)
			}
		})
	}
	t.Run("added while writing", func(t *testing.T) {
		w := newPlainTopic(t)
		w.check(w.try(0, "a=\xff"))
		_, err := w.broker.Admin(t.Context(), http.MethodPost, "schemas/public/default/"+w.cfg.Topic+"/schema", []byte(`{"type":"STRING","schema":"","properties":{}}`))
		w.check(err)
		w.await("a refusal", func() bool { return errors.Is(w.try(0, "a=\xff"), log.ErrRefused) })
	})
}

func TestPulsarCompactCoversAllThatIsWritten(t *testing.T) {
	for _, w := range []writtenTopic{newWrittenTopic(t, 2), newPlainTopic(t)} {
		w.check(w.Compact(t.Context()))
		last := w.info().Partitions - 1
		for round := range 3 {
			w.check(w.try(last, "a=old", "b=1"))
			w.check(w.try(last, "b", fmt.Sprint("a=", round)))
			// Two calls on one Log take turns, and another Log's meets a run that is under way.
			var both sync.WaitGroup
			var errs [3]error
			for i, w := range []writtenTopic{w, w, w.open(nil)} {
				both.Go(func() { errs[i] = w.Compact(t.Context()) })
			}
			both.Wait()
			w.check(errors.Join(errs[:]...))
			if got, want := w.texts(last, true), []string{fmt.Sprint("a=", round)}; !slices.Equal(got, want) {
				t.Errorf("the compacted view is %q, want %q", got, want)
			}
		}
		wantPulsarError(t, w.open(withoutAdmin).Compact(t.Context()), nil, "admin URL")
	}
}

func TestPulsarCompactsByItself(t *testing.T) {
	w := nameWrittenTopic(t)
	w.cfg.CompactionThreshold = 1
	w.check(pulsar.Create(t.Context(), w.cfg, log.CreateOptions{}))
	w = w.open(nil)
	w.check(w.try(0, "k=1"))
	w.check(w.try(0, "k=2"))
	w.await("compaction", func() bool { return slices.Equal(w.texts(0, true), []string{"k=2"}) })
	w.holds(0, "k=1", "k=2")
}

func TestPulsarWriteMeetsOtherPolicies(t *testing.T) {
	w := newPlainTopic(t).open(func(c *pulsar.Config) { c.WriteTimeout = time.Second })
	exclusive, err := w.stock().CreateProducer(pulsarclient.ProducerOptions{Topic: w.cfg.Topic, ProducerAccessMode: pulsarclient.ProducerAccessModeExclusive})
	w.check(err)
	wantPulsarError(t, w.try(0, "a=0"), log.ErrUnavailable, "exclusively")
	exclusive.Close()

	w.admin(http.MethodPost, "/deduplicationEnabled", "true")
	w.admin(http.MethodPost, "/retention", `{"retentionTimeInMinutes":-1,"retentionSizeInMB":-1}`)
	w = w.open(func(c *pulsar.Config) { c.WriteTimeout = 0 })
	w.check(w.try(0, "a=1", "b=1"))
	w.check(w.try(0, "a=2", "b=2"))
	// So large a batch takes a new producer, under the same name.
	many := slices.Repeat([]string{"c=3"}, 2000)
	w.check(w.try(0, many...))
	w.holds(0, append([]string{"a=1", "b=1", "a=2", "b=2"}, many...)...)

	w.admin(http.MethodPost, "/terminate", "")
	wantPulsarError(t, w.open(nil).try(0, "a=4"), log.ErrRefused, "terminated")
}

func TestPulsarWritesAcrossUnloads(t *testing.T) {
	w := newWrittenTopic(t, 1)
	unloaded := make(chan error, 1)
	var written atomic.Int64
	go func() {
		var err error
		for range 5 {
			for goal := written.Load() + 10; written.Load() < goal && t.Context().Err() == nil; {
				time.Sleep(time.Millisecond)
			}
			err = errors.Join(err, w.broker.Unload(t.Context(), w.cfg.Topic))
		}
		unloaded <- err
	}()
	var outcomes []error
	for len(unloaded) == 0 {
		n := len(outcomes)
		err := w.try(0, fmt.Sprint("a=", n), fmt.Sprint("b=", n))
		if err != nil && !errors.Is(err, log.ErrUnknownOutcome) {
			t.Fatal(err)
		}
		outcomes = append(outcomes, err)
		written.Add(1)
	}
	w.check(<-unloaded)
	stored, unknown := w.texts(0, false), 0
	for n, err := range outcomes {
		if len(stored) >= 2 && slices.Equal(stored[:2], []string{fmt.Sprint("a=", n), fmt.Sprint("b=", n)}) {
			stored = stored[2:]
		} else if err == nil {
			t.Fatalf("write %d was acknowledged, and the log goes on with %.5q", n, stored)
		}
		if err != nil {
			unknown++
		}
	}
	if len(stored) > 0 || unknown > 5 {
		t.Errorf("%d outcomes are unknown after 5 unloads, and the log has %q too", unknown, stored)
	}
}

// entryTrap is a proxy that holds back the bytes which carry the word "trapped".
type entryTrap struct {
	caught chan trappedEntry
	stop   func()
}

type trappedEntry struct {
	client  net.Conn
	deliver func() // passes the bytes on, and ends the proxy's hold
}

func (w writtenTopic) throughTrap() (writtenTopic, entryTrap) {
	listen, target := w.broker.Proxy()
	listener, err := net.Listen("tcp", listen)
	w.check(err)
	ctx, cancel := context.WithCancel(context.Background())
	var pumps sync.WaitGroup
	trap := entryTrap{make(chan trappedEntry, 1), func() { cancel(); _ = listener.Close(); pumps.Wait() }}
	w.t.Cleanup(trap.stop)
	pumps.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", target)
			if err != nil {
				_ = client.Close()
				continue
			}
			context.AfterFunc(ctx, func() { _, _ = client.Close(), server.Close() })
			pumps.Go(func() { _, _ = io.Copy(client, server); _, _ = io.Copy(io.Discard, server); _ = client.Close() })
			pumps.Go(func() { trap.pump(ctx, client, server) })
		}
	})
	return w.open(func(c *pulsar.Config) { c.URL = w.broker.ProxyURL() }), trap
}

func (trap entryTrap) pump(ctx context.Context, client, server net.Conn) {
	defer func() { _ = server.(*net.TCPConn).CloseWrite() }()
	buffer := make([]byte, 1<<16)
	for {
		n, err := client.Read(buffer)
		if strings.Contains(string(buffer[:n]), "trapped") {
			held, deliver := context.WithCancel(ctx)
			trap.caught <- trappedEntry{client, deliver}
			<-held.Done()
		}
		if _, writeErr := server.Write(buffer[:n]); err != nil || writeErr != nil {
			return
		}
	}
}

func TestPulsarUnknownOutcomeIsNeitherDoubledNorOvertaken(t *testing.T) {
	w, trap := newWrittenTopic(t, 1).throughTrap()
	w.check(w.try(0, "a=first"))
	outcome := make(chan error, 1)

	go func() { outcome <- w.try(0, "a=trapped") }()
	entry := <-trap.caught
	w.check(entry.client.Close())
	wantPulsarError(t, <-outcome, log.ErrUnknownOutcome, "connection dropped")
	// The next write has time to pass the one that is still on its way.
	time.AfterFunc(time.Second, entry.deliver)
	w.check(w.try(0, "a=next"))

	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		_, err := w.Append(ctx, 0, []log.Record{{Key: []byte("b"), Value: []byte("trapped")}}, nil)
		outcome <- err
	}()
	entry = <-trap.caught
	cancel()
	if err := <-outcome; !errors.Is(err, log.ErrUnknownOutcome) || !errors.Is(err, context.Canceled) {
		t.Errorf("a write cancelled on its way = %v", err)
	}
	ctx, cancel = context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := w.Append(ctx, 0, []log.Record{{Key: []byte("never")}}, nil); !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, log.ErrUnknownOutcome) {
		t.Errorf("a write that ran out of time before its turn = %v", err)
	}
	entry.deliver()
	w.check(w.try(0, "b=last"))
	w.holds(0, "a=first", "a=trapped", "a=next", "b=trapped", "b=last")
}

func TestPulsarWriteDuringAnOutage(t *testing.T) {
	w, trap := newWrittenTopic(t, 2).throughTrap()
	w = w.open(func(c *pulsar.Config) { c.Timeout, c.Lazy = time.Second, true })
	w.insist(log.ErrUnavailable, "a=1")
	trap.stop()
	for _, partition := range []int{1, 0} {
		if err := w.try(partition, "a=2"); !errors.Is(err, log.ErrUnavailable) || errors.Is(err, log.ErrUnknownOutcome) {
			t.Errorf("a write with no broker = %v, want a sure failure", err)
		}
	}
	w.throughTrap()
	w.insist(log.ErrUnavailable, "a=3")
	w.holds(0, "a=1", "a=3")
	w.holds(1)
}

func TestPulsarCloseLeavesNoGoroutine(t *testing.T) {
	sharedPulsar(t)
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	w := newWrittenTopic(t, 4)
	w.check(w.Close())
	for round := range 6 {
		w := w.open(func(c *pulsar.Config) { c.Compression = pulsar.Zstd })
		var writers sync.WaitGroup
		for partition := range 4 {
			writers.Go(func() {
				var err error
				for err == nil {
					err = w.try(partition, "a=1", "b=2")
				}
				if !errors.Is(err, log.ErrClosed) {
					t.Errorf("a write during Close = %v", err)
				}
			})
		}
		time.Sleep(time.Duration(round*round) * 8 * time.Millisecond)
		w.check(w.Close())
		writers.Wait()
	}
}

// BenchmarkPulsarAppend sets batches of 20,000 records beside the same records
// through the stock producer, which may split and pipeline them.
func BenchmarkPulsarAppend(b *testing.B) {
	check := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	p, err := startSharedPulsar()
	check(err)
	cfg := pulsar.Config{URL: p.URL(), AdminURL: p.AdminURL(), Topic: fmt.Sprint("append-", topics.Add(1)), CompactionThreshold: 1 << 40}
	check(pulsar.Create(b.Context(), cfg, log.CreateOptions{}))
	lg, err := pulsar.Open(b.Context(), cfg)
	check(err)
	defer lg.Close()
	client, err := pulsarclient.NewClient(pulsarclient.ClientOptions{URL: p.URL(), Logger: clientlog.DefaultNopLogger()})
	check(err)
	defer client.Close()
	stock, err := client.CreateProducer(pulsarclient.ProducerOptions{Topic: cfg.Topic})
	check(err)
	records := make([]log.Record, 20_000)
	for i := range records {
		records[i] = log.Record{Key: fmt.Appendf(nil, "key-%08d", i), Value: make([]byte, 100)}
	}
	var ours, theirs time.Duration
	for b.Loop() {
		start := time.Now()
		_, err := lg.Append(b.Context(), 0, records, nil)
		check(err)
		ours += time.Since(start)
		start = time.Now()
		for _, r := range records {
			stock.SendAsync(b.Context(), &pulsarclient.ProducerMessage{Key: string(r.Key), Payload: r.Value}, nil)
		}
		check(stock.FlushWithCtx(b.Context()))
		theirs += time.Since(start)
	}
	b.ReportMetric(float64(b.N*len(records))/ours.Seconds(), "records/s")
	b.ReportMetric(theirs.Seconds()/ours.Seconds(), "x-stock")
}
