package integration

import (
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tabled/tabled/internal/logio"
	"github.com/tabled/tabled/internal/testkit/tabletest"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/kafka"
	"github.com/tabled/tabled/table"
)

// fill writes "old" to each key with another client, by that client's partitioner.
type fill func(k *kafkaTopic, keys []string)

func fillWithKcat(k *kafkaTopic, keys []string) {
	runTool(k.t, kcat(k.t, k.cluster, "-P", "-K", "=", "-t", k.cfg.Topic), strings.Join(keys, "=old\n")+"=old\n")
}

func fillWithSarama(k *kafkaTopic, keys []string) {
	cfg := sarama.NewConfig()
	cfg.Producer.Return.Successes = true
	producer, err := sarama.NewSyncProducer(k.cfg.Brokers, cfg)
	k.check(err)
	defer producer.Close()
	var messages []*sarama.ProducerMessage
	for _, key := range keys {
		messages = append(messages, &sarama.ProducerMessage{Topic: k.cfg.Topic, Key: sarama.StringEncoder(key), Value: sarama.StringEncoder("old")})
	}
	k.check(producer.SendMessages(messages))
}

func fillWithFranz(skew time.Duration, opts ...kgo.Opt) fill {
	return func(k *kafkaTopic, keys []string) {
		var records []*kgo.Record
		for _, key := range keys {
			records = append(records, &kgo.Record{Key: []byte(key), Value: []byte("old"), Timestamp: time.Now().Add(skew)})
		}
		k.check(k.franz(opts...).ProduceSync(k.t.Context(), records...).FirstErr())
	}
}

func roundRobin() kgo.Opt { return kgo.RecordPartitioner(kgo.RoundRobinPartitioner()) }

// addPartitions returns once each of them takes writes.
func (k *kafkaTopic) addPartitions(n int) {
	k.t.Helper()
	before, err := k.Info(k.t.Context())
	k.check(err)
	responses, err := kadm.NewClient(k.franz()).CreatePartitions(k.t.Context(), n, k.cfg.Topic)
	k.check(errors.Join(err, responses.Error()))
	eventually(k.t, "the partitions are added", func() bool {
		end, err := k.End(k.t.Context())
		return err == nil && logio.Partitions(end) == before.Partitions+n
	})
}

func numberedKeys(n int) (keys []string) {
	for i := range n {
		keys = append(keys, fmt.Sprint("key-", i))
	}
	return keys
}

// splitKeys returns the keys that have records in more than one partition.
func (k *kafkaTopic) splitKeys() (keys []string) {
	homes := map[string]int32{}
	for _, r := range rawRecords(k.t, k.cluster, k.cfg.Topic) {
		if home, seen := homes[string(r.Key)]; seen && home != r.Partition {
			keys = append(keys, string(r.Key))
		}
		homes[string(r.Key)] = r.Partition
	}
	return keys
}

func TestKafkaWritesLandWhereOtherClientsPutTheKeys(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		fill        fill
		partitioner string
	}{
		"kcat":             {fillWithKcat, "crc32"},
		"sarama":           {fillWithSarama, "fnv1a"},
		"franz-go":         {fillWithFranz(0), "java"},
		"round robin":      {fillWithFranz(0, roundRobin()), "mixed"},
		"added partitions": {func(k *kafkaTopic, keys []string) { fillWithFranz(0)(k, keys); k.addPartitions(2) }, "mixed"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			k, ctx, keys := newKafkaTopic(t, sharedKafka(t), log.CreateOptions{Partitions: 6}), t.Context(), numberedKeys(60)
			c.fill(k, keys)
			tabled, topic := kafkaCLI(t, k.cfg.Brokers...), k.cfg.Topic
			daemon := callerOf(t, startDaemon(t, append(tabled.flags, topic)...), nil)

			// Each kind of writer puts some keys, and then deletes them.
			alone := table.NewWriter(k.Log, table.String(), table.WriterOptions{})
			for _, key := range keys[:20] {
				_, err := alone.Put(ctx, key, "new")
				k.check(err)
			}
			conditional := k.reopen(func(cfg *kafka.Config) { cfg.Transactions = true })
			view, writer := conditional.view(table.Options{}), table.NewWriter(conditional.Log, table.String(), table.WriterOptions{})
			for _, key := range keys[20:30] {
				_, err := writer.Update(ctx, view.View, key, func(string, bool) (string, bool, error) { return "new", true, nil })
				k.check(err)
			}
			var puts, deletes string
			for _, key := range keys[30:45] {
				puts += fmt.Sprintf(`{"key":%q,"value":"new"}`+"\n", key)
				deletes += fmt.Sprintf(`{"key":%q,"value":null}`+"\n", key)
			}
			tabled.withInput(puts).run(0, "import", topic, "-")
			for _, key := range keys[45:48] {
				tabled.write("put", topic, key, "new")
				tabled.write("delete", topic, key)
			}
			for _, key := range keys[48:] {
				daemon.want(200, "PUT", "/v1/tables/"+topic+"/keys/"+key, "new")
				daemon.want(200, "DELETE", "/v1/tables/"+topic+"/keys/"+key, "")
			}
			tabled.withInput(deletes).run(0, "import", topic, "-")
			_, err := alone.Patch(ctx, table.Patch[string]{Delete: keys[:30]})
			k.check(err)

			if splitKeys := k.splitKeys(); splitKeys != nil {
				t.Fatalf("these keys were written to a second partition: %q", splitKeys)
			}
			if got := view.refresh().wantRows().Status().Partitioner; got != c.partitioner {
				t.Errorf("the partitioner is %q, want %q", got, c.partitioner)
			}
			k.check(alterKafkaTopic(ctx, k.cluster, topic, map[string]string{"delete.retention.ms": "100"}))
			eventually(t, "the cleaner leaves no record of any key", func() bool {
				k.compact()
				return !slices.ContainsFunc(rawRecords(t, k.cluster, topic), func(r *kgo.Record) bool { return strings.HasPrefix(string(r.Key), "key-") })
			})
		})
	}
}

