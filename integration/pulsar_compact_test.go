package integration

import (
	"encoding/binary"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// damage writes 15 keys, and has the compactor skip the middle five.
func (r *readTopic) damage() (rows []string) {
	r.t.Helper()
	rows = r.fill("a", 5, 1, 1)
	r.compactAndVerify()
	rows = append(rows, r.fill("b", 5, 1, 1)...)
	r.admin(http.MethodPost, "/subscription/__compaction/skip_all", "")
	rows = append(rows, r.fill("c", 5, 1, 1)...)
	r.compact()
	if n := r.stockRows(); n >= len(rows) {
		r.t.Fatalf("the compacted view has all %d keys, though the compactor was told to skip some", n)
	}
	return rows
}

// stockRows counts the keys that Pulsar's own reader finds in the compacted view.
func (r *readTopic) stockRows() int {
	r.t.Helper()
	keys, err := stockKeys(r.ctx, r.broker, r.cfg.Topic, true)
	r.must(err)
	delete(keys, "")
	return len(keys)
}

func warns(v *table.View[string], code log.WarningCode) bool {
	return slices.ContainsFunc(v.Status().Warnings, func(w log.Warning) bool { return w.Code == code })
}

func (r *readTopic) hasCursor(name string) bool {
	return strings.Contains(string(r.admin(http.MethodGet, "/subscriptions", "")), `"`+name+`"`)
}

func TestPulsarDamagedCompactedViewIsPassedByAndRepaired(t *testing.T) {
	withAndWithoutAdmin(t, func(t *testing.T, r *readTopic) {
		if r.cfg.AdminURL == "" { // the repair must then keep the broker from trimming
			r.admin(http.MethodPost, "/compactionThreshold", "1000000000")
			r.await("the compactor's cursor", func() bool { return r.hasCursor("__compaction") })
			r.admin(http.MethodPost, "/retention", `{"retentionTimeInMinutes":-1,"retentionSizeInMB":64}`)
		}
		rows := r.damage()
		for _, repair := range []bool{false, true} {
			if repair {
				pulsarCLI(t, r.broker).run(0, "compact", r.cfg.Topic)
			}
			v := r.view("")
			if r.wantRows(v, rows...); warns(v, log.WarnUnverified) {
				t.Errorf("the view has the warnings %v", v.Status().Warnings)
			}
		}
		if n := r.stockRows(); n != len(rows) || r.hasCursor("tabled-compact") {
			t.Errorf("after the repair Pulsar's reader has %d keys of %d, or the raw log is still held", n, len(rows))
		}
	})
}

func TestPulsarCompactKeepsTheOnlyCopy(t *testing.T) {
	withAndWithoutAdmin(t, func(t *testing.T, r *readTopic) {
		r.put("0=only")
		r.trim()
		r.admin(http.MethodPost, "/retention", `{"retentionTimeInMinutes":-1,"retentionSizeInMB":64}`)
		dir := t.TempDir()
		for range 2 { // the second is a restart
			v := r.view(dir)
			if r.wantRows(v, "0=only"); !warns(v, log.WarnUnverified) {
				t.Errorf("the view has the warnings %v", v.Status().Warnings)
			}
			r.must(v.Close())
		}

		// The broker's run replaces the compacted view, so the damage comes after a sound one.
		rows := append([]string{"0=only"}, r.fill("a", 2, 1, 1)...)
		r.compact()
		rows = append(rows, r.fill("b", 2, 1, 1)...)
		r.admin(http.MethodPost, "/subscription/__compaction/skip_all", "")
		rows = append(rows, r.fill("c", 2, 1, 1)...)
		r.wantError(r.open(r.full).Compact(r.ctx), log.ErrCorrupt, "2 keys")
		r.wantRows(r.view(""), rows...)
		if !r.hasCursor("tabled-compact") {
			t.Error("nothing keeps the raw log, which alone has two of the rows")
		}

		// The cure that the error gives.
		r.put(rows...)
		r.compactAndVerify()
		if n := r.stockRows(); n != len(rows) || r.hasCursor("tabled-compact") {
			t.Errorf("after the cure Pulsar's reader has %d keys of %d, or the raw log is still held", n, len(rows))
		}
	})
}

func TestPulsarCompactWithNothingNewAfterAnUnload(t *testing.T) {
	t.Parallel()
	r := newReadTopic(t, sharedPulsar(t), 2, true)
	r.put("a=1")
	r.put("a=2")
	r.compact()
	for range 2 {
		r.unload()
		r.compactAndVerify()
		r.wantTexts("a cold start", r.readAll().texts, []string{"a=2"})
	}
}

func TestPulsarPutOutlivesAMisplacedTombstoneFromAFastClock(t *testing.T) {
	t.Parallel()
	for name, compact := range map[string]func(*readTopic){"the broker compacts": (*readTopic).compact, "tabled compacts": (*readTopic).compactAndVerify} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newReadTopic(t, sharedPulsar(t), 3, true)
			write := func(partition int, record log.Record) {
				_, err := r.Append(r.ctx, partition, []log.Record{record}, nil)
				r.must(err)
			}
			for i := range 40 {
				key := "k" + strconv.Itoa(i)
				if write(r.Route(key, 3), log.Record{Key: []byte(key), Value: []byte("1")}); i == 20 {
					write((r.Route("stray", 3)+1)%3, log.Record{Key: []byte("stray"), Time: time.Now().Add(30 * time.Minute)})
				}
			}
			compact(r)
			with, without := pulsarCLI(t, r.broker), cliAt(t, r.broker.URL())
			with.write("put", r.cfg.Topic, "stray", "new")
			for range 2 {
				for _, tabled := range []cli{with, without} {
					tabled.prints("new\n", "get", r.cfg.Topic, "stray")
					tabled.prints("41\n", "count", r.cfg.Topic)
				}
				r.compactAndVerify()
			}
		})
	}
}

