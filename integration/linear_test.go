package integration

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"testing"
	"time"

	"github.com/tabled/tabled/internal/testkit/linear"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/kafka"
	"github.com/tabled/tabled/log/pulsar"
)

// linearTopics tells a child process where the two logs of a run are.
type linearTopics struct {
	Table, State string
	// Brokers are Kafka's, and Proxies has the proxy of each.
	Brokers []string
	Proxies map[string]string
	// URL and AdminURL are Pulsar's.
	URL, AdminURL string
	// cut, unless nil, breaks the connections to the table.
	cut func()
}

func openLinearLogs(ctx context.Context, description string) (linear.Logs, error) {
	var topics linearTopics
	if err := json.Unmarshal([]byte(description), &topics); err != nil {
		return linear.Logs{}, err
	}
	rows, rowsErr := topics.open(ctx, topics.Table)
	states, statesErr := topics.open(ctx, topics.State)
	return linear.Logs{Table: rows, State: states}, errors.Join(rowsErr, statesErr)
}

// open is lazy, since a process may start in the midst of a fault.
func (l linearTopics) open(ctx context.Context, topic string) (log.Log, error) {
	if l.URL != "" {
		return pulsar.Open(ctx, pulsar.Config{URL: l.URL, AdminURL: l.AdminURL, Topic: topic, Timeout: pulsarClusterTimeout, Lazy: true})
	}
	return kafka.Open(ctx, kafka.Config{
		Brokers: l.Brokers, Topic: topic, Timeout: clusterTimeout, WriteTimeout: clusterTimeout, Lazy: true,
		Transactions: topic == l.Table, // a store asks for them by itself
		Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
			if l.Proxies[address] == "" {
				return nil, fmt.Errorf("%s is not a node of the cluster", address)
			}
			return new(net.Dialer).DialContext(ctx, network, l.Proxies[address])
		},
	})
}

func TestLinearizableOnKafka(t *testing.T) {
	t.Parallel()
	c := newKafkaCluster(t)
	topics := linearTopics{
		Table:   c.create(t, log.CreateOptions{TombstoneRetention: 5 * time.Second}).Topic,
		State:   c.create(t, log.CreateOptions{Partitions: 2, TombstoneRetention: 5 * time.Second}).Topic,
		Brokers: c.Brokers(),
		Proxies: map[string]string{},
	}
	for i, address := range c.Brokers() {
		topics.Proxies[address] = c.proxies[i].Addr()
	}
	killLeader := fault{"kill-leader", func(t *testing.T, _ *rand.Rand) {
		// The node also has a replica of the other topic.
		c.withReplicaAway(t, func() { c.killLeader(t, topics.Table, c.awaitInSync(t, topics.Table)[0]) })
	}}
	deposeLeader := fault{"depose-leader", func(t *testing.T, _ *rand.Rand) {
		for _, p := range c.awaitInSync(t, topics.State) {
			c.deposeLeader(t, topics.State, p)
		}
	}}
	runLinear(t, topics, append(proxyFaults(3*clusterTimeout/2, c.proxies...), killLeader, deposeLeader), func() {})
}

func TestLinearizableOnPulsar(t *testing.T) {
	t.Parallel()
	c := newPulsarCluster(t)
	// Cold starts use only a ledger that tabled has verified, so the broker does not compact by itself.
	topics := linearTopics{Table: topicName(t), State: topicName(t), URL: c.ProxyURL(), AdminURL: c.AdminURL()}
	for topic, partitions := range map[string]int{topics.Table: 1, topics.State: 2} {
		scenarioStep(t, pulsar.Create(t.Context(), harnessConfig(c.Pulsar, topic), log.CreateOptions{Partitions: partitions}))
	}
	onBoth := func(name string, step func(context.Context, string) error) fault {
		return fault{name, func(t *testing.T, _ *rand.Rand) {
			c.insist(t, name, topics.Table, step)
			c.insist(t, name, topics.State, step)
		}}
	}
	unload, compact := onBoth("unload", c.Unload), onBoth("compact", c.compactAndVerify)
	faults := append(proxyFaults(3*pulsarClusterTimeout/2, c.proxy), unload, unload, unload, compact)
	runLinear(t, topics, faults, func() { compact.do(t, nil) })
}

// runLinear has eight writers in four processes work through the faults, and
// through kills of their own, and judges what they saw. compact makes sure that
// the broker's compactor runs.
func runLinear(t *testing.T, topics linearTopics, faults []fault, compact func()) {
	t.Helper()
	const processes, leastCommits, patience = 4, 1000, 3 * time.Minute
	description, err := json.Marshal(topics)
	scenarioStep(t, err)
	seed := faultSeed(t)
	run := linear.Start(linear.Config{Seed: seed, Processes: processes, Logs: string(description)})
	defer run.Close()
	defer func() {
		for text, n := range run.Errors() {
			t.Logf("%d times %s", n, text)
		}
		t.Logf("seed %d: %+v", seed, run.Counts())
	}()
	// await gives up only when a log stands still, however slow the machine is.
	await := func(more int) {
		t.Helper()
		for want := run.Counts().Commits() + more; run.Counts().Commits() < want; {
			before := run.Counts()
			eventually(t, "both logs take writes", func() bool {
				scenarioStep(t, run.Err())
				now := run.Counts()
				return now.RowCommits > before.RowCommits && now.StateCommits > before.StateCommits
			})
		}
		t.Logf("%s %+v", time.Now().Format("15:04:05.000"), run.Counts())
	}

	faults = append(faults, fault{"kill-writers", func(_ *testing.T, rng *rand.Rand) {
		for _, process := range rng.Perm(processes)[:2] {
			run.Kill(process)
		}
	}})
	for i, f := range faults {
		// Each fault must meet writers at work, not ones that wait out the last.
		faults[i].do = func(t *testing.T, rng *rand.Rand) { f.do(t, rng); await(20) }
	}
	await(100)
	t.Logf("faults %v", inflict(t, wholeSchedule(t), faults))

	compact()
	awaitCompacted(t, topics, topics.Table, func() int { return run.Counts().RowCommits })
	awaitCompacted(t, topics, topics.State, func() int { return run.Counts().StateCommits })
	// Views of the compacted logs now contend with ones that saw it all.
	for again := true; again; again = run.Counts().Unknown == 0 {
		run.Kill(0)
		await(max(100, leastCommits-run.Counts().Commits()))
	}

	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	history, err := run.Finish(ctx)
	scenarioStep(t, err)
	if err := linear.Check(history, patience); err != nil {
		t.Error(err)
	}
	if counts := run.Counts(); counts.Conflicts == 0 || counts.Increments == 0 {
		t.Errorf("the run lacks conflicts or increments: %+v", counts)
	}
}

// awaitCompacted returns once a topic has fewer records than it took commits.
func awaitCompacted(t *testing.T, topics linearTopics, topic string, committed func() int) {
	t.Helper()
	lg, err := topics.open(t.Context(), topic)
	scenarioStep(t, err)
	defer lg.Close()
	eventually(t, topic+" is compacted", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		defer cancel()
		commits := committed()
		n, err := linear.Records(ctx, lg)
		if err != nil || n < commits {
			t.Logf("%s holds %d records of %d commits; error %v", topic, n, commits, err)
		}
		return err == nil && n < commits
	})
}