func TestKafkaWritesBeatAClockThatRanAhead(t *testing.T) {
	t.Parallel()
	k, ctx, keys := newKafkaTopic(t, sharedKafka(t), log.CreateOptions{Partitions: 4}), t.Context(), numberedKeys(100)
	fillWithFranz(30*time.Minute, roundRobin())(k, keys)
	fillWithFranz(20*time.Minute)(k, keys[:50])
	view := k.reopen(func(*kafka.Config) {}).view(table.Options{})
	writer := table.NewWriter(k.Log, table.String(), table.WriterOptions{})
	for i, key := range keys {
		patch := table.Patch[string]{Set: map[string]string{key: "new"}}
		if i%2 == 1 {
			patch = table.Patch[string]{Delete: []string{key}}
		}
		position, err := writer.Patch(ctx, patch)
		k.check(err)
		k.check(view.WaitFor(ctx, position))
		if value, found, err := view.Get(key); err != nil || value != patch.Set[key] || found != (i%2 == 0) {
			t.Fatalf("after %+v, the view has %q, %v, %v", patch, value, found, err)
		}
	}
	view.wantVerified()
}

func TestKafkaWritesFindALoneRecordThatASampleWouldMiss(t *testing.T) {
	t.Parallel()
	tabletest.WritesFindALoneRecord(t, 600, func(t *testing.T) log.Log {
		return newKafkaTopic(t, sharedKafka(t), log.CreateOptions{Partitions: tabletest.LonePartitions}).Log
	})
}

func TestKafkaSubsetFindsALoneRecordThatASampleWouldMiss(t *testing.T) {
	t.Parallel()
	k := newKafkaTopic(t, sharedKafka(t), log.CreateOptions{Partitions: tabletest.LonePartitions})
	tabletest.SubsetFindsALoneRecord(t, 600, func() log.Log { return k.reopen(func(cfg *kafka.Config) { cfg.Transactions = true }).Log })
}

func TestKafkaSubsetsOfOtherClientsTopics(t *testing.T) {
	t.Parallel()
	k, keys := newKafkaTopic(t, sharedKafka(t), log.CreateOptions{Partitions: 4}), numberedKeys(40)
	fillWithKcat(k, keys)
	tabled, topic := kafkaCLI(t, k.cfg.Brokers...), k.cfg.Topic
	daemon := callerOf(t, startDaemon(t, append(tabled.flags, "--subset", "0,1", topic)...), nil)
	for _, r := range rawRecords(t, k.cluster, topic) {
		status, text := 200, "old"
		if r.Partition > 1 {
			status, text = 421, fmt.Sprintf(`"partition":%d`, r.Partition)
		}
		if answer := daemon.want(status, "GET", "/v1/tables/"+topic+"/keys/"+string(r.Key), ""); !strings.Contains(answer, text) {
			t.Errorf("for %s the daemon answers %s, want %s", r.Key, answer, text)
		}
	}
	missing := "missing"
	for crc32.ChecksumIEEE([]byte(missing))%4 != 0 {
		missing += "!"
	}
	tabled.run(1, "get", topic, missing, "--subset", "0,1")

	// Once any producer routes otherwise, the key may be anywhere.
	k.check(k.franz(kgo.RecordPartitioner(kgo.ManualPartitioner())).ProduceSync(t.Context(), &kgo.Record{Key: []byte(missing), Value: []byte("1"), Partition: 3}).FirstErr())
	tabled.fails([]string{"may be in any other"}, "get", topic, missing, "--subset", "0,1")
	if answer := daemon.want(421, "GET", "/v1/tables/"+topic+"/keys/"+missing+"?fresh=true", ""); strings.Contains(answer, `"partition"`) {
		t.Errorf("the daemon names a partition that it cannot know: %s", answer)
	}
}
