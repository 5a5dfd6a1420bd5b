package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tabled/tabled/log/kafka"
	"github.com/tabled/tabled/table"
)

const produceChild = "produce"

// produceFunc writes records to a topic, idempotently, uncompressed and with acks
// from all replicas. It returns when all are acknowledged.
type produceFunc func(ctx context.Context, brokers []string, topic string, records *packedRecords) error

var producers = map[string]produceFunc{ours: produceWithPipeline, franzGo: produceWithFranz}

// writesSuite sets a table.Pipeline against franz-go's idempotent producer.
func writesSuite(ctx context.Context, b *bench) error {
	c, err := b.kafka(ctx)
	if err != nil {
		return err
	}
	records := workloads["unique"].resized(b.records).records
	produce := func(name string, partitions int) trial {
		return trial{name, func(ctx context.Context, _ string) (figures, error) {
			return childFigures(b.child(ctx, produceChild, name, strings.Join(c.kafka.Brokers(), ","), strconv.Itoa(partitions), strconv.Itoa(records)))
		}}
	}
	// The broker compiles its write path on the first run, which is not counted.
	if _, err := produce(franzGo, 8).run(ctx, ""); err != nil {
		return err
	}
	for _, partitions := range []int{8, 1} {
		what := fmt.Sprintf("pipelined writes to Kafka, %d-partition topic", partitions)
		medians, err := b.alternate(ctx, what, produce(ours, partitions), produce(franzGo, partitions))
		if err != nil {
			return err
		}
		our, their := medians[ours]["records/s"], medians[franzGo]["records/s"]
		b.judge(verdict{
			what: what, peer: franzGo, unit: "records/s", ours: our, theirs: their,
			result: fmt.Sprintf("%.2fx the rate", our/their), target: "at least 1x", met: our >= their,
		})
	}
	return nil
}

// produceAndCheck times one producer on a new topic, from connecting to the last
// acknowledgement, and then reads the topic back. Its arguments are the
// producer, the brokers, and the numbers of partitions and records.
func produceAndCheck(ctx context.Context, args []string) (err error) {
	if len(args) != 4 || producers[args[0]] == nil {
		return errors.New("give a producer, brokers, partitions and records")
	}
	brokers, topic := strings.Split(args[1], ","), "writes-"+rand.Text()
	partitions, badPartitions := strconv.ParseUint(args[2], 10, 15)
	count, badCount := strconv.Atoi(args[3])
	if err := errors.Join(badPartitions, badCount); err != nil {
		return err
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...))
	if err != nil {
		return err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	settings := map[string]*string{"cleanup.policy": new("compact"), "file.delete.delay.ms": new("0")}
	if _, err := admin.CreateTopic(ctx, int32(partitions), 1, settings, topic); err != nil {
		return err
	}
	defer func() {
		_, failure := admin.DeleteTopic(ctx, topic)
		err = errors.Join(err, failure)
	}()
	records := packRecords(workloads["unique"].resized(count).all(), count)
	if err := awaitLeaders(ctx, admin, topic); err != nil {
		return err
	}
	runtime.GC()

	start, startCPU := time.Now(), ownCPU()
	if err := producers[args[0]](ctx, brokers, topic, records); err != nil {
		return err
	}
	result := figures{"records/s": float64(count) / time.Since(start).Seconds(), cpuFigure: (ownCPU() - startCPU).Seconds()}

	if err := checkProduced(ctx, client, topic, int(partitions), records); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(result)
}

// awaitLeaders keeps the making of a topic off the clock.
func awaitLeaders(ctx context.Context, admin *kadm.Client, topic string) (err error) {
	for start := time.Now(); ctx.Err() == nil && time.Since(start) < time.Minute; time.Sleep(20 * time.Millisecond) {
		var ends kadm.ListedOffsets
		ends, err = admin.ListEndOffsets(ctx, topic)
		if err = errors.Join(err, ends.Error()); err == nil {
			break
		}
	}
	return errors.Join(err, ctx.Err())
}

func produceWithPipeline(ctx context.Context, brokers []string, topic string, records *packedRecords) error {
	lg, err := kafka.Open(ctx, kafka.Config{Brokers: brokers, Topic: topic})
	if err != nil {
		return err
	}
	defer lg.Close()
	pipeline := table.NewWriter(lg, table.Bytes(), table.WriterOptions{}).Pipeline(ctx)
	for i := 0; i < records.len() && err == nil; i++ {
		key, value := records.at(i)
		err = pipeline.Put(string(key), value)
	}
	_, failure := pipeline.Close()
	return errors.Join(err, failure)
}

// produceWithFranz raises the default of 10,000 buffered records, which is too
// few to fill a batch for each partition.
func produceWithFranz(ctx context.Context, brokers []string, topic string, records *packedRecords) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.DefaultProduceTopic(topic),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.MaxBufferedRecords(100_000))
	if err != nil {
		return err
	}
	defer client.Close()
	var failure error // promises run one at a time, and before Flush returns
	promise := func(_ *kgo.Record, err error) {
		if err != nil {
			failure = err
		}
	}
	for i := range records.len() {
		key, value := records.at(i)
		client.Produce(ctx, &kgo.Record{Key: key, Value: value}, promise)
	}
	if err := client.Flush(ctx); err != nil {
		return err
	}
	return failure
}

// checkProduced fails unless each partition holds just the records that Java's
// partitioner gives it, once each and in order.
func checkProduced(ctx context.Context, client *kgo.Client, topic string, partitions int, records *packedRecords) error {
	want, got := make([]uint32, partitions), make([]uint32, partitions)
	castagnoli := crc32.MakeTable(crc32.Castagnoli)
	chain := func(sum *uint32, r *kgo.Record) {
		*sum = crc32.Update(crc32.Update(*sum, castagnoli, r.Key), castagnoli, r.Value)
	}
	partitioner := kgo.StickyKeyPartitioner(nil).ForTopic(topic)
	var r kgo.Record
	for i := range records.len() {
		r.Key, r.Value = records.at(i)
		chain(&want[partitioner.Partition(&r, partitions)], &r)
	}

	ends, err := kadm.NewClient(client).ListEndOffsets(ctx, topic)
	if err := errors.Join(err, ends.Error()); err != nil {
		return err
	}
	left := 0
	ends.Each(func(end kadm.ListedOffset) { left += int(end.Offset) })
	if left != records.len() {
		return fmt.Errorf("the topic has %d records, and should have %d", left, records.len())
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	client.AddConsumeTopics(topic)
	for left > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		left -= fetches.NumRecords()
		fetches.EachRecord(func(r *kgo.Record) { chain(&got[r.Partition], r) })
	}
	if !slices.Equal(got, want) {
		return fmt.Errorf("the partitions have the checksums %x, and should have %x", got, want)
	}
	return nil
}

// childFigures runs a child that prints its figures as JSON.
func childFigures(cmd *exec.Cmd) (f figures, _ error) {
	output, _, err := runChild(cmd)
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(output, &f)
	return f, err
}
