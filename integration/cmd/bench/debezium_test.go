package main

import (
	"bytes"
	"slices"
	"testing"

	"github.com/tabled/tabled/format/debezium"
	"github.com/tabled/tabled/format/registry"
	"github.com/tabled/tabled/log"
)

// BenchmarkDebeziumMapping is our share of that suite which needs no broker.
func BenchmarkDebeziumMapping(b *testing.B) {
	server := serveDebeziumSchemas()
	defer server.Close()
	decoder, err := registry.Open(registry.Config{URL: server.URL})
	if err != nil {
		b.Fatal(err)
	}
	defer decoder.Close()
	for name, opts := range map[string]debezium.Options{debeziumJSON: {}, debeziumAvro: {Registry: decoder}} {
		b.Run(name, func(b *testing.B) {
			mapping, writes := debezium.Mapping(opts), slices.Collect(workloads[name].resized(1000).all())
			for i := 0; b.Loop(); i++ {
				w := writes[i%len(writes)]
				if row, err := mapping.Map(b.Context(), log.Record{Key: w.key, Value: w.value}); !bytes.Equal(row.Value, w.rowValue) {
					b.Fatal(string(row.Value), row.Err, err)
				}
			}
		})
	}
}
