package integration

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tabled/tabled/integration/internal/broker"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/kafka"
	"github.com/tabled/tabled/table"
)

// outage lets several cases share one kill and one restart of a broker. Each
// case calls kill and then restart, which return once all cases have done so.
type outage struct{ kill, restart func() }

func TestKafkaOutage(t *testing.T) {
	t.Parallel()
	cluster := ownKafka(t, broker.KafkaOptions{Properties: map[string]string{
		"log.initial.task.delay.ms":       "0",
		"log.retention.check.interval.ms": "200",
		"broker.session.timeout.ms":       "2000", // a restarted node waits for its old session to end
		"broker.heartbeat.interval.ms":    "500",
	}})
	t.Run("KeysAgeOut", func(t *testing.T) { testKeysAgeOut(t, newKafkaTopic(t, cluster, log.CreateOptions{})) })

	cases := map[string]func(*testing.T, *kafkaTopic, outage){
		"ReadsGoOn":             testReadsGoOn,
		"TruncatedBehindAView":  testTruncatedBehindAView,
		"TruncatedDuringAStart": testTruncatedDuringAStart,
		"TruncatedInOneEpoch":   testTruncatedInOneEpoch,
	}
	var up, down, running sync.WaitGroup
	up.Add(len(cases))
	down.Add(len(cases))
	kill := sync.OnceFunc(func() { up.Wait(); cluster.KillNode(1) })
	restart := sync.OnceValue(func() error { down.Wait(); return cluster.StartNode(t.Context(), 1) })
	for name, test := range cases {
		leaveUp, leaveDown := sync.OnceFunc(up.Done), sync.OnceFunc(down.Done)
		// Not t.Parallel, whose limit could keep a case from joining the others.
		running.Go(func() {
			defer leaveDown()
			defer leaveUp()
			t.Run(name, func(t *testing.T) {
				k := &kafkaTopic{t: t, cluster: cluster, cfg: kafka.Config{
					Brokers: cluster.Brokers(), Topic: topicName(t), Timeout: 20 * time.Second,
					TopicSettings: map[string]string{"segment.ms": ""},
				}}
				k.check(kafka.Create(t.Context(), k.cfg, log.CreateOptions{}))
				test(t, k.reopen(func(*kafka.Config) {}), outage{
					kill: func() { leaveUp(); kill() },
					restart: func() {
						leaveDown()
						k.check(restart())
					},
				})
			})
		})
	}
	running.Wait()
}

func testKeysAgeOut(t *testing.T, k *kafkaTopic) {
	k.write("old=1")
	warm := k.view(table.Options{PartitionRefresh: 100 * time.Millisecond})
	flagged := func(v *kafkaView) bool {
		return slices.ContainsFunc(v.Status().Warnings, func(w log.Warning) bool { return w.Code == log.WarnKeysExpire })
	}
	if flagged(warm) {
		t.Fatalf("a compacted topic is flagged: %v", warm.Status().Warnings)
	}
	k.check(alterKafkaTopic(t.Context(), k.cluster, k.cfg.Topic, map[string]string{"cleanup.policy": "compact,delete", "retention.ms": "100"}))
	eventually(t, "the key ages out", func() bool {
		got, _, err := k.tryRead(t.Context(), log.Position{}, nil)
		return err == nil && len(got) == 0
	})
	if fresh := k.view(table.Options{}).wantRows(); !flagged(fresh) {
		t.Errorf("a new view has the warnings %v", fresh.Status().Warnings)
	}
	eventually(t, "the running view flags the policy", func() bool { return flagged(warm) })
}

func testReadsGoOn(t *testing.T, k *kafkaTopic, o outage) {
	ctx := t.Context()
	k.write("a=1", "b=1")
	hasty := k.reopen(func(cfg *kafka.Config) { cfg.Timeout = 5 * time.Second })
	stopped := k.savedView()
	live, strict := hasty.view(table.Options{}), hasty.view(table.Options{MaxStaleness: 5 * time.Second})

	o.kill()
	eventually(t, "the status says stale", func() bool { return live.Status().State == table.StateStale })
	if s := live.wantRows("a=1", "b=1").Status(); s.Since.IsZero() || s.Error == "" || s.AsOf.After(s.Since) {
		t.Errorf("with the broker down, the status is %+v", s)
	}
	eventually(t, "MaxStaleness fails reads", func() bool {
		_, _, err := strict.Get("a")
		return errors.Is(err, table.ErrBehind)
	})
	if err := live.Refresh(ctx); !errors.Is(err, log.ErrUnavailable) {
		t.Errorf("Refresh with the broker down = %v", err)
	}
	lazy := hasty.reopen(func(cfg *kafka.Config) { cfg.Lazy = true })
	if _, err := table.Open(ctx, lazy.Log, table.String(), stopped); !errors.Is(err, log.ErrUnavailable) {
		t.Fatalf("Open with the broker down = %v", err)
	}
	stopped.StartOffline = true
	offline := lazy.view(stopped).wantRows("a=1", "b=1")
	if s := offline.Status(); s.State != table.StateStale {
		t.Errorf("a view that started offline has the status %+v", s)
	}

	cold, err := table.Start(ctx, lazy.Log, table.String(), table.Options{})
	k.check(err)
	defer cold.Close()
	eventually(t, "a view with no files finds the broker down", func() bool { return cold.Status().Error != "" })

	o.restart()
	eventually(t, "that view loads", func() bool { return cold.Status().State == table.StateReady })
	k.write("a", "c=1")
	for _, v := range []*kafkaView{live, strict, offline} {
		v.wantHeard("a", "c=1")
		eventually(t, "the view is current again", func() bool {
			s := v.Status()
			_, _, err := v.Get("c")
			return s.State == table.StateReady && s.Since.IsZero() && err == nil
		})
		v.wantRebuilds(0)
	}
	live.wantRows("b=1", "c=1")
	offline.wantRows("b=1", "c=1")
}

