//go:build unix

package integration

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/daemon/api"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

const fleetKeys = 40

func fleetKey(i int) string { return fmt.Sprintf("k%02d", i) }

func cityValue(n int) string { return fmt.Sprintf(`{"city":"c%d","n":%d}`, n%3, n) }

// fleetOracle is a view of the whole topic, which every host must agree with.
type fleetOracle struct {
	*testFleet
	lg   log.Log
	view *table.View[string]
}

func (f *testFleet) oracle() fleetOracle {
	f.t.Helper()
	lg, err := f.open(f.t.Context())
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(func() { _ = lg.Close() })
	view, err := table.Open(f.t.Context(), lg, table.String(), table.Options{Indexes: []table.Index{table.JSONIndex("city", "city")}})
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(func() { _ = view.Close() })
	return fleetOracle{f, lg, view}
}

func rowText[V string | []byte](row table.Row[V]) string {
	return fmt.Sprintf("%s=%s@%v/%d", row.Key, row.Value, row.Version, row.Time.UnixMilli())
}

// rows returns those of the log, as text and by key.
func (o fleetOracle) rows() (texts []string, values map[string]string) {
	o.t.Helper()
	if err := o.view.Refresh(o.t.Context()); err != nil {
		o.t.Fatal(err)
	}
	values = map[string]string{}
	for row, err := range o.view.Scan(o.t.Context(), table.Range{}) {
		if err != nil {
			o.t.Fatal(err)
		}
		texts, values[row.Key] = append(texts, rowText(row)), row.Value
	}
	return texts, values
}

// pages reads each page from another host.
func (o fleetOracle) pages(hosts []*fleetHost, method, path, body string) (texts []string) {
	o.t.Helper()
	for i, cursor := 0, ""; i == 0 || cursor != ""; i++ {
		page := fleetJSON[api.Page](hosts[i%len(hosts)], method, o.path+path+cursor, body)
		for _, encoded := range page.Rows {
			row, err := encoded.Decode()
			if texts = append(texts, rowText(row)); err != nil {
				o.t.Fatal(err)
			}
		}
		if cursor = page.Next; cursor != "" {
			cursor = "&cursor=" + url.QueryEscape(cursor)
		}
	}
	return texts
}

// agrees compares every kind of read on some hosts with the log.
func (o fleetOracle) agrees(hosts ...*fleetHost) {
	o.t.Helper()
	want, values := o.rows()
	bound := "at_least=" + o.view.Position().String() + "&wait=30s"
	same := func(what string, got, want []string) {
		o.t.Helper()
		if !slices.Equal(got, want) {
			o.t.Fatalf("%s gives\n%q, want\n%q", what, got, want)
		}
	}
	same("a scan", o.pages(hosts, http.MethodGet, "/rows?limit=11&"+bound, ""), want)
	backward := o.pages(hosts, http.MethodGet, "/rows?limit=11&reverse=true&"+bound, "")
	slices.Reverse(backward)
	same("a reverse scan", backward, want)
	inCity := slices.DeleteFunc(slices.Clone(want), func(text string) bool { return !strings.Contains(text, `"c1"`) })
	same("a lookup", o.pages(hosts, http.MethodGet, "/indexes/city?term=c1&limit=5&"+bound, ""), inCity)
	var keys []string
	for i := range fleetKeys {
		keys = append(keys, strconv.Quote(fleetKey(i)))
		status, h := http.StatusOK, hosts[i%len(hosts)]
		value, exists := values[fleetKey(i)]
		if !exists {
			status = http.StatusNotFound
		}
		if got := h.want(status, http.MethodGet, o.path+"/keys/"+fleetKey(i)+"?"+bound, ""); exists && got != value {
			o.t.Fatalf("%s is %s, want %s", fleetKey(i), got, value)
		}
	}
	for _, h := range hosts {
		same("many gets", o.pages([]*fleetHost{h}, http.MethodPost, "/get?"+bound, `{"keys":[`+strings.Join(keys, ",")+`]}`), want)
		all := fleetJSON[api.Count](h, http.MethodGet, o.path+"/count?"+bound, "")
		some := fleetJSON[api.Count](h, http.MethodGet, o.path+"/indexes/city/count?term=c1&"+bound, "")
		if all.Count != len(want) || some.Count != len(inCity) {
			o.t.Fatalf("the counts are %d and %d, want %d and %d", all.Count, some.Count, len(want), len(inCity))
		}
	}
}

