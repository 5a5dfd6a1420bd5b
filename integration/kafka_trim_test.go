package integration

import (
	"errors"
	"strings"
	"testing"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/kafka"
	"github.com/tabled/tabled/table"
)

func TestKafkaRowsLeaveWithTheStartOfACompactedTopic(t *testing.T) {
	t.Parallel()
	k := newKafkaTopic(t, sharedKafka(t), log.CreateOptions{})
	rows := strings.Fields("0=1 1=1 2=1 3=1 4=1 5=1 6=1 7=1 8=1 9=1")
	k.write(rows...)
	stopped, live := k.savedView(), k.view(table.Options{})
	before := live.Position()

	k.deleteRecords(4)
	live.wantHeard("0", "1", "2", "3")
	for _, v := range []*kafkaView{live, k.view(stopped), k.view(table.Options{})} {
		v.wantRows(rows[4:]...).wantRebuilds(0).wantVerified()
		for _, err := range v.Watch(t.Context(), table.WatchOptions{From: before}) {
			if !errors.Is(err, log.ErrStale) {
				t.Errorf("a watch from before the drop gave %v, want ErrStale", err)
			}
			break
		}
	}
}

func (v *kafkaView) wantVerified() {
	v.topic.t.Helper()
	if result, err := v.Verify(v.topic.t.Context(), table.VerifyOptions{}); err != nil || result.Differing > 0 {
		v.topic.t.Fatalf("Verify = %+v, %v", result, err)
	}
}

func newUncompactedTopic(t *testing.T) *kafkaTopic {
	t.Helper()
	k := &kafkaTopic{t: t, cluster: sharedKafka(t)}
	k.cfg = kafka.Config{Brokers: k.cluster.Brokers(), Topic: topicName(t), TopicSettings: map[string]string{"cleanup.policy": "delete", "retention.ms": "-1"}}
	k.check(kafka.Create(t.Context(), k.cfg, log.CreateOptions{}))
	return k.reopen(func(*kafka.Config) {})
}

func TestKafkaUncompactedTopicThatHasLostItsStart(t *testing.T) {
	t.Parallel()
	k := newUncompactedTopic(t)
	tabled, topic := kafkaCLI(t, k.cfg.Brokers...), k.cfg.Topic
	whole, behind := tabled.withState(t.TempDir()), tabled.withState(t.TempDir())
	k.write("a=1")
	behind.prints("1\n", "count", topic)
	k.write("b=1", "c=1")
	whole.run(0, "verify", topic)
	url := startDaemon(t, append(tabled.flags, topic)...)
	daemon := cli{t: t, flags: []string{"--log", url}}
	daemon.run(0, "verify", topic)

	k.moveStart(0, 2)
	for _, c := range []cli{whole, daemon} {
		c.prints("3\n", "count", topic)
		c.fails([]string{"lost its start", "--allow-partial"}, "verify", topic)
		out, _ := c.run(1, "verify", topic, "--allow-partial")
		if want := "rows       1\ndiffering  2\n\"a\": 0:0 in the view, absent in the log\n\"b\": 0:1 in the view, absent in the log\n"; !strings.HasSuffix(out, want) {
			t.Errorf("verify printed %q, want %q", out, want)
		}
		c.prints("3\n", "count", topic)
	}
	for _, c := range []cli{tabled, behind} {
		c.fails([]string{"lost its start", "--allow-partial"}, "get", topic, "a")
		if out, warning := c.run(0, "count", topic, "--allow-partial"); out != "1\n" || !strings.Contains(warning, "missing") {
			t.Errorf("count printed %q and %q, want 1 and a warning", out, warning)
		}
		c.fails([]string{"lost its start"}, "count", topic)
	}
	if answer := callerOf(t, startDaemon(t, append(tabled.flags, topic)...), nil).want(409, "GET", "/v1/tables/"+topic+"/keys/a", ""); !strings.Contains(answer, `"code":"partial"`) {
		t.Errorf("a new daemon answers %s", answer)
	}
	tabled.write("put", topic, "d", "1")
	whole.prints("4\n", "count", topic)
}

func TestKafkaTopicWithoutKeys(t *testing.T) {
	t.Parallel()
	k := newUncompactedTopic(t)
	runTool(t, kcat(t, k.cluster, "-P", "-t", k.cfg.Topic), "{\"id\":1}\n{\"id\":2}\n{\"id\":3}\n")
	tabled := kafkaCLI(t, k.cfg.Brokers...).withState(t.TempDir())
	for _, args := range [][]string{{"scan", k.cfg.Topic}, {"count", k.cfg.Topic}, {"get", k.cfg.Topic, "1"}} {
		tabled.fails([]string{"none of the 3 records", "not a table"}, args...)
	}
	tabled.write("put", k.cfg.Topic, "1", "Ann")
	tabled.prints("Ann\n", "get", k.cfg.Topic, "1")
}
