package integration

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tabled/tabled/integration/internal/proxy"
)

func TestConsoleMarksWhatARestartHid(t *testing.T) {
	t.Parallel()
	onEachLog(t, func(t *testing.T, direct cli) {
		topic := topicName(t)
		direct.run(0, "create", topic)
		direct.write("put", topic, "a", "1")
		serve := func(address string) *daemonProcess {
			return launchDaemon(t, nil, slices.Concat([]string{"serve", "--listen", address, topic}, direct.flags)...)
		}
		daemon := serve("127.0.0.1:0")
		address := strings.TrimPrefix(daemon.url, "http://")
		b := openConsole(t, daemon.url+"/#/tables/"+topic)
		b.shows("#watch-state", "watching")

		b.must(daemon.stop())
		b.shows("#offline", "out of date")
		b.shows("#state", "unknown")
		b.shows("#watch-state", "disconnected")
		b.shows("#changes", "connection was lost")
		direct.write("put", topic, "missed", "1")
		direct.write("put", topic, "missed", "2")
		daemon = serve(address)
		b.shows("#changes", "putmissedmerged2", "1 key changed meanwhile")
		b.shows("#keys", "missed2")
		b.shows("#state", "ready")
		b.lacks("#offline")
		b.screenshot("resumed", 1280)

		if !onBroker(direct) {
			b.must(daemon.stop())
			b.must(os.RemoveAll(direct.flags[1]))
			direct.write("put", topic, "other", "log")
			serve(address)
			b.shows("#changes", "Changes are missing here")
			b.shows("#keys > :only-child", "otherlog")
		}
	})
}

func TestConsoleWorksInManyWindows(t *testing.T) {
	t.Parallel()
	url, tabled := consoleDaemon(t)
	tabled.run(0, "create", "t")
	windows := []tab{openConsole(t, url+"/#/tables/t")}
	for range 6 {
		windows[len(windows)-1].shows("#watch-state", "ing")
		windows = append(windows, windows[0].another(url+"/#/tables/t"))
	}
	last := windows[len(windows)-1]
	last.shows("#watch-state", "watching")
	windows[0].shows("#watch-state", "polling")
	windows[0].put("k", "v")
	for _, b := range windows {
		b.shows("#keys", "kv")
		b.shows("#changes", "putk")
	}
	for _, b := range windows[1:] {
		b.eval(`location.hash = "#/"`)
	}
	windows[0].shows("#watch-state", "watching")
}

func TestConsoleLosesNoClickOnABusyTable(t *testing.T) {
	t.Parallel()
	url, tabled := consoleDaemon(t)
	tabled.write("put", "t", "m", "first")
	b := openConsole(t, url+"/#/tables/t")

	// slowClick has rows arrive, and the page read them, between the press and the release.
	slowClick := func(selector, patch, rows string) {
		send := b.mouse(selector)
		send("mousePressed")
		tabled.write("patch", "t", patch)
		b.shows("#rows", rows)
		b.shows("#summary", rows+" rows")
		send("mouseReleased")
	}
	slowClick("#keys > *", `{"a":"1","m":"second"}`, "2")
	b.shows("#link", "m")
	b.shows("#value", "second")
	slowClick("#edit", `{"b":"1","m":"third"}`, "3")
	b.holds("#put-value", "second")
}

// faultyBroker is a way to a shared broker that can hold its records back, or be cut off.
type faultyBroker struct {
	direct  cli
	url     string
	holding atomic.Bool
	cut     func() (mend func())
	remove  func(topic string) error
}

func faultyKafka(t *testing.T) *faultyBroker {
	k := sharedKafka(t)
	f := &faultyBroker{direct: kafkaCLI(t, k.Brokers()...)}
	link, err := proxy.Start(k.Brokers()[0])
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { link.Close() })
	front, err := proxy.StartKafka(link.Addr(), emptyFetchesWhile(f.holding.Load))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(front.Close)
	f.url = "kafka://" + front.Addr()
	f.cut = func() func() {
		link.Close()
		return func() {
			mended, err := proxy.StartAt(link.Addr(), k.Brokers()[0])
			if err != nil {
				t.Fatal(err)
			}
			link = mended
		}
	}
	f.remove = func(topic string) error {
		client, err := kgo.NewClient(kgo.SeedBrokers(k.Brokers()...))
		if err != nil {
			return err
		}
		defer client.Close()
		_, err = kadm.NewClient(client).DeleteTopic(t.Context(), topic)
		return err
	}
	return f
}

