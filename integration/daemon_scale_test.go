package integration

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tabled/tabled/integration/internal/broker"
	"github.com/tabled/tabled/internal/testkit/effort"
	"github.com/tabled/tabled/internal/testkit/resp"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/kafka"
	"github.com/tabled/tabled/log/pulsar"
)

const (
	// The daemon is run as in a container: its peak must stay under the cap, and Go is told of that.
	scaleCapMB, scaleGoLimit = 2000, "GOMEMLIMIT=1400MiB"
	// With the slow ones, the watchers are as many as the daemon takes.
	scaleWatchers, slowWatchers = 1000, 24
	redisConnections            = 10_000
	largeValueBytes             = 500_000
	// The first release took this many MB for 1,000 embedded tables, and for the watchers.
	tablesMB, watchersMB = 314, 263
)

// scaleSize is what a long run has more of.
type scaleSize struct{ tables, subscribers, slowClients, largeWrites int }

// scaleBackend returns the flags that name a log, and what makes a table there.
type scaleBackend func(*testing.T) (flags []string, create func(table string) error)

// scaleRun is one daemon with many tables and clients.
type scaleRun struct {
	*testing.T
	scaleSize
	daemon *daemonProcess
	web    daemonCaller
	redis  string
	prefix string

	watches    []*bufio.Reader
	subscribed []*resp.Client
}

func TestDaemonAtScale(t *testing.T) {
	size, startKafka, startPulsar := scaleSize{tables: 30, subscribers: 30, slowClients: 4, largeWrites: 2}, sharedKafka, sharedPulsar
	if effort.Soak() {
		// Without a bound on their sum, the slow clients would hold several times the cap.
		size = scaleSize{tables: 1000, subscribers: 1000, slowClients: 100, largeWrites: 50}
		startKafka = func(t *testing.T) *broker.Kafka { return ownKafka(t, broker.KafkaOptions{}) }
		startPulsar = func(t *testing.T) *broker.Pulsar { return ownPulsar(t, broker.PulsarOptions{}) }
	} else {
		t.Parallel()
	}
	for name, backend := range map[string]scaleBackend{
		"embedded": func(*testing.T) ([]string, func(string) error) { return nil, func(string) error { return nil } },
		"kafka": func(t *testing.T) ([]string, func(string) error) {
			brokers := startKafka(t).Brokers()
			return kafkaCLI(t, brokers...).withState(t.TempDir()).flags, func(topic string) error {
				return kafka.Create(t.Context(), kafka.Config{Brokers: brokers, Topic: topic, Timeout: 20 * time.Second}, log.CreateOptions{})
			}
		},
		"pulsar": func(t *testing.T) ([]string, func(string) error) {
			p := startPulsar(t)
			return pulsarCLI(t, p).withState(t.TempDir()).flags, func(topic string) error {
				return pulsar.Create(t.Context(), harnessConfig(p, topic), log.CreateOptions{})
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := startScaleRun(t, size, backend)
			tables := r.awaitTables()
			r.each(r.tables, func(i int) error { return r.web.readOwnWrite(r.table(i), "k", "first") })
			written := r.memoryMB("VmRSS")
			r.watchTables()
			r.writeAndHear("watched")
			watchers := r.memoryMB("VmRSS") - written
			r.subscribe()
			r.writeAndHear("subscribed")
			all := r.memoryMB("VmRSS")
			resume := r.stallClients()
			r.writeAndHear("beside slow clients")
			r.passLimits()
			resume()
			r.writeAndHear("afterwards")
			peak := r.memoryMB("VmHWM")
			t.Logf("%d tables take %d MB, or %d MB once written, and %d watchers %d MB more; with subscribers it is %d MB, and at its peak %d MB",
				r.tables, tables, written, scaleWatchers, watchers, all, peak)
			if peak > scaleCapMB {
				t.Errorf("the cap is %d MB", scaleCapMB)
			}
			if name == "embedded" && (tables > tablesMB || watchers > watchersMB) {
				t.Errorf("the first release took %d MB and %d MB", tablesMB, watchersMB)
			}
			if strings.Contains(r.daemon.log(), "level=ERROR") {
				t.Error("the daemon logged an error")
			}
		})
	}
}

