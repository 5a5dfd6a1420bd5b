// Package metrics describes embedded views and writers to a monitoring system, under the
// names that the daemon uses. It links no metrics library: packages metrics/prom and
// metrics/otel are the adapters for Prometheus and OpenTelemetry.
package metrics

import (
	"slices"
	"strconv"
	"time"

	"github.com/tabled/tabled/table"
)

// Viewer is a [table.View] of any type.
type Viewer interface{ Status() table.Status }

// Table is what there is to measure of one table.
type Table struct {
	// Name is the value of the label "table".
	Name string
	// View and Writer may each be nil. The second is a [table.Writer] of any type.
	View   Viewer
	Writer interface{ Stats() table.WriterStats }
}

// Metric is a kind of measurement.
type Metric struct {
	Name, Help string
	// Counter means that it only rises. Any other is a gauge.
	Counter bool
	// Labels are its labels' names. The first is "table".
	Labels []string
}

// Sample is one measurement.
type Sample struct {
	Metric *Metric
	// Labels has a value for each of the metric's.
	Labels []string
	Value  float64
}

var all []*Metric

// All returns every metric. The caller must not change them.
func All() []*Metric { return slices.Clone(all) }

func gauge(name, help string, labels ...string) *Metric {
	all = append(all, &Metric{Name: "tabled_table_" + name, Help: help, Labels: append([]string{"table"}, labels...)})
	return all[len(all)-1]
}

func counter(name, help string, labels ...string) *Metric {
	m := gauge(name, help, labels...)
	m.Counter = true
	return m
}

var (
	state      = gauge("state", "1 for the state that the view is in, and 0 for the others.", "state")
	lag        = gauge("lag_records", "About how many records the view has yet to read.", "partition")
	staleness  = gauge("staleness_seconds", "Time since the view was last known to be current.")
	progress   = gauge("load_progress_ratio", "How much of the log a load has read.")
	rows       = gauge("rows", "Rows in the view.")
	disk       = gauge("disk_bytes", "Size of the view's files.")
	records    = counter("records_read_total", "Records that the view has read.")
	rebuilds   = counter("rebuilds_total", "Times that the view had to load the table again.")
	keyless    = gauge("keyless_records", "Records that were skipped for having no key.")
	sources    = gauge("keys_with_two_sources", "Keys that the view's promises do not cover.")
	unreadable = gauge("unreadable_rows", "Rows that the table's format cannot read.")
	entries    = gauge("index_entries", "Pairs of a term and a row in an index.", "index")
	skipped    = gauge("index_skipped_rows", "Rows that lookups in an index cannot find.", "index")
	warnings   = gauge("warnings", "Settings of the log that endanger the table.")

	expiring   = gauge("expiring_rows", "Rows that have a deadline.")
	overdue    = gauge("overdue_rows", "Rows past their deadline that no sweeper has deleted yet.")
	overdueFor = gauge("overdue_seconds", "Time since the earliest of their deadlines.")

	written   = counter("records_written_total", "Records that the log has stored for the writer.")
	batches   = counter("batches_written_total", "Batches that the writer has sent.", "outcome")
	conflicts = counter("write_conflicts_total", "Conditional writes whose condition failed.")
	writing   = counter("write_seconds_total", "Time that the log took over the writer's batches.")
)

// Samples measures the table now.
func (t Table) Samples() (samples []Sample) {
	add := func(m *Metric, value float64, labels ...string) {
		samples = append(samples, Sample{m, append([]string{t.Name}, labels...), value})
	}
	if t.View != nil {
		measure(t.View.Status(), add)
	}
	if t.Writer != nil {
		s := t.Writer.Stats()
		add(written, float64(s.Records))
		add(batches, float64(s.Batches), string(table.Stored))
		add(batches, float64(s.FailedBatches), string(table.Failed))
		add(batches, float64(s.UnknownBatches), string(table.Unknown))
		add(conflicts, float64(s.Conflicts))
		add(writing, s.AppendTime.Seconds())
	}
	return samples
}

func measure(s table.Status, add func(m *Metric, value float64, labels ...string)) {
	for _, each := range []table.State{table.StateLoading, table.StateReady, table.StateStale, table.StateRebuilding, table.StateFailed} {
		if each == s.State {
			add(state, 1, string(each))
		} else {
			add(state, 0, string(each))
		}
	}
	for _, p := range s.Partitions {
		add(lag, float64(p.Lag), strconv.Itoa(p.Partition))
	}
	add(progress, s.Progress)
	add(warnings, float64(len(s.Warnings)))
	add(records, float64(s.Records))
	add(rebuilds, float64(s.Rebuilds))
	if s.AsOf.IsZero() {
		return // a table that is not loaded must not look empty and current
	}
	add(staleness, max(0, time.Since(s.AsOf).Seconds()))
	add(rows, float64(s.Rows))
	add(disk, float64(s.DiskBytes))
	add(keyless, float64(s.Keyless))
	add(sources, float64(s.TwoSources))
	add(unreadable, float64(s.Unreadable))
	add(expiring, float64(s.Expiring))
	if add(overdue, float64(s.Overdue)); s.Overdue > 0 {
		add(overdueFor, time.Since(s.OverdueSince).Seconds())
	} else {
		add(overdueFor, 0)
	}
	for _, index := range s.Indexes {
		add(entries, float64(index.Entries), index.Name)
		add(skipped, float64(index.Skipped), index.Name)
	}
}
