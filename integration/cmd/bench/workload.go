package main

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"iter"
	"math/rand/v2"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

var workloads = map[string]workload{
	"unique": {records: 2_000_000, writes: 1, partitions: 8, valueBytes: 100, key: numberedKey},
	"churn":  {records: 2_000_000, writes: 5, partitions: 8, valueBytes: 100, key: numberedKey},
}

// workload is the shape of a topic, which is uncompressed and not yet compacted.
type workload struct {
	records    int
	writes     int // of each key
	partitions int
	valueBytes int
	key        func(id int) []byte
}

func numberedKey(id int) []byte { return fmt.Appendf(nil, "user-%015d", id) }

// resized returns w with that many records, unless that is zero.
func (w workload) resized(records int) workload {
	if records > 0 {
		w.records = records
	}
	return w
}

func (w workload) keys() int { return max(1, w.records/w.writes) }

func (w workload) String() string {
	return fmt.Sprintf("%d records, %d keys, %d partitions", w.keys()*w.writes, w.keys(), w.partitions)
}

// write is one record of a workload.
type write struct {
	key, value []byte
	last       bool // of its key
}

// all yields the same records at every call: passes over all keys, each pass
// in a new random order.
func (w workload) all() iter.Seq[write] {
	return func(yield func(write) bool) {
		random := rand.New(rand.NewPCG(1, 2))
		ids := make([]int32, w.keys())
		for i := range ids {
			ids[i] = int32(i)
		}
		for pass := 1; pass <= w.writes; pass++ {
			random.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
			for _, id := range ids {
				if !yield(write{w.key(int(id)), jsonValue(random, int(id), pass, w.valueBytes), pass == w.writes}) {
					return
				}
			}
		}
	}
}

// jsonValue fills the size with random letters, so that a store's compression
// gains no more than it would on real rows.
func jsonValue(random *rand.Rand, id, revision, size int) []byte {
	value := fmt.Appendf(make([]byte, 0, size), `{"id":%d,"revision":%d,"balance":%d,"active":%t,"name":"`,
		id, revision, random.IntN(1_000_000), random.IntN(2) == 0)
	for len(value) < size-2 {
		value = append(value, byte('a'+random.IntN(26)))
	}
	return append(value, `"}`...)
}

// digest sums up a table's rows, in any order. Each Java peer has its twin.
type digest struct {
	Rows int64  `json:"rows"`
	Sum  uint64 `json:"sum"`
}

func (d *digest) add(key, value []byte) {
	row := binary.BigEndian.AppendUint32(make([]byte, 0, 256), uint32(len(key)))
	sum := sha256.Sum256(append(append(row, key...), value...))
	d.Rows++
	d.Sum += binary.BigEndian.Uint64(sum[:])
}

func (d digest) String() string { return fmt.Sprintf("%d rows with the digest %016x", d.Rows, d.Sum) }

// topic is a workload that is on the broker.
type topic struct {
	name     string
	workload workload
	contents digest
}

func fillKafka(ctx context.Context, brokers []string, name string, w workload) (topic, error) {
	t := topic{name: name, workload: w}
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.DefaultProduceTopic(name),
		kgo.ProducerBatchCompression(kgo.NoCompression()))
	if err != nil {
		return t, err
	}
	defer client.Close()
	settings := map[string]*string{
		"cleanup.policy":        new("compact"),
		"min.compaction.lag.ms": new("604800000"), // every contender must read the same records
	}
	if _, err := kadm.NewClient(client).CreateTopic(ctx, int32(w.partitions), 1, settings, name); err != nil {
		return t, err
	}
	outcome := kgo.AbortingFirstErrPromise(client)
	for r := range w.all() {
		if err := ctx.Err(); err != nil {
			return t, err
		}
		if r.last {
			t.contents.add(r.key, r.value)
		}
		client.Produce(ctx, &kgo.Record{Key: r.key, Value: r.value}, outcome.Promise())
	}
	return t, outcome.Err()
}
