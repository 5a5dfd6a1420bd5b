package integration

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"
	"time"

	"github.com/tabled/tabled/integration/internal/broker"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

func TestPulsarTruncatedTopicGivesEveryViewOneTable(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		// before ends in a closed ledger, and c=1 follows in the open one.
		before func(*readTopic)
		// want is the table after the truncation. An unload then takes the compacted view too.
		want []string
	}{
		"never compacted":           {func(r *readTopic) { r.put("a=1", "b=1") }, []string{"c=1"}},
		"compacted":                 {func(r *readTopic) { r.put("a=1", "b=1"); r.compactAndVerify() }, []string{"a=1", "b=1", "c=1"}},
		"a value after compaction":  {func(r *readTopic) { r.put("a=1"); r.compactAndVerify(); r.put("b=1") }, []string{"a=1", "c=1"}},
		"a delete after compaction": {func(r *readTopic) { r.put("a=1", "b=1"); r.compactAndVerify(); r.put("b") }, []string{"a=1", "b=1", "c=1"}},
		"trimmed before": {func(r *readTopic) {
			r.put("a=1")
			r.trim()
			r.admin(http.MethodPost, "/retention", `{"retentionTimeInMinutes":-1,"retentionSizeInMB":64}`)
			r.put("b=1")
		}, []string{"a=1", "c=1"}},
		"trimmed before, and a delete is last": {func(r *readTopic) {
			r.put("a=1")
			r.trim()
			r.admin(http.MethodPost, "/retention", `{"retentionTimeInMinutes":-1,"retentionSizeInMB":64}`)
			r.put("b=1", "x=1")
			r.put("x")
		}, []string{"a=1", "c=1"}},
	} {
		t.Run(name, func(t *testing.T) {
			withAndWithoutAdmin(t, func(_ *testing.T, r *readTopic) {
				c.before(r)
				r.unload()
				r.put("c=1")
				// With no admin URL, a truncation looks like the loss of an uncompacted topic's start.
				options, stopped := table.Options{AllowPartial: r.cfg.AdminURL == ""}, r.savedView()
				stopped.AllowPartial = options.AllowPartial
				live := r.listenedView(r.Log, options)
				r.await("the truncation", func() bool { // which the broker fails if a subscription closes meanwhile
					_, err := r.broker.Admin(r.ctx, http.MethodDelete, broker.PulsarTopicPath(r.cfg.Topic)+"/truncate", nil)
					return err == nil
				})
				for _, want := range [][]string{c.want, {"c=1"}} {
					r.listenedView(r.Log, options).holds(want...)
					r.must(r.listenedView(r.Log, stopped).holds(want...).Close())
					live.reaches(want...)
					r.unload()
				}
			})
		})
	}
}

// trimTo takes the retention away, until the raw log has some entries left.
func (r *readTopic) trimTo(entries int) {
	r.t.Helper()
	r.admin(http.MethodPost, "/retention", `{"retentionTimeInMinutes":0,"retentionSizeInMB":0}`)
	r.await("the trim", func() bool {
		r.admin(http.MethodPost, "/trim", "")
		var stats struct{ NumberOfEntries int }
		r.must(json.Unmarshal(r.admin(http.MethodGet, "-partition-0/internalStats", ""), &stats))
		return stats.NumberOfEntries == entries
	})
}

func TestPulsarLostStartIsNotForgotten(t *testing.T) {
	t.Parallel()
	for name, then := range map[string]func(*readTopic){
		"an unload":       func(*readTopic) {},
		"keeping the log": func(r *readTopic) { r.must(r.open(r.full).KeepRawLog(r.ctx)) },
		"a compaction":    (*readTopic).compactAndVerify,
		"a compaction and a trim": func(r *readTopic) {
			r.compactAndVerify()
			r.admin(http.MethodDelete, "/subscription/other", "")
			r.trimTo(0)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newReadTopic(t, sharedPulsar(t), 1, true)
			r.admin(http.MethodPut, "/subscription/other", `{"ledgerId":-1,"entryId":-1}`)
			r.put("a=1", "b=1")
			r.unload()
			r.Log = r.open(r.cfg) // whose producer counts from zero, and so gives no sign
			r.put("c=1")
			early, late := r.savedView(), r.savedView()
			r.admin(http.MethodPost, "-partition-0/subscription/other/skip/1", "")
			r.trimTo(1)
			r.unload()
			check := func(stored ...table.Options) {
				t.Helper()
				lg := r.open(r.cfg)
				_, err := table.Open(r.ctx, lg, table.String(), table.Options{})
				r.wantError(err, table.ErrPartial, "--allow-partial")
				r.must(r.listenedView(lg, table.Options{AllowPartial: true}).holds("c=1").Close())
				for _, options := range stored {
					v := r.listenedView(lg, options).holds("a=1", "b=1", "c=1")
					v.rebuilt(false)
					r.must(v.Close())
				}
			}
			check(early)
			then(r)
			if name == "a compaction and a trim" {
				check() // a stopped view is stale once its anchor is gone
			} else {
				check(early, late)
			}
		})
	}
}

