package http

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tabled/tabled/internal/app/catalog"
)

// serverMetrics are what a server tells Prometheus. docs/daemon.md lists them.
type serverMetrics struct {
	registry *prometheus.Registry
	latency  *prometheus.HistogramVec
	inFlight prometheus.Gauge
}

func newMetrics(tables catalog.Catalog) *serverMetrics {
	m := &serverMetrics{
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
func (m *serverMetrics) handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
}

// timedWriter measures the time until the status of one answer.
type timedWriter struct {
	http.ResponseWriter
	metrics       *serverMetrics
	method, route string
	start         time.Time
	observed      bool
}

// begin counts a request until [timedWriter.end]. It is labelled with its route's
// pattern, and never with its path, which holds keys and has no bound.
func (m *serverMetrics) begin(w http.ResponseWriter, method, pattern string) *timedWriter {
	m.inFlight.Inc()
	route := pattern[strings.IndexByte(pattern, ' ')+1:] // the method has its own label
	return &timedWriter{ResponseWriter: w, metrics: m, method: cmp.Or(methodLabels[method], "unknown"), route: route, start: time.Now()}
}

// methodLabels has a bound, unlike the methods that a client may send.
var methodLabels = map[string]string{
	http.MethodGet: "get", http.MethodHead: "head", http.MethodPut: "put", http.MethodPost: "post", http.MethodPatch: "patch",
	http.MethodDelete: "delete", http.MethodOptions: "options", http.MethodConnect: "connect", http.MethodTrace: "trace",
}

func (t *timedWriter) end() { t.metrics.inFlight.Dec() }

func (t *timedWriter) observe(status int) {
	if !t.observed {
		t.observed = true
		t.metrics.latency.WithLabelValues(t.route, t.method, strconv.Itoa(status)).Observe(time.Since(t.start).Seconds())
	}
}

func (t *timedWriter) WriteHeader(status int) {
	t.observe(status)
	t.ResponseWriter.WriteHeader(status)
}

func (t *timedWriter) Write(data []byte) (int, error) {
	t.observe(http.StatusOK)
	return t.ResponseWriter.Write(data)
}

func (t *timedWriter) FlushError() error {
	t.observe(http.StatusOK)
	return http.NewResponseController(t.ResponseWriter).Flush()
}

func (t *timedWriter) Unwrap() http.ResponseWriter { return t.ResponseWriter }
