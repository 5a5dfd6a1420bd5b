package http

import (
	"context"

	"github.com/tabled/tabled/metrics"
	"github.com/tabled/tabled/metrics/prom"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/table"
)

func tableDesc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("tabled_table_"+name, help, append([]string{"table"}, labels...), nil)
}

var (
	compactionsDesc = tableDesc("compactions_total", "Compactions of an embedded log's partitions, or those asked of a broker through this daemon.", "outcome")
	logBytesDesc    = tableDesc("log_bytes", "Size of an embedded log.")
	compactingDesc  = tableDesc("compaction_seconds_total", "Time that they took.")
)

// tableCollector reads the views' statuses at each scrape.
type tableCollector struct{ tables catalog.Catalog }

// Describe is silent, since which metrics there are depends on the tables.
func (tableCollector) Describe(chan<- *prometheus.Desc) {}

func (c tableCollector) Collect(out chan<- prometheus.Metric) {
	statuses, err := c.tables.Statuses(context.Background())
	if err != nil {
		out <- prometheus.NewInvalidMetric(logBytesDesc, err)
	}
	for name, status := range statuses {
		prom.Collector(metrics.Table{Name: name, View: fixedStatus(status)}).Collect(out)
		collectShards(out, name, status.Shards)
	}
	if measured, ok := c.tables.(catalog.Measured); ok {
		for name, w := range measured.Writers() {
			prom.Collector(metrics.Table{Name: name, Writer: w}).Collect(out)
		}
		for name, s := range measured.LogStats() {
			out <- prometheus.MustNewConstMetric(compactionsDesc, prometheus.CounterValue, float64(s.Compactions), name, "done")
			out <- prometheus.MustNewConstMetric(compactionsDesc, prometheus.CounterValue, float64(s.FailedCompactions), name, "failed")
			out <- prometheus.MustNewConstMetric(compactingDesc, prometheus.CounterValue, s.CompactionTime.Seconds(), name)
			if s.Bytes > 0 {
				out <- prometheus.MustNewConstMetric(logBytesDesc, prometheus.GaugeValue, float64(s.Bytes), name)
			}
		}
	}
}

type fixedStatus table.Status

func (s fixedStatus) Status() table.Status { return table.Status(s) }