func faultyPulsar(t *testing.T) *faultyBroker {
	const message pulsarCommand = 9
	p := sharedPulsar(t)
	f := &faultyBroker{direct: pulsarCLI(t, p)}
	var down atomic.Bool
	f.url = startPulsarRelay(t, p, func() relayScript {
		return func(frame relayFrame) bool {
			for frame.command == message && f.holding.Load() && t.Context().Err() == nil {
				time.Sleep(10 * time.Millisecond)
			}
			if down.Load() {
				return false
			}
			frame.pass()
			return true
		}
	}) + "?admin=" + p.AdminURL()
	f.cut = func() func() {
		down.Store(true)
		return func() { down.Store(false) }
	}
	f.remove = func(topic string) error {
		_, err := p.Admin(t.Context(), http.MethodDelete, "persistent/public/default/"+topic+"/partitions?force=true", nil)
		return err
	}
	return f
}

func TestConsoleFollowsAViewThroughItsStates(t *testing.T) {
	t.Parallel()
	// Not t.Parallel: both mostly wait for a timeout, and so take one place between them.
	var cases sync.WaitGroup
	for name, start := range map[string]func(*testing.T) *faultyBroker{"kafka": faultyKafka, "pulsar": faultyPulsar} {
		cases.Go(func() { t.Run(name, func(t *testing.T) { testConsoleStates(t, start(t)) }) })
	}
	cases.Wait()
}

func testConsoleStates(t *testing.T, f *faultyBroker) {
	topic := topicName(t)
	fill := func(value string) {
		f.direct.run(0, "create", topic, "--partitions", "2")
		f.direct.write("patch", topic, fmt.Sprintf(`{"a":%q,"only-%[1]s":"1"}`, value))
	}
	fill("old")
	f.holding.Store(true)
	b := openConsole(t, startDaemon(t, "--log", f.url, topic, topic+"-missing")+"/#/tables/"+topic)
	b.shows("#state", "loading")
	b.shows("#partitions", "behind")
	b.shows("#rows", "–")
	b.lacks("#keys")
	f.holding.Store(false)
	b.shows("#keys", "aold")
	b.shows("#watch-state", "watching")
	b.until(element(".lag .curve") + ".getTotalLength() > 0")

	mend := f.cut()
	f.direct.write("put", topic, "a", "later")
	b.shows("#state", "stale")
	b.shows("#watch-state", "stale")
	b.shows(".warnings", "The rows are as of")
	b.shows("#lag", "–")
	b.shows("#keys", "aold")
	mend()
	b.shows("#changes", "stopped following", "follows its log again", "putalater")
	b.shows("#keys", "alater")

	// The topic is replaced during a cut. If a slow machine lets the held rebuild time out
	// before the page shows it, the view is rightly stale, so the step is made again.
	for round, rebuilding := 0, false; !rebuilding; round++ {
		if round == 6 {
			t.Fatal("the page never showed a rebuild")
		}
		value := fmt.Sprint("new", round)
		mend = f.cut()
		b.must(f.remove(topic))
		fill(value)
		f.holding.Store(true)
		mend()
		b.until(`/rebuilding|stale/.test(` + element("#state") + ".textContent)")
		// The two badges learn of it one after the other, and may say "stale" on the way.
		for began := time.Now(); !rebuilding && time.Since(began) < 10*time.Second; time.Sleep(50 * time.Millisecond) {
			rebuilding = b.eval(`["#state", "#watch-state"].every((id) => document.querySelector(id).dataset.state === "rebuilding")`) == "true"
		}
		t.Logf("in round %d the page says %s", round, b.eval(element("#state")+".textContent"))
		b.shows("#keys", "only-")
		f.holding.Store(false)
		b.shows("#changes", "was rebuilt", "deleteonly-old", "puta"+value)
		b.shows("#keys", "a"+value)
		b.shows("#state", "ready")
	}

	b.activate("#nav-tables")
	b.shows("#tables tbody > :last-child", "-missing", "failed", "check the name")
}
