package http

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/daemon/api"
	"github.com/tabled/tabled/internal/app/rowio/jsonl"
	"github.com/tabled/tabled/table"
)

func FuzzTheSizeOfTextIsWhatIsWritten(f *testing.F) {
	for _, seed := range []string{"", "plain é😀\ufffd", "\x00\x7f\u0085\u2028\u2029", "\"\\\n\r\t\b", "\x00\x00\xff"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		line := jsonl.Entry{Row: table.Row[[]byte]{Value: value}}.Append(nil)
		text := bytes.SplitN(line, []byte(`":"`), 3)[2]
		if got, want := jsonl.EncodedLen(value), len(text)-len("\"}\n"); got != want {
			t.Errorf("%s counts as %d, want %d", line, got, want)
		}
	})
}

// tallied is a catalog that counts the keys that are looked up.
type tallied struct {
	catalog.Catalog
	keys *atomic.Int64
}

type talliedReader struct {
	catalog.Reader
	keys *atomic.Int64
}

func (c tallied) Reader(ctx context.Context, name string) (catalog.Reader, error) {
	reader, err := c.Catalog.Reader(ctx, name)
	return talliedReader{reader, c.keys}, err
}

func (r talliedReader) Row(ctx context.Context, key string) (table.Row[[]byte], bool, error) {
	r.keys.Add(1)
	return r.Reader.Row(ctx, key)
}

func (r talliedReader) GetMany(ctx context.Context, keys ...string) (map[string]table.Row[[]byte], error) {
	r.keys.Add(int64(len(keys)))
	return r.Reader.GetMany(ctx, keys...)
}

func TestReadsStopAtTheirLimitInJSON(t *testing.T) {
	t.Parallel()
	var keys atomic.Int64
	d := start(t, Config{Catalog: tallied{newCatalog(t, nil), &keys}}, func(l *limits) { l.getManyBytes, l.pageBytes = 1000, 1000 })
	nuls := make([]byte, 100) // 600 in JSON
	d.patch(map[string][]byte{"a": nuls, "b": nuls, "c": nuls, "d": nuls})
	keys.Store(0)
	d.do("POST /v1/tables/t/get", `{"keys":["a","b","c","d"]}`).fails(413, "too_large", "1000 bytes")
	if got := keys.Load(); got != 2 {
		t.Errorf("%d rows were loaded, and the second passes the limit", got)
	}
	d.do("POST /v1/tables/t/get", `{"keys":["a","a"]}`).is(200)
	if page := parse[api.Page](d.do("GET /v1/tables/t/rows", "").is(200)); len(page.Rows) != 2 || page.Next == "" {
		t.Errorf("a page has %d rows, and then %q", len(page.Rows), page.Next)
	}
}

func TestLargeAnswersShareALimit(t *testing.T) {
	t.Parallel()
	const all = 1 << 20
	d := start(t, Config{}, func(l *limits) { l.allAnswerBytes, l.turns = all, 1 })
	d.patch(map[string][]byte{"large": bytes.Repeat([]byte("x"), 2*pieceBytes), "small": {}})
	reads := map[string]string{
		"GET /v1/tables/t/keys/large": "", "GET /v1/tables/t/keys/large?metadata=true": "",
		"GET /v1/tables/t/rows": "", "POST /v1/tables/t/get": `{"keys":["small","large"]}`,
	}
	room := d.server.load.answerBytes
	check(t, room.Acquire(t.Context(), all-1))
	for line, body := range reads {
		d.do(line, body).fails(429, "busy", "large answers")
	}
	d.do("GET /v1/tables/t/keys/small", "").is(200)
	d.do("GET /v1/tables/t/rows?prefix=s", "").is(200)
	room.Release(all - 1)

	for _, stream := range []string{"export", "watch"} {
		check(t, room.Acquire(t.Context(), all-1))
		conn := d.send("GET /v1/tables/t/" + stream + " HTTP/1.1\r\nHost: localhost\r\n\r\n")
		eventually(t, "the "+stream+" waits for room", func() bool { return !hasFree(room, 1) })
		room.Release(all - 1)
		_, err := conn.Read(make([]byte, 1))
		check(t, err)
		check(t, conn.Close())
	}
	for line, body := range reads {
		d.do(line, body).is(200)
	}
	eventually(t, "sent answers no longer count", func() bool { return hasFree(room, all) })
}

func TestAStalledWatcherDoesNotHoldUpShutdown(t *testing.T) {
	t.Parallel()
	d := start(t, Config{}, func(l *limits) { l.stall, l.drain, l.grace = time.Hour, time.Hour, time.Millisecond })
	d.do("PUT /v1/tables/t/keys/a", strings.Repeat("\x00", 4<<20)).is(200) // more than the sockets' buffers hold, once escaped
	conn := d.send("GET /v1/tables/t/watch?fresh=true&wait=1m HTTP/1.1\r\nHost: localhost\r\n\r\n")
	_, err := conn.Read(make([]byte, 1))
	check(t, err)
	var stopped atomic.Bool
	go func() { _ = d.stop(); stopped.Store(true) }() // the cleanup waits for it, and checks it
	eventually(t, "the daemon stops", stopped.Load)
}

// closedPipe is a client that has gone.
type closedPipe struct{ http.ResponseWriter }

func (closedPipe) Write([]byte) (int, error) { return 0, syscall.EPIPE }

func TestAClosedPipeIsNoFault(t *testing.T) {
	t.Parallel()
	tables := newCatalog(t, nil)
	rows := map[string][]byte{}
	for i := range 4 {
		rows[fmt.Sprint(i)] = make([]byte, pieceBytes)
	}
	start(t, Config{Catalog: tables}).patch(rows)
	var logged bytes.Buffer
	s := New(Config{Catalog: tables, Logger: slog.New(slog.NewTextHandler(&logged, nil))})
	defer s.Close()
	for _, read := range []string{"export", "watch", "rows", "count", "keys/0", "keys/absent"} {
		func() {
			defer func() {
				if cause := recover(); cause != nil && fmt.Sprint(cause) != http.ErrAbortHandler.Error() {
					t.Errorf("%s: panic: %v", read, cause)
				}
			}()
			s.ServeHTTP(closedPipe{httptest.NewRecorder()}, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "http://localhost/v1/tables/t/"+read, nil))
		}()
	}
	if logged.Len() > 0 {
		t.Errorf("logged %s", &logged)
	}
}
