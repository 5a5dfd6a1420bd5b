package integration

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tabled/tabled/integration/internal/broker"
	"github.com/tabled/tabled/integration/internal/jvm"
	"github.com/tabled/tabled/integration/internal/product"
	"github.com/tabled/tabled/internal/testkit/linear"
)

// suite is what the tests share, and TestMain releases or reports.
var suite struct {
	sync.Mutex
	cleanups []func()
	skipped  map[string][]string // tests, by what they lack
}

func TestMain(m *testing.M) {
	linear.ServeIfChild(openLinearLogs)
	contendIfChild()
	suite.skipped = map[string][]string{}
	m.Run()
	for _, cleanup := range slices.Backward(suite.cleanups) {
		cleanup()
	}
	for _, reason := range slices.Sorted(maps.Keys(suite.skipped)) {
		tests := slices.Sorted(slices.Values(suite.skipped[reason]))
		rule := strings.Repeat("!", 78)
		fmt.Printf("%s\nSKIPPED, so NOT TESTED: %s\n  %s\n%s\n", rule, reason, strings.Join(tests, "\n  "), rule)
	}
}

// atExit has cleanup called after the last test.
func atExit(cleanup func()) {
	suite.Lock()
	defer suite.Unlock()
	suite.cleanups = append(suite.cleanups, cleanup)
}

// need skips the test if something is missing, or fails it in CI.
func need(t *testing.T, missing error) {
	t.Helper()
	if missing == nil {
		return
	}
	if ci, _ := strconv.ParseBool(os.Getenv("CI")); ci {
		t.Fatalf("CI must run every test: %v", missing)
	}
	suite.Lock()
	defer suite.Unlock()
	suite.skipped[missing.Error()] = append(suite.skipped[missing.Error()], t.Name())
	t.Skip(missing)
}

func needKcat(t *testing.T) {
	t.Helper()
	if _, err := exec.LookPath("kcat"); err != nil {
		need(t, fmt.Errorf("%w; install kcat", err))
	}
}

var startSharedKafka = sync.OnceValues(func() (*broker.Kafka, error) {
	k, err := broker.StartKafka(context.Background(), broker.KafkaOptions{})
	if err == nil {
		atExit(k.Stop)
	}
	return k, err
})

// sharedKafka returns the one-node cluster that all tests use. None may stop it.
func sharedKafka(t *testing.T) *broker.Kafka {
	t.Helper()
	need(t, jvm.Installed())
	k, err := startSharedKafka()
	if err != nil {
		t.Fatal(err)
	}
	return k
}

// ownKafka returns a cluster for this test alone, which may kill its nodes.
func ownKafka(t *testing.T, opts broker.KafkaOptions) *broker.Kafka {
	t.Helper()
	need(t, jvm.Installed())
	k, err := broker.StartKafka(t.Context(), opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(k.Stop)
	return k
}

var startSharedPulsar = sync.OnceValues(func() (*broker.Pulsar, error) {
	p, err := broker.StartPulsar(context.Background(), broker.PulsarOptions{})
	if err == nil {
		atExit(p.Stop)
	}
	return p, err
})

// sharedPulsar returns the open broker that all tests use. None may stop it.
func sharedPulsar(t *testing.T) *broker.Pulsar {
	t.Helper()
	need(t, jvm.Installed())
	p, err := startSharedPulsar()
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// ownPulsar returns a broker for this test alone, which may kill it.
func ownPulsar(t *testing.T, opts broker.PulsarOptions) *broker.Pulsar {
	t.Helper()
	need(t, jvm.Installed())
	p, err := broker.StartPulsar(t.Context(), opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Stop)
	return p
}

var (
	topics     atomic.Int64
	notInTopic = regexp.MustCompile(`[^A-Za-z0-9]+`)
)

// topicName returns a new name at each call.
func topicName(t *testing.T) string {
	return fmt.Sprintf("%.100s-%d", notInTopic.ReplaceAllString(t.Name(), "-"), topics.Add(1))
}

var buildTabled = sync.OnceValues(func() (string, error) {
	dir, err := os.MkdirTemp("", "tabled-bin-")
	if err != nil {
		return "", err
	}
	atExit(func() { _ = os.RemoveAll(dir) })
	return product.Build(context.Background(), dir)
})

// tabledBinary returns the path of the pure-Go build of the command.
func tabledBinary(t *testing.T) string {
	t.Helper()
	path, err := buildTabled()
	if err != nil {
		t.Fatal(err)
	}
	return path
}
