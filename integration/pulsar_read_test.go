package integration

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	client "github.com/apache/pulsar-client-go/pulsar"
	clientlog "github.com/apache/pulsar-client-go/pulsar/log"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/tabled/tabled/integration/internal/broker"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar"
	"github.com/tabled/tabled/table"
)

// readTopic is a topic under a test of reading. Its methods end the test on an
// error, except those that return one.
type readTopic struct {
	*pulsar.Log // as the reader is configured
	t           *testing.T
	ctx         context.Context
	broker      *broker.Pulsar
	full, cfg   pulsar.Config
	unloaded    bool // so a producer may have lost its connection
}

// patientContext bounds a whole test on a busy machine.
func patientContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func newReadTopic(t *testing.T, p *broker.Pulsar, partitions int, admin bool) *readTopic {
	t.Helper()
	ctx := patientContext(t)
	r := &readTopic{t: t, ctx: ctx, broker: p, full: pulsar.Config{URL: p.URL(), AdminURL: p.AdminURL(), Topic: topicName(t), Timeout: 20 * time.Second}}
	if r.cfg = r.full; !admin {
		r.cfg.AdminURL = ""
	}
	r.must(pulsar.Create(ctx, r.full, log.CreateOptions{Partitions: partitions}))
	r.Log = r.open(r.cfg)
	return r
}

// withAndWithoutAdmin runs a test on a new topic for each kind of reader.
func withAndWithoutAdmin(t *testing.T, test func(*testing.T, *readTopic)) {
	t.Parallel()
	for name, admin := range map[string]bool{"admin": true, "plain": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newReadTopic(t, sharedPulsar(t), 1, admin))
		})
	}
}

func (r *readTopic) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *readTopic) open(cfg pulsar.Config) *pulsar.Log {
	r.t.Helper()
	lg, err := pulsar.Open(r.ctx, cfg)
	r.must(err)
	r.t.Cleanup(func() { r.must(lg.Close()) })
	return lg
}

// put writes one entry to partition 0, of "key=value" and, to delete, "key".
func (r *readTopic) put(texts ...string) log.Position {
	r.t.Helper()
	var records []log.Record
	for _, text := range texts {
		key, value, set := strings.Cut(text, "=")
		if records = append(records, log.Record{Key: []byte(key)}); set {
			records[len(records)-1].Value = []byte(value)
		}
	}
	id, err := r.Append(r.ctx, 0, records, nil)
	if r.unloaded && errors.Is(err, log.ErrUnknownOutcome) { // the entry went out before the client heard of the unload
		id, err = r.Append(r.ctx, 0, records, nil)
	}
	r.must(err)
	return id.Position()
}

// fill writes entries of new keys, and returns them as put takes them, sorted.
func (r *readTopic) fill(prefix string, entries, each, valueBytes int) []string {
	r.t.Helper()
	var all []string
	for range entries {
		for range each {
			all = append(all, fmt.Sprintf("%s%06d=%s", prefix, len(all), strings.Repeat("v", valueBytes)))
		}
		r.put(all[len(all)-each:]...)
	}
	return all
}

// compactAndVerify is tabled's compaction, and compact the broker's alone.
func (r *readTopic) compactAndVerify() {
	r.t.Helper()
	r.must(r.open(r.full).Compact(r.ctx))
}

func (r *readTopic) compact() { r.t.Helper(); r.must(r.broker.Compact(r.ctx, r.cfg.Topic)) }
func (r *readTopic) trim() {
	r.t.Helper()
	r.unloaded = true
	r.must(r.broker.Trim(r.ctx, r.cfg.Topic))
}

func (r *readTopic) unload() {
	r.t.Helper()
	r.unloaded = true
	r.must(r.broker.Unload(r.ctx, r.cfg.Topic))
}

func (r *readTopic) admin(method, resource, body string) []byte {
	r.t.Helper()
	answer, err := r.broker.Admin(r.ctx, method, broker.PulsarTopicPath(r.cfg.Topic)+resource, []byte(body))
	r.must(err)
	return answer
}

