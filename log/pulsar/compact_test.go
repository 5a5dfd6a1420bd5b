package pulsar

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"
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
