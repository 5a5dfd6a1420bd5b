package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"

	"github.com/tabled/tabled/integration/internal/jvm"
	"github.com/tabled/tabled/integration/internal/product"
)

const (
	debeziumJSON = "debezium-json"
	debeziumAvro = "debezium-avro"
)

// debeziumSuite measures cold starts that turn change events into rows.
func debeziumSuite(ctx context.Context, b *bench) error {
	c, err := b.kafka(ctx)
	if err != nil {
		return err
	}
	registry := serveDebeziumSchemas()
	defer registry.Close()
	avro, err := jvm.Fetch(ctx, jvm.Artifacts{Name: "avro", Jars: []string{"org.apache.avro:avro:1.12.0"}})
	if err != nil {
		return err
	}
	classPath, err := compilePeer(ctx, slices.Concat(c.kafka.ClassPath(), avro), "GlobalTable", "DebeziumPeer")
	if err != nil {
		return err
	}
	for _, workload := range chosen(b.workloads, debeziumJSON, debeziumAvro) {
		t, err := b.topic(ctx, c, workload)
		if err != nil {
			return err
		}
		flags, schemas := []string{"--format", "debezium"}, []string(nil)
		if workload == debeziumAvro {
			flags, schemas = append(flags, "--registry", registry.URL), []string{avroKeySchema, avroEventSchema}
		}
		loads := map[string]measure{
			ours: b.loadWithFormat(c, flags),
			streams: func(ctx context.Context, topic, state string) (sample, error) {
				args := append([]string{strings.Join(c.kafka.Brokers(), ","), topic, state}, schemas...)
				return runPeer(classPath.Command(ctx, []string{"-Djava.io.tmpdir=" + state}, "DebeziumPeer", args...))
			},
		}
		var trials []trial
		for _, name := range chosen(b.contenders, ours, streams) {
			trials = append(trials, loads[name].trial(name, t))
		}
		if err := b.warmBroker(ctx, c, t); err != nil {
			return err
		}
		m, err := b.alternate(ctx, fmt.Sprintf("Cold start from %s: %s (%s)", c.title, workload, t.workload), trials...)
		if err != nil {
			return err
		}
		b.judgeSpeed("Kafka cold start, "+workload, m[ours], streams, m[streams], 4)
		if peak, ran := m[ours][peakFigure]; ran {
			b.judge(verdict{
				what: "peak memory, " + workload, peer: streams, unit: "MB", ours: peak, theirs: m[streams][peakFigure],
				result: fmt.Sprintf("%.0f MB", peak), target: "at most 512 MB", met: peak <= 512,
			})
		}
	}
	return nil
}

func serveDebeziumSchemas() *httptest.Server {
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintf(w, `{"schema":%q}`, map[string]string{"1": avroKeySchema, "2": avroEventSchema}[path.Base(r.URL.Path)])
	}))
}

// loadWithFormat times all of "tabled count", and then checks the view that this left.
func (b *bench) loadWithFormat(c *cluster, flags []string) measure {
	return func(ctx context.Context, topic, state string) (sample, error) {
		args := func(command ...string) []string {
			return slices.Concat([]string{"--log", c.where, "--state", state}, command, flags)
		}
		_, s, err := runChild(product.Command(ctx, b.binary, args("count", topic)...))
		if err != nil {
			return s, err
		}
		if status, _, err := runChild(product.Command(ctx, b.binary, args("status", topic, "--json")...)); err != nil || !bytes.Contains(status, []byte(`"records":0,`)) {
			return s, errors.Join(err, fmt.Errorf("count did not leave the whole view on disk: %s", status))
		}
		scan := product.Command(ctx, b.binary, args("scan", topic)...)
		output, err := scan.StdoutPipe()
		if err == nil {
			err = scan.Start()
		}
		if err != nil {
			return s, err
		}
		for lines := bufio.NewScanner(output); lines.Scan(); {
			var row struct{ Key, Value string }
			_ = json.Unmarshal(lines.Bytes(), &row) // a bad line spoils the digest
			s.contents.add([]byte(row.Key), []byte(row.Value))
		}
		return s, scan.Wait()
	}
}