// fleetWatcher folds what watches tell it.
type fleetWatcher struct {
	fleetOracle
	mu       sync.Mutex
	told     map[string]string
	position log.Position
	err      error
}

// on watches a host, from where the last watch stopped.
func (w *fleetWatcher) on(h *fleetHost) (stop func()) {
	ctx, cancel := context.WithCancel(w.t.Context())
	var watching sync.WaitGroup
	from := w.position
	watching.Go(func() {
		err := w.withReader(ctx, h, func(reader catalog.Reader) error {
			for c, err := range reader.Watch(ctx, table.WatchOptions{From: from}) {
				if err != nil {
					return err
				}
				w.mu.Lock()
				if w.position = c.Position; c.Kind == table.Delete {
					delete(w.told, c.Key)
				} else if c.Kind != table.CaughtUp {
					w.told[c.Key] = string(c.Value)
				}
				w.mu.Unlock()
			}
			return nil
		})
		w.mu.Lock()
		defer w.mu.Unlock()
		if ctx.Err() == nil {
			w.err = err
		}
	})
	stop = func() { cancel(); watching.Wait() }
	w.t.Cleanup(stop)
	return stop
}

func (w *fleetWatcher) catchesUp() {
	w.t.Helper()
	_, want := w.rows()
	eventually(w.t, "the watch has told the table", func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.err != nil {
			w.t.Fatalf("the watch ended: %v", w.err)
		}
		return !w.position.IsZero() && maps.Equal(w.told, want)
	})
}

// write sets most keys and deletes the others.
func (f *testFleet) write(h *fleetHost, round int) {
	f.t.Helper()
	var rows []string
	for i := range fleetKeys {
		value := strconv.Quote(cityValue(i + round))
		if (i+round)%7 == 0 {
			value = "null"
		}
		rows = append(rows, fmt.Sprintf(`{"key":%q,"value":%s}`, fleetKey(i), value))
	}
	h.want(http.StatusOK, http.MethodPatch, f.path, `{"rows":[`+strings.Join(rows, ",")+`]}`)
}

