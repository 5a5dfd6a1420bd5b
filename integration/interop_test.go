package integration

import (
	"bytes"
	"fmt"
	"hash/fnv"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tabled/tabled/integration/internal/broker"
	"github.com/tabled/tabled/internal/testkit/logtest"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/kafka"
	"github.com/tabled/tabled/table"
)

// smallFetch is the least fetch.max.bytes that a broker takes.
const smallFetch = 1024

// interopBatches writes the keys A to H again and again, and then only E to H,
// so that the cleaner leaves batches that are whole, cut short, and empty.
func interopBatches(withEmpty bool) [][]log.Record {
	random := rand.NewChaCha8([32]byte{})
	var batches [][]log.Record
	for round, keys := range []string{"ABCDEFGHXY", "ABCDEFGH", "ABCDEFGHXY", "EFGHY", "EFGH"} {
		headers := []log.Header{{Key: "round", Value: fmt.Append(nil, round)}, {Key: "round", Value: []byte("twice")}}
		var records []log.Record
		for _, key := range strings.Split(keys, "") {
			// A value shrinks, or clients would send it plain, but not below smallFetch.
			noise := make([]byte, smallFetch)
			_, _ = random.Read(noise) // never fails
			r := log.Record{Key: []byte(key), Value: fmt.Appendf(nil, "%x%[1]x", noise), Headers: headers}
			if round == 2 && key >= "X" {
				r.Value = nil // X stays deleted, and Y comes back
			}
			records = append(records, r)
		}
		batches = append(batches, records)
	}
	if withEmpty {
		batches[2] = append(batches[2], awkwardRecords...)
	}
	return batches
}

var awkwardRecords = []log.Record{
	{Key: []byte{}, Value: []byte("the empty key")},
	{Key: []byte("the empty value"), Value: []byte{}},
	{Key: []byte("\x00\xff\n"), Value: []byte("\xfe\x00\n"), Headers: []log.Header{{Key: "null"}, {Key: "empty", Value: []byte{}}}},
}

func TestReadsOtherClientsBeforeAndAfterCleaning(t *testing.T) {
	// Each fetch then ends with its first batch of values.
	k := ownKafka(t, broker.KafkaOptions{Properties: map[string]string{"fetch.max.bytes": strconv.Itoa(smallFetch)}})
	for _, c := range []struct {
		name    string
		write   peerWriter
		batches [][]log.Record
	}{
		{"java", writeWithJava, interopBatches(true)},
		{"kcat", writeWithKcat, interopBatches(false)},
		{"franz-go", writeWithFranz(), interopBatches(true)},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			// Each codec has a topic that keeps its tombstone, and one that loses it.
			var topics []peerTopic
			var keeping, purging []string
			for codec := range peerCodecs {
				keeping, purging = append(keeping, newPeerTopic(t, k, 1)), append(purging, newPeerTopic(t, k, 1))
				topics = append(topics, peerTopic{keeping[codec], codec}, peerTopic{purging[codec], codec})
			}
			c.write(t, k, topics, c.batches)

			written := slices.Concat(c.batches...)
			want := map[string][]string{}
			for _, topic := range topics {
				want[topic.name] = foldWritten(t, topic, written, rawRecords(t, k, topic.name))
				checkColdView(t, k, topic, want[topic.name])
			}

			rows := len(want[keeping[0]])
			setTopicSetting(t, k, "delete.retention.ms", "100", purging...)
			cleanUntil(t, k, keeping, rows+1)
			cleanUntil(t, k, purging, rows)
			// No view can vouch for a load that outlasts the retention.
			setTopicSetting(t, k, "delete.retention.ms", "86400000", purging...)
			for _, topic := range topics {
				checkColdView(t, k, topic, want[topic.name])
			}
		})
	}
}

// foldWritten returns the rows that written should give, with the offsets and
// times that an independent reader saw.
func foldWritten(t *testing.T, topic peerTopic, written []log.Record, stored []*kgo.Record) []string {
	t.Helper()
	if len(stored) != len(written) {
		t.Fatalf("%s holds %d records of %d before cleaning", topic.name, len(stored), len(written))
	}
	if !slices.ContainsFunc(stored, func(r *kgo.Record) bool { return int(r.Attrs.CompressionType()) == topic.codec }) {
		t.Fatalf("the client did not use %s", peerCodecs[topic.codec])
	}
	rows := map[string]string{}
	for i, r := range written {
		r.Offset, r.Time = log.OffsetAt(stored[i].Offset), stored[i].Timestamp
		rows[string(r.Key)] = recordLine(0, r)
		if r.Value == nil {
			delete(rows, string(r.Key))
		}
	}
	return slices.Collect(maps.Values(rows))
}

