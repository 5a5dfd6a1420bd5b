package http

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/semaphore"
)

// send writes the start of a request on a connection of its own.
func (d *daemon) send(text string) net.Conn {
	d.t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(d.url, "http://"))
	check(d.t, err)
	d.t.Cleanup(func() { _ = conn.Close() })
	check(d.t, conn.SetDeadline(time.Now().Add(patience)))
	_, err = io.WriteString(conn, text)
	check(d.t, err)
	return conn
}

func putOf(length int, start string) string {
	return fmt.Sprintf("PUT /v1/tables/t/keys/a HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", length, start)
}

func (d *daemon) receive(conn net.Conn) answer {
	d.t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	check(d.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	check(d.t, err)
	return answer{d.t, "a raw request", response.StatusCode, response.Header, string(text)}
}

// hasFree reports whether a limit has n left.
func hasFree(limit *semaphore.Weighted, n int64) bool {
	free := limit.TryAcquire(n)
	if free {
		limit.Release(n)
	}
	return free
}

// awaitBody waits until the server has admitted a waitingPut, and wants its body.
func (d *daemon) awaitBody(conn net.Conn) {
	d.t.Helper()
	const proceed = "HTTP/1.1 100 Continue\r\n\r\n"
	got := make([]byte, len(proceed))
	if _, err := io.ReadFull(conn, got); err != nil || string(got) != proceed {
		d.t.Fatalf("got %q, %v", got, err)
	}
}

const waitingPut = "PUT /v1/tables/t/keys/a HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\n"

func TestALargeBodyIsRefusedBeforeItArrives(t *testing.T) {
	t.Parallel()
	d := start(t, Config{}, func(l *limits) { l.bodyBytes, l.allBodyBytes, l.body = 10, 15, time.Hour })
	d.receive(d.send(putOf(11, ""))).fails(413, "too_large", "10 bytes")
	chunked := "PUT /v1/tables/t/keys/a HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\nb\r\n01234567890\r\n"
	d.receive(d.send(chunked)).fails(413, "too_large", "10 bytes")

	if !d.server.load.bodyBytes.TryAcquire(15) {
		t.Fatal("refused bodies still count")
	}
	d.do("PUT /v1/tables/t/keys/a", "0").fails(429, "busy", "bodies")
	d.server.load.bodyBytes.Release(15)
	d.do("PUT /v1/tables/t/keys/a", "0123456789").is(200)
	eventually(t, "a stored body no longer counts", func() bool { return hasFree(d.server.load.bodyBytes, 15) })
}

func TestSlowRequestsAreDropped(t *testing.T) {
	t.Parallel()
	d := start(t, Config{}, func(l *limits) { l.body = 20 * time.Millisecond })
	d.receive(d.send(putOf(5, "ab"))).fails(408, "slow_body", "")
	d.do("GET /v1/tables/t", "").fails(404, "no_table", "")

	d = start(t, Config{}, func(l *limits) { l.header = 20 * time.Millisecond })
	if _, err := io.ReadAll(d.send("")); err != nil {
		t.Errorf("a silent client was kept: %v", err)
	}
}

func TestRequestsAndWatchersHaveSeparateLimits(t *testing.T) {
	t.Parallel()
	tables := newCatalog(t, nil)
	start(t, Config{Catalog: tables}).patch(map[string][]byte{"a": nil})
	d := start(t, Config{Catalog: tables}, func(l *limits) { l.requests, l.watchers = 1, 1 })
	w := d.watch("/v1/tables/t/watch")
	d.do("GET /v1/tables/t/watch", "").fails(429, "busy", "1 watchers")
	d.awaitBody(d.send(waitingPut))
	d.do("GET /v1/tables", "").fails(429, "busy", "1 requests")
	d.do("GET /healthz", "").is(200)
	check(t, w.Close())
	eventually(t, "the watcher's place is free", func() bool { return hasFree(d.server.load.watchers, 1) })
}

func TestAClientThatStopsReadingIsDropped(t *testing.T) {
	t.Parallel()
	tables := newCatalog(t, nil)
	writer := start(t, Config{Catalog: tables})
	for i := range 4 { // more than the sockets' buffers hold, once escaped
		writer.do(fmt.Sprint("PUT /v1/tables/t/keys/", i), strings.Repeat("\x00", 1<<20)).is(200)
	}
	writer.do("GET /v1/tables/t?fresh=true&wait=1m", "").is(200)
	d := start(t, Config{Catalog: tables}, func(l *limits) { l.requests, l.watchers, l.stall = 1, 1, 500*time.Millisecond })
	for read, limit := range map[string]*semaphore.Weighted{"watch": d.server.load.watchers, "export": d.server.load.requests} {
		conn := d.send("GET /v1/tables/t/" + read + " HTTP/1.1\r\nHost: localhost\r\n\r\n")
		_, _ = conn.Read(make([]byte, 1)) // the answer has begun
		eventually(t, "the "+read+" ends", func() bool { return hasFree(limit, 1) })
	}
}

func TestTheDrainFinishesAWriteAndHasAnEnd(t *testing.T) {
	t.Parallel()
	d := start(t, Config{}, func(l *limits) { l.drain = time.Hour })
	conn := d.send(waitingPut)
	d.awaitBody(conn)
	go func() { _ = d.stop() }() // the cleanup waits for it, and checks it
	<-d.server.life.Done()
	_, err := io.WriteString(conn, "1")
	check(t, err)
	d.receive(conn).is(200)

	d = start(t, Config{}, func(l *limits) { l.drain, l.body = time.Millisecond, time.Hour })
	d.awaitBody(d.send(waitingPut))
	check(t, d.stop())
}

func TestAWatchOverTLSAndHTTP2(t *testing.T) {
	t.Parallel()
	// httptest has a certificate for loopback, and a client that trusts it.
	lender := httptest.NewUnstartedServer(nil)
	lender.EnableHTTP2 = true
	lender.StartTLS()
	lender.Close()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	l := defaultLimits
	l.grace = patience
	d := &daemon{t: t, server: newServer(Config{Catalog: newCatalog(t, nil)}, l), url: "https://" + listener.Addr().String(), client: lender.Client()}
	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error, 1)
	go func() { served <- d.server.Serve(ctx, listener, &tls.Config{Certificates: lender.TLS.Certificates}) }()

	d.do("PUT /v1/tables/t", "").is(201)
	response, err := d.client.Do(d.request("GET /v1/tables/t/watch?wait=1m", ""))
	check(t, err)
	defer response.Body.Close()
	if response.ProtoMajor != 2 {
		t.Errorf("the protocol is %s", response.Proto)
	}
	w := watcher{t, bufio.NewReader(response.Body), response.Body}
	w.expect("caught_up", "")
	d.do("PUT /v1/tables/t/keys/a", "1").is(200)
	w.expect("change", `{"key":"a","value":"1"`)
	stop()
	w.expect("error", "")
	check(t, <-served)
}