// flushPoint returns a function that takes all later writes off the disk of the
// killed broker, as a power cut does.
func (k *kafkaTopic) flushPoint() (loseTheRest func()) {
	k.t.Helper()
	segment := filepath.Join(k.cluster.DataDir(1), k.cfg.Topic+"-0", "00000000000000000000.log")
	stat, err := os.Stat(segment)
	k.check(err)
	return func() { k.check(os.Truncate(segment, stat.Size())) }
}

func testTruncatedBehindAView(_ *testing.T, k *kafkaTopic, o outage) {
	k.write("a=1", "b=1")
	before, loseTheRest := k.savedView(), k.flushPoint()
	k.write("a=2", "b", "lost=1")
	live, shorter, regrown := k.view(table.Options{}), k.savedView(), k.savedView()

	o.kill()
	loseTheRest()
	o.restart()
	k.view(shorter).wantRows("a=1", "b=1").wantRebuilds(1)
	live.refresh().wantRows("a=1", "b=1").wantRebuilds(1).wantHeard("a=1", "b=1", "lost")

	// The old offset is valid again, and holds other records.
	k.write("c=1", "d=1", "e=1", "f=1")
	rows := []string{"a=1", "b=1", "c=1", "d=1", "e=1", "f=1"}
	k.view(regrown).wantRows(rows...).wantRebuilds(1)
	k.view(before).wantRows(rows...).wantRebuilds(0)
}

// A lone Kafka 3.9 node keeps its leader epoch (KAFKA-18106), and other brokers tell
// of none, so only the records show that the log was truncated.
func testTruncatedInOneEpoch(t *testing.T, k *kafkaTopic, o outage) {
	blind := k.edited(lacking(t, kmsg.OffsetForLeaderEpoch))
	k.write("a=1")
	before, loseTheRest := blind.savedView(), k.flushPoint()
	k.write("a=2", "lost=1")
	after := blind.savedView()

	o.kill()
	loseTheRest()
	o.restart()
	k.write("b=1", "c=1", "d=1")
	blind.view(after).wantRows("a=1", "b=1", "c=1", "d=1").wantRebuilds(1)
	blind.view(before).wantRows("a=1", "b=1", "c=1", "d=1").wantRebuilds(0)
}

// lateReader reads only once its gate is closed, and tells when it is first asked to.
type lateReader struct {
	log.Log
	asked func()
	gate  <-chan struct{}
}

func (l lateReader) Read(ctx context.Context, from log.Position, partitions []int, fn func(*log.Batch) error) error {
	l.asked()
	select {
	case <-l.gate:
	case <-ctx.Done():
	}
	return l.Log.Read(ctx, from, partitions, fn)
}

// The end that a starting view aims at is gone, though all that it has read is good.
func testTruncatedDuringAStart(t *testing.T, k *kafkaTopic, o outage) {
	k.write("a=1")
	warm := k.savedView()
	k.write("b=1")
	loseTheRest := k.flushPoint()
	k.write("lost=1")

	ctx, cancel := context.WithCancel(t.Context())
	var opening sync.WaitGroup
	defer opening.Wait()
	defer cancel()
	gate := make(chan struct{})
	for _, opts := range []table.Options{{}, warm} {
		asked := make(chan struct{})
		lg := lateReader{Log: k.Log, asked: sync.OnceFunc(func() { close(asked) }), gate: gate}
		opening.Go(func() {
			defer lg.asked()
			v, err := table.Open(ctx, lg, table.String(), opts)
			if err != nil {
				t.Errorf("Open in %q = %v", opts.Dir, err)
				return
			}
			defer v.Close()
			if rows, err := v.GetMany("a", "b"); err != nil || len(rows) != 2 || v.Status().Rows != 2 {
				t.Errorf("the view in %q has %v and %v; %+v", opts.Dir, rows, err, v.Status())
			}
		})
		<-asked
	}

	o.kill()
	loseTheRest()
	o.restart()
	close(gate)
	defer time.AfterFunc(time.Minute, cancel).Stop()
	opening.Wait()
}
