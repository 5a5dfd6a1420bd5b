package integration

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tabled/tabled/internal/logio/batch"
	"github.com/tabled/tabled/internal/testkit/logtest"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/kafka"
	"github.com/tabled/tabled/table"
)

// kafkaView is a view with a listener. Its methods end the test on an error.
type kafkaView struct {
	*table.View[string]
	topic *kafkaTopic

	mu    sync.Mutex
	heard []string // as kafkaRecords reads them
}

func (k *kafkaTopic) view(opts table.Options) *kafkaView {
	k.t.Helper()
	ctx, cancel := context.WithTimeout(k.t.Context(), time.Minute)
	defer cancel()
	view, err := table.Open(ctx, k.Log, table.String(), opts)
	k.check(err)
	k.t.Cleanup(func() { _ = view.Close() })
	v := &kafkaView{View: view, topic: k}
	_, err = view.Listen(k.t.Context(), table.WatchOptions{ChangesOnly: true}, func(c table.Change[string], _ error) {
		v.mu.Lock()
		defer v.mu.Unlock()
		switch c.Kind {
		case table.Put:
			v.heard = append(v.heard, c.Key+"="+c.Value)
		case table.Delete:
			v.heard = append(v.heard, c.Key)
		case table.Existing, table.CaughtUp:
		}
	})
	k.check(err)
	return v
}

// savedView returns the options of a view that has read the topic and stopped.
func (k *kafkaTopic) savedView() table.Options {
	k.t.Helper()
	opts := table.Options{Dir: k.t.TempDir()}
	k.check(k.view(opts).Close())
	return opts
}

// wantRows checks the rows as they are now, without filler.
func (v *kafkaView) wantRows(want ...string) *kafkaView {
	v.topic.t.Helper()
	var got []string
	v.topic.check(v.ForEach(v.topic.t.Context(), func(key, value string) error {
		if !strings.HasPrefix(key, logtest.FillerPrefix) {
			got = append(got, key+"="+value)
		}
		return nil
	}))
	if !slices.Equal(got, want) {
		v.topic.t.Fatalf("the view has %q, want %q; %+v", got, want, v.Status())
	}
	return v
}

func (v *kafkaView) refresh() *kafkaView {
	v.topic.t.Helper()
	ctx, cancel := context.WithTimeout(v.topic.t.Context(), time.Minute)
	defer cancel()
	v.topic.check(v.Refresh(ctx))
	return v
}

func (v *kafkaView) wantRebuilds(want int) *kafkaView {
	v.topic.t.Helper()
	if s := v.Status(); s.Rebuilds != want {
		v.topic.t.Fatalf("the view rebuilt %d times, want %d; %+v", s.Rebuilds, want, s)
	}
	return v
}

// wantHeard checks the listener's next changes, in any order.
func (v *kafkaView) wantHeard(want ...string) {
	v.topic.t.Helper()
	var got []string
	eventually(v.topic.t, "the listener hears of "+strings.Join(want, " "), func() bool {
		v.mu.Lock()
		defer v.mu.Unlock()
		got, v.heard = append(got, v.heard...), nil
		return len(got) >= len(want)
	})
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		v.topic.t.Fatalf("the listener heard %q, want %q", got, want)
	}
}

// recordsPerBatch returns how many records each batch of partition 0 holds, by
// its base offset.
func (k *kafkaTopic) recordsPerBatch() map[int64]int {
	k.t.Helper()
	ctx, client := k.t.Context(), k.franz()
	topics, err := kadm.NewClient(client).ListTopics(ctx, k.cfg.Topic)
	k.check(err)
	counts := map[int64]int{}
	var decoder batch.Decoder
	for p := kmsg.NewFetchRequestTopicPartition(); ; {
		p.PartitionMaxBytes = 1 << 20
		req := kmsg.NewPtrFetchRequest()
		req.Topics = []kmsg.FetchRequestTopic{{Topic: k.cfg.Topic, TopicID: topics[k.cfg.Topic].ID, Partitions: []kmsg.FetchRequestTopicPartition{p}}}
		res, err := req.RequestWith(ctx, client.SeedBrokers()[0])
		k.check(err)
		data := res.Topics[0].Partitions[0].RecordBatches
		if len(data) == 0 {
			return counts
		}
		for len(data) > 0 {
			h, records, err := decoder.Decode(data)
			k.check(err)
			counts[h.BaseOffset], p.FetchOffset, data = len(records), h.NextOffset(), data[h.Size():]
		}
	}
}

// The cleaner keeps each producer's last batch, even with no record left in it.
func TestKafkaViewWhatTheCleanerLeaves(t *testing.T) {
	t.Parallel()
	k := newKafkaTopic(t, sharedKafka(t), log.CreateOptions{})
	oneShot := func(texts ...string) { k.reopen(func(*kafka.Config) {}).write(texts...) }
	oneShot("a=1", "b=1", "c=1")
	inBatch := k.want(log.Position{}, "a=1", "b=1", "c=1")
	beforeEmpty := k.savedView()
	oneShot("c=2")
	oneShot("c=3", "c=4")
	oneShot("c=5")
	k.compact()
	shape := k.recordsPerBatch()
	maps.DeleteFunc(shape, func(base int64, _ int) bool { return base > 6 })
	if want := map[int64]int{0: 2, 3: 0, 4: 0, 6: 1}; !maps.Equal(shape, want) {
		t.Fatalf("the cleaner left batches of %v records, want %v", shape, want)
	}

	cold := k.view(table.Options{}).wantRows("a=1", "b=1", "c=5")
	end, err := k.End(t.Context())
	k.check(err)
	if got := cold.Position().Offset(0); got != end.Offset(0) {
		t.Errorf("the view is at %v, want %v", got, end.Offset(0))
	}
	k.view(beforeEmpty).wantRows("a=1", "b=1", "c=5").wantRebuilds(0)
	for removed := int64(2); removed <= 5; removed++ {
		k.want(inBatch.With(0, log.OffsetAt(removed), inBatch.Checkpoint(0)), "c=5")
	}
}

