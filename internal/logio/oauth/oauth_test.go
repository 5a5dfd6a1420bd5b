package oauth

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tabled/tabled/log"
)

func TestATokenOutlastsAnOutageUntilItExpires(t *testing.T) {
	const hangs = 0
	var status, asked, issued atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked.Add(1)
		switch code := int(status.Load()); code {
		case http.StatusOK:
			w.Header().Set("Content-Type", "application/json")
			_, _ = fmt.Fprintf(w, `{"access_token":"token-%d","expires_in":3600}`, issued.Add(1))
		case hangs:
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		default:
			w.WriteHeader(code)
		}
	}))
	defer server.Close()
	source := NewSource(Config{TokenURL: server.URL, ClientID: "id", ClientSecret: "secret"})
	start := time.Now()
	for _, step := range []struct {
		at     time.Duration
		status int64
		asks   bool
		token  string
		err    error
	}{
		{0, http.StatusOK, true, "token-1", nil},
		{29 * time.Minute, http.StatusOK, false, "token-1", nil},
		{31 * time.Minute, http.StatusServiceUnavailable, true, "token-1", nil},
		{31*time.Minute + time.Second, http.StatusServiceUnavailable, false, "token-1", nil},
		{32 * time.Minute, hangs, true, "token-1", nil},
		{time.Hour - time.Second, http.StatusTooManyRequests, true, "token-1", nil},
		{time.Hour, http.StatusServiceUnavailable, true, "", log.ErrUnavailable},
		{time.Hour, http.StatusOK, true, "token-2", nil},
		{91 * time.Minute, http.StatusUnauthorized, true, "", log.ErrDenied},
	} {
		source.now = func() time.Time { return start.Add(step.at) }
		status.Store(step.status)
		asked.Store(0)
		timeout := time.Minute
		if step.status == hangs {
			timeout = 2 * time.Second
		}
		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		token, err := source.Token(ctx)
		if token != step.token || !errors.Is(err, step.err) || asked.Load() > 0 != step.asks || ctx.Err() != nil {
			t.Errorf("%+v: got %q and %v after %d requests, and the caller's context has %v", step, token, err, asked.Load(), ctx.Err())
		}
		cancel()
	}
}