// firstPartition returns the name of the topic that holds partition 0.
func (r *readTopic) firstPartition() string {
	r.t.Helper()
	if strings.Contains(string(r.admin(http.MethodGet, "/partitions", "")), `"partitions":0`) {
		return r.cfg.Topic
	}
	return r.cfg.Topic + "-partition-0"
}

func (r *readTopic) await(what string, holds func() bool) {
	r.t.Helper()
	for !holds() {
		select {
		case <-time.After(50 * time.Millisecond):
		case <-r.ctx.Done():
			r.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// foreign returns a producer that is not tabled's.
func (r *readTopic) foreign(opts client.ProducerOptions) client.Producer {
	r.t.Helper()
	c, err := client.NewClient(client.ClientOptions{
		URL: r.broker.URL(), Logger: clientlog.DefaultNopLogger(), MetricsRegisterer: prometheus.NewRegistry(),
	})
	r.must(err)
	r.t.Cleanup(c.Close)
	opts.Topic = r.firstPartition()
	producer, err := c.CreateProducer(opts)
	r.must(err)
	return producer
}

func (r *readTopic) send(producer client.Producer, key string, value []byte) {
	r.t.Helper()
	_, err := producer.Send(r.ctx, &client.ProducerMessage{Key: key, Payload: value})
	r.must(err)
}

func (r *readTopic) view(dir string) *table.View[string] {
	r.t.Helper()
	v, err := table.Open(r.ctx, r.Log, table.String(), table.Options{Dir: dir})
	r.must(err)
	r.t.Cleanup(func() { r.must(v.Close()) })
	return v
}

// wantRows refreshes a view, and checks its rows.
func (r *readTopic) wantRows(v *table.View[string], want ...string) {
	r.t.Helper()
	r.must(v.Refresh(r.ctx))
	var got []string
	r.must(v.ForEach(r.ctx, func(key, value string) error { got = append(got, key+"="+value); return nil }))
	r.wantTexts("the view", got, want)
}

func (r *readTopic) wantTexts(what string, got, want []string) {
	r.t.Helper()
	if !slices.Equal(got, want) {
		r.t.Fatalf("%s has %d records, %.300s, want %d, %.300s", what, len(got), fmt.Sprintf("%.40q", got), len(want), fmt.Sprintf("%.40q", want))
	}
}

// reading is what a reader of partition 0 has been given.
type reading struct {
	at    log.Position
	texts []string
}

// rows returns the fold of the records, sorted.
func (g *reading) rows() []string {
	rows := map[string]string{}
	for _, text := range g.texts {
		if key, _, set := strings.Cut(text, "="); set {
			rows[key] = text
		} else {
			delete(rows, key)
		}
	}
	return slices.Sorted(maps.Values(rows))
}

var errCurrent = errors.New("the reader is current")

// readOn reads until the reader has all that was written before the call, and
// before pause returned. It calls pause, unless nil, after the first records.
func (r *readTopic) readOn(g *reading, pause func() error) error {
	since := time.Now()
	err := r.Read(r.ctx, g.at, []int{0}, func(b *log.Batch) error {
		for _, record := range b.Records {
			if record.Value == nil {
				g.texts = append(g.texts, string(record.Key))
			} else {
				g.texts = append(g.texts, string(record.Key)+"="+string(record.Value))
			}
		}
		if g.at = g.at.With(0, b.Next, b.Checkpoint); pause != nil && len(b.Records) > 0 {
			err := pause()
			pause, since = nil, time.Now()
			return err
		}
		if b.Exact && b.AsOf.After(since) {
			return errCurrent
		}
		return nil
	})
	if errors.Is(err, errCurrent) {
		return nil
	}
	return err
}

func (r *readTopic) readAll() *reading {
	r.t.Helper()
	g := new(reading)
	r.must(r.readOn(g, nil))
	return g
}

// readAround runs meanwhile while a read is held up after its first records.
func (r *readTopic) readAround(g *reading, meanwhile func()) error {
	held, outcome := make(chan struct{}), make(chan error, 1)
	resumed, resume := context.WithCancel(r.ctx)
	defer resume()
	go func() { outcome <- r.readOn(g, func() error { close(held); <-resumed.Done(); return nil }) }()
	select {
	case <-held:
	case err := <-outcome:
		r.t.Fatalf("the read ended with no records: %v", err)
	}
	meanwhile()
	resume()
	return <-outcome
}

func (r *readTopic) wantError(err, kind error, words string) {
	r.t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), words) {
		r.t.Fatalf("got %v, want %q with %q", err, kind, words)
	}
}

// heldLog is a log whose readers a test can hold up.
type heldLog struct {
	log.Log
	gate sync.RWMutex
}

func (h *heldLog) Read(ctx context.Context, from log.Position, partitions []int, fn func(*log.Batch) error) error {
	return h.Log.Read(ctx, from, partitions, func(b *log.Batch) error {
		h.gate.RLock()
		defer h.gate.RUnlock()
		return fn(b)
	})
}

func TestPulsarReadDeleteThatCompactionOvertook(t *testing.T) {
	withAndWithoutAdmin(t, func(t *testing.T, r *readTopic) {
		r.put("a=1", "b=1", "d=1", "e=1", "f=1")
		held, dir := &heldLog{Log: r.Log}, t.TempDir()
		v, err := table.Open(r.ctx, held, table.String(), table.Options{Dir: dir})
		r.must(err)
		defer v.Close()
		deleted := make(chan string, 8)
		_, err = v.Listen(r.ctx, table.WatchOptions{ChangesOnly: true}, func(c table.Change[string], _ error) {
			if c.Kind == table.Delete {
				deleted <- c.Key
			}
		})
		r.must(err)
		whilePaused := func(key string, then func()) {
			func() {
				held.gate.Lock()
				defer held.gate.Unlock()
				r.put(key)
				then()
			}()
			select {
			case got := <-deleted:
				r.wantTexts("the listener", []string{got}, []string{key})
			case <-r.ctx.Done():
				t.Fatalf("the listener was not told that %s is gone", key)
			}
		}
		whilePaused("a", r.compact)
		whilePaused("d", func() { r.put("c=1"); r.compact() })
		r.wantRows(v, "b=1", "c=1", "e=1", "f=1")
		if n := v.Status().Rebuilds; n != 0 {
			t.Errorf("%d rebuilds with the raw log retained", n)
		}
		whilePaused("e", r.trim)
		r.wantRows(v, "b=1", "c=1", "f=1")

		r.must(v.Close())
		r.put("f")
		r.trim()
		r.wantRows(r.view(dir), "b=1", "c=1")
	})
}

func TestPulsarReadEndThatCompactionRemoved(t *testing.T) {
	withAndWithoutAdmin(t, func(_ *testing.T, r *readTopic) {
		r.put("a=1")
		r.put("b=1")
		end := r.put("b")
		for _, shrink := range []func(){r.compact, r.trim} {
			shrink()
			v := r.view("")
			r.must(v.WaitFor(r.ctx, end))
			r.wantRows(v, "a=1")
			r.must(v.Close())
		}
	})
}

func TestPulsarReadAllKeysDeleted(t *testing.T) {
	withAndWithoutAdmin(t, func(_ *testing.T, r *readTopic) {
		for _, shrink := range []func(){r.compact, r.trim} {
			r.put("a=1", "b=1", "c=1")
			r.put("a", "b", "c", "x")
			shrink()
			v := r.view("")
			r.wantRows(v)
			r.must(v.WaitFor(r.ctx, r.put("x=1")))
			r.wantRows(v, "x=1")
			r.must(v.Close())
		}
	})
}

// A null or empty value deletes, stops nothing, and may be last.
func TestPulsarReadForeignDeletes(t *testing.T) {
	withAndWithoutAdmin(t, func(_ *testing.T, r *readTopic) {
		live := r.view("")
		var want []string
		for _, codec := range []client.CompressionType{client.NoCompression, client.LZ4, client.ZLib, client.ZSTD, client.SNAPPY} {
			for _, unbatched := range []bool{false, true} {
				producer := r.foreign(client.ProducerOptions{CompressionType: codec, DisableBatching: unbatched, BatchingMaxMessages: 1})
				// This value is also what two codecs make of nothing.
				key := fmt.Sprint("zero", codec, unbatched)
				r.send(producer, key, []byte{0})
				want = append(want, key+"=\x00")
				for _, nothing := range [][]byte{nil, {}} {
					r.send(producer, "a", []byte("1"))
					r.send(producer, "a", nothing)
					r.wantRows(live, want...)
				}
				if codec == client.NoCompression {
					r.wantRows(r.view(""), want...)
				}
			}
		}
		r.wantRows(r.view(""), want...)
		r.compactAndVerify()
		r.trim()
		r.wantTexts("the compacted log", r.readAll().texts, want)
	})
}

func TestPulsarReadTrimmedTopicRestartsWarm(t *testing.T) {
	withAndWithoutAdmin(t, func(t *testing.T, r *readTopic) {
		want, dir := r.fill("k", 5, 2, 1), t.TempDir()
		r.must(r.view(dir).Close())
		r.trim()
		r.unload()
		r.wantRows(r.view(""), want...)
		for restart := range 4 {
			v := r.view(dir)
			r.wantRows(v, want...)
			if s := v.Status(); restart > 0 && (s.Rebuilds != 0 || s.Records != 0) {
				t.Errorf("restart %d took %d rebuilds and %d records", restart, s.Rebuilds, s.Records)
			}
			r.must(v.Close())
			if restart == 1 {
				r.unload()
			}
		}

		v := r.view(dir)
		r.unload()
		r.put("new=1")
		r.wantRows(v, append(want, "new=1")...)
		if s := v.Status(); s.Rebuilds != 0 || s.Records != 1 {
			t.Errorf("an unload and a write took %d rebuilds and %d records", s.Rebuilds, s.Records)
		}
	})
}

func TestPulsarReadCompactsWithNoSubscriber(t *testing.T) {
	t.Parallel()
	r := newReadTopic(t, sharedPulsar(t), 1, true)
	r.admin(http.MethodPost, "/compactionThreshold", "1")
	r.put("k=1")
	r.put("k=2")
	r.await("the broker to compact", func() bool {
		return !strings.Contains(string(r.admin(http.MethodGet, "-partition-0/compaction", "")), "NOT_RUN")
	})
	r.wantTexts("a read, which does not trust that", r.readAll().texts, []string{"k=1", "k=2"})
}

func TestPulsarReadEmptyPartitions(t *testing.T) {
	t.Parallel()
	r := newReadTopic(t, sharedPulsar(t), 4, false)
	v := r.view("")
	r.wantRows(v)
	r.put("a=1")
	r.wantRows(v, "a=1")
	r.wantRows(r.view(""), "a=1")
}

func TestPulsarReadOnlyAVerifiedLedgerShortensTheStart(t *testing.T) {
	withAndWithoutAdmin(t, func(_ *testing.T, r *readTopic) {
		r.put("old=1")
		var all, latest []string
		for range 5 {
			latest = r.fill("k", 4, 10, 1)
			all = append(all, latest...)
		}
		r.compact()
		r.wantTexts("the start", r.readAll().texts, slices.Concat([]string{"old=1"}, all))
		r.compactAndVerify()
		if r.put("k000000", "new=1"); r.cfg.AdminURL == "" {
			latest = all
		}
		r.wantTexts("the start", r.readAll().texts, slices.Concat([]string{"old=1"}, latest, []string{"k000000", "new=1"}))
	})
}

func TestPulsarReadSlowLoadMissesNoDelete(t *testing.T) {
	withAndWithoutAdmin(t, func(_ *testing.T, r *readTopic) {
		want := r.fill("k", 30, 100, 1)
		r.put("gone=1")
		r.put("gone")
		r.compactAndVerify()
		r.put("k000000")
		// A reader is sent one entry until it asks for the next, so the load is overtaken.
		g := new(reading)
		err := r.readAround(g, func() { r.put("k000001", "k002000"); r.put("last=1"); r.compact() })
		if r.cfg.AdminURL != "" {
			r.wantError(err, log.ErrStale, "verified")
			g = r.readAll()
		} else {
			r.must(err)
		}
		r.wantTexts("the fold", g.rows(), slices.Concat(want[2:2000], want[2001:], []string{"last=1"}))

		r.wantError(r.readAround(new(reading), func() { r.put("k000002"); r.trim() }), log.ErrStale, "trimmed")
		// This load starts on an empty raw log.
		r.wantError(r.readAround(new(reading), func() { r.put("k000003"); r.trim() }), log.ErrStale, "trimmed")
	})
}

func TestPulsarReadStoppedReaderIsStaleOnlyIfTrimmed(t *testing.T) {
	withAndWithoutAdmin(t, func(_ *testing.T, r *readTopic) {
		r.put("a=1", "b=1", "c=1", "z=1")
		g := r.readAll()
		r.put("a")
		r.compact()
		r.unload()
		r.must(r.readOn(g, nil))
		r.wantTexts("the reader", g.texts, []string{"a=1", "b=1", "c=1", "z=1", "a"})

		r.put("b")
		r.trim()
		r.wantError(r.readOn(g, nil), log.ErrStale, "trimmed")
		sealed := r.readAll()
		// The last survivor is the same after this delete.
		r.put("c")
		r.trim()
		r.wantError(r.readOn(sealed, nil), log.ErrStale, "trimmed")
		r.put("later=1")
		r.wantError(r.readOn(g, nil), log.ErrStale, "trimmed")
		r.wantError(r.readOn(sealed, nil), log.ErrStale, "trimmed")
		r.wantTexts("the sealed reader", sealed.texts, []string{"c=1", "z=1"})
	})
}

func TestPulsarReadRecreatedTopicIsStale(t *testing.T) {
	withAndWithoutAdmin(t, func(_ *testing.T, r *readTopic) {
		r.put("a=1")
		anchored := r.readAll()
		r.trim()
		sealed := r.readAll()
		resource := ""
		if r.firstPartition() != r.cfg.Topic {
			resource = "/partitions"
		}
		r.wantError(r.readAround(new(reading), func() { r.admin(http.MethodDelete, resource+"?force=true", "") }), log.ErrStale, "deleted")
		r.must(pulsar.Create(r.ctx, r.full, log.CreateOptions{}))
		for range 2 {
			r.wantError(r.readOn(anchored, nil), log.ErrStale, "")
			r.wantError(r.readOn(sealed, nil), log.ErrStale, "")
			r.put("a=1")
		}
	})
}

func TestPulsarReadUnloadsLoseAndRepeatNothing(t *testing.T) {
	withAndWithoutAdmin(t, func(_ *testing.T, r *readTopic) {
		want := r.fill("a", 3, 3, 1)
		g := new(reading)
		for round := range 4 {
			want = append(want, r.fill(fmt.Sprint("b", round), 6, 1500, 1)...)
			r.must(r.readAround(g, r.unload))
			r.wantTexts("the reader", g.texts, want)
		}
	})
}

func TestPulsarReadLargeValuesBeyondTheQueue(t *testing.T) {
	t.Parallel()
	r := newReadTopic(t, sharedPulsar(t), 1, true)
	want := r.fill("a", 2, 1000, 1) // by which the reader gives the broker many permits
	entries := 0
	g := new(reading)
	err := r.Read(r.ctx, log.Position{}, nil, func(b *log.Batch) error {
		for _, record := range b.Records {
			g.texts = append(g.texts, string(record.Key)+"="+string(record.Value))
		}
		if entries++; entries == 2 {
			want = append(want, r.fill("k", 20, 1, 4<<20)...)
			r.await("the broker to send them all", func() bool { return r.tailing().MsgOutCounter >= len(want) })
		}
		if entries > 2 && len(g.texts) >= len(want) {
			return errCurrent
		}
		return nil
	})
	r.wantError(err, errCurrent, "")
	r.wantTexts("the reader", g.texts, want)
}
