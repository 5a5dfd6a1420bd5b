package integration

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	pulsarclient "github.com/apache/pulsar-client-go/pulsar"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar"
	"github.com/tabled/tabled/table"
)

var errPulsarVeto = errors.New("the test's check says no")

func passingCheck(context.Context, log.Position) error { return nil }
func failingCheck(context.Context, log.Position) error { return errPulsarVeto }

// tryIf appends one record to partition 0 under a check.
func (w writtenTopic) tryIf(ctx context.Context, key, value string, check log.Check) error {
	_, err := w.Append(ctx, 0, []log.Record{{Key: []byte(key), Value: []byte(value)}}, check)
	return err
}

func (w writtenTopic) view() *table.View[string] {
	w.t.Helper()
	v, err := table.Open(patientContext(w.t), w.Log, table.String(), table.Options{})
	w.check(err)
	w.t.Cleanup(func() { w.check(v.Close()) })
	return v
}

func patiently(c *pulsar.Config) { c.Timeout, c.WriteTimeout = 20*time.Second, 2*time.Minute }

// Each Log has its own connections and producer name, so to the broker it is a
// process. None rests until all have had their share.
func TestPulsarContendersAllMakeProgress(t *testing.T) {
	const counters, share = 4, 10
	topic, ctx := newWrittenTopic(t, 1), patientContext(t)
	var waiting, total, plain atomic.Int64
	var writers sync.WaitGroup
	keepWriting := func(count *atomic.Int64, write func() error) {
		writers.Go(func() {
			for n := 1; waiting.Load() > 0 && !t.Failed(); n++ {
				if err := write(); err != nil {
					t.Errorf("write %d: %v", n, err)
				}
				if count.Add(1); n == share {
					waiting.Add(-1)
				}
			}
		})
	}
	waiting.Store(counters + 1)
	for range counters {
		w := topic.open(patiently)
		view, writer := w.view(), table.NewWriter(w.Log, table.String(), table.WriterOptions{})
		keepWriting(&total, func() error {
			_, err := writer.Update(ctx, view, "n", func(text string, _ bool) (string, bool, error) {
				n, _ := strconv.Atoi(text) // absent is zero
				return strconv.Itoa(n + 1), true, nil
			})
			return err
		})
	}
	// A plain writer learns of the others by being refused.
	w := topic.open(patiently)
	err := topic.open(patiently).tryIf(ctx, "never", "1", func(ctx context.Context, _ log.Position) error {
		for wait := 100 * time.Millisecond; ; wait *= 2 {
			brief, cancel := context.WithTimeout(ctx, wait)
			err := w.tryIf(brief, "never", "2", nil)
			if cancel(); !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil || strings.Contains(err.Error(), "exclusively") {
				return errors.Join(errPulsarVeto, err)
			}
		}
	})
	wantPulsarError(t, err, context.DeadlineExceeded, "exclusively")
	keepWriting(&plain, func() error { return w.try(0, "plain=1") })
	writers.Wait()

	view := topic.view()
	if got, _, err := view.Get("n"); err != nil || got != fmt.Sprint(total.Load()) {
		t.Errorf("the counter is %q, %v, after %d increments", got, err, total.Load())
	}
	if status := view.Status(); status.Rows != 2 || status.Keyless != 0 {
		t.Errorf("the view counts %d rows and %d records with no key, want 2 and 0", status.Rows, status.Keyless)
	}
	t.Logf("%d increments and %d plain writes", total.Load(), plain.Load())
}

func TestPulsarConditionNamesWhoIsInTheWay(t *testing.T) {
	patient := newPlainTopic(t).open(patiently)
	hasty := patient.open(func(c *pulsar.Config) { c.WriteTimeout = 200 * time.Millisecond })
	unreached := func(context.Context, log.Position) error { t.Error("the check ran"); return errPulsarVeto }
	for mode, words := range map[pulsarclient.ProducerAccessMode]string{
		pulsarclient.ProducerAccessModeShared:    "needs it alone",
		pulsarclient.ProducerAccessModeExclusive: "holds it exclusively",
	} {
		foreign, err := patient.stock().CreateProducer(pulsarclient.ProducerOptions{Topic: patient.cfg.Topic, Name: "billing", ProducerAccessMode: mode})
		patient.check(err)
		err = hasty.tryIf(t.Context(), "a", "0", unreached)
		wantPulsarError(t, err, log.ErrUnavailable, words)
		wantPulsarError(t, err, log.ErrUnavailable, `"billing" at "127.0.0.1:`)
		wantPulsarError(t, hasty.open(withoutAdmin).tryIf(t.Context(), "a", "0", unreached), log.ErrUnavailable, "topics stats")
		patient.await("a caller's own deadline to give the reason", func() bool {
			ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
			defer cancel()
			err := patient.tryIf(ctx, "a", "0", unreached)
			return errors.Is(err, context.DeadlineExceeded) && strings.Contains(err.Error(), words)
		})
		foreign.Close()
	}
	// tabled's own producers give way once they are idle.
	patient.check(patient.open(nil).try(0, "a=1"))
	patient.check(patient.tryIf(t.Context(), "a", "2", passingCheck))
	patient.check(patient.open(nil).try(0, "a=3"))
	patient.holds(0, "a=1", "a=2", "a=3")
}