func TestPulsarDaemonCompactsAsHistoryGrows(t *testing.T) {
	t.Parallel()
	p := sharedPulsar(t)
	kept, readOnly, trimmed := newReadTopic(t, p, 1, true), newReadTopic(t, p, 1, true), newReadTopic(t, p, 1, true)
	trimmed.admin(http.MethodPost, "/retention", `{"retentionTimeInMinutes":-1,"retentionSizeInMB":64}`)
	var rows []string
	for _, r := range []*readTopic{kept, readOnly, trimmed} {
		for range 12 {
			rows = r.fill("k", 1, 100, 1000)
		}
	}
	flags := pulsarCLI(t, p).flags
	startDaemon(t, append(slices.Clip(flags), "--read-only", readOnly.cfg.Topic)...)
	startDaemon(t, append(slices.Clip(flags), kept.cfg.Topic)...)
	trimmed.must(trimmed.CompactDue(trimmed.ctx))
	kept.await("a cold start to read each key once", func() bool {
		time.Sleep(time.Second)
		return slices.Equal(kept.readAll().texts, rows)
	})
	if readOnly.hasCursor("__compaction") || trimmed.hasCursor("__compaction") {
		t.Error("a table was compacted by a daemon that may not write, or though its raw log is not kept")
	}
}

func TestPulsarCreate(t *testing.T) {
	t.Parallel()
	p, namespace := sharedPulsar(t), "public/"+topicName(t)
	admin := func(method, path, body string) string {
		t.Helper()
		answer, err := p.Admin(t.Context(), method, path, []byte(body))
		if err != nil {
			t.Fatal(err)
		}
		return string(answer)
	}
	admin(http.MethodPut, "namespaces/"+namespace, "{}")
	admin(http.MethodPost, "namespaces/"+namespace+"/backlogQuota", `{"limitSize":10000000000,"policy":"consumer_backlog_eviction"}`)
	admin(http.MethodPut, "namespaces/"+namespace+"/compactionThreshold", "1000")
	wantPolicies := func(name, retention, threshold string) {
		t.Helper()
		path := "persistent/" + namespace + "/" + name
		got := admin(http.MethodGet, path+"/retention?applied=true", "") + " " + admin(http.MethodGet, path+"/compactionThreshold?applied=true", "")
		quotas := admin(http.MethodGet, path+"/backlogQuotaMap?applied=true", "")
		if !strings.HasSuffix(got, `"retentionSizeInMB":`+retention+"} "+threshold) || strings.Contains(quotas, "10000000000") {
			t.Errorf("%s has the policies %s and %s", name, got, quotas)
		}
	}

	// Each request in turn fails once, and the same command then finishes the table.
	target, err := url.Parse(p.AdminURL())
	if err != nil {
		t.Fatal(err)
	}
	var refuse atomic.Pointer[string]
	forward := httputil.NewSingleHostReverseProxy(target)
	flaky := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if resource := refuse.Load(); resource != nil && strings.HasSuffix(r.URL.Path, *resource) {
			http.Error(w, `{"reason":"not now"}`, http.StatusPreconditionFailed)
			return
		}
		forward.ServeHTTP(w, r)
	}))
	defer flaky.Close()
	tabled := cliAt(t, p.URL()+"/"+namespace+"?admin="+flaky.URL)
	for _, resource := range []string{"partitions", "backlogQuota", "retention", "properties"} {
		refuse.Store(&resource)
		tabled.fails([]string{"not now"}, "create", "kept", "--partitions", "2")
	}
	refuse.Store(nil)
	tabled.run(0, "create", "kept", "--partitions", "2")
	tabled.fails([]string{"exists"}, "create", "kept", "--partitions", "2")
	wantPolicies("kept", "-1", "0")

	// These are the policies that the first release gave every table.
	tabled.fails([]string{"retention=SIZE"}, "create", "trimmed", "--set", "segment.ms=1")
	tabled.run(0, "create", "trimmed", "--set", "retention=64MiB")
	wantPolicies("trimmed", "64", "67108864")
	if out, _ := tabled.run(0, "doctor", "trimmed"); !strings.Contains(out, "danger: raw-log-trimmed") || !strings.Contains(out, "tabled doctor trimmed --keep-raw-log\n") {
		t.Errorf("doctor says %s", out)
	}
	if out, _ := tabled.run(0, "doctor", "trimmed", "--keep-raw-log"); !strings.Contains(out, "Found nothing") {
		t.Errorf("after the cure, doctor says %s", out)
	}
	wantPolicies("trimmed", "-1", "0")
}

// asVersion1 returns g with the checkpoint that the first release would have given it.
func (g *reading) asVersion1() *reading {
	rest := []byte(g.at.Checkpoint(0))[1:]
	data := []byte{1}
	for range 5 {
		_, width := binary.Varint(rest)
		data, rest = append(data, rest[:width]...), rest[width:]
	}
	return &reading{at: g.at.With(0, g.at.Offset(0), string(data))}
}

func TestPulsarOldCheckpointIsStaleOnlyIfItsRowsMayBeWrongAndCanBeMended(t *testing.T) {
	withAndWithoutAdmin(t, func(_ *testing.T, r *readTopic) {
		r.put("0=1")
		r.must(r.readOn(r.readAll().asVersion1(), nil))
		r.damage()
		r.wantError(r.readOn(r.readAll().asVersion1(), nil), log.ErrStale, "earlier version")
		r.trim()
		r.put("1=1")
		r.must(r.readOn(r.readAll().asVersion1(), nil))
	})
}
