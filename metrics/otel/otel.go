// Package otel gives the metrics of views and writers to OpenTelemetry.
//
//	registration, err := otel.Register(provider, metrics.Table{Name: "users", View: users, Writer: w})
package otel

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/tabled/tabled/metrics"
)

// Register has a provider measure some tables at each collection, until the registration is undone.
func Register(provider metric.MeterProvider, tables ...metrics.Table) (metric.Registration, error) {
	meter := provider.Meter("github.com/tabled/tabled")
	instruments, all := map[*metrics.Metric]metric.Float64Observable{}, []metric.Observable(nil)
	for _, m := range metrics.All() {
		var err error
		if m.Counter {
			instruments[m], err = meter.Float64ObservableCounter(m.Name, metric.WithDescription(m.Help))
		} else {
			instruments[m], err = meter.Float64ObservableGauge(m.Name, metric.WithDescription(m.Help))
		}
		if all = append(all, instruments[m]); err != nil {
			return nil, err
		}
	}
	return meter.RegisterCallback(func(_ context.Context, observer metric.Observer) error {
		for _, t := range tables {
			for _, s := range t.Samples() {
				labels := make([]attribute.KeyValue, len(s.Labels))
				for i, value := range s.Labels {
					labels[i] = attribute.String(s.Metric.Labels[i], value)
				}
				observer.ObserveFloat64(instruments[s.Metric], s.Value, metric.WithAttributes(labels...))
			}
		}
		return nil
	}, all...)
}
