package main

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// fillChild is the first argument of the process that runs fillKafkaAsChild.
const fillChild = "fill-child"

func (b *bench) fillKafkaInChild(ctx context.Context, c *cluster, workload string) (topic, error) {
	t := topic{name: workload, workload: workloads[workload].resized(b.records)}
	if t.workload.records != workloads[workload].records {
		t.name += "-" + strconv.Itoa(t.workload.records)
	}
	output, _, err := runChild(b.child(ctx, fillChild, strings.Join(c.kafka.Brokers(), ","), t.name, workload, strconv.Itoa(b.records)))
	if err != nil {
		return t, err
	}
	err = json.Unmarshal(output, &t.contents)
	return t, err
}

// fillKafkaAsChild takes BROKERS TOPIC WORKLOAD RECORDS, and prints a digest.
func fillKafkaAsChild(ctx context.Context, args []string) error {
	records, err := strconv.Atoi(args[3])
	if err != nil {
		return err
	}
	t, err := fillKafka(ctx, strings.Split(args[0], ","), args[1], workloads[args[2]].resized(records))
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(t.contents)
}

// fillKafka creates and fills a topic, unless an earlier run has. It then adds
// an empty topic whose name holds the digest, by which a later run knows.
func fillKafka(ctx context.Context, brokers []string, name string, w workload) (topic, error) {
	t := topic{name: name, workload: w}
	compression := kgo.NoCompression()
	if w.zstd {
		compression = kgo.ZstdCompression()
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.DefaultProduceTopic(name), kgo.ProducerBatchCompression(compression))
	if err != nil {
		return t, err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	existing, err := admin.ListTopics(ctx)
	if err != nil {
		return t, err
	}
	receipt := name + ".filled.%d.%x"
	for other := range existing {
		if _, err := fmt.Sscanf(other, receipt, &t.contents.Rows, &t.contents.Sum); err == nil {
			return t, nil
		}
	}

	settings := map[string]*string{
		"cleanup.policy":        new("compact"),
		"min.compaction.lag.ms": new("604800000"), // every contender must read the same records
	}
	created, err := admin.CreateTopic(ctx, int32(w.partitions), 1, settings, name)
	if err != nil {
		return t, err
	}
	if w.unbatched {
		t.contents, err = produceUnbatched(ctx, client, created, w)
	} else {
		t.contents, err = produceBatched(ctx, client, w)
	}
	if err != nil {
		return t, err
	}
	_, err = admin.CreateTopic(ctx, 1, 1, nil, fmt.Sprintf(receipt, t.contents.Rows, t.contents.Sum))
	return t, err
}

func produceBatched(ctx context.Context, client *kgo.Client, w workload) (contents digest, err error) {
	outcome := kgo.AbortingFirstErrPromise(client)
	for r := range w.all() {
		if err := ctx.Err(); err != nil {
			return contents, err
		}
		if r.last {
			contents.add(r.rowKey, r.rowValue)
		}
		client.Produce(ctx, &kgo.Record{Key: r.key, Value: r.value}, outcome.Promise())
	}
	return contents, outcome.Err()
}

// produceUnbatched writes what a slow producer leaves, but quickly: each request
// has one record for every partition, and many are in flight. They may pass each
// other, so no key may be written twice.
func produceUnbatched(ctx context.Context, client *kgo.Client, to kadm.CreateTopicResponse, w workload) (contents digest, err error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	requests := make(chan []kmsg.ProduceRequestTopicPartition)
	var senders sync.WaitGroup
	for range 32 {
		senders.Go(func() {
			for batches := range requests {
				if err := produceBatches(ctx, client, to, batches); err != nil {
					fail(err)
				}
			}
		})
	}
	var batches []kmsg.ProduceRequestTopicPartition
	for r := range w.all() {
		if ctx.Err() != nil {
			break
		}
		contents.add(r.key, r.value)
		batches = append(batches, kmsg.ProduceRequestTopicPartition{Partition: int32(len(batches)), Records: batchOfOne(r)})
		if len(batches) == w.partitions || contents.Rows == int64(w.keys()) {
			requests <- batches
			batches = nil
		}
	}
	close(requests)
	senders.Wait()
	return contents, context.Cause(ctx)
}

// produceBatches sends again those that found their partition not yet led.
func produceBatches(ctx context.Context, client *kgo.Client, to kadm.CreateTopicResponse, batches []kmsg.ProduceRequestTopicPartition) error {
	request := kmsg.NewPtrProduceRequest()
	request.Topics = []kmsg.ProduceRequestTopic{{Topic: to.Topic, TopicID: to.ID, Partitions: batches}}
	for {
		response, err := request.RequestWith(ctx, client.SeedBrokers()[0])
		if err != nil {
			return err
		}
		var again []kmsg.ProduceRequestTopicPartition
		for _, p := range response.Topics[0].Partitions {
			switch err := kerr.ErrorForCode(p.ErrorCode); {
			case errors.Is(err, kerr.NotLeaderForPartition), errors.Is(err, kerr.UnknownTopicOrPartition), errors.Is(err, kerr.UnknownTopicID):
				again = append(again, batches[p.Partition])
			case err != nil:
				return err
			}
		}
		if again == nil {
			return nil
		}
		request.Topics[0].Partitions = again
		time.Sleep(50 * time.Millisecond)
	}
}

func batchOfOne(w write) []byte {
	// Each length counts what follows it, so it is known only after a first encoding.
	record := kmsg.Record{Key: w.key, Value: w.value}
	record.Length = int32(len(record.AppendTo(nil)) - 1)
	now := time.Now().UnixMilli()
	batch := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, FirstTimestamp: now, MaxTimestamp: now,
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1, NumRecords: 1, Records: record.AppendTo(nil),
	}
	const lengthAt, checksumAt = 8, 17
	encoded := batch.AppendTo(make([]byte, 0, 256))
	binary.BigEndian.PutUint32(encoded[lengthAt:], uint32(len(encoded)-lengthAt-4))
	binary.BigEndian.PutUint32(encoded[checksumAt:], crc32.Checksum(encoded[checksumAt+4:], crc32.MakeTable(crc32.Castagnoli)))
	return encoded
}
