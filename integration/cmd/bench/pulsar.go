package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"reflect"
	"strconv"
	"time"

	tabledpulsar "github.com/tabled/tabled/log/pulsar"

	"github.com/apache/pulsar-client-go/pulsar"
	pulsarlog "github.com/apache/pulsar-client-go/pulsar/log"

	"github.com/tabled/tabled/integration/internal/broker"
)

// fullName matters to the Java TableView, which stays empty under a short one.
func fullName(topic string) string { return "persistent://public/default/" + topic }

func newPulsarClient(url string) (pulsar.Client, error) {
	return pulsar.NewClient(pulsar.ClientOptions{URL: url, Logger: pulsarlog.DefaultNopLogger()})
}

// fillPulsar writes full batches of the client's default size.
func fillPulsar(ctx context.Context, p *broker.Pulsar, name string, w workload) (topic, error) {
	t := topic{name: name, workload: w}
	if _, err := p.Admin(ctx, http.MethodPut, broker.PulsarTopicPath(name)+"/partitions", []byte(strconv.Itoa(w.partitions))); err != nil {
		return t, err
	}
	client, err := newPulsarClient(p.URL())
	if err != nil {
		return t, err
	}
	defer client.Close()
	producer, err := client.CreateProducer(pulsar.ProducerOptions{
		Topic: name, BatchingMaxPublishDelay: time.Hour, MaxPendingMessages: 4000, SendTimeout: 5 * time.Minute,
	})
	if err != nil {
		return t, err
	}
	defer producer.Close()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	sent := func(_ pulsar.MessageID, _ *pulsar.ProducerMessage, err error) {
		if err != nil {
			fail(err)
		}
	}
	for r := range w.all() {
		if ctx.Err() != nil {
			return t, context.Cause(ctx)
		}
		if r.last {
			t.contents.add(r.key, r.value)
		}
		producer.SendAsync(ctx, &pulsar.ProducerMessage{Key: string(r.key), Payload: r.value}, sent)
	}
	return t, errors.Join(producer.FlushWithCtx(ctx), context.Cause(ctx))
}

// compactedTwin fills a second topic like t and compacts it. It fails if that
// cost the twin any of its raw history.
func compactedTwin(ctx context.Context, p *broker.Pulsar, t topic) (topic, error) {
	twin, err := fillPulsar(ctx, p, t.name+"-compacted", t.workload)
	if err != nil {
		return twin, err
	}
	before, err := rawEntries(ctx, p, twin)
	if err != nil {
		return twin, err
	}
	lg, err := tabledpulsar.Open(ctx, tabledpulsar.Config{URL: p.URL(), AdminURL: p.AdminURL(), Topic: twin.name, Timeout: time.Minute})
	if err != nil {
		return twin, err
	}
	if err := errors.Join(lg.Compact(ctx), lg.Close()); err != nil {
		return twin, err
	}
	after, err := rawEntries(ctx, p, twin)
	if err == nil && (after != before || after == 0) {
		err = fmt.Errorf("the raw log had %d entries before compaction, and has %d", before, after)
	}
	return twin, err
}

func rawEntries(ctx context.Context, p *broker.Pulsar, t topic) (total int64, err error) {
	answer, err := p.Admin(ctx, http.MethodGet, broker.PulsarTopicPath(t.name)+"/partitioned-internalStats", nil)
	if err != nil {
		return 0, err
	}
	var stats struct {
		Partitions map[string]struct{ NumberOfEntries int64 }
	}
	err = json.Unmarshal(answer, &stats)
	for _, partition := range stats.Partitions {
		total += partition.NumberOfEntries
	}
	return total, err
}

func enterJavaTableView(ctx context.Context, _ *bench, c *cluster) (measure, error) {
	const class = "TableViewPeer"
	classPath, err := compilePeer(ctx, c.pulsar.ClassPath(), class)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, topic, _ string) (sample, error) {
		return runPeer(classPath.Command(ctx, broker.PulsarOpens(), class, c.pulsar.URL(), fullName(topic)))
	}, nil
}

func enterGoTableView(_ context.Context, b *bench, c *cluster) (measure, error) {
	return func(ctx context.Context, topic, _ string) (sample, error) {
		return runPeer(b.child(ctx, tableViewChild, c.pulsar.URL(), fullName(topic)))
	}, nil
}

// tableViewChild is the first argument of the process that runs loadWithTableView.
const tableViewChild = "go-tableview-child"

// undeclaredBytes decodes values without telling the broker of a schema, which
// it would refuse on a topic that has none.
type undeclaredBytes struct{ *pulsar.BytesSchema }

func (undeclaredBytes) GetSchemaInfo() *pulsar.SchemaInfo { return nil }

// loadWithTableView takes URL TOPIC, and prints a peerReport.
func loadWithTableView(_ context.Context, args []string) error {
	url, topic := args[0], args[1]
	start, startCPU := time.Now(), ownCPU()
	client, err := newPulsarClient(url)
	if err != nil {
		return err
	}
	defer client.Close()
	view, err := client.CreateTableView(pulsar.TableViewOptions{
		Topic:           topic,
		Schema:          undeclaredBytes{pulsar.NewBytesSchema(nil)},
		SchemaValueType: reflect.TypeFor[[]byte](),
		Logger:          pulsarlog.DefaultNopLogger(),
	})
	if err != nil {
		return err
	}
	defer view.Close()
	r := peerReport{Wall: time.Since(start), CPU: ownCPU() - startCPU}

	if err := view.ForEach(func(key string, value any) error {
		data, _ := value.([]byte) // anything else spoils the digest
		r.add([]byte(key), data)
		return nil
	}); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(r)
}
