package integration

import (
	_ "embed"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	client "github.com/apache/pulsar-client-go/pulsar"

	"github.com/tabled/tabled/integration/internal/broker"
	"github.com/tabled/tabled/integration/internal/jvm"
	"github.com/tabled/tabled/internal/testkit/tabletest"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar"
	"github.com/tabled/tabled/table"
)

//go:embed testdata/RoutedProducer.java
var routedProducerSource string

const pythonProducer = `
import sys, pulsar
client = pulsar.Client(sys.argv[1], logger=pulsar.ConsoleLogger(pulsar.LoggerLevel.Error))
producer = client.create_producer(sys.argv[2])
for key in sys.stdin.buffer.read().decode().splitlines():
    producer.send(b"old", partition_key=key)
client.close()
`

func fillWithJavaScheme(scheme string) func(*readTopic, []string) {
	return func(r *readTopic, keys []string) {
		classPath, err := r.broker.ClassPath().Compile(r.ctx, "RoutedProducer", routedProducerSource)
		r.must(err)
		runTool(r.t, classPath.Command(r.ctx, slices.Concat(jvm.Quick, broker.PulsarOpens()), "RoutedProducer", r.broker.URL(), r.cfg.Topic, scheme), strings.Join(keys, "\n"))
	}
}

func fillWithGo(r *readTopic, keys []string) {
	stock, err := stockPulsarClient(r.broker.URL())
	r.must(err)
	defer stock.Close()
	producer, err := stock.CreateProducer(client.ProducerOptions{Topic: r.cfg.Topic, DisableBatching: true})
	r.must(err)
	for _, key := range keys {
		r.send(producer, key, []byte("old"))
	}
}

func fillWithPython(r *readTopic, keys []string) {
	need(r.t, exec.CommandContext(r.ctx, "python3", "-m", "pip", "--version").Run())
	packages := r.t.TempDir()
	runTool(r.t, exec.CommandContext(r.ctx, "python3", "-m", "pip", "install", "--quiet", "--target", packages, "pulsar-client==3.13.0"), "")
	python := exec.CommandContext(r.ctx, "python3", "-c", pythonProducer, r.broker.URL(), r.cfg.Topic)
	python.Env = append(os.Environ(), "PYTHONPATH="+packages)
	runTool(r.t, python, strings.Join(keys, "\n"))
}

func TestPulsarWritesLandWhereOtherClientsPutTheKeys(t *testing.T) {
	t.Parallel()
	var keys []string
	for i := range 20 {
		keys = append(keys, "k"+strings.Repeat("x", i), fmt.Sprint("é", i), fmt.Sprint("鍵", i, "😀"))
	}
	for partitioner, fill := range map[string]func(*readTopic, []string){
		"java": fillWithJavaScheme("JavaStringHash"), "murmur3": fillWithJavaScheme("Murmur3_32Hash"), "pulsar-go": fillWithGo, "boost": fillWithPython,
	} {
		t.Run(partitioner, func(t *testing.T) {
			t.Parallel()
			r := newReadTopic(t, sharedPulsar(t), 6, false)
			fill(r, keys)
			_, err := table.NewWriter(r.Log, table.String(), table.WriterOptions{}).Patch(r.ctx, table.Patch[string]{Delete: keys[1:]})
			r.must(err)
			cliAt(t, r.broker.URL()).write("put", r.cfg.Topic, keys[0], "new")
			v := r.view("")
			r.wantRows(v, keys[0]+"=new")
			if s := v.Status(); s.Partitioner != partitioner || s.TwoSources != 0 {
				t.Errorf("the partitioner is %q, and %d keys have two sources", s.Partitioner, s.TwoSources)
			}
			if r.compact(); r.stockRows() != 1 {
				t.Errorf("the broker's compactor leaves %d keys, want 1", r.stockRows())
			}
		})
	}
}

func TestPulsarSampleReachesAllAlongALongPartition(t *testing.T) {
	t.Parallel()
	r := newReadTopic(t, sharedPulsar(t), 32, false) // each gets a small share of the sample
	for _, prefix := range []string{"a", "b", "c"} {
		r.unload()
		r.fill(prefix, 30, 10, 5000)
	}
	end, err := r.End(r.ctx)
	r.must(err)
	var sampled []string
	whole, err := r.Sample(r.ctx, log.Position{}, end, func(_ int, records []log.Record) {
		for _, record := range records {
			sampled = append(sampled, string(record.Key))
		}
	})
	r.must(err)
	if whole || len(sampled) > 600 || !slices.IsSorted(sampled) || sampled[0] != "a000000" || sampled[len(sampled)-1] != "c000299" {
		t.Errorf("the sample has %d keys of 900, and whole is %t: %.300s", len(sampled), whole, fmt.Sprint(sampled))
	}
}

func TestPulsarWritesFindALoneRecordThatASampleWouldMiss(t *testing.T) {
	t.Parallel()
	tabletest.WritesFindALoneRecord(t, 600, func(t *testing.T) log.Log {
		return newReadTopic(t, sharedPulsar(t), tabletest.LonePartitions, false).Log
	})
}

func TestPulsarSubsetFindsALoneRecordThatASampleWouldMiss(t *testing.T) {
	t.Parallel()
	r := newReadTopic(t, sharedPulsar(t), tabletest.LonePartitions, false)
	tabletest.SubsetFindsALoneRecord(t, 600, func() log.Log { return r.open(r.cfg) })
}

func TestPulsarThroughRedirectsAndItsProxy(t *testing.T) {
	t.Parallel()
	p := ownPulsar(t, broker.PulsarOptions{Extended: true})
	second, secondAdmin := p.SecondURLs()
	redirects := regexp.MustCompile(`(?m)^pulsar_broker_lookup_redirects(_total)?\S* [1-9]`)
	for _, url := range []string{p.PulsarProxyURL(), second} {
		r := &readTopic{t: t, ctx: patientContext(t), broker: p, cfg: pulsar.Config{URL: url, Topic: topicName(t), Timeout: 20 * time.Second}}
		_, err := p.Admin(r.ctx, http.MethodPut, broker.PulsarTopicPath(r.cfg.Topic)+"/partitions", []byte("3"))
		r.must(err)
		r.Log = r.open(r.cfg)
		v := r.view("")
		// A broker that does not lead redirects the lookup of what nobody serves.
		_, err = p.Admin(r.ctx, http.MethodPut, "namespaces/public/default/unload", nil)
		r.must(err)
		r.wantRows(v)
		r.put("a=1")
		r.wantRows(v, "a=1")
		r.wantRows(r.view(""), "a=1")
	}
	if metrics := callerOf(t, secondAdmin, nil).want(200, "GET", "/metrics/", ""); !redirects.MatchString(metrics) {
		t.Error("no lookup was redirected")
	}
}
