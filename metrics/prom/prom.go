// Package prom gives the metrics of views and writers to Prometheus.
//
//	prometheus.MustRegister(prom.Collector(metrics.Table{Name: "users", View: users, Writer: w}))
package prom

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tabled/tabled/metrics"
)

var descriptions = sync.OnceValue(func() map[*metrics.Metric]*prometheus.Desc {
	all := map[*metrics.Metric]*prometheus.Desc{}
	for _, m := range metrics.All() {
		all[m] = prometheus.NewDesc(m.Name, m.Help, m.Labels, nil)
	}
	return all
})

// Collector returns a collector that measures some tables at each scrape. A registry takes
// any number of them, for tables of different names.
func Collector(tables ...metrics.Table) prometheus.Collector { return &collector{tables} }

type collector struct{ tables []metrics.Table }

// Describe is silent, since a registry would refuse a second collector of the same metrics.
func (*collector) Describe(chan<- *prometheus.Desc) {}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	for _, t := range c.tables {
		for _, s := range t.Samples() {
			kind, desc := prometheus.GaugeValue, descriptions()[s.Metric]
			if s.Metric.Counter {
				kind = prometheus.CounterValue
			}
			metric, err := prometheus.NewConstMetric(desc, kind, s.Value, s.Labels...)
			if err != nil {
				metric = prometheus.NewInvalidMetric(desc, err)
			}
			out <- metric
		}
	}
}