func TestKafkaViewTransactions(t *testing.T) {
	t.Parallel()
	k, ctx := newKafkaTopic(t, sharedKafka(t), log.CreateOptions{}), t.Context()
	client := k.franz(kgo.TransactionalID(k.cfg.Topic))
	begin := func(key, value string) {
		k.check(client.BeginTransaction())
		k.check(client.ProduceSync(ctx, kgo.KeyStringRecord(key, value)).FirstErr())
	}
	live := k.view(table.Options{})

	begin("k", "1")
	k.check(client.EndTransaction(ctx, kgo.TryCommit))
	eventually(t, "the marker is written", func() bool {
		end, err := k.End(ctx)
		return err == nil && end.Offset(0) == log.OffsetAt(2)
	})
	if at := k.view(table.Options{}).wantRows("k=1").Position().Offset(0); at != log.OffsetAt(2) {
		t.Errorf("the view is ready at %v, want 2, past the marker", at)
	}

	begin("k", "2")
	k.check(client.EndTransaction(ctx, kgo.TryAbort))
	k.view(table.Options{}).wantRows("k=1")

	begin("open", "1")
	k.write("later=1")
	brief, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if _, err := table.Open(brief, k.Log, table.String(), table.Options{}); !errors.Is(err, table.ErrNotReady) {
		t.Fatalf("Open behind an open transaction = %v, want ErrNotReady", err)
	}
	k.check(client.EndTransaction(ctx, kgo.TryCommit))
	k.view(table.Options{}).wantRows("k=1", "later=1", "open=1")
	live.refresh().wantRebuilds(0).wantHeard("k=1", "open=1", "later=1")
}

func TestKafkaViewRecreatedTopic(t *testing.T) {
	t.Parallel()
	for name, fresh := range map[string][]string{"empty": nil, "longer": strings.Fields("0=2 1=2 2=2 3=2 4=2 5=2 6=2 7=2 8=2 a=2")} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			k, ctx := newKafkaTopic(t, sharedKafka(t), log.CreateOptions{}), t.Context()
			k.write("a=1", "b=1", "c=1")
			stopped, live := k.savedView(), k.view(table.Options{})
			old := live.Position()

			_, err := kadm.NewClient(k.franz()).DeleteTopic(ctx, k.cfg.Topic)
			k.check(err)
			eventually(t, "the view finds its topic gone", func() bool { return live.Status().State == table.StateStale })
			if _, err := table.Open(ctx, k.Log, table.String(), stopped); !errors.Is(err, log.ErrNotFound) {
				t.Fatalf("Open with the topic gone = %v, want ErrNotFound", err)
			}
			k.check(kafka.Create(ctx, k.cfg, log.CreateOptions{}))
			if fresh != nil {
				k.write(fresh...)
			}

			k.view(stopped).wantRows(fresh...).wantRebuilds(1)
			live.refresh().wantRows(fresh...).wantRebuilds(1)
			// The rebuild may have come before the write, so "a" may have vanished between.
			eventually(t, "the listener's table is the new topic's", func() bool {
				live.mu.Lock()
				defer live.mu.Unlock()
				return slices.Equal(foldTexts(slices.Concat([]string{"a=1", "b=1", "c=1"}, live.heard)), fresh)
			})
			if err := live.WaitFor(ctx, old); !errors.Is(err, log.ErrStale) {
				t.Errorf("WaitFor a position of the old topic = %v, want ErrStale", err)
			}
		})
	}
}

// foldTexts returns the sorted rows that some changes leave.
func foldTexts(changes []string) []string {
	rows := map[string]string{}
	for _, change := range changes {
		if key, _, put := strings.Cut(change, "="); put {
			rows[key] = change
		} else {
			delete(rows, key)
		}
	}
	return slices.Sorted(maps.Values(rows))
}

func TestKafkaViewLogStartPastThePosition(t *testing.T) {
	t.Parallel()
	k := newKafkaTopic(t, sharedKafka(t), log.CreateOptions{})
	k.write("a=1")
	stopped := k.savedView()
	k.write("a")
	k.write("b=1")
	k.deleteRecords(2)
	k.view(stopped).wantRows("b=1").wantRebuilds(1)

	// With nothing left at all, the log starts where it ends.
	stopped = k.savedView()
	k.write("b")
	k.deleteRecords(4)
	k.check(k.view(stopped).wantRows().wantRebuilds(1).Close())
	k.view(stopped).wantRows().wantRebuilds(0)
}

// deleteRecords lets a compacted topic delete, and moves the start of partition 0.
func (k *kafkaTopic) deleteRecords(before int64) {
	k.t.Helper()
	k.check(alterKafkaTopic(k.t.Context(), k.cluster, k.cfg.Topic, map[string]string{"cleanup.policy": "compact,delete"}))
	k.moveStart(0, before)
}

func (k *kafkaTopic) moveStart(partition int32, before int64) {
	k.t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(k.cfg.Topic, partition, before, -1)
	admin := kadm.NewClient(k.franz())
	eventually(k.t, "records are deleted", func() bool {
		responses, err := admin.DeleteRecords(k.t.Context(), offsets)
		return err == nil && responses.Error() == nil
	})
}
