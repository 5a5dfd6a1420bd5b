package main

import (
	"context"
	"fmt"
	"iter"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// liveTopic is a topic in the shape of the unique workload that goes on
// changing. A value follows from its key and revision, so the table's contents
// are known without keeping them.
type liveTopic struct {
	name      string
	producer  *kgo.Client
	revisions []uint16 // by key
	random    *rand.Rand
}

const livePartitions, liveValueBytes = 8, 100

// newLiveTopic makes a topic that holds each key once. The caller closes its
// producer.
func newLiveTopic(ctx context.Context, c *cluster, keys int) (*liveTopic, error) {
	t := &liveTopic{name: fmt.Sprint("live-", time.Now().UnixNano()), revisions: make([]uint16, keys), random: rand.New(rand.NewPCG(3, 4))}
	var err error
	t.producer, err = kgo.NewClient(kgo.SeedBrokers(c.kafka.Brokers()...), kgo.DefaultProduceTopic(t.name),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.TransactionalID(t.name), kgo.TransactionTimeout(5*time.Minute))
	if err != nil {
		return nil, err
	}
	settings := map[string]*string{"cleanup.policy": new("compact"), "min.compaction.lag.ms": new("604800000")}
	if _, err = kadm.NewClient(t.producer).CreateTopic(ctx, livePartitions, 1, settings, t.name); err == nil {
		_, err = t.stage(ctx, func(yield func(int) bool) {
			for _, id := range t.random.Perm(keys) {
				if !yield(id) {
					return
				}
			}
		})
	}
	if err == nil {
		err = t.commit(ctx)
	}
	if err != nil {
		t.producer.Close()
		return nil, err
	}
	return t, nil
}

// randomKeys yields n keys, which may repeat.
func (t *liveTopic) randomKeys(n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for range n {
			if !yield(t.random.IntN(len(t.revisions))) {
				return
			}
		}
	}
}

func (t *liveTopic) value(id int) []byte {
	revision := int(t.revisions[id])
	return jsonValue(rand.New(rand.NewPCG(uint64(id), uint64(revision))), id, revision, liveValueBytes)
}

// stage writes a new value for each key, in a transaction that it leaves open.
// It returns the last record of each partition.
func (t *liveTopic) stage(ctx context.Context, ids iter.Seq[int]) (map[int32]*kgo.Record, error) {
	if err := t.producer.BeginTransaction(); err != nil {
		return nil, err
	}
	last := map[int32]*kgo.Record{}
	var failure error
	done := func(r *kgo.Record, err error) { // franz-go makes these calls one at a time
		if last[r.Partition] = r; failure == nil {
			failure = err
		}
	}
	for id := range ids {
		t.revisions[id]++
		t.producer.Produce(ctx, &kgo.Record{Key: numberedKey(id), Value: t.value(id)}, done)
	}
	if err := t.producer.Flush(ctx); err != nil {
		return nil, err
	}
	return last, failure
}

// commit lets readers see what was staged.
func (t *liveTopic) commit(ctx context.Context) error {
	return t.producer.EndTransaction(ctx, kgo.TryCommit)
}

func (t *liveTopic) contents() (d digest) {
	for id := range t.revisions {
		d.add(numberedKey(id), t.value(id))
	}
	return d
}
