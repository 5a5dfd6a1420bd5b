//go:build unix

package integration

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tabled/tabled/integration/internal/broker"
	"github.com/tabled/tabled/integration/internal/product"
	"github.com/tabled/tabled/integration/internal/proxy"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/kafka"
	"github.com/tabled/tabled/log/pulsar"
	"github.com/tabled/tabled/table"
)

const (
	fleetReadToken  = "reads"
	fleetWriteToken = "writes"
	fleetPeerToken  = "peers"
)

// fleetTopic is a new topic, with how a daemon and a client reach it. openConditional is nil on
// Pulsar, where plain writers that never pause keep conditional writes out.
type fleetTopic struct {
	where, name           string
	open, openConditional func(context.Context) (log.Log, error)
}

func kafkaFleetTopic(t *testing.T, partitions int) fleetTopic {
	t.Helper()
	k := sharedKafka(t)
	cfg := kafka.Config{Brokers: k.Brokers(), Topic: topicName(t), Timeout: 20 * time.Second} // the machine may be busy
	if err := kafka.Create(t.Context(), cfg, log.CreateOptions{Partitions: partitions}); err != nil {
		t.Fatal(err)
	}
	opener := func(cfg kafka.Config, transactions bool) func(context.Context) (log.Log, error) {
		cfg.Transactions = transactions
		return func(ctx context.Context) (log.Log, error) { return kafka.Open(ctx, cfg) }
	}
	return fleetTopic{"kafka://" + strings.Join(k.Brokers(), ",") + "?transactions=on", cfg.Topic, opener(cfg, false), opener(cfg, true)}
}

func pulsarFleetTopic(t *testing.T, partitions int) fleetTopic {
	t.Helper()
	p := sharedPulsar(t)
	cfg := harnessConfig(p, topicName(t))
	if err := pulsar.Create(t.Context(), cfg, log.CreateOptions{Partitions: partitions}); err != nil {
		t.Fatal(err)
	}
	open := func(ctx context.Context) (log.Log, error) { return pulsar.Open(ctx, cfg) }
	return fleetTopic{p.URL() + "?admin=" + p.AdminURL(), cfg.Topic, open, nil}
}

func onFleetTopics(t *testing.T, partitions int, test func(*testing.T, fleetTopic)) {
	for name, topic := range map[string]func(*testing.T, int) fleetTopic{"kafka": kafkaFleetTopic, "pulsar": pulsarFleetTopic} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, topic(t, partitions))
		})
	}
}

// testFleet is some real daemons. Their peers reach each through a proxy, and callers directly.
type testFleet struct {
	t *testing.T
	fleetTopic
	path  string // of the table's routes
	flags []string
	tls   *tls.Config // of callers, or nil for plain HTTP

	mu    sync.Mutex
	hosts []*fleetHost // those that callers are sent to
}

type fleetHost struct {
	daemonCaller
	address, dir, redis string
	proxy               *proxy.Proxy
	cmd                 *exec.Cmd // nil while it is down
}

func (h *fleetHost) advertised() string { return strings.Replace(h.url, h.address, h.proxy.Addr(), 1) }

func startFleet(t *testing.T, topic fleetTopic, flags ...string) *testFleet {
	t.Helper()
	return startFleetWithTLS(t, topic, nil, flags...)
}