func TestPulsarCheckRunsAgainAfterThePartitionIsLost(t *testing.T) {
	w, ctx := newWrittenTopic(t, 1).open(patiently), patientContext(t)
	rival := w.open(nil)
	var written log.EventID
	err := w.tryIf(ctx, "a", "loser", func(ctx context.Context, before log.Position) (err error) {
		if written != (log.EventID{}) {
			if !before.Covers(written.Position()) {
				t.Errorf("the second check is at %v, before %v", before, written)
			}
			return errPulsarVeto
		}
		w.check(w.broker.Unload(ctx, w.cfg.Topic))
		written, err = rival.Append(ctx, 0, []log.Record{{Key: []byte("a"), Value: []byte("winner")}}, passingCheck)
		return err
	})
	// The outcome is unknown only if the news of the unload came after the send.
	if !errors.Is(err, errPulsarVeto) && !errors.Is(err, log.ErrUnknownOutcome) {
		t.Errorf("a write that lost its partition during the check = %v", err)
	}
	w.check(w.tryIf(ctx, "b", "1", passingCheck))
	w.holds(0, "a=winner", "b=1")
}

func TestPulsarCheckSeesTheLateEntryOfALostOwner(t *testing.T) {
	direct, ctx := newWrittenTopic(t, 1).open(patiently), patientContext(t)
	w, trap := direct.throughTrap()
	outcome := make(chan error, 1)
	go func() { outcome <- w.tryIf(ctx, "a", "trapped", passingCheck) }()
	entry := <-trap.caught
	w.check(entry.client.Close())
	wantPulsarError(t, <-outcome, log.ErrUnknownOutcome, "connection dropped")

	view := direct.view()
	time.AfterFunc(500*time.Millisecond, entry.deliver)
	_, err := table.NewWriter(direct.Log, table.String(), table.WriterOptions{}).PutIf(ctx, view, "a", "next", table.IfAbsent())
	if !errors.Is(err, table.ErrConflict) {
		t.Errorf("a write if absent, behind an entry on its way = %v", err)
	}
	direct.holds(0, "a=trapped")
}

func TestPulsarCheckThatGoesWrongFreesThePartition(t *testing.T) {
	w, ctx := newWrittenTopic(t, 1).open(patiently), patientContext(t)
	other := w.open(nil)
	hasty := w.open(func(c *pulsar.Config) { c.WriteTimeout = 500 * time.Millisecond })
	w.await("a check that never ends to be cut short", func() bool {
		err := hasty.tryIf(ctx, "a", "stuck", func(ctx context.Context, _ log.Position) error { <-ctx.Done(); return ctx.Err() })
		return errors.Is(err, log.ErrUnavailable) && strings.Contains(err.Error(), "not decided")
	})
	w.check(other.tryIf(ctx, "a", "1", passingCheck))

	cancelled, cancel := context.WithCancel(ctx)
	defer cancel()
	err := w.tryIf(cancelled, "a", "cancelled", func(context.Context, log.Position) error { cancel(); return nil })
	if !errors.Is(err, context.Canceled) || errors.Is(err, log.ErrUnknownOutcome) {
		t.Errorf("a write cancelled during its check = %v", err)
	}
	w.check(other.tryIf(ctx, "a", "2", passingCheck))

	func() {
		defer func() {
			if recover() == nil {
				t.Error("the check's panic did not reach its caller")
			}
		}()
		_ = w.tryIf(ctx, "a", "panicked", func(context.Context, log.Position) error { panic("in the check") })
	}()
	w.check(other.tryIf(ctx, "a", "3", passingCheck))
	w.holds(0, "a=1", "a=2", "a=3")
}

