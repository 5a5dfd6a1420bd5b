package client

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/tabled/tabled/log"
)

func TestASilentDaemonIsAnError(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			_ = http.NewResponseController(w).Flush()
		}
		<-r.Context().Done()
	}))
	defer server.Close()
	c, err := New(server.URL, Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()

	err = c.do(t.Context(), request{method: http.MethodPut, writes: true, idleTimeout: time.Second})
	if !errors.Is(err, log.ErrUnknownOutcome) || !strings.Contains(err.Error(), "silent") {
		t.Errorf("a write gave %v", err)
	}
	body, err := c.open(t.Context(), request{method: http.MethodGet, idleTimeout: time.Second}, "")
	if err == nil {
		defer body.Close()
		_, err = io.ReadAll(body)
	}
	if err == nil || !strings.Contains(err.Error(), "silent") {
		t.Errorf("a stream gave %v", err)
	}
}
