package client_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/daemon/api"
	remote "github.com/tabled/tabled/internal/app/daemon/client"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// These tests play the faults of a daemon. The command's tests run a real one.

type routes map[string]http.HandlerFunc

func connect(t *testing.T, opts remote.Options, handlers routes) *remote.Catalog {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if handler := handlers[r.Method+" "+strings.TrimPrefix(r.URL.Path, "/v1/tables/")]; handler != nil {
			handler(w, r)
		} else {
			answer(w, struct{}{})
		}
	}))
	t.Cleanup(server.Close)
	c, err := remote.New(server.URL, opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func answer[T any](w http.ResponseWriter, body T) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body)
}

func refuse(w http.ResponseWriter, problem *api.Problem) {
	w.WriteHeader(problem.Status)
	answer(w, problem)
}

// breakOff sends the start of a body, and drops the connection.
func breakOff(contentType, start string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		_, _ = io.WriteString(w, start)
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	}
}

func readerOf(t *testing.T, c *remote.Catalog) catalog.Reader {
	t.Helper()
	reader, err := c.Reader(t.Context(), "t")
	if err != nil {
		t.Fatal(err)
	}
	return reader
}

func writerOf(t *testing.T, c *remote.Catalog) catalog.Writer {
	t.Helper()
	writer, err := c.Writer(t.Context(), "t")
	if err != nil {
		t.Fatal(err)
	}
	return writer
}

func TestWriteWithoutAnAnswer(t *testing.T) {
	for name, fault := range map[string]struct {
		handler http.HandlerFunc
		unknown bool
	}{
		"dropped":     {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, true},
		"cut short":   {breakOff("application/json", `{"posi`), true},
		"proxy's 504": {func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusGatewayTimeout) }, true},
		"redirected":  {http.RedirectHandler("/login", http.StatusFound).ServeHTTP, false},
		"a web page":  {func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>") }, false},
		"refused":     {func(w http.ResponseWriter, _ *http.Request) { refuse(w, api.ProblemOf(log.ErrUnavailable)) }, false},
	} {
		var sent atomic.Int32
		c := connect(t, remote.Options{}, routes{"PATCH t": func(w http.ResponseWriter, r *http.Request) {
			sent.Add(1)
			fault.handler(w, r)
		}})
		_, err := writerOf(t, c).Patch(t.Context(), table.Patch[[]byte]{Delete: []string{"a"}}, nil, catalog.Metadata{})
		if err == nil || errors.Is(err, log.ErrUnknownOutcome) != fault.unknown || sent.Load() != 1 {
			t.Errorf("%s: sent %d times, and got %v", name, sent.Load(), err)
		}
	}
}

func TestScanThatBreaksOffFails(t *testing.T) {
	const row = `{"key":"a","value":"1"}` + "\n"
	for name, handler := range map[string]http.HandlerFunc{
		"between lines": breakOff("application/jsonl", row),
		"within a line": breakOff("application/jsonl", row+`{"key":"b","val`),
		"with a reason": func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, row)
			answer(w, api.ExportFailure{Error: api.ProblemOf(log.ErrCorrupt)})
		},
	} {
		var errs []error
		for _, err := range readerOf(t, connect(t, remote.Options{}, routes{"GET t/export": handler})).Scan(t.Context(), table.Range{}) {
			errs = append(errs, err)
		}
		if len(errs) != 2 || errs[0] != nil || errs[1] == nil {
			t.Errorf("%s: got %v, want a row and then an error", name, errs)
		}
	}
}

func TestWatchGivesOnlyWholeEvents(t *testing.T) {
	c := connect(t, remote.Options{}, routes{"GET t/watch": breakOff("text/event-stream", `: alive

event: novelty
data: ?

event: change
more: true
data: {"key":"a","value":null}

event: change
data: {"key":"b","value":""}

event: change
data: {"key":"c","value":"cut"}
`)})
	var got []string
	for change, err := range readerOf(t, c).Watch(t.Context(), table.WatchOptions{}) {
		got = append(got, fmt.Sprintf("%s %s %t %t", change.Kind, change.Key, change.More, errors.Is(err, log.ErrUnavailable)))
	}
	if want := []string{"delete a true false", "put b false false", "  false true"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestReadyWaitsOutALoadAndBindsLaterReads(t *testing.T) {
	position := log.Start("id")
	var asked atomic.Int32
	reader := readerOf(t, connect(t, remote.Options{}, routes{"GET t/count": func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.FormValue("fresh") == "true" && asked.Add(1) < 3:
			refuse(w, api.ProblemOf(table.ErrNotReady))
		case r.FormValue("at_least") == position.String():
			answer(w, api.Count{Count: 7, Position: position})
		default:
			answer(w, api.Count{Position: position})
		}
	}}))
	if err := reader.Ready(t.Context()); err != nil || asked.Load() != 3 {
		t.Fatalf("Ready = %v after %d requests", err, asked.Load())
	}
	if n, err := reader.Len(t.Context()); n != 7 || err != nil {
		t.Errorf("Len = %d, %v; want the bound read's 7", n, err)
	}
}