func TestPulsarBarrierUnderDeduplicationAndASchema(t *testing.T) {
	w, ctx := newWrittenTopic(t, 1).open(patiently), patientContext(t)
	_, err := w.broker.Admin(ctx, http.MethodPost, "schemas/public/default/"+w.cfg.Topic+"/schema", []byte(`{"type":"INT8","schema":"","properties":{}}`))
	w.check(err)
	w.admin(http.MethodPost, "/schemaValidationEnforced", "true")
	w.admin(http.MethodPost, "/deduplicationEnabled", "true")
	for _, value := range []string{"1", "2", "3"} {
		w.check(w.tryIf(ctx, "a", value, passingCheck))
		w.check(w.broker.Unload(ctx, w.cfg.Topic))
		wantPulsarError(t, w.open(nil).tryIf(ctx, "a", "x", failingCheck), errPulsarVeto, "")
	}
	w.holds(0, "a=1", "a=2", "a=3")
}

func TestPulsarConditionsOutliveATrimmedBarrier(t *testing.T) {
	withAndWithoutAdmin(t, func(_ *testing.T, r *readTopic) {
		view, writer := r.view(""), table.NewWriter(r.Log, table.String(), table.WriterOptions{})
		_, err := writer.PutIf(r.ctx, view, "a", "1", table.IfAbsent())
		r.must(err)
		for _, tidy := range []func(){r.compact, r.trim} {
			// Another process, so that the partition ends in its barrier.
			_, err = r.open(r.cfg).Append(r.ctx, 0, []log.Record{{Key: []byte("a")}}, failingCheck)
			r.wantError(err, errPulsarVeto, "")
			tidy()
			for _, v := range []*table.View[string]{view, r.view("")} {
				_, err = writer.PutIf(r.ctx, v, "a", "2", table.IfAbsent())
				r.wantError(err, table.ErrConflict, "")
				r.wantRows(v, "a=1")
			}
		}
		_, err = writer.Update(r.ctx, view, "a", func(old string, _ bool) (string, bool, error) { return old + "+", true, nil })
		r.must(err)
		r.wantRows(view, "a=1+")
	})
}

// holes reads partition 0 to its end, and returns its keys with "?" wherever
// records may be missing.
func (r *readTopic) holes(from log.Position) string {
	r.t.Helper()
	var marks []string
	since := time.Now()
	err := r.Read(r.ctx, from, nil, func(b *log.Batch) error {
		if b.Compacted {
			marks = append(marks, "?")
		}
		for _, record := range b.Records {
			marks = append(marks, string(record.Key))
		}
		if b.AsOf.After(since) {
			return errCurrent
		}
		return nil
	})
	r.wantError(err, errCurrent, "")
	return strings.Join(slices.Compact(marks), "")
}

func TestPulsarReadTellsWhereRecordsAreMissing(t *testing.T) {
	withAndWithoutAdmin(t, func(t *testing.T, r *readTopic) {
		want := func(when string, from log.Position, holes string) {
			t.Helper()
			if got := r.holes(from); got != holes {
				t.Errorf("%s the read gives %q, want %q", when, got, holes)
			}
		}
		unsure := ""
		if r.cfg.AdminURL == "" {
			unsure = "?"
		}
		r.unload() // the first ledger stays empty
		first := r.put("a=1")
		r.unload()
		_, err := r.Append(r.ctx, 0, []log.Record{{Key: []byte("b"), Value: []byte("1")}}, passingCheck)
		r.must(err)
		r.put("c=1")
		r.put("b")
		want("before compaction", log.Position{}, unsure+"abcb")

		r.compactAndVerify()
		r.put("d=1")
		want("after compaction", log.Position{}, map[string]string{"": "?a?c?d", "?": "?abcbd"}[unsure])
		want("in the raw log", first, "bcbd")

		r.put("a", "c", "d")
		r.trim()
		r.put("e=1")
		want("with all else deleted and trimmed", log.Position{}, "?e")
	})
}

// BenchmarkPulsarConditionalAppend sets one writer's conditional appends beside
// its plain ones to another topic.
func BenchmarkPulsarConditionalAppend(b *testing.B) {
	check := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	p, err := startSharedPulsar()
	check(err)
	var logs [2]*pulsar.Log
	for i := range logs {
		cfg := harnessConfig(p, fmt.Sprint("append-", topics.Add(1)))
		check(pulsar.Create(b.Context(), cfg, log.CreateOptions{}))
		logs[i], err = pulsar.Open(b.Context(), cfg)
		check(err)
		defer logs[i].Close()
	}
	var spent [2]time.Duration
	for b.Loop() {
		for i, condition := range []log.Check{nil, passingCheck} {
			start := time.Now()
			for range 200 {
				_, err := logs[i].Append(b.Context(), 0, []log.Record{{Key: []byte("k"), Value: []byte("v")}}, condition)
				check(err)
			}
			spent[i] += time.Since(start)
		}
	}
	b.ReportMetric(spent[0].Seconds()/spent[1].Seconds(), "x-plain")
}
