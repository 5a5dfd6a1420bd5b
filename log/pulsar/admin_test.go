package pulsar

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tabled/tabled/log"
)

// askSlowAdmin makes many requests at once of an API that answers one in each pause, or none if that
// is zero. It returns how many failed as unavailable, and how long all took.
func askSlowAdmin(t *testing.T, requests int, pause time.Duration) (unavailable int, took time.Duration) {
	t.Helper()
	var servers, clients sync.WaitGroup
	busy := make(chan struct{}, 1)
	a := newAdminClient(Config{AdminURL: "http://127.0.0.1", Timeout: 10 * time.Second}, &credentials{})
	a.transport.DialContext = func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		servers.Go(func() {
			for in := bufio.NewReader(far); ; {
				if _, err := http.ReadRequest(in); err != nil {
					return
				} else if pause > 0 {
					busy <- struct{}{}
					time.Sleep(pause)
					<-busy
					_, _ = io.WriteString(far, "HTTP/1.1 204 No Content\r\n\r\n") // the client may have given up
				}
			}
		})
		return near, nil
	}
	began, errs := time.Now(), make([]error, requests)
	for i := range errs {
		clients.Go(func() { errs[i] = a.getJSON(t.Context(), "persistent://public/default/t", "retention", nil) })
	}
	clients.Wait()
	took = time.Since(began)
	a.close()
	servers.Wait()
	for _, err := range errs {
		if errors.Is(err, log.ErrUnavailable) {
			unavailable++
		} else if err != nil {
			t.Error(err)
		}
	}
	return unavailable, took
}

func TestManyAdminRequestsTakeTurnsAndNoneTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if unavailable, _ := askSlowAdmin(t, 500, 100*time.Millisecond); unavailable != 0 {
			t.Errorf("%d of 500 requests have failed", unavailable)
		}
	})
}

func TestQueuedAdminRequestsFailTogetherIfNoneIsAnswered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if unavailable, took := askSlowAdmin(t, 500, 0); unavailable != 500 || took > 20*time.Second {
			t.Errorf("%d of 500 requests have failed, after %v by the test's clock", unavailable, took)
		}
	})
}