func startScaleRun(t *testing.T, size scaleSize, backend scaleBackend) *scaleRun {
	flags, create := backend(t)
	r := &scaleRun{T: t, scaleSize: size, prefix: topicName(t)}
	args := slices.Concat(flags, []string{"serve", "--listen", "127.0.0.1:0", "--redis", "127.0.0.1:0"})
	for i := range size.tables {
		args = append(args, r.table(i))
	}
	r.each(size.tables, func(i int) error { return create(r.table(i)) })
	r.daemon = launchDaemon(t, []string{scaleGoLimit}, args...)
	r.web, r.redis = callerOf(t, r.daemon.url, nil), r.daemon.redisAddress(t)
	return r
}

func (r *scaleRun) table(i int) string { return fmt.Sprint(r.prefix, "-", i%r.tables) }

// each calls fn with every number below n, a few at once.
func (r *scaleRun) each(n int, fn func(i int) error) {
	r.Helper()
	calls, ctx := errgroup.WithContext(r.Context())
	calls.SetLimit(8)
	for i := 0; i < n && ctx.Err() == nil; i++ {
		calls.Go(func() error { return fn(i) })
	}
	scenarioStep(r.T, calls.Wait())
}

// memoryMB returns the daemon's resident memory, or with VmHWM its peak.
func (r *scaleRun) memoryMB(field string) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", r.daemon.pid))
	need(r.T, err)
	var kib int
	_, rest, _ := strings.Cut(string(status), field+":")
	_, err = fmt.Sscan(rest, &kib)
	scenarioStep(r.T, err)
	return kib * 1024 / 1e6
}

// awaitTables returns what they take once the daemon has given back the memory of their loads.
func (r *scaleRun) awaitTables() int {
	eventually(r.T, "the tables are ready", func() bool {
		_, _, err := r.web.try(http.StatusOK, http.MethodGet, "/readyz", "")
		return err == nil
	})
	least := r.memoryMB("VmRSS")
	for range r.tables / 20 {
		time.Sleep(100 * time.Millisecond)
		least = min(least, r.memoryMB("VmRSS"))
	}
	return least
}

// watch returns a stream of changes once it has caught up.
func (r *scaleRun) watch(table, prefix string) *bufio.Reader {
	response, err := r.web.open(r.Context(), http.MethodGet, "/v1/tables/"+table+"/watch?changes_only=true&prefix="+prefix, "")
	scenarioStep(r.T, err)
	r.Cleanup(func() { _ = response.Body.Close() })
	events := bufio.NewReader(response.Body)
	if data, err := nextData(events); !strings.Contains(data, "caught_up") {
		r.Fatalf("the watch of %s gave %s, %q and %v", table, response.Status, data, err)
	}
	return events
}

func nextData(events *bufio.Reader) (string, error) {
	for {
		if line, err := events.ReadString('\n'); err != nil || strings.HasPrefix(line, "data:") {
			return line, err
		}
	}
}

func (r *scaleRun) watchTables() {
	for i := range scaleWatchers {
		r.watches = append(r.watches, r.watch(r.table(i), "k"))
	}
}

func (r *scaleRun) subscribe() {
	for i := range r.subscribers {
		c := dialRedis(r.T, r.redis)
		if got, err := c.Do("SUBSCRIBE", "__keyspace@0__:"+r.table(i)+":k"); err != nil || got.Kind == '-' {
			r.Fatal(got, err)
		}
		r.subscribed = append(r.subscribed, c)
	}
}

// writeAndHear sets a key of each table over Redis. Both fronts must then read it, and every
// watcher and subscriber must hear of it next.
func (r *scaleRun) writeAndHear(value string) {
	r.Helper()
	r.each(r.tables, func(i int) error {
		c, err := resp.Dial(r.redis)
		if err != nil {
			return err
		}
		defer c.Close()
		set, setErr := c.Do("SET", r.table(i)+":k", value)
		got, getErr := c.Do("GET", r.table(i)+":k")
		overHTTP, _, httpErr := r.web.try(http.StatusOK, http.MethodGet, "/v1/tables/"+r.table(i)+"/keys/k", "")
		if err := errors.Join(setErr, getErr, httpErr); err != nil || set.Text != "OK" || got.Text != value || overHTTP != value {
			return errors.Join(err, fmt.Errorf("SET %q in %s gave %s, GET gave %s, and HTTP %q", value, r.table(i), set, got, overHTTP))
		}
		return nil
	})
	for i, events := range r.watches {
		if data, err := nextData(events); !strings.Contains(data, `"value":"`+value+`"`) {
			r.Fatalf("watcher %d heard %q and %v, want %q", i, data, err, value)
		}
	}
	for i, c := range r.subscribed {
		if got, err := c.Receive(); err != nil || !strings.Contains(got.String(), `"set"`) {
			r.Fatalf("subscriber %d heard %s and %v", i, got, err)
		}
	}
}

