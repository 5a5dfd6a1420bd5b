package http

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tabled/tabled/internal/app/daemon/api"
	"github.com/tabled/tabled/log"
)

// limits keep one client from taking the daemon. docs/http.md states them.
type limits struct {
	requests, watchers int64 // at once
	bodyBytes          int64 // of one request
	allBodyBytes       int64 // of all requests in progress
	allAnswerBytes     int64 // of the large answers in progress
	turns              int64 // reads that take rows from one table at once
	pageBytes          int   // of JSON, after which a page ends early
	getManyBytes       int   // of JSON

	header, body time.Duration // for each to arrive
	stall        time.Duration // for the client to take a piece of its answer
	idle         time.Duration // of a connection between requests
	work         time.Duration // of a request that is no stream and no upkeep
	heartbeat    time.Duration // of a watch
	grace        time.Duration // for a watcher to take the rest, at shutdown
	drain        time.Duration
}

var defaultLimits = limits{
	requests: 1024, watchers: 1024,
	bodyBytes: api.MaxBodyBytes, allBodyBytes: 4 * api.MaxBodyBytes,
	allAnswerBytes: 256 << 20, turns: int64(max(4, runtime.GOMAXPROCS(0))),
	pageBytes: 4 << 20, getManyBytes: 64 << 20,
	header: 10 * time.Second, body: time.Minute, stall: 30 * time.Second, idle: 2 * time.Minute,
	work: 90 * time.Second, heartbeat: 10 * time.Second, grace: time.Second, drain: 15 * time.Second,
}

// load is how much of the limits is taken.
type load struct {
	requests, watchers, bodyBytes, answerBytes *semaphore.Weighted

	turns  int64    // of each table
	tables sync.Map // of *tableLoad, by name
}

// tableLoad is what the reads of one table share.
type tableLoad struct {
	turns     *semaphore.Weighted
	lastStamp atomic.Pointer[printedPosition]
}

// of takes the name of a table that exists, and keeps it.
func (l *load) of(name string) *tableLoad {
	t, ok := l.tables.Load(name)
	if !ok {
		t, _ = l.tables.LoadOrStore(strings.Clone(name), &tableLoad{turns: semaphore.NewWeighted(l.turns)})
	}
	return t.(*tableLoad)
}

func newLoad(l limits) *load {
	return &load{
		requests: semaphore.NewWeighted(l.requests), watchers: semaphore.NewWeighted(l.watchers),
		bodyBytes: semaphore.NewWeighted(l.allBodyBytes), answerBytes: semaphore.NewWeighted(l.allAnswerBytes),
		turns: l.turns,
	}
}

// readBody returns the whole body, which counts against the limits until the
// caller releases its length. It counts bytes as they come, so that announcing
// a large body reserves nothing.
func (s *Server) readBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	if r.ContentLength == 0 {
		return []byte{}, nil
	}
	counted := &countedReader{source: http.MaxBytesReader(w, r.Body, s.limits.bodyBytes), budget: s.load.bodyBytes}
	var body []byte
	var err error
	switch encoding := r.Header.Get("Content-Encoding"); {
	case r.ContentLength > s.limits.bodyBytes:
		err = &http.MaxBytesError{}
	case encoding != "" && encoding != "identity":
		err = fmt.Errorf("it has the Content-Encoding %.40q; send it with none", encoding)
	default:
		body, err = io.ReadAll(counted)
	}
	if err == nil {
		_ = http.NewResponseController(w).SetReadDeadline(time.Time{})
		return body, nil
	}
	s.load.bodyBytes.Release(counted.taken)
	if r.ProtoMajor == 1 {
		w.Header().Set("Connection", "close") // or the refusal would wait for the rest
	}
	switch {
	case errors.As(err, new(*http.MaxBytesError)):
		return nil, fmt.Errorf("%w: a body may have %d bytes; send less at a time", log.ErrTooLarge, s.limits.bodyBytes)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, fmt.Errorf("%w: it must arrive within %v", api.ErrSlowBody, s.limits.body)
	case errors.Is(err, api.ErrBusy):
		return nil, err
	}
	return nil, badRequest(fmt.Errorf("read the body: %w", err))
}

type countedReader struct {
	source io.Reader
	budget *semaphore.Weighted
	taken  int64
}

func (c *countedReader) Read(p []byte) (int, error) {
	n, err := c.source.Read(p)
	if !c.budget.TryAcquire(int64(n)) {
		return 0, fmt.Errorf("%w with large bodies; try again shortly", api.ErrBusy)
	}
	c.taken += int64(n)
	return n, err
}
