package integration

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"hash/fnv"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tabled/tabled/internal/logio"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/kafka"
	"github.com/tabled/tabled/table"
)

const (
	sharedKeys     = 40 // at one time
	mostPartitions = 12
)

// sharedTopic is a fault workload on a topic that other producers write too, each
// with its own partitioner and clock. Partitions are added, and records deleted.
//
// Writes go one at a time, so each of tabled's must show once it is waited for. An
// audit compares three views with the fold of what another client reads.
type sharedTopic struct {
	*kafkaTopic
	proxied   kafka.Config
	live      *table.View[string]
	storedDir string
	stop      func()

	mu                      sync.Mutex              // held for each write, and for an audit
	writers                 []*table.Writer[string] // one beside the live view, and one alone
	producers               []*kgo.Client
	keys                    []string
	deleted                 []string // never written again
	audited                 log.Position
	writes, foreign, audits int
}

func startSharedTopic(t *testing.T, c *kafkaCluster) *sharedTopic {
	t.Helper()
	s := &sharedTopic{proxied: c.create(t, log.CreateOptions{Partitions: 2, TombstoneRetention: 3 * time.Second}), storedDir: t.TempDir(), keys: numberedKeys(sharedKeys)}
	s.kafkaTopic = (&kafkaTopic{t: t, cfg: s.proxied, cluster: c.Kafka}).reopen(func(cfg *kafka.Config) { cfg.Dial, cfg.Timeout = nil, 20*time.Second })
	s.check(alterKafkaTopic(t.Context(), c.Kafka, s.cfg.Topic, map[string]string{"cleanup.policy": "compact,delete", "retention.ms": "-1"}))
	open := func() *kafkaTopic { return s.reopen(func(cfg *kafka.Config) { *cfg = s.proxied }) }
	watched := open()
	s.live = watched.view(table.Options{}).View
	for _, lg := range []log.Log{watched.Log, open().Log} {
		s.writers = append(s.writers, table.NewWriter(lg, table.String(), table.WriterOptions{}))
	}
	fnv1a := func(key []byte) uint32 {
		hash := fnv.New32a()
		_, _ = hash.Write(key)
		return hash.Sum32()
	}
	for _, partitioner := range []kgo.Partitioner{
		kgo.RoundRobinPartitioner(),
		kgo.StickyKeyPartitioner(kgo.SaramaHasher(crc32.ChecksumIEEE)), // as librdkafka
		kgo.StickyKeyPartitioner(kgo.SaramaCompatHasher(fnv1a)),
	} {
		s.producers = append(s.producers, s.franz(kgo.RecordPartitioner(partitioner), kgo.ProducerLinger(0), kgo.MetadataMinAge(100*time.Millisecond), kgo.MetadataMaxAge(time.Second)))
	}
	fillWithKcat(s.kafkaTopic, s.keys[:sharedKeys/2])
	fillWithSarama(s.kafkaTopic, s.keys[sharedKeys/2:])

	ctx, cancel := context.WithCancel(t.Context())
	rng := rand.New(rand.NewPCG(faultSeed(t), 1))
	var working sync.WaitGroup
	working.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
			if err := s.step(rng); err != nil && ctx.Err() == nil {
				t.Error(err)
				return
			}
		}
	})
	s.stop = func() { cancel(); working.Wait() }
	t.Cleanup(s.stop)
	return s
}

