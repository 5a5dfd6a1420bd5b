package server

import (
	"context"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tabled/tabled/internal/catalog"
	"github.com/tabled/tabled/table"
)

func tableDesc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("tabled_table_"+name, help, append([]string{"table"}, labels...), nil)
}

var (
	stateDesc      = tableDesc("state", "1 for the state that the view is in, and 0 for the others.", "state")
	lagDesc        = tableDesc("lag_records", "About how many records the view has yet to read.", "partition")
	stalenessDesc  = tableDesc("staleness_seconds", "Time since the view was last known to be current.")
	progressDesc   = tableDesc("load_progress_ratio", "How much of the log a load has read.")
	rowsDesc       = tableDesc("rows", "Rows in the view.")
	diskDesc       = tableDesc("disk_bytes", "Size of the view's files.")
	recordsDesc    = tableDesc("records_read_total", "Records that the view has read.")
	rebuildsDesc   = tableDesc("rebuilds_total", "Times that the view had to load the table again.")
	keylessDesc    = tableDesc("keyless_records", "Records that were skipped for having no key.")
	sourcesDesc    = tableDesc("keys_with_two_sources", "Keys that the view's promises do not cover.")
	unreadableDesc = tableDesc("unreadable_rows", "Rows that the table's format cannot read.")
	entriesDesc    = tableDesc("index_entries", "Pairs of a term and a row in an index.", "index")
	skippedDesc    = tableDesc("index_skipped_rows", "Rows that lookups in an index cannot find.", "index")
	warningsDesc   = tableDesc("warnings", "Settings of the log that endanger the table.")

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
		out <- prometheus.NewInvalidMetric(stateDesc, err)
	}
	for name, status := range statuses {
		collectStatus(out, name, status)
	}
	if measured, ok := c.tables.(catalog.Measured); ok {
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

func collectStatus(out chan<- prometheus.Metric, name string, s table.Status) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, append([]string{name}, labels...)...)
	}
	for _, state := range []table.State{table.StateLoading, table.StateReady, table.StateStale, table.StateRebuilding, table.StateFailed} {
		if state == s.State {
			gauge(stateDesc, 1, string(state))
		} else {
			gauge(stateDesc, 0, string(state))
		}
	}
	for _, p := range s.Partitions {
		gauge(lagDesc, float64(p.Lag), strconv.Itoa(p.Partition))
	}
	gauge(progressDesc, s.Progress)
	gauge(warningsDesc, float64(len(s.Warnings)))
	out <- prometheus.MustNewConstMetric(recordsDesc, prometheus.CounterValue, float64(s.Records), name)
	out <- prometheus.MustNewConstMetric(rebuildsDesc, prometheus.CounterValue, float64(s.Rebuilds), name)
	if s.AsOf.IsZero() {
		return // a table that is not loaded must not look empty and current
	}
	gauge(stalenessDesc, max(0, time.Since(s.AsOf).Seconds()))
	gauge(rowsDesc, float64(s.Rows))
	gauge(diskDesc, float64(s.DiskBytes))
	gauge(keylessDesc, float64(s.Keyless))
	gauge(sourcesDesc, float64(s.TwoSources))
	gauge(unreadableDesc, float64(s.Unreadable))
	for _, index := range s.Indexes {
		gauge(entriesDesc, float64(index.Entries), index.Name)
		gauge(skippedDesc, float64(index.Skipped), index.Name)
	}
}
