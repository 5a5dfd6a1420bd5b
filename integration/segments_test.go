package integration

import (
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tabled/tabled/integration/internal/broker"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/embedded"
)

var dumpedRecord = regexp.MustCompile(`^\| offset: (\d+) CreateTime: (\d+) keySize: \d+ valueSize: (-?\d+) sequence: -1 headerKeys: \[(.*)\] key: (\S+)(?: payload: (.*))?$`)

func TestKafkaDumpsEmbeddedSegments(t *testing.T) {
	k := sharedKafka(t)
	dir := filepath.Join(t.TempDir(), "log")
	open := func() *embedded.Log {
		lg, err := embedded.Open(t.Context(), embedded.Config{Dir: dir, SegmentBytes: 2000, ManualCompaction: true})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = lg.Close() })
		return lg
	}
	// The newest segment of an open log ends in zeros, which the tool takes for damage.
	closeAndDump := func(lg log.Log) []string {
		if err := lg.Close(); err != nil {
			t.Fatal(err)
		}
		return dumpSegments(t, k, dir)
	}

	lg := open()
	var all []string
	latest := map[string]string{}
	start := time.Now()
	for batch := range 40 {
		var records []log.Record
		for i := range 1 + batch%7 {
			offset := len(all)
			// Early keys are never written again, so old segments keep a part of their records.
			r := log.Record{
				Key:     fmt.Appendf(nil, "key-%d", offset*7%(50-batch)),
				Value:   []byte(strings.Repeat("v", offset%40)),
				Headers: []log.Header{{Key: "origin", Value: []byte("test")}},
				Time:    start.Add(time.Duration(offset-i*2) * time.Millisecond),
			}
			size := len(r.Value)
			if offset%5 == 4 {
				r.Value, size = nil, -1
			}
			line := fmt.Sprintf("%d %d %d origin %s %s", offset, r.Time.UnixMilli(), size, r.Key, r.Value)
			records, all, latest[string(r.Key)] = append(records, r), append(all, line), line
		}
		if _, err := lg.Append(t.Context(), 0, records, nil); err != nil {
			t.Fatal(err)
		}
	}
	checkSameLines(t, "the dump", closeAndDump(lg), all)

	lg = open()
	if err := lg.Compact(t.Context()); err != nil {
		t.Fatal(err)
	}
	checkSameLines(t, "the dump after compaction", closeAndDump(lg), slices.Collect(maps.Values(latest)))
}

// dumpSegments returns the records that Kafka's tool finds. The tool exits 0
// on damage, so any line that a sound segment would not give fails the test.
func dumpSegments(t *testing.T, k *broker.Kafka, dir string) []string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(dir, "*", "*.log"))
	if err != nil || len(files) < 2 {
		t.Fatalf("the segments are %v, %v; want several", files, err)
	}
	tool := "org.apache.kafka.tools.DumpLogSegments"
	output, err := k.Java(peerContext(t), tool, "--print-data-log", "--files", strings.Join(files, ",")).CombinedOutput()
	if strings.Contains(string(output), "ClassNotFoundException: "+tool) { // before it moved
		output, err = k.Java(peerContext(t), "kafka.tools.DumpLogSegments", "--print-data-log", "--files", strings.Join(files, ",")).CombinedOutput()
	}
	if err != nil {
		t.Fatalf("%v; the output ends:\n%s", err, output[max(0, len(output)-2000):])
	}
	var records []string
	for _, line := range outputLines(string(output)) {
		switch fields := dumpedRecord.FindStringSubmatch(line); {
		case fields != nil:
			records = append(records, strings.Join(fields[1:], " "))
		case strings.HasPrefix(line, "baseOffset: ") && strings.HasSuffix(line, " isvalid: true"):
		case strings.HasPrefix(line, "Dumping "), strings.HasPrefix(line, "Log starting offset: "):
		case strings.HasPrefix(line, "Non-consecutive offsets in "), strings.Contains(line, " is followed by "):
			// Compaction leaves gaps, and the tool also counts each file from -1.
		case strings.HasPrefix(line, "SLF4J: "), strings.HasPrefix(line, "log4j:"):
		default:
			t.Errorf("the tool says: %s", line)
		}
	}
	return records
}