func TestDaemonThatLostItsLog(t *testing.T) {
	stale := routes{
		"GET t/count": func(w http.ResponseWriter, _ *http.Request) { refuse(w, api.ProblemOf(table.ErrBehind)) },
		"GET t": func(w http.ResponseWriter, _ *http.Request) {
			answer(w, table.Status{State: table.StateStale, AsOf: time.Now().Add(-time.Hour)})
		},
	}
	for _, c := range []struct {
		opts remote.Options
		want error
	}{
		{remote.Options{}, table.ErrBehind},
		{remote.Options{StartOffline: true}, nil},
		{remote.Options{StartOffline: true, MaxStaleness: 2 * time.Hour}, nil},
		{remote.Options{StartOffline: true, MaxStaleness: time.Minute}, table.ErrBehind},
	} {
		if err := readerOf(t, connect(t, c.opts, stale)).Ready(t.Context()); !errors.Is(err, c.want) {
			t.Errorf("with %+v, Ready = %v, want %v", c.opts, err, c.want)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	err := readerOf(t, connect(t, remote.Options{}, stale)).WaitFor(ctx, log.Start("id"))
	if !errors.Is(err, table.ErrBehind) || !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("WaitFor = %v", err)
	}
}

func TestPipelineKeepsOrderAndCountsWhatIsStored(t *testing.T) {
	const room = 5000
	values := make(chan string, room)
	c := connect(t, remote.Options{}, routes{"POST t/records": func(w http.ResponseWriter, r *http.Request) {
		var body api.Records
		if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
			t.Error(err)
		}
		for i, encoded := range body.Records {
			record, _ := encoded.Decode()
			problem := api.ProblemOf(log.ErrRefused)
			if len(values) == room {
				problem = api.ProblemOf(log.ErrUnavailable)
			} else if len(record.Value) > 0 {
				values <- string(record.Value)
				continue
			}
			problem.Stored = int64(i)
			refuse(w, problem)
			return
		}
		answer(w, api.Stored{Stored: int64(len(body.Records))})
	}})
	pipeline, buffer := writerOf(t, c).Pipeline(t.Context()), []byte{}
	for i := range room + 100 {
		if i == 100 {
			if err := pipeline.Append(log.Record{Key: []byte("k"), Value: []byte{}}); !errors.Is(err, log.ErrRefused) {
				t.Errorf("the refused record's own call gave %v", err)
			}
		}
		buffer = fmt.Appendf(buffer[:0], "\xff%d", i)
		if err := pipeline.Append(log.Record{Key: []byte("k"), Value: buffer}); err != nil && i < room {
			t.Fatal(err)
		}
	}
	if _, err := pipeline.Close(); !errors.Is(err, log.ErrUnavailable) || pipeline.Stored() != room {
		t.Fatalf("Close = %v, with %d stored", err, pipeline.Stored())
	}
	for i := range room {
		if got := <-values; got != fmt.Sprintf("\xff%d", i) {
			t.Fatalf("record %d is %q", i, got)
		}
	}
}

func TestPipelineDoesNotDisownARecordThatMayBeStored(t *testing.T) {
	var requests atomic.Int32
	c := connect(t, remote.Options{}, routes{"POST t/records": func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) > 1 {
			panic(http.ErrAbortHandler)
		}
		answer(w, api.Stored{})
	}})
	pipeline := writerOf(t, c).Pipeline(t.Context())
	if err := pipeline.Append(log.Record{Key: []byte("k")}); err != nil {
		t.Errorf("Append = %v, as if the record was never sent", err)
	}
	if _, err := pipeline.Close(); !errors.Is(err, log.ErrUnknownOutcome) || pipeline.Stored() != 0 {
		t.Errorf("Close = %v, with %d stored", err, pipeline.Stored())
	}
}