func startFleetWithTLS(t *testing.T, topic fleetTopic, callers *tls.Config, flags ...string) *testFleet {
	t.Helper()
	tokens := filepath.Join(t.TempDir(), "peers")
	if err := os.WriteFile(tokens, []byte(fleetPeerToken+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	f := &testFleet{t: t, fleetTopic: topic, path: "/v1/tables/" + topic.name, tls: callers}
	f.flags = slices.Concat(flags, []string{"--read-token", fleetReadToken, "--write-token", fleetWriteToken, "--peer-token-file", tokens})
	f.hosts = []*fleetHost{f.newHost(), f.newHost(), f.newHost()}
	for _, h := range f.hosts {
		f.launch(h, f.hosts)
	}
	for _, h := range f.hosts {
		h.await("/readyz", "")
	}
	for _, h := range f.hosts {
		h.await(f.path+"/count", "")
	}
	return f
}

func (f *testFleet) newHost() *fleetHost {
	f.t.Helper()
	address, err := broker.FreeAddress()
	forPeers, other := broker.FreeAddress()
	redis, third := broker.FreeAddress()
	if err := errors.Join(err, other, third); err != nil {
		f.t.Fatal(err)
	}
	scheme := "http://"
	if f.tls != nil {
		scheme = "https://"
	}
	h := &fleetHost{daemonCaller: callerOf(f.t, scheme+address, f.tls).as(fleetWriteToken), address: address, dir: f.t.TempDir(), redis: redis}
	if h.proxy, err = proxy.StartAt(forPeers, address); err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(func() {
		h.end(syscall.SIGKILL)
		if h.proxy.Close(); f.t.Failed() {
			text := h.log()
			f.t.Logf("the log of %s ends:\n%s", h.advertised(), text[max(0, len(text)-3000):])
		}
	})
	return h
}

// launch starts a host with a list, and does not wait for it.
func (f *testFleet) launch(h *fleetHost, list []*fleetHost) {
	f.t.Helper()
	var urls []string
	for _, member := range list {
		urls = append(urls, member.advertised())
	}
	stderr, err := os.OpenFile(filepath.Join(h.dir, "stderr"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		f.t.Fatal(err)
	}
	defer stderr.Close()
	cmd := product.Command(context.WithoutCancel(f.t.Context()), tabledBinary(f.t), append([]string{
		"--log", f.where, "serve", f.name, "--state", "views", "--listen", h.address,
		"--fleet", strings.Join(urls, ","), "--advertise", h.advertised(), "--redis", h.redis,
	}, f.flags...)...)
	if cmd.Dir, cmd.Stderr = h.dir, stderr; cmd.Start() != nil {
		f.t.Fatal("the daemon did not start")
	}
	h.cmd = cmd
}

// end signals the host, and reports whether it then exited cleanly.
func (h *fleetHost) end(signal syscall.Signal) bool {
	cmd := h.cmd
	if h.cmd = nil; cmd == nil {
		return true
	}
	defer killLate(cmd).Stop()
	_ = cmd.Process.Signal(signal) // Wait tells of one that has ended
	return cmd.Wait() == nil
}

func (h *fleetHost) log() string {
	text, _ := os.ReadFile(filepath.Join(h.dir, "stderr")) // a host that never ran has none
	return string(text)
}

// restart stops a host in good order, and waits until it is ready with a list.
func (f *testFleet) restart(h *fleetHost, list []*fleetHost) {
	f.t.Helper()
	if !h.end(syscall.SIGTERM) {
		f.t.Fatalf("%s did not stop cleanly", h.advertised())
	}
	f.launch(h, list)
	h.await("/readyz", "")
}

func (f *testFleet) members() []*fleetHost {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.hosts)
}

func (f *testFleet) setMembers(hosts []*fleetHost) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.hosts = hosts
}

func fleetJSON[T any](h *fleetHost, method, path, body string) (answer T) {
	h.t.Helper()
	if err := json.Unmarshal([]byte(h.want(http.StatusOK, method, path, body)), &answer); err != nil {
		h.t.Fatal(err)
	}
	return answer
}

func (f *testFleet) status(h *fleetHost) table.Status {
	f.t.Helper()
	return fleetJSON[table.Status](h, http.MethodGet, f.path, "")
}

// reconnect lets peers reach a host whose proxy was closed.
func (f *testFleet) reconnect(h *fleetHost) {
	f.t.Helper()
	again, err := proxy.StartAt(h.proxy.Addr(), h.address)
	if err != nil {
		f.t.Fatal(err)
	}
	h.proxy = again
}

// redisSays sends commands, and fails unless the answers are just some text.
func (h *fleetHost) redisSays(want string, commands ...[]string) {
	h.t.Helper()
	conn, err := net.Dial("tcp", h.redis)
	if err != nil {
		h.t.Fatal(err)
	}
	defer conn.Close()
	var text string
	for _, args := range slices.Concat([][]string{{"AUTH", fleetWriteToken}}, commands, [][]string{{"PING"}}) {
		text += fmt.Sprintf("*%d\r\n", len(args))
		for _, arg := range args {
			text += fmt.Sprintf("$%d\r\n%s\r\n", len(arg), arg)
		}
	}
	if _, err = conn.Write([]byte(text)); err == nil {
		err = conn.SetDeadline(time.Now().Add(time.Minute))
	}
	var got, line string
	for lines := bufio.NewReader(conn); err == nil && line != "+PONG\r\n"; got += line {
		line, err = lines.ReadString('\n')
	}
	if !strings.HasSuffix(got, want+"+PONG\r\n") || strings.Contains(got, "\n-") {
		h.t.Fatalf("%q gives %q, want %q at the end: %v", commands, got, want, err)
	}
}