func TestFleetAnswersEveryRoute(t *testing.T) {
	t.Parallel()
	onFleetTopics(t, 5, func(t *testing.T, topic fleetTopic) {
		f := startFleet(t, topic, "--shards", "4", "--index", "city")
		o, hosts := f.oracle(), f.members()
		f.write(hosts[0], 0)
		o.agrees(hosts...)
		w := &fleetWatcher{fleetOracle: o, told: map[string]string{}}
		stop := w.on(hosts[0])
		w.catchesUp()
		stop()
		f.write(hosts[1], 1)
		stop = w.on(hosts[1])
		w.catchesUp()

		_, values := o.rows()
		for i, h := range hosts {
			key := fleetKey(i)
			row, _, err := o.view.Row(key)
			if err != nil {
				t.Fatal(err)
			}
			patch := fmt.Sprintf(`{"rows":[{"key":%q,"value":"{}"}],"conditions":[{"key":%[1]q,"version":"%v"}]}`, key, row.Version)
			h.as(fleetReadToken).want(http.StatusForbidden, http.MethodPatch, f.path, patch)
			if got := h.want(http.StatusOK, http.MethodGet, f.path+"/keys/"+key+"?fresh=true", ""); got != values[key] {
				t.Fatalf("a read token has written %s", got)
			}
			h.want(http.StatusOK, http.MethodPatch, f.path, patch)
			for _, other := range hosts { // one of which does not hold the key
				_, position, err := other.try(http.StatusPreconditionFailed, http.MethodPatch, f.path, patch)
				if err != nil || h.want(http.StatusOK, http.MethodGet, f.path+"/keys/"+key+"?at_least="+position, "") != "{}" {
					t.Fatalf("a conflict at %q does not lead to the write that won: %v", position, err)
				}
			}
		}
		for i, h := range hosts {
			key, value := f.name+":"+fleetKey(0), strconv.Itoa(i)
			h.redisSays("$1\r\n"+value+"\r\n", []string{"SET", key, value}, []string{"GET", key})
			hosts[(i+1)%len(hosts)].redisSays("$1\r\n"+value+"\r\n", []string{"TABLED.WAIT", f.name}, []string{"GET", key})
		}
		hosts[0].as(fleetPeerToken).want(http.StatusUnauthorized, http.MethodGet, f.path+"/count", "")
		hosts[0].want(http.StatusUnauthorized, http.MethodPost, api.PeerCallPath, "{}")
		hosts[0].as(fleetPeerToken).want(http.StatusMisdirectedRequest, http.MethodPost, api.PeerCallPath, `{"Op":"get","Table":"`+f.name+`","Shard":{"First":9}}`)
		if v := fleetJSON[api.Verification](hosts[2], http.MethodGet, f.path+"/verify?fresh=true", ""); v.Differing != 0 || v.Rows != int64(len(values)) {
			t.Fatalf("verify gives %+v, want %d rows", v, len(values))
		}

		status := f.status(hosts[0])
		if len(status.Shards) != 4 || !slices.Equal(status.Shards[0].Partitions, []int{0, 4}) || len(status.Shards[0].Replicas) != 2 || status.Rows != int64(len(values)) {
			t.Fatalf("the status is %+v", status)
		}
		holder := func(rank int) *fleetHost {
			return hosts[slices.IndexFunc(hosts, func(h *fleetHost) bool { return h.advertised() == status.Shards[1].Replicas[rank].Host })]
		}
		first, second := holder(0), holder(1)
		last := hosts[slices.IndexFunc(hosts, func(h *fleetHost) bool { return h != first && h != second })]
		up := fmt.Sprintf(`tabled_table_shard_up{host=%q,shard="1",table=%q}`, first.advertised(), f.name)
		last.await("/metrics", up+" 1")

		stop()
		stop = w.on(last)
		f.write(last, 2)
		w.catchesUp()
		first.end(syscall.SIGKILL)
		f.write(last, 3)
		o.agrees(second, last)
		w.catchesUp()
		stop()
		last.await("/metrics", up+" 0")

		if err := errors.Join(os.RemoveAll(first.dir), os.Mkdir(first.dir, 0o700)); err != nil {
			t.Fatal(err)
		}
		f.restart(first, hosts)
		if text := first.log(); !strings.Contains(text, "seeded the view") || strings.Contains(text, "loaded the view") {
			t.Fatalf("a host that was replaced did not take its shards from its peers:\n%s", text)
		}
		last.want(http.StatusNotImplemented, http.MethodGet, f.path+"/snapshot", "")
		second.end(syscall.SIGKILL)
		o.agrees(first, last)

		first.end(syscall.SIGKILL)
		for _, route := range []string{"/count", "/rows", "/export", "/indexes/city?term=c1", "/watch"} {
			last.want(http.StatusServiceUnavailable, http.MethodGet, f.path+route, "")
		}
		for i := range fleetKeys {
			if key := fleetKey(i); o.lg.Route(key, 5) == 1 {
				last.want(http.StatusServiceUnavailable, http.MethodGet, f.path+"/keys/"+key, "")
			}
		}
	})
}