// cleanUntil runs the real cleaner until each topic has so many records, fillers aside.
func cleanUntil(t *testing.T, k *broker.Kafka, topics []string, records int) {
	t.Helper()
	setTopicSetting(t, k, "min.compaction.lag.ms", "0", topics...)
	client := franzPeer(t, k)
	defer client.Close()
	dirty := slices.Clone(topics)
	eventually(t, "the cleaner has run", func() bool {
		dirty = slices.DeleteFunc(dirty, func(topic string) bool {
			// Only a write rolls the active segment, which is never cleaned.
			filler := &kgo.Record{Topic: topic, Key: []byte(logtest.FillerPrefix), Value: []byte("x")}
			if err := client.ProduceSync(peerContext(t), filler).FirstErr(); err != nil {
				t.Fatal(err)
			}
			isFiller := func(r *kgo.Record) bool { return bytes.Equal(r.Key, filler.Key) }
			return len(slices.DeleteFunc(rawRecords(t, k, topic), isFiller)) == records
		})
		return len(dirty) == 0
	})
}

func openPeerTopic(t *testing.T, k *broker.Kafka, topic peerTopic) log.Log {
	t.Helper()
	lg, err := kafka.Open(peerContext(t), kafka.Config{
		Brokers: k.Brokers(), Topic: topic.name, Timeout: time.Minute, Compression: kafka.Compression(peerCodecs[topic.codec]),
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = lg.Close() })
	return lg
}

