package http

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/daemon/api"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/embedded"
)

const patience = time.Minute

// directory keeps embedded logs, each of which wrap may stand in front of.
type directory struct {
	root string
	wrap func(name string, lg log.Log) log.Log
}

func (d directory) Names(context.Context) (names []string, err error) {
	entries, err := os.ReadDir(d.root)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, err
}

func (d directory) Create(ctx context.Context, name string, opts catalog.CreateOptions) error {
	return embedded.Create(ctx, embedded.Config{Dir: filepath.Join(d.root, name)}, opts.CreateOptions)
}

func (d directory) Open(ctx context.Context, name string, forWriting bool) (log.Log, error) {
	dir := filepath.Join(d.root, name)
	if _, err := os.Stat(dir); !forWriting && errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: %q", log.ErrNotFound, name)
	}
	lg, err := embedded.Open(ctx, embedded.Config{Dir: dir})
	if err != nil {
		return nil, err
	} else if d.wrap != nil {
		return d.wrap(name, lg), nil
	}
	return lg, nil
}

func (directory) MakesOnWrite() bool          { return true }
func (directory) CompactAdvice(string) string { return "ask the broker" }
func (directory) Close() error                { return nil }

func newCatalog(t testing.TB, wrap func(string, log.Log) log.Log) catalog.Catalog {
	opts := catalog.Options{StateTable: "tabled-state", LocalState: directory{root: t.TempDir()}}
	tables := catalog.NewLocal(directory{t.TempDir(), wrap}, opts)
	t.Cleanup(func() { check(t, tables.Close()) })
	return tables
}

// daemon is a server on loopback, with a client.
type daemon struct {
	t      *testing.T
	server *Server
	url    string
	client *http.Client
	stop   func() error // drains, and returns Serve's result
}

func start(t *testing.T, cfg Config, adjust ...func(*limits)) *daemon {
	t.Helper()
	if cfg.Catalog == nil {
		cfg.Catalog = newCatalog(t, nil)
	}
	l := defaultLimits
	for _, fn := range adjust {
		fn(&l)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	d := &daemon{t: t, server: newServer(cfg, l), url: "http://" + listener.Addr().String()}
	d.client = &http.Client{
		Timeout: patience, Transport: &http.Transport{},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	ctx, cancel := context.WithCancel(t.Context())
	served := make(chan error, 1)
	go func() { served <- d.server.Serve(ctx, listener, nil) }()
	d.stop = sync.OnceValue(func() error { cancel(); return <-served })
	t.Cleanup(func() { d.client.CloseIdleConnections(); check(t, d.stop()) })
	return d
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never came about: %s", what)
		}
	}
}

// request builds one from a line such as "PUT /path", and headers such as "Name: value".
func (d *daemon) request(line, body string, headers ...string) *http.Request {
	d.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	r, err := http.NewRequestWithContext(d.t.Context(), method, d.url+path, strings.NewReader(body))
	check(d.t, err)
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded") // as curl -d does
	for _, header := range headers {
		if name, value, _ := strings.Cut(header, ": "); name == "Host" {
			r.Host = value
		} else {
			r.Header.Add(name, value)
		}
	}
	return r
}

type answer struct {
	t      *testing.T
	line   string
	status int
	header http.Header
	body   string
}

func (d *daemon) do(line, body string, headers ...string) answer {
	d.t.Helper()
	response, err := d.client.Do(d.request(line, body, headers...))
	check(d.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	check(d.t, err)
	return answer{d.t, line, response.StatusCode, response.Header, string(text)}
}

func (a answer) is(status int) answer {
	a.t.Helper()
	if a.status != status {
		a.t.Fatalf("%.200s: status %d, want %d: %.400s", a.line, a.status, status, a.body)
	}
	return a
}

func (a answer) gives(body string) answer {
	a.t.Helper()
	if a.is(http.StatusOK); a.body != body {
		a.t.Errorf("%.200s = %.400q, want %.400q", a.line, a.body, body)
	}
	return a
}

var timeField = regexp.MustCompile(`"time":"\d{4}-[\d-]{5}T[\d:.]{12}Z"`)

// withoutTimes puts TIME in place of each time field.
func (a answer) withoutTimes() answer {
	a.body = timeField.ReplaceAllString(a.body, "TIME")
	return a
}

// fails checks for a problem whose detail has some words.
func (a answer) fails(status int, code, words string) api.Problem {
	a.t.Helper()
	problem := parse[api.Problem](a.is(status))
	if problem.Code != code || problem.Status != status || !strings.Contains(problem.Detail, words) || a.header.Get("Content-Type") != api.ProblemType {
		a.t.Errorf("%.200s = %s %.400s, want %s with %q", a.line, a.header.Get("Content-Type"), a.body, code, words)
	}
	return problem
}

func (a answer) position() string {
	a.t.Helper()
	position := a.header.Get(api.PositionHeader)
	if position == "" {
		a.t.Fatalf("%.200s: no position with %d %.400s", a.line, a.status, a.body)
	}
	return position
}

func parse[T any](a answer) (body T) {
	a.t.Helper()
	if err := json.Unmarshal([]byte(a.body), &body); err != nil {
		a.t.Fatalf("%.200s = %d %.400q: %v", a.line, a.status, a.body, err)
	}
	return body
}

// watcher reads server-sent events.
type watcher struct {
	t     *testing.T
	lines *bufio.Reader
	io.Closer
}

func (d *daemon) watch(path string, headers ...string) watcher {
	d.t.Helper()
	response, err := d.client.Do(d.request("GET "+path, "", headers...))
	check(d.t, err)
	d.t.Cleanup(func() { _ = response.Body.Close() })
	if response.StatusCode != http.StatusOK || response.Header.Get("Content-Type") != eventsType {
		d.t.Fatalf("watch %s: %s, %s", path, response.Status, response.Header.Get("Content-Type"))
	}
	return watcher{d.t, bufio.NewReader(response.Body), response.Body}
}

// expect checks the next event's name and the start of its data, and returns its fields.
func (w watcher) expect(name, data string) map[string]string {
	w.t.Helper()
	fields := map[string]string{}
	for fields["data"] == "" {
		line, err := w.lines.ReadString('\n')
		check(w.t, err)
		field, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": ")
		fields[field] = value
	}
	if end, _ := w.lines.ReadString('\n'); end != "\n" || fields["event"] != name || !strings.HasPrefix(fields["data"], data) {
		w.t.Fatalf("event %.300q then %q, want %s %s", fields, end, name, data)
	}
	return fields
}
