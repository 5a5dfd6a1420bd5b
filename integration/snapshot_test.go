package integration

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tabled/tabled/integration/internal/broker"
	"github.com/tabled/tabled/table"
)

var startSharedS3 = sync.OnceValues(func() (*broker.S3, error) {
	dir, err := os.MkdirTemp("", "tabled-s3-")
	if err != nil {
		return nil, err
	}
	atExit(func() { _ = os.RemoveAll(dir) })
	s, err := broker.StartS3(context.Background(), dir)
	if err == nil {
		atExit(s.Stop)
	}
	return s, err
})

func sharedS3(t *testing.T) *broker.S3 {
	t.Helper()
	if _, err := exec.LookPath("weed"); err != nil {
		need(t, fmt.Errorf("%w; install SeaweedFS", err))
	}
	s, err := startSharedS3()
	scenarioStep(t, err)
	return s
}

// seeded checks how a new view starts, and that it then equals the log.
func (c cli) seeded(topic, outcome string, mostRecords int64, flags ...string) {
	c.t.Helper()
	c = c.withState(c.t.TempDir())
	var status table.Status
	if c.decode(&status, slices.Concat([]string{"status", topic, "--json"}, flags)...); !strings.Contains(status.Seed, outcome) || status.Records > mostRecords {
		c.t.Errorf("with %q the view read %d records, and is %q", flags, status.Records, status.Seed)
	}
	c.run(0, "verify", topic)
}

func TestSnapshotsOnS3(t *testing.T) {
	t.Parallel()
	for name, connect := range map[string]func(*testing.T) cli{
		"kafka":  func(t *testing.T) cli { return kafkaCLI(t, sharedKafka(t).Brokers()[0]+"?transactions=on") },
		"pulsar": func(t *testing.T) cli { return pulsarCLI(t, sharedPulsar(t)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tabled, topic, store := connect(t), topicName(t), sharedS3(t)
			tabled.env = store.Env()
			tabled.run(0, "create", topic, "--partitions", "2")
			var rows strings.Builder
			for i := range 1000 {
				fmt.Fprintf(&rows, `{"key":"%d","value":"old"}`+"\n", i)
			}
			tabled.withInput(rows.String()).write("import", topic, "-")
			tabled.write("put", topic, "kept", "1", "--ttl", "24h", "--header", "trace=t1", "--time", "2020-01-02T03:04:05Z")
			before, _ := tabled.run(0, "export", topic)

			tokens := filepath.Join(t.TempDir(), "tokens")
			scenarioStep(t, os.WriteFile(tokens, []byte("a-token-that-is-long-enough\n"), 0o600))
			daemon := launchDaemon(t, tabled.env, slices.Concat([]string{"serve", topic, "--listen", "127.0.0.1:0", "--read-token-file", tokens, "--snapshot-to", store.URL()}, tabled.flags)...)
			eventually(t, "the daemon writes a snapshot", func() bool { return strings.Contains(daemon.log(), "wrote a snapshot") })
			tabled.write("delete", topic, "1")
			tabled.write("put", topic, "2", "new")

			tabled.seeded(topic, "seeded from s3://snapshots/tabled with", 10, "--seed", store.URL())
			tabled.seeded(topic, "seeded from "+daemon.url+" with", 10, "--seed", daemon.url, "--seed-token-file", tokens)
			tabled.seeded(topic, "not seeded", 2000, "--seed", daemon.url)
			stranger := tabled
			stranger.env = []string{"AWS_ACCESS_KEY_ID=" + broker.S3Key, "AWS_SECRET_ACCESS_KEY=wrong"}
			stranger.seeded(topic, "check the keys", 2000, "--seed", store.URL())

			tabled.run(0, "create", topic+"-copy", "--partitions", "3")
			tabled.write("restore", topic+"-copy", store.URL(), "--from", topic)
			tabled.prints(before, "export", topic+"-copy")

			tabled.run(0, "snapshot", topic, store.URL(), "--keep", "1")
			var list struct{ Snapshots []table.SnapshotInfo }
			answer := callerOf(t, launchDaemon(t, tabled.env, slices.Concat([]string{"serve", topic, "--listen", "127.0.0.1:0", "--snapshot-to", store.URL()}, tabled.flags)...).url, nil).want(200, "GET", "/v1/tables/"+topic+"/snapshots", "")
			if scenarioStep(t, json.Unmarshal([]byte(answer), &list)); len(list.Snapshots) != 1 || list.Snapshots[0].Rows != 1000 {
				t.Errorf("after pruning, the store has %s", answer)
			}
		})
	}
}