// step makes one write, however many tries that takes.
func (s *sharedTopic) step(rng *rand.Rand) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	ctx, cancel := context.WithTimeout(s.t.Context(), 3*time.Minute)
	defer cancel()
	n, value := rng.IntN(sharedKeys), fmt.Sprint(s.writes+s.foreign)
	key := s.keys[n]
	if rng.IntN(2) == 0 {
		s.foreign++
		skew := time.Duration(rng.IntN(3)-1) * 30 * time.Minute
		record := &kgo.Record{Key: []byte(key), Value: []byte(value), Timestamp: time.Now().Add(skew)}
		return s.producers[rng.IntN(len(s.producers))].ProduceSync(ctx, record).FirstErr()
	}

	s.writes++
	writer, patch := s.writers[rng.IntN(len(s.writers))], table.Patch[string]{Set: map[string]string{key: value}}
	if rng.IntN(4) == 0 {
		patch = table.Patch[string]{Delete: []string{key}}
		s.keys[n], s.deleted = "key-after-"+value, append(s.deleted, key)
	}
	for ; ; time.Sleep(100 * time.Millisecond) {
		position, err := writer.Patch(ctx, patch)
		if err == nil {
			err = s.live.WaitFor(ctx, position)
		}
		if err == nil {
			break
		} else if ctx.Err() != nil {
			return fmt.Errorf("%+v was never stored and waited for: %w; %+v", patch, err, s.live.Status())
		}
	}
	if row, found, err := s.live.Row(key); err != nil || row.Value != patch.Set[key] {
		return fmt.Errorf("after %+v was waited for, the view has %+v, %v, %w", patch, row, found, err)
	}
	return nil
}

func (s *sharedTopic) faults() []fault {
	return []fault{
		{"add-partition", func(*testing.T, *rand.Rand) {
			if info, err := s.Info(s.t.Context()); err != nil || info.Partitions < mostPartitions {
				s.addPartitions(1)
			}
		}},
		{"delete-records", func(_ *testing.T, rng *rand.Rand) {
			// Records from before an audit, so that no write loses its own before it is checked.
			s.audit()
			partition := rng.IntN(logio.Partitions(s.audited))
			if end := s.audited.Offset(partition).Int64(); end > 0 {
				s.moveStart(int32(partition), max(1, end-rng.Int64N(20)))
			}
		}},
	}
}

// audit compares the live view, a restarted one and a new one with the log.
func (s *sharedTopic) audit() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.audits++
	var err error
	s.audited, err = s.End(s.t.Context())
	s.check(err)
	want := foldByTime(rawRecords(s.t, s.cluster, s.cfg.Topic))
	for _, key := range s.deleted {
		if value, ok := want[key]; ok {
			s.t.Fatalf("the log has %s=%s, which was deleted", key, value)
		}
	}
	eventually(s.t, "the live view is current", func() bool { return s.live.Refresh(s.t.Context()) == nil })
	restarted, cold := s.view(table.Options{Dir: s.storedDir}), s.view(table.Options{})
	for name, view := range map[string]*table.View[string]{"live": s.live, "restarted": restarted.View, "cold": cold.View} {
		got := map[string]string{}
		s.check(view.ForEach(s.t.Context(), func(key, value string) error { got[key] = value; return nil }))
		if !maps.Equal(got, want) {
			s.t.Fatalf("the %s view has\n%v, and the log\n%v", name, got, want)
		}
	}
	restarted.wantVerified()
	s.check(errors.Join(restarted.Close(), cold.Close()))
}

// foldByTime takes each key's last record in each partition, and of those the latest.
func foldByTime(records []*kgo.Record) map[string]string {
	sources := map[string]map[int32]*kgo.Record{}
	for _, r := range records {
		if sources[string(r.Key)] == nil {
			sources[string(r.Key)] = map[int32]*kgo.Record{}
		}
		sources[string(r.Key)][r.Partition] = r
	}
	rows := map[string]string{}
	for key, last := range sources {
		winner := slices.MaxFunc(slices.Collect(maps.Values(last)), func(a, b *kgo.Record) int {
			return cmp.Or(a.Timestamp.Compare(b.Timestamp), cmp.Compare(a.Partition, b.Partition))
		})
		if winner.Value != nil {
			rows[key] = string(winner.Value)
		}
	}
	return rows
}

func (s *sharedTopic) finish() {
	s.stop()
	if s.t.Failed() {
		return
	}
	s.audit()
	(&kafkaView{View: s.live, topic: s.kafkaTopic}).wantVerified()
	s.t.Logf("on the shared topic: %d writes of tabled's with %d deletes, %d of others', %d audits, %d partitions",
		s.writes, len(s.deleted), s.foreign, s.audits, logio.Partitions(s.audited))
	if len(s.deleted) == 0 || s.foreign == 0 {
		s.t.Error("the shared topic was hardly written")
	}
}
