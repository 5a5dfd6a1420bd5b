package integration

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tabled/tabled/integration/internal/broker"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// consumerStats is what the broker tells of one of tabled's subscriptions.
type consumerStats struct {
	subscription     string
	AvailablePermits int
	MsgOutCounter    int
}

// consumers returns the subscriptions that are open on partition 0.
func (r *readTopic) consumers() []consumerStats {
	r.t.Helper()
	answer, err := r.broker.Admin(r.ctx, http.MethodGet, broker.PulsarTopicPath(r.firstPartition())+"/stats", nil)
	r.must(err)
	var stats struct {
		Subscriptions map[string]struct{ Consumers []consumerStats }
	}
	r.must(json.Unmarshal(answer, &stats))
	var all []consumerStats
	for name, subscription := range stats.Subscriptions {
		if strings.HasPrefix(name, "tabled-") && len(subscription.Consumers) > 0 {
			subscription.Consumers[0].subscription = name
			all = append(all, subscription.Consumers[0])
		}
	}
	return all
}

// tailing returns the one subscription, once the reader's others are closed.
func (r *readTopic) tailing() consumerStats {
	r.t.Helper()
	var open []consumerStats
	r.await("a lone subscription", func() bool { open = r.consumers(); return len(open) == 1 })
	return open[0]
}

// elsewhere returns g as it would be had it read another cluster, whose ledgers
// and entries have the same numbers: only the stamp and the hash differ.
func (g *reading) elsewhere() *reading {
	data := []byte(g.at.Checkpoint(0))
	var numbers []int64
	for rest := data[1:]; len(rest) > 0; {
		n, width := binary.Varint(rest)
		numbers, rest = append(numbers, n), rest[width:]
	}
	if sealed := numbers[1] == 0; sealed {
		numbers[5]++
		numbers[7] ^= 2
	} else {
		numbers[4] ^= 2
	}
	data = data[:1]
	for _, n := range numbers {
		data = binary.AppendVarint(data, n)
	}
	return &reading{at: g.at.With(0, g.at.Offset(0), string(data))}
}

func TestPulsarReadRefusesAnotherClustersCheckpoint(t *testing.T) {
	withAndWithoutAdmin(t, func(_ *testing.T, r *readTopic) {
		r.put("a=1", "b=1")
		r.put("x=1")
		r.put("x")
		r.put("c=1")
		r.compact()
		partway := new(reading)
		r.wantError(r.readOn(partway, func() error { return io.EOF }), io.EOF, "")
		r.wantError(r.readOn(partway.elsewhere(), nil), log.ErrStale, "another cluster")
		r.wantError(r.readOn(r.readAll().elsewhere(), nil), log.ErrStale, "another cluster")
		r.put("a")
		r.compact()
		r.must(r.readOn(partway, nil))
		r.wantTexts("the fold", partway.rows(), []string{"b=1", "c=1"})

		r.trim()
		sealed := r.readAll()
		r.wantError(r.readOn(sealed.elsewhere(), nil), log.ErrStale, "")
		r.must(r.readOn(sealed, nil))
	})
}

// A subscription to an empty raw log starts in the last ledger that was trimmed. Here a
// write comes just after each of a load's subscriptions in turn, and hides that it was empty.
func TestPulsarLoadBesideTheFirstWriteAfterATrim(t *testing.T) {
	t.Parallel()
	r := newReadTopic(t, sharedPulsar(t), 1, false)
	r.put("a=1")
	want := []string{"a=1"}
	for nth := range int64(3) {
		r.trim()
		key := fmt.Sprint("k", nth)
		var confirmed atomic.Int64
		cfg, reader := r.cfg, *r
		cfg.URL = startPulsarRelay(t, r.broker, func() relayScript {
			return func(frame relayFrame) bool {
				if frame.command == pulsarSuccess && confirmed.Add(1) == nth+1 {
					if _, err := r.Append(r.ctx, 0, []log.Record{{Key: []byte(key), Value: []byte("1")}}, nil); err != nil {
						t.Error(err)
					}
				}
				frame.pass()
				return true
			}
		})
		reader.Log = r.open(cfg)
		g := reader.readAll()
		r.must(reader.Close())
		r.must(r.readOn(g, nil))
		want = append(want, key+"=1")
		r.wantTexts("the reader", g.rows(), want)
	}
}

