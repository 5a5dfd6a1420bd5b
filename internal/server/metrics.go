package server

import (
	"context"
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tabled/tabled/internal/catalog"
)

// metrics are what a server tells Prometheus. docs/daemon.md lists them.
type metrics struct {
	registry *prometheus.Registry
	latency  *prometheus.HistogramVec
	inFlight prometheus.Gauge
}

func newMetrics(tables catalog.Catalog) *metrics {
	m := &metrics{
		registry: prometheus.NewRegistry(),
		latency: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "tabled_http_request_duration_seconds",
			Help:    "Time until the status of an answer, and so not the length of a watch.",
			Buckets: []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10, 60},
		}, []string{"route", "method", "code"}),
		inFlight: prometheus.NewGauge(prometheus.GaugeOpts{
			Name: "tabled_http_requests_in_flight",
			Help: "Requests that are being answered, watches included.",
		}),
	}
	m.registry.MustRegister(m.latency, m.inFlight, tableCollector{tables},
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// handler serves /metrics.
func (m *metrics) handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
}

// instrument measures the requests to next. A request is labelled with its
// pattern in mux, and never with its path, which holds keys and has no bound.
func (m *metrics) instrument(mux *http.ServeMux, next http.Handler) http.Handler {
	type routeKey struct{}
	route := promhttp.WithLabelFromCtx("route", func(ctx context.Context) string {
		pattern, _ := ctx.Value(routeKey{}).(string)
		return pattern
	})
	next = promhttp.InstrumentHandlerInFlight(m.inFlight, promhttp.InstrumentHandlerTimeToWriteHeader(m.latency, next, route))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, pattern := mux.Handler(r)
		pattern = pattern[strings.IndexByte(pattern, ' ')+1:] // the method has its own label
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), routeKey{}, pattern)))
	})
}
