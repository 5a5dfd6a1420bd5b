package pulsar

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tabled/tabled/log"
)

func TestNoRunStartsWhileTheLastStillReads(t *testing.T) {
	var polls atomic.Int64
	admin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			_, _ = fmt.Fprintf(w, `{"cursors":{"__compaction":{"subscriptionHavePendingRead":%v}}}`, polls.Add(1) < 3)
		} else if polls.Load() < 3 {
			t.Error("a run was started during the read")
		}
	}))
	defer admin.Close()
	l, err := Open(t.Context(), Config{URL: "pulsar://" + admin.Listener.Addr().String(), AdminURL: admin.URL, Topic: "t", Lazy: true, Timeout: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	if started, err := (partition{l, l.topic.String()}).startCompactor(t.Context()); !started || err != nil {
		t.Errorf("startCompactor = %v, %v", started, err)
	}
}

func TestARunThatReadsNothingIsAnError(t *testing.T) {
	t.Parallel()
	var looks atomic.Int64
	admin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/internalStats") {
			looks.Add(1)
		}
		_, _ = fmt.Fprintf(w, `{"status":"RUNNING","cursors":{"__compaction":{"readPosition":"1:%d"}}}`, min(looks.Load(), 3))
	}))
	defer admin.Close()
	l, err := Open(t.Context(), Config{URL: "pulsar://" + admin.Listener.Addr().String(), AdminURL: admin.URL, Topic: "t", Lazy: true, Timeout: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	var progress runProgress
	for ; err == nil && looks.Load() < 20; progress.looked = (time.Time{}) {
		err = progress.check(t.Context(), partition{l, l.topic.String()})
	}
	if !errors.Is(err, log.ErrUnavailable) || !strings.Contains(err.Error(), "stuck") || looks.Load() != 9 {
		t.Errorf("after %d looks, of which the last 6 should find the cursor unmoved: %v", looks.Load(), err)
	}
}
