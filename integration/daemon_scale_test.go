package integration

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/tabled/tabled/integration/internal/broker"
	"github.com/tabled/tabled/internal/testkit/effort"
	"github.com/tabled/tabled/internal/testkit/resp"
)

const (
	// The kernel refuses the daemon more memory than the cap, which would end it.
	scaleCapKiB, scaleGoLimit = 1536 << 10, "GOMEMLIMIT=1GiB"
	// With the slow ones, the watchers are as many as the daemon takes.
	scaleWatchers, slowWatchers = 1000, 24
	redisConnections            = 10_000
	largeValueBytes             = 500_000
	// The first release took this many MB for 1,000 embedded tables, and for the watchers.
	tablesMB, watchersMB = 314, 263
)

// scaleSize is what a long run has more of.
type scaleSize struct{ tables, subscribers, slowClients, largeWrites int }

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
	size, kafka, pulsar := scaleSize{tables: 30, subscribers: 30, slowClients: 4, largeWrites: 2}, sharedKafka, sharedPulsar
	if effort.Soak() {
		// Without a bound on their sum, the slow clients would hold several times the cap.
		size = scaleSize{tables: 1000, subscribers: 1000, slowClients: 100, largeWrites: 50}
		kafka = func(t *testing.T) *broker.Kafka { return ownKafka(t, broker.KafkaOptions{}) }
		pulsar = func(t *testing.T) *broker.Pulsar { return ownPulsar(t, broker.PulsarOptions{}) }
	} else {
		t.Parallel()
	}
	for name, where := range map[string]func(*testing.T) []string{
		"embedded": func(*testing.T) []string { return nil },
		"kafka":    func(t *testing.T) []string { return kafkaCLI(t, kafka(t).Brokers()...).withState(t.TempDir()).flags },
		"pulsar":   func(t *testing.T) []string { return pulsarCLI(t, pulsar(t)).withState(t.TempDir()).flags },
	} {
		t.Run(name, func(t *testing.T) {
			r := startScaleRun(t, size, where(t))
			r.openTables()
			tables := r.residentMB()
			r.watchTables()
			r.writeAndHear("watched")
			watchers := r.residentMB() - tables
			r.subscribe()
			r.writeAndHear("subscribed")
			all := r.residentMB()
			resume := r.stallClients()
			r.writeAndHear("beside slow clients")
			stalled := r.residentMB()
			r.passLimits()
			resume()
			r.writeAndHear("afterwards")
			t.Logf("%d tables take %d MB, and %d watchers %d MB more; with subscribers it is %d MB, and with slow clients %d MB",
				r.tables, tables, scaleWatchers, watchers, all, stalled)
			if name == "embedded" && (tables > tablesMB || watchers > watchersMB) {
				t.Errorf("the first release took %d MB and %d MB", tablesMB, watchersMB)
			}
			if strings.Contains(r.daemon.log(), "level=ERROR") {
				t.Error("the daemon logged an error")
			}
		})
	}
}

func startScaleRun(t *testing.T, size scaleSize, flags []string) *scaleRun {
	capped := []string{"-c", fmt.Sprintf(`ulimit -d %d && exec "$0" "$@"`, scaleCapKiB), tabledBinary(t)}
	d := launchBinary(t, "/bin/sh", []string{scaleGoLimit}, slices.Concat(capped, flags, []string{"serve", "--listen", "127.0.0.1:0", "--redis", "127.0.0.1:0"})...)
	return &scaleRun{T: t, scaleSize: size, daemon: d, web: callerOf(t, d.url, nil), redis: d.redisAddress(t), prefix: topicName(t)}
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

func (r *scaleRun) residentMB() int {
	output, err := exec.CommandContext(r.Context(), "ps", "-o", "rss=", "-p", strconv.Itoa(r.daemon.pid)).Output()
	scenarioStep(r.T, err)
	kib, err := strconv.Atoi(strings.TrimSpace(string(output)))
	scenarioStep(r.T, err)
	return kib * 1024 / 1e6
}

func (r *scaleRun) openTables() {
	r.each(r.tables, func(i int) error {
		if _, _, err := r.web.try(http.StatusOK, http.MethodPut, "/v1/tables/"+r.table(i), "{}"); err != nil {
			return err
		}
		return r.web.readOwnWrite(r.table(i), "k", "first")
	})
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
	for taken := r.subscribers; ; taken++ {
		c, err := resp.Dial(r.redis)
		scenarioStep(r.T, err)
		defer c.Close()
		got, err := c.Do("PING")
		if got.Text == "PONG" && taken < redisConnections {
			continue
		} else if !strings.Contains(got.Text, "max number of clients") || taken < redisConnections-2*r.slowClients {
			r.Errorf("after %d connections, another got %s and %v", taken, got, err)
		}
		return
	}
}