// viewLines loads a new view, and returns its rows, fillers aside, in the form
// of recordLine. Len and Row must agree with the scan.
func viewLines(t *testing.T, lg log.Log) []string {
	t.Helper()
	view, err := table.Open(peerContext(t), lg, table.Bytes(), table.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer view.Close()
	line := func(row table.Row[[]byte]) string {
		return recordLine(row.Version.Partition,
			log.Record{Key: []byte(row.Key), Value: row.Value, Headers: row.Headers, Time: row.Time, Offset: row.Version.Offset})
	}
	var lines []string
	scanned := 0
	for row, err := range view.Scan(t.Context(), table.Range{}) {
		if err != nil {
			t.Fatal(err)
		}
		if got, ok, err := view.Row(row.Key); err != nil || !ok || line(got) != line(row) {
			t.Errorf("Row(%q) = %v, %t, %v, but the scan gave %v", row.Key, got, ok, err, row)
		}
		if scanned++; !strings.HasPrefix(row.Key, logtest.FillerPrefix) {
			lines = append(lines, line(row))
		}
	}
	if n, err := view.Len(); err != nil || n != scanned {
		t.Errorf("Len() = %d, %v, but the scan gave %d rows", n, err, scanned)
	}
	return lines
}

func checkColdView(t *testing.T, k *broker.Kafka, topic peerTopic, want []string) {
	t.Helper()
	lg := openPeerTopic(t, k, topic)
	defer lg.Close()
	checkSameLines(t, fmt.Sprintf("the view of %s (%s)", topic.name, peerCodecs[topic.codec]), viewLines(t, lg), want)
}

// checkSameLines ignores their order.
func checkSameLines(t *testing.T, what string, got, want []string) {
	t.Helper()
	surplus := map[string]int{}
	for _, line := range got {
		surplus[line]++
	}
	for _, line := range want {
		surplus[line]--
	}
	for _, line := range slices.Sorted(maps.Keys(surplus)) {
		if n := surplus[line]; n != 0 {
			t.Errorf("%s has %+d of: %.200s", what, n, line)
		}
	}
}

func TestOtherClientsReadOurWrites(t *testing.T) {
	k := sharedKafka(t)
	topic := newPeerTopic(t, k, 3)
	var want []string
	start := time.Now()
	for i := range peerCodecs {
		lg := openPeerTopic(t, k, peerTopic{topic, i})
		records := interopBatches(true)[2]
		for n := range records {
			records[n].Time = start.Add(time.Duration(n%3-1) * time.Second) // some before the batch's first
		}
		last, err := lg.Append(t.Context(), i%3, records, nil)
		if err != nil {
			t.Fatal(err)
		}
		for n, r := range records {
			r.Offset = log.OffsetAt(last.Offset.Int64() - int64(len(records)-1-n))
			want = append(want, recordLine(i%3, r))
		}
	}
	used := map[uint8]bool{}
	for _, r := range rawRecords(t, k, topic) {
		used[r.Attrs.CompressionType()] = true
	}
	if len(used) != len(peerCodecs) {
		t.Errorf("the topic holds only the codecs %v", used)
	}
	for name, read := range map[string]peerReader{"java": readWithJava, "kcat": readWithKcat, "franz-go": readWithFranz} {
		t.Run(name, func(t *testing.T) { checkSameLines(t, "the log", read(t, k, topic), want) })
	}
}

func TestRoutingEqualsJavas(t *testing.T) {
	k := sharedKafka(t)
	records := slices.Clone(awkwardRecords)
	for i := range 1000 {
		// Every length of tail, with bytes that are negative in Java.
		records = append(records, log.Record{Key: fmt.Appendf(nil, "%d%s", i, strings.Repeat("\xe9", i%9)), Value: []byte("java")})
	}
	const partitions = 12
	topic := newPeerTopic(t, k, partitions)
	writeWithJava(t, k, []peerTopic{{name: topic}}, [][]log.Record{records})

	lg := openPeerTopic(t, k, peerTopic{name: topic})
	patch := table.Patch[string]{Set: map[string]string{}}
	for _, r := range records {
		patch.Set[string(r.Key)] = "ours"
	}
	if _, err := table.NewWriter(lg, table.String(), table.WriterOptions{}).Patch(t.Context(), patch); err != nil {
		t.Fatal(err)
	}
	stored := rawRecords(t, k, topic)
	if len(stored) != 2*len(records) {
		t.Fatalf("the topic holds %d records, want %d", len(stored), 2*len(records))
	}
	for _, r := range stored {
		if route := lg.Route(string(r.Key), partitions); route != int(r.Partition) {
			t.Errorf("Route(%q) = %d, but its value %q is in partition %d", r.Key, route, r.Value, r.Partition)
		}
	}
}

func TestGetFindsKeysOfEveryPartitioner(t *testing.T) {
	k := sharedKafka(t)
	const partitions, keys = 10, 100
	topic := newPeerTopic(t, k, partitions)
	likeSarama := kgo.RecordPartitioner(kgo.StickyKeyPartitioner(kgo.SaramaCompatHasher(fnv32a)))
	for _, c := range []struct {
		hash  string
		write peerWriter
	}{{"murmur2", writeWithFranz()}, {"fnv", writeWithFranz(likeSarama)}, {"crc32", writeWithKcat}} {
		var records []log.Record
		for i := range keys {
			records = append(records,
				log.Record{Key: fmt.Appendf(nil, "%s-%d", c.hash, i), Value: []byte(c.hash)},
				log.Record{Key: fmt.Appendf(nil, "shared-%d", i), Value: []byte(c.hash)})
		}
		c.write(t, k, []peerTopic{{name: topic}}, [][]log.Record{records})
	}

	lg := openPeerTopic(t, k, peerTopic{name: topic})
	var want []string
	elsewhere := map[string]int{}
	for _, r := range rawRecords(t, k, topic) {
		if lg.Route(string(r.Key), partitions) != int(r.Partition) {
			elsewhere[string(r.Value)]++
		}
		// Of a key in several partitions, the latest write is the row.
		if !bytes.HasPrefix(r.Key, []byte("shared")) || string(r.Value) == "crc32" {
			want = append(want, recordLine(int(r.Partition), fromFranz(r)))
		}
	}
	if len(want) != 4*keys || elsewhere["fnv"] < keys || elsewhere["crc32"] < keys {
		t.Fatalf("the clients wrote %d rows, and routed these unlike Java: %v", len(want), elsewhere)
	}
	checkSameLines(t, "the view", viewLines(t, lg), want)
}

func fnv32a(key []byte) uint32 {
	hash := fnv.New32a()
	_, _ = hash.Write(key) // never fails
	return hash.Sum32()
}
