package metrics_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/memory"
	"github.com/tabled/tabled/metrics"
	"github.com/tabled/tabled/table"

	"github.com/tabled/tabled/metrics/otel"
	"github.com/tabled/tabled/metrics/prom"
)

func TestAdaptersAndReadiness(t *testing.T) {
	ctx := t.Context()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	lg, err := memory.New(log.CreateOptions{})
	check(err)
	defer lg.Close()
	w := table.NewWriter(lg, table.String(), table.WriterOptions{})
	_, err = w.Patch(ctx, table.Patch[string]{Set: map[string]string{"a": "1", "b": "2"}})
	check(err)
	view, err := table.Open(ctx, lg, table.String(), table.Options{})
	check(err)
	defer view.Close()
	users := metrics.Table{Name: "users", View: view, Writer: w}

	inPrometheus, inOTel := map[string]float64{}, map[string]float64{}
	registry := prometheus.NewRegistry()
	check(registry.Register(prom.Collector(users)))
	check(registry.Register(prom.Collector(metrics.Table{Name: "others", Writer: table.NewWriter(lg, table.Bytes(), table.WriterOptions{})})))
	families, err := registry.Gather()
	check(err)
	for _, family := range families {
		for _, m := range family.GetMetric() {
			inPrometheus[family.GetName()] += m.GetGauge().GetValue() + m.GetCounter().GetValue()
		}
	}
	reader := sdk.NewManualReader()
	_, err = otel.Register(sdk.NewMeterProvider(sdk.WithReader(reader)), users)
	check(err)
	var collected metricdata.ResourceMetrics
	check(reader.Collect(ctx, &collected))
	for _, m := range collected.ScopeMetrics[0].Metrics {
		gauge, _ := m.Data.(metricdata.Gauge[float64])
		sum, _ := m.Data.(metricdata.Sum[float64])
		for _, point := range append(gauge.DataPoints, sum.DataPoints...) {
			inOTel[m.Name] += point.Value
		}
	}
	for name, want := range map[string]float64{"rows": 2, "state": 1, "records_written_total": 2, "batches_written_total": 1} {
		if name = "tabled_table_" + name; inPrometheus[name] != want || inOTel[name] != want {
			t.Errorf("%s is %v in Prometheus and %v in OpenTelemetry, want %v", name, inPrometheus[name], inOTel[name], want)
		}
	}

	for _, want := range []int{http.StatusOK, http.StatusServiceUnavailable} {
		answer := httptest.NewRecorder()
		if metrics.Readiness(view).ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/", nil)); answer.Code != want {
			t.Errorf("readiness is %d, want %d", answer.Code, want)
		}
		check(view.Close())
	}
}
