package http

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// BenchmarkGet times the handler alone, without a connection.
func BenchmarkGet(b *testing.B) {
	const key = "http://localhost/v1/tables/t/keys/a"
	s := New(Config{Catalog: newCatalog(b, nil)})
	defer s.Close()
	serve := func(b *testing.B, r *http.Request) {
		w := httptest.NewRecorder()
		if s.ServeHTTP(w, r); w.Code != http.StatusOK {
			b.Fatalf("%s: %d %s", r.URL, w.Code, w.Body)
		}
	}
	serve(b, httptest.NewRequestWithContext(b.Context(), http.MethodPut, key, strings.NewReader("1")))
	serve(b, httptest.NewRequestWithContext(b.Context(), http.MethodGet, key+"?fresh=true", nil))
	for name, query := range map[string]string{"plain": "", "query": "?wait=1s"} {
		b.Run(name, func(b *testing.B) {
			r := httptest.NewRequestWithContext(b.Context(), http.MethodGet, key+query, nil)
			b.ReportAllocs()
			for b.Loop() {
				serve(b, r)
			}
		})
	}
}