func TestOneStoreKeepsTheSnapshotsOfTwoPulsarClustersApart(t *testing.T) {
	t.Parallel()
	topic, store := topicName(t), t.TempDir()
	first, second := pulsarCLI(t, sharedPulsar(t)), pulsarCLI(t, ownPulsar(t, broker.PulsarOptions{}))
	first.run(0, "create", topic)
	first.write("put", topic, "first", "1")
	for range 2 { // each from a view of its own
		first.withState(t.TempDir()).run(0, "snapshot", topic, store, "--keep", "1")
	}
	second.run(0, "create", topic)
	second.write("put", topic, "second", "2")
	second.seeded(topic, "not seeded", 1, "--seed", store)
	daemon := launchDaemon(t, nil, slices.Concat([]string{"serve", topic, "--listen", "127.0.0.1:0", "--snapshot-to", store, "--snapshot-keep", "1"}, second.flags)...)
	eventually(t, "the daemon writes a snapshot", func() bool { return strings.Contains(daemon.log(), "wrote a snapshot") })

	stored, err := table.ListSnapshots(t.Context(), table.SnapshotDir(store))
	if scenarioStep(t, err); len(stored) != 2 || stored[0].Origin == stored[1].Origin {
		t.Fatalf("the store has %+v, want one snapshot of each cluster", stored)
	}
	first.seeded(topic, stored[1].ID, 0, "--seed", store)
	second.seeded(topic, stored[0].ID, 0, "--seed", store)
	first.fails([]string{stored[0].Origin, stored[1].Origin}, "restore", topic+"-copy", store, "--from", topic)
	first.run(0, "create", topic+"-copy")
	first.write("restore", topic+"-copy", store, "--from", stored[0].Origin)
	first.prints("2\n", "get", topic+"-copy", "second")
}

func TestASnapshotSeedsATopicThatHasLostItsStart(t *testing.T) {
	t.Parallel()
	k := newUncompactedTopic(t)
	tabled, topic, early, late := kafkaCLI(t, k.cfg.Brokers...), k.cfg.Topic, t.TempDir(), t.TempDir()
	k.write("a=1")
	tabled.run(0, "snapshot", topic, early)
	k.write("b=1", "c=1")
	tabled.run(0, "snapshot", topic, late)
	k.write("d=1")
	k.moveStart(0, 2)
	tabled.prints("4\n", "count", topic, "--seed", late)
	tabled.fails([]string{"lost its start"}, "count", topic, "--seed", early)
}

func TestAKillHarmsNeitherSnapshotsNorSeeding(t *testing.T) {
	t.Parallel()
	const keys = 30_000
	tabled, store, random := cli{t: t, flags: []string{"--log", t.TempDir()}}, t.TempDir(), rand.New(rand.NewPCG(faultSeed(t), 0))
	var rows strings.Builder
	for i := range keys {
		fmt.Fprintf(&rows, `{"key":"%d","value":"%d"}`+"\n", i, random.Uint64())
	}
	tabled.withInput(rows.String()).write("import", "users", "-")
	tabled.run(0, "count", "users")
	began := time.Now()
	tabled.run(0, "snapshot", "users", store)
	whole := time.Since(began)
	kill := func(c cli, args ...string) {
		cmd := c.command(args...)
		scenarioStep(t, cmd.Start())
		time.Sleep(time.Duration(random.Int64N(int64(whole))))
		_ = cmd.Process.Kill()
		_ = cmd.Wait() // it may have finished
	}
	for range 12 {
		kill(tabled, "snapshot", "users", store, "--keep", "1")
		replica := tabled.withState(t.TempDir())
		kill(replica, "count", "users", "--seed", store)
		var status table.Status
		if replica.decode(&status, "status", "users", "--json", "--seed", store); status.Rows != keys || status.Records != 0 {
			t.Fatalf("after the kills, the replica has %d rows, read %d records and is %q", status.Rows, status.Records, status.Seed)
		}
		replica.run(0, "verify", "users")
	}
}