func TestFleetWithAddedPartitionsAndMixedRouting(t *testing.T) {
	t.Parallel()
	f := startFleet(t, kafkaFleetTopic(t, 3), "--shards", "4", "--index", "city")
	o, hosts := f.oracle(), f.members()
	f.write(hosts[0], 0)
	w := &fleetWatcher{fleetOracle: o, told: map[string]string{}}
	stop := w.on(hosts[0])
	w.catchesUp()

	producer, err := kgo.NewClient(kgo.SeedBrokers(sharedKafka(t).Brokers()...), kgo.DefaultProduceTopic(f.name), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(50*time.Millisecond))
	if err != nil {
		t.Fatal(err)
	}
	defer producer.Close()
	rng, start := rand.New(rand.NewPCG(faultSeed(t), 0)), time.Now()
	scatter := func(partitions, count int, deletes float64) {
		t.Helper()
		var records []*kgo.Record
		for range count {
			// Few times, so that some records tie.
			r := &kgo.Record{Key: []byte(fleetKey(rng.IntN(fleetKeys))), Partition: rng.Int32N(int32(partitions)), Timestamp: start.Add(time.Duration(rng.IntN(4)) * time.Second)}
			if records = append(records, r); rng.Float64() >= deletes {
				r.Value = []byte(cityValue(rng.IntN(1000)))
			}
		}
		eventually(t, "the records are stored", func() bool { return producer.ProduceSync(t.Context(), records...).FirstErr() == nil })
	}
	scatter(3, 10, 1) // most change no row of their own shard
	o.agrees(hosts...)
	w.catchesUp()
	scatter(3, 100, 0.3)
	o.agrees(hosts...)
	w.catchesUp()
	hosts[0].want(http.StatusUnprocessableEntity, http.MethodPatch, f.path, `{"rows":[{"key":"new","value":"1"}],"conditions":[{"key":"new","version":"absent"}]}`)

	if grown, err := kadm.NewClient(producer).UpdatePartitions(t.Context(), 6, f.name); err != nil || grown.Error() != nil {
		t.Fatal(err, grown.Error())
	}
	producer.ForceMetadataRefresh()
	scatter(6, 100, 0.3)
	o.agrees(hosts...)
	w.catchesUp()
	if status := f.status(hosts[1]); status.Partitioner != "mixed" || len(status.Shards) != 4 || len(status.Partitions) != 6 {
		t.Fatalf("the status is %+v", status)
	}
	stop()
	f.write(hosts[2], 1)
	o.agrees(hosts...)
	w.on(hosts[1])
	w.catchesUp()
	late := &fleetWatcher{fleetOracle: o, told: map[string]string{}}
	late.on(hosts[2])
	late.catchesUp()
}

func TestFleetFindsMappedKeysHoweverTheyAreSpelled(t *testing.T) {
	t.Parallel()
	f := startFleet(t, kafkaFleetTopic(t, 4), "--key-format", "uuid")
	hosts := f.members()
	for i := range 8 {
		key := fmt.Sprintf("%s/keys/%08x-aaaa-4bbb-8ccc-dddddddddddd", f.path, i)
		hosts[i%len(hosts)].want(http.StatusOK, http.MethodPut, key, "value")
		for _, h := range hosts {
			if got := h.want(http.StatusOK, http.MethodGet, strings.Replace(key, "aaaa", "AAAA", 1)+"?fresh=true", ""); got != "value" {
				t.Errorf("%s is %q", key, got)
			}
		}
	}
}

func TestFleetAnswersInTheMidstOfAChangeOfHosts(t *testing.T) {
	t.Parallel()
	f := startFleet(t, kafkaFleetTopic(t, 32), "--shards", "32")
	old := f.members()
	a, b, c, d := old[0], old[1], old[2], f.newHost()
	a.want(http.StatusOK, http.MethodPut, f.path+"/keys/k", "1")
	// Some shard moves from a and b to b and d, which c has not heard of.
	all := append(slices.Clone(old), d)
	f.launch(d, all)
	d.await("/readyz", "")
	f.restart(a, all)
	b.end(syscall.SIGTERM)
	if count := c.want(http.StatusOK, http.MethodGet, f.path+"/count?fresh=true", ""); !strings.Contains(count, `"count":1`) {
		t.Errorf("the count is %s", count)
	}

	f.launch(b, all)
	b.await("/readyz", "")
	f.restart(c, all)
	b.end(syscall.SIGTERM)
	eventually(t, "status names the host that is down", func() bool {
		said, _ := exec.CommandContext(t.Context(), tabledBinary(t), "--log", c.url, "--token", fleetReadToken, "status", f.name).Output()
		return regexp.MustCompile(regexp.QuoteMeta(b.advertised()) + ` +unreachable`).Match(said)
	})
}