// stallClients leaves large changes and replies unread, and commands half sent. When it
// resumes, a slow watcher gets its changes with no gap, until it is told or cut off.
func (r *scaleRun) stallClients() (resume func()) {
	var slow []*bufio.Reader
	for i := range slowWatchers {
		slow = append(slow, r.watch(r.table(i), "large"))
	}
	large := func(n int) string { return fmt.Sprint(n, "-", strings.Repeat("v", largeValueBytes)) }
	r.each(slowWatchers, func(i int) (err error) {
		for n := 0; n < r.largeWrites && err == nil; n++ {
			err = r.web.readOwnWrite(r.table(i), "large", large(n))
		}
		return err
	})
	unfinished := resp.Encode([]string{"ECHO", strings.Repeat("v", 15<<20)})
	for i := range r.slowClients {
		scenarioStep(r.T, dialRedis(r.T, r.redis).Send(slices.Repeat([][]string{{"GET", r.table(i%slowWatchers) + ":large"}}, 200)...))
		if _, err := dialRedis(r.T, r.redis).Write(unfinished[:len(unfinished)-1]); err != nil && !resp.IsHangUp(err) {
			r.Fatal(err)
		}
	}
	return func() {
		for i, events := range slow {
			for n := range r.largeWrites {
				data, err := nextData(events)
				if errors.Is(err, io.ErrUnexpectedEOF) || resp.IsHangUp(err) || strings.Contains(data, `"code":"lagged"`) {
					break
				} else if !strings.Contains(data, `"value":"`+large(n)+`"`) {
					r.Fatalf("change %d of slow watcher %d is %.200q: %v", n, i, data, err)
				}
			}
		}
	}
}

// passLimits wants a clear refusal of one watcher and one connection too many.
func (r *scaleRun) passLimits() {
	for taken := 0; ; taken++ { // slow watchers that were cut off have made room
		response, err := r.web.open(r.Context(), http.MethodGet, "/v1/tables/"+r.table(0)+"/watch?prefix=none", "")
		scenarioStep(r.T, err)
		defer response.Body.Close()
		if response.StatusCode == http.StatusOK && taken < slowWatchers {
			continue
		} else if response.StatusCode != http.StatusTooManyRequests {
			r.Fatalf("a watcher past the limit got %s", response.Status)
		}
		if text, _ := io.ReadAll(response.Body); !strings.Contains(string(text), `"code":"busy"`) || response.Header.Get("Retry-After") == "" {
			r.Errorf("a watcher past the limit got %v and %s", response.Header, text)
		}
		break
	}
	if !effort.Soak() {
		return
	}
	r.Logf("%d more Redis connections were taken", fillRedis(r.T, r.redis))
}

// fillRedis connects until it is refused, and returns how often it was not.
func fillRedis(t *testing.T, address string, whileFull ...func()) (taken int) {
	t.Helper()
	defer eventually(t, "a client is taken again", func() bool {
		got, _ := dialRedis(t, address).Do("PING")
		return got.Text == "PONG"
	})
	for ; ; taken++ {
		c, err := resp.Dial(address)
		scenarioStep(t, err)
		defer c.Close()
		if got, err := c.Do("PING"); strings.Contains(got.Text, "max number of clients") {
			break
		} else if got.Text != "PONG" || taken == redisConnections {
			t.Fatalf("after %d connections, another got %s and %v", taken, got, err)
		}
	}
	for _, fn := range whileFull {
		fn()
	}
	return taken
}

func TestDaemonKeepsFilesForItsTables(t *testing.T) {
	t.Parallel()
	d := launchBinary(t, "/bin/sh", nil, "-c", `ulimit -n 400 && exec "$0" "$@"`, tabledBinary(t), "serve", "--listen", "127.0.0.1:0", "--redis", "127.0.0.1:0")
	address := d.redisAddress(t)
	first := dialRedis(t, address)
	taken := fillRedis(t, address, func() {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(d.url, "http://"))
		scenarioStep(t, err)
		defer conn.Close()
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		scenarioStep(t, err)
		defer response.Body.Close()
		if text, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusTooManyRequests || !strings.Contains(string(text), "ulimit -n") {
			t.Errorf("an HTTP client got %s and %s", response.Status, text)
		}
		if got, err := first.Do("SET", "new:k", "1"); got.Text != "OK" {
			t.Errorf("the first write of a new table gave %s and %v", got, err)
		}
	})
	if taken < 300 {
		t.Errorf("only %d connections were taken", taken)
	}
}
