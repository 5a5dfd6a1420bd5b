package integration

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tabled/tabled/integration/internal/broker"
	"github.com/tabled/tabled/integration/internal/jvm"
	"github.com/tabled/tabled/log"
)

// This file drives other people's Kafka clients: Java's, librdkafka and franz-go.

// peerCodecs are in the order of Kafka's numbers for them.
var peerCodecs = []string{"none", "gzip", "snappy", "lz4", "zstd"}

// peerTopic is a topic that another client writes in one codec.
type peerTopic struct {
	name  string
	codec int
}

// peerWriter writes the same batches to each topic.
type peerWriter func(t *testing.T, k *broker.Kafka, topics []peerTopic, batches [][]log.Record)

// peerReader returns every record of a topic in the form of recordLine.
type peerReader func(t *testing.T, k *broker.Kafka, topic string) []string

// recordLine gives all that a log keeps of a record, as JavaClient prints it.
func recordLine(partition int, r log.Record) string {
	return fmt.Sprintf("%d %v %d %s", partition, r.Offset, r.Time.UnixMilli(), contentFields(r))
}

func contentFields(r log.Record) string {
	field := func(data []byte) string {
		if data == nil {
			return "-"
		}
		return fmt.Sprintf("x%x", data)
	}
	fields := []string{field(r.Key), field(r.Value)}
	for _, h := range r.Headers {
		fields = append(fields, field([]byte(h.Key)), field(h.Value))
	}
	return strings.Join(fields, " ")
}

// peerContext keeps a client that hangs from taking the whole run with it.
func peerContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func runTool(t *testing.T, cmd *exec.Cmd, input string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s%s", cmd, err, output, &stderr)
	}
	return string(output)
}

func outputLines(output string) []string {
	return strings.FieldsFunc(output, func(r rune) bool { return r == '\n' || r == '\r' })
}

//go:embed testdata/JavaClient.java
var javaClientSource string

func javaClient(t *testing.T, k *broker.Kafka, mode string, args ...string) *exec.Cmd {
	t.Helper()
	classPath, err := k.ClassPath().Compile(t.Context(), "JavaClient", javaClientSource)
	if err != nil {
		t.Fatal(err)
	}
	args = append([]string{mode, strings.Join(k.Brokers(), ",")}, args...)
	return classPath.Command(peerContext(t), jvm.Quick, "JavaClient", args...)
}

func writeWithJava(t *testing.T, k *broker.Kafka, topics []peerTopic, batches [][]log.Record) {
	var input strings.Builder
	for _, records := range batches {
		for _, topic := range topics {
			for _, r := range records {
				fmt.Fprintln(&input, topic.name, peerCodecs[topic.codec], contentFields(r))
			}
		}
		input.WriteString("\n")
	}
	runTool(t, javaClient(t, k, "produce"), input.String())
}

func readWithJava(t *testing.T, k *broker.Kafka, topic string) []string {
	return outputLines(runTool(t, javaClient(t, k, "consume", topic), ""))
}

func kcat(t *testing.T, k *broker.Kafka, args ...string) *exec.Cmd {
	t.Helper()
	needKcat(t)
	return exec.CommandContext(peerContext(t), "kcat", append([]string{"-q", "-b", strings.Join(k.Brokers(), ",")}, args...)...)
}

// writeWithKcat takes no empty key or value, and gives all of a batch the
// headers of its first record.
func writeWithKcat(t *testing.T, k *broker.Kafka, topics []peerTopic, batches [][]log.Record) {
	for _, topic := range topics {
		for _, records := range batches {
			args := []string{"-P", "-t", topic.name, "-X", "compression.codec=" + peerCodecs[topic.codec], "-K", "=", "-Z"}
			for _, h := range records[0].Headers {
				args = append(args, "-H", h.Key+"="+string(h.Value))
			}
			var input strings.Builder
			for _, r := range records {
				fmt.Fprintf(&input, "%s=%s\n", r.Key, r.Value)
			}
			runTool(t, kcat(t, k, args...), input.String())
		}
	}
}

func readWithKcat(t *testing.T, k *broker.Kafka, topic string) []string {
	// The lengths come first, as the key and the value may hold any bytes.
	output := runTool(t, kcat(t, k, "-C", "-t", topic, "-e", "-X", "check.crcs=true", "-X", "fetch.wait.max.ms=10",
		"-f", `%p %o %T %K %S\n%h\n%k%s`), "")
	take := func(n int) (data []byte) {
		if n >= 0 {
			data, output = []byte(output[:n]), output[n:]
		}
		return data
	}
	var lines []string
	for output != "" {
		var numbers, headers string
		numbers, output, _ = strings.Cut(output, "\n")
		headers, output, _ = strings.Cut(output, "\n")
		var partition, keyBytes, valueBytes int
		var offset, millis int64
		if _, err := fmt.Sscan(numbers, &partition, &offset, &millis, &keyBytes, &valueBytes); err != nil {
			t.Fatalf("kcat printed %q: %v", numbers, err)
		}
		r := log.Record{Key: take(keyBytes), Value: take(valueBytes), Offset: log.OffsetAt(offset), Time: time.UnixMilli(millis)}
		for header := range strings.FieldsFuncSeq(headers, func(r rune) bool { return r == ',' }) {
			name, value, _ := strings.Cut(header, "=")
			h := log.Header{Key: name}
			if value != "NULL" {
				h.Value = []byte(value)
			}
			r.Headers = append(r.Headers, h)
		}
		lines = append(lines, recordLine(partition, r))
	}
	return lines
}