// testTrimmedAnchor needs ledgers of four entries.
func testTrimmedAnchor(_ *testing.T, r *readTopic) {
	want := r.fill("k", 4, 1, 1)
	g := r.readAll()
	r.trimLive()
	r.wantError(r.readOn(g.elsewhere(), nil), log.ErrStale, "")
	r.must(r.readOn(g, nil))
	r.wantTexts("the reader", g.texts, want)
}

// testThrottledReader needs ledgers of four entries.
func testThrottledReader(t *testing.T, r *readTopic) {
	r.put("a=1")
	v := r.view("")
	limit := `{"dispatchThrottlingRateInMsg":1,"dispatchThrottlingRateInByte":-1,"ratePeriodInSecond":3600}`
	var want []string
	var limited consumerStats
	sent := 0
	r.await("the limit to hold the reader back", func() bool {
		// The limit is on one subscription, and a reader may go on with another.
		if now := r.tailing(); now.subscription != limited.subscription {
			t.Logf("limiting %s after %d records", now.subscription, len(want))
			limited, sent = now, 0
		}
		r.admin(http.MethodPost, "/"+limited.subscription+"/dispatchRate", limit)
		want, sent = append(want, r.fill(fmt.Sprintf("k%04d", len(want)), 4, 1, 1)...), sent+4
		now := r.tailing()
		return now.subscription == limited.subscription && now.MsgOutCounter-limited.MsgOutCounter < sent-4
	})
	want = append(want, r.fill("z", 2, 1, 1)...)
	r.put("a")
	r.trimLive()
	r.wantRows(v, want...)
}

func TestPulsarReadSkippedSubscriptionMissesNoDelete(t *testing.T) {
	t.Parallel()
	testSkippedSubscription(t, newReadTopic(t, sharedPulsar(t), 1, true))
}

func testSkippedSubscription(_ *testing.T, r *readTopic) {
	r.put("a=1")
	g := new(reading)
	var want []string
	r.must(r.readAround(g, func() {
		want = r.fill("k", 7, 5000, 1) // the reader's permits run out
		r.put("a")
		path := broker.PulsarTopicPath(r.firstPartition()) + "/subscription/" + r.tailing().subscription + "/skip_all"
		_, err := r.broker.Admin(r.ctx, http.MethodPost, path, nil)
		r.must(err)
		r.put("last=1")
	}))
	r.wantTexts("the reader", g.texts, slices.Concat([]string{"a=1"}, want, []string{"a", "last=1"}))
}

func TestPulsarReadWhileTheAdminAPIIsDown(t *testing.T) {
	t.Parallel()
	r := newReadTopic(t, sharedPulsar(t), 1, true)
	closed, err := broker.FreeAddress()
	r.must(err)
	r.cfg.AdminURL = "http://" + closed
	r.Log = r.open(r.cfg)
	r.put("a=1", "b=1")
	r.put("a")
	for _, shrink := range []func(){r.compact, r.trim} {
		shrink()
		r.wantRows(r.view(""), "b=1")
	}
}

func TestPulsarReadViewFollowsAddedPartitions(t *testing.T) {
	t.Parallel()
	r := newReadTopic(t, sharedPulsar(t), 1, true)
	r.put("a=1")
	v, err := table.Open(r.ctx, r.Log, table.String(), table.Options{PartitionRefresh: 100 * time.Millisecond})
	r.must(err)
	defer v.Close()
	r.admin(http.MethodPost, "/partitions", "3")
	_, err = r.Append(r.ctx, 2, []log.Record{{Key: []byte("b"), Value: []byte("2")}}, nil)
	r.must(err)
	r.await("the row of the new partition", func() bool { _, ok, err := v.Get("b"); return ok && err == nil })
	r.put("c=3")
	r.wantRows(v, "a=1", "b=2", "c=3")
}