func TestPulsarUncompactedTopicThatIsWholeOpens(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		retention string
		unloads   int
	}{
		"no ledger was ever removed": {`{"retentionTimeInMinutes":0,"retentionSizeInMB":0}`, 0},
		"within its retention":       {`{"retentionTimeInMinutes":60,"retentionSizeInMB":64}`, 2}, // which remove empty ledgers
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newReadTopic(t, sharedPulsar(t), 2, true)
			r.admin(http.MethodPut, "/subscription/other", `{"ledgerId":-1,"entryId":-1}`)
			r.admin(http.MethodPost, "/retention", c.retention)
			r.await("the retention", func() bool { info, err := r.Info(r.ctx); return err == nil && info.Uncompacted })
			r.put("a=1")
			for range c.unloads {
				r.unload()
				r.must(r.view("").Close())
			}
			v := r.view("")
			r.unload() // the view has seen that the other partition is empty
			r.put("b=1")
			r.wantRows(v, "a=1", "b=1")
		})
	}
}

func TestPulsarVerifiedAndTrimmedTopicCausesNoRebuild(t *testing.T) {
	withAndWithoutAdmin(t, func(_ *testing.T, r *readTopic) {
		r.put("a=1")
		r.put("b=1")
		r.compactAndVerify()
		r.unload()
		r.trimTo(0)
		r.put("b=2")
		stored := r.savedView()
		for range 2 {
			v := r.listenedView(r.Log, stored).holds("a=1", "b=2")
			v.rebuilt(false)
			r.must(v.Close())
		}
	})
}

func TestPulsarKeepsThePoliciesWhileItsAdminAPIIsDown(t *testing.T) {
	t.Parallel()
	for retention, want := range map[string]bool{
		`{"retentionTimeInMinutes":-1,"retentionSizeInMB":-1}`: false,
		`{"retentionTimeInMinutes":0,"retentionSizeInMB":0}`:   true,
	} {
		r := newReadTopic(t, sharedPulsar(t), 1, true)
		r.admin(http.MethodPost, "/retention", retention)
		target, err := url.Parse(r.cfg.AdminURL)
		r.must(err)
		proxy := httptest.NewServer(httputil.NewSingleHostReverseProxy(target))
		r.cfg.AdminURL = proxy.URL
		lg := r.open(r.cfg)
		r.await("the retention", func() bool { info, err := lg.Info(r.ctx); return err == nil && info.Uncompacted == want })
		proxy.Close()
		if info, err := lg.Info(r.ctx); err != nil || info.Uncompacted != want || len(info.Warnings) == 0 {
			t.Errorf("with the retention %s, the log is described as %+v: %v", retention, info, err)
		}
	}
}

func (r *readTopic) expire(subscriptions string) {
	r.t.Helper()
	time.Sleep(1100 * time.Millisecond) // the least age that the broker takes
	r.admin(http.MethodPost, subscriptions+"/expireMessages/1", "")
}

func TestPulsarExpiryTakesNothingFromAKeptRawLog(t *testing.T) {
	withAndWithoutAdmin(t, func(_ *testing.T, r *readTopic) {
		r.admin(http.MethodPost, "/messageTTL?messageTTL=1", "")
		r.put("a=1", "b=1")
		r.compactAndVerify()
		g := new(reading)
		r.must(r.readAround(g, func() { r.put("b"); r.put("c=1"); r.expire("/all_subscription"); r.put("d=1") }))
		r.wantTexts("the reader", g.rows(), []string{"a=1", "c=1", "d=1"})
		r.compactAndVerify()
		r.wantRows(r.view(""), "a=1", "c=1", "d=1")
	})
}

// testUncompactedTopicLosesItsStart needs ledgers of four entries.
func testUncompactedTopicLosesItsStart(t *testing.T, r *readTopic) {
	blind := r.Log
	r.Log = r.open(r.full)
	r.admin(http.MethodPut, "/subscription/other", `{"ledgerId":-1,"entryId":-1}`)
	r.admin(http.MethodPost, "/retention", `{"retentionTimeInMinutes":0,"retentionSizeInMB":0}`)
	r.admin(http.MethodPost, "/messageTTL?messageTTL=3600", "")
	rows := r.fill("k", 6, 1, 1)
	whole, live, partial := r.savedView(), r.listenedView(blind, table.Options{}), r.listenedView(blind, table.Options{AllowPartial: true})
	r.expire("/subscription/other")
	r.await("the first ledger to go", func() bool {
		r.admin(http.MethodPost, "/trim", "")
		return len(r.readAll().texts) == 2
	})

	r.listenedView(r.Log, whole).holds(rows...).rebuilt(false)
	_, err := table.Open(r.ctx, r.Log, table.String(), table.Options{})
	r.wantError(err, table.ErrPartial, "--allow-partial")
	if v := r.listenedView(r.Log, table.Options{AllowPartial: true}).holds(rows[4:]...); !warns(v.View, log.WarnPartial) {
		t.Errorf("the view has the warnings %v", v.Status().Warnings)
	}
	// With no admin URL the loss may be a truncation, so a running view cannot keep its rows.
	_, err = table.Open(r.ctx, blind, table.String(), table.Options{})
	r.wantError(err, table.ErrPartial, "admin URL")
	r.admin(http.MethodPut, "/subscription/keeps-the-rest", `{"ledgerId":-1,"entryId":-1}`) // once the unload has closed its ledger
	r.unload()
	partial.reaches(rows[4:]...)
	r.await("the view to refuse reads", func() bool {
		_, _, err := live.Get("k000000")
		return errors.Is(err, table.ErrPartial)
	})
}