// franzPeer returns a client for the caller to close.
func franzPeer(t *testing.T, k *broker.Kafka, opts ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(k.Brokers()...), kgo.MetadataMinAge(20*time.Millisecond),
		kgo.DisableClientMetrics())...)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func writeWithFranz(opts ...kgo.Opt) peerWriter {
	codecs := []kgo.CompressionCodec{
		kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
	}
	return func(t *testing.T, k *broker.Kafka, topics []peerTopic, batches [][]log.Record) {
		for _, topic := range topics {
			client := franzPeer(t, k, append([]kgo.Opt{kgo.ProducerBatchCompression(codecs[topic.codec])}, opts...)...)
			defer client.Close()
			for _, records := range batches {
				var batch []*kgo.Record
				for _, r := range records {
					record := &kgo.Record{Topic: topic.name, Key: r.Key, Value: r.Value}
					for _, h := range r.Headers {
						record.Headers = append(record.Headers, kgo.RecordHeader(h))
					}
					batch = append(batch, record)
				}
				if err := client.ProduceSync(peerContext(t), batch...).FirstErr(); err != nil {
					t.Fatal(err)
				}
			}
		}
	}
}

// rawRecords returns what a topic holds now, without markers, in offset order within
// each partition. No partition may end in a record that was removed or aborted.
func rawRecords(t *testing.T, k *broker.Kafka, topic string) []*kgo.Record {
	t.Helper()
	records, err := fetchAll(peerContext(t), k, topic)
	if err != nil {
		t.Fatal(err)
	}
	return records
}

func fetchAll(ctx context.Context, k *broker.Kafka, topic string) (records []*kgo.Record, _ error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(k.Brokers()...), kgo.ConsumeTopics(topic), kgo.KeepControlRecords(), kgo.FetchMaxWait(10*time.Millisecond))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	starts, startErr := kadm.NewClient(client).ListStartOffsets(ctx, topic)
	ends, endErr := kadm.NewClient(client).ListEndOffsets(ctx, topic)
	if err := errors.Join(startErr, endErr, starts.Error(), ends.Error()); err != nil {
		return nil, err
	}
	unread := ends[topic]
	maps.DeleteFunc(unread, func(p int32, end kadm.ListedOffset) bool { return end.Offset == starts[topic][p].Offset })
	for len(unread) > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return nil, err
		}
		fetches.EachRecord(func(r *kgo.Record) {
			if !r.Attrs.IsControl() {
				records = append(records, r)
			}
			if r.Offset+1 >= unread[r.Partition].Offset {
				delete(unread, r.Partition)
			}
		})
	}
	return records, nil
}

func fromFranz(r *kgo.Record) log.Record {
	record := log.Record{Key: r.Key, Value: r.Value, Time: r.Timestamp, Offset: log.OffsetAt(r.Offset)}
	for _, h := range r.Headers {
		record.Headers = append(record.Headers, log.Header(h))
	}
	return record
}

func readWithFranz(t *testing.T, k *broker.Kafka, topic string) []string {
	var lines []string
	for _, r := range rawRecords(t, k, topic) {
		lines = append(lines, recordLine(int(r.Partition), fromFranz(r)))
	}
	return lines
}

// newPeerTopic makes a compacted topic that the cleaner leaves alone until
// min.compaction.lag.ms is lowered.
func newPeerTopic(t *testing.T, k *broker.Kafka, partitions int32) string {
	t.Helper()
	client := franzPeer(t, k)
	defer client.Close()
	topic := topicName(t)
	settings := map[string]*string{
		"cleanup.policy":            new("compact"),
		"min.compaction.lag.ms":     new("86400000"),
		"min.cleanable.dirty.ratio": new("0"),
		"segment.ms":                new("100"),
	}
	if _, err := kadm.NewClient(client).CreateTopic(peerContext(t), partitions, 1, settings, topic); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the topic has leaders", func() bool {
		ends, err := kadm.NewClient(client).ListEndOffsets(peerContext(t), topic)
		return errors.Join(err, ends.Error()) == nil && len(ends[topic]) == int(partitions)
	})
	return topic
}

// setTopicSetting returns once the broker reports the new value.
func setTopicSetting(t *testing.T, k *broker.Kafka, name, value string, topics ...string) {
	t.Helper()
	client := franzPeer(t, k)
	defer client.Close()
	admin, ctx := kadm.NewClient(client), peerContext(t)
	for _, topic := range topics {
		if err := alterKafkaTopic(ctx, k, topic, map[string]string{name: value}); err != nil {
			t.Fatal(err)
		}
	}
	eventually(t, name+" is "+value, func() bool {
		resources, err := admin.DescribeTopicConfigs(ctx, topics...)
		set := 0
		for _, resource := range resources {
			for _, c := range resource.Configs {
				if c.Key == name && c.MaybeValue() == value {
					set++
				}
			}
		}
		return err == nil && set == len(topics)
	})
}
