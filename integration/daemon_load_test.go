package integration

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tabled/tabled/internal/testkit/effort"
)

const (
	loadClients  = 64
	loadWatchers = 200
	loadKeys     = 16 // of each client, so that the table itself does not grow
)

// Each client counts upwards in its own keys, and reads every write back. Each
// watcher follows one client, and must see every number once and in order.
func TestDaemonUnderLoad(t *testing.T) {
	length := 2 * time.Second
	soak := effort.Soak()
	if soak {
		length = time.Minute
	}
	d := launchDaemon(t, nil, "serve", "--listen", "127.0.0.1:0", "load")
	c := callerOf(t, d.url, nil)
	c.await("/readyz", "")
	if soak {
		growMemTables(t, c)
	}
	idle := c.metric("go_goroutines")

	var watchers, clients sync.WaitGroup
	var writes, changes atomic.Int64
	for i := range loadWatchers {
		response, err := c.open(t.Context(), http.MethodGet, fmt.Sprintf("/v1/tables/load/watch?prefix=%d-", i%loadClients), "")
		if err != nil {
			t.Fatal(err)
		}
		lines := bufio.NewScanner(response.Body)
		for !strings.Contains(lines.Text(), `"caught_up"`) {
			if !lines.Scan() {
				t.Fatalf("watch %d ended before it caught up: %v", i, lines.Err())
			}
		}
		watchers.Go(func() {
			defer response.Body.Close()
			defer time.AfterFunc(length+2*time.Minute, func() { _ = response.Body.Close() }).Stop()
			n, err := followCount(lines)
			if changes.Add(n); err != nil {
				t.Errorf("watcher %d: %v", i, err)
			}
		})
	}
	end := time.Now().Add(length)
	for i := range loadClients {
		clients.Go(func() {
			var err error
			for n := 0; err == nil && (n == 0 || time.Now().Before(end)); n++ {
				err = c.readOwnWrite("load", fmt.Sprintf("%d-%d", i, n%loadKeys), strconv.Itoa(n))
				if writes.Add(1); err == nil && n%loadKeys == 0 {
					_, _, err = c.try(http.StatusOK, http.MethodGet, fmt.Sprintf("/v1/tables/load/rows?prefix=%d-", i), "")
				}
			}
			if lastErr := c.readOwnWrite("load", fmt.Sprintf("%d-end", i), "end"); err != nil || lastErr != nil {
				t.Errorf("client %d: %v, %v", i, err, lastErr)
			}
		})
	}
	var heap []float64 // MiB
	for ; soak && time.Now().Before(end); time.Sleep(time.Second) {
		// The collector's goal is twice what the last collection left alive.
		heap = append(heap, c.metric("go_memstats_next_gc_bytes")/2/(1<<20))
	}
	clients.Wait()
	watchers.Wait()
	t.Logf("%d writes and reads, and %d changes to watchers; live heap in MiB: %.0f", writes.Load(), changes.Load(), heap)

	// The first third fills the buffers. A leak raises the floor after that.
	if third := len(heap) / 3; soak {
		if middle, last := slices.Min(heap[third:2*third]), slices.Min(heap[2*third:]); last > middle*1.1+2 {
			t.Errorf("the live heap grew from %.1f MiB to %.1f MiB", middle, last)
		}
	}
	if strings.Contains(d.log(), "level=ERROR") || strings.Contains(d.log(), "level=WARN") {
		t.Error("the daemon logged trouble")
	}
	c.client.CloseIdleConnections()
	for deadline := time.Now().Add(time.Minute); c.metric("go_goroutines") > idle+10; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%v goroutines are left, and %v were there at first", c.metric("go_goroutines"), idle)
		}
	}
}

// growMemTables takes the view's two memtables to their largest size, 16 MiB each. Otherwise
// they double whenever the load happens to fill one, which would look like a leak.
func growMemTables(t *testing.T, c daemonCaller) {
	t.Helper()
	value := strings.Repeat("v", 512<<10)
	for range 200 {
		if err := c.readOwnWrite("load", "large", value); err != nil {
			t.Fatal(err)
		}
	}
}

// followCount reads a watch's values 0, 1, 2 and so on, up to "end".
func followCount(lines *bufio.Scanner) (n int64, err error) {
	for lines.Scan() {
		data, ok := strings.CutPrefix(lines.Text(), "data:")
		if !ok {
			continue
		}
		var change struct{ Value string }
		if err := json.Unmarshal([]byte(data), &change); err != nil {
			return n, err
		}
		if change.Value == "end" && n > 0 {
			return n, nil
		} else if change.Value != strconv.FormatInt(n, 10) {
			return n, fmt.Errorf("got %s, want %d", data, n)
		}
		n++
	}
	return n, fmt.Errorf("the watch ended after %d changes: %w", n, lines.Err())
}
