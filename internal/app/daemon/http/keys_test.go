package http

import (
	"context"
	"encoding/base64"
	"maps"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/daemon/api"
	"github.com/tabled/tabled/log"
)

func TestAnyKeyWorksByEveryRoute(t *testing.T) {
	t.Parallel()
	d := start(t, Config{})
	keys := []string{"", "a", "/", "//", "a/b", "a//b", "a/", "/a", ".", "..", "a/../b", "./a", "a b+c", "%", "%2F", "?a=1&b;#", "keys/x", "é", "\xfb\xff\x00", "\n", strings.Repeat("\xff", log.MaxKeyBytes)}
	for _, key := range keys {
		paths := []string{"key?key=" + url.QueryEscape(key) + "&", "key?key_base64=" + base64.StdEncoding.EncodeToString([]byte(key)) + "&"}
		if key != "" {
			escaped := url.PathEscape(key)
			paths = append(paths, "keys/"+escaped+"?", "keys/"+strings.ReplaceAll(escaped, "%2F", "/")+"?")
		}
		for i, path := range paths {
			value := path + "\x00\xff"
			position := d.do("PUT /v1/tables/t/"+path, value).is(200).position()
			d.do("GET /v1/tables/t/"+paths[(i+1)%len(paths)]+"at_least="+position, "").gives(value)
		}
	}
	if count := parse[api.Count](d.do("GET /v1/tables/t/count?fresh=true", "")); count.Count != len(keys) {
		t.Errorf("%d rows for %d keys", count.Count, len(keys))
	}
	d.do("DELETE /v1/tables/t/keys/", "").fails(400, "bad_request", "key")
	d.do("PUT /v1/tables/t/key", "").fails(400, "bad_request", "either key or key_base64")
	d.do("PUT /v1/tables/t/keys/"+strings.Repeat("k", log.MaxKeyBytes+1), "").fails(413, "too_large", "")
}

func TestEveryValueComesWithItsLength(t *testing.T) {
	t.Parallel()
	d := start(t, Config{})
	for _, size := range []int{0, 1, shortBodyBytes, shortBodyBytes + 1, 2 * pieceBytes} {
		position := d.do("PUT /v1/tables/t/keys/k", strings.Repeat("v", size)).is(200).position()
		for _, line := range []string{"GET /v1/tables/t/keys/k?at_least=" + position, "GET /v1/tables/t/keys/k", "HEAD /v1/tables/t/keys/k"} {
			if got := d.do(line, "").is(200).header.Get("Content-Length"); got != strconv.Itoa(size) {
				t.Errorf("%s: the length of %d bytes is %q", line, size, got)
			}
		}
	}
}

func TestAKeyFromPutToDelete(t *testing.T) {
	t.Parallel()
	d := start(t, Config{})
	const key = " /v1/tables/t/keys/42"
	d.do("GET"+key, "").fails(404, "no_table", "")
	put := d.do("PUT"+key, "", "If-None-Match: *")
	put.gives(`{"position":"` + put.position() + "\"}\n")
	etag := d.do("GET"+key+"?at_least="+put.position(), "").gives("").header.Get("ETag")
	d.do("GET"+key, "", "If-None-Match: "+etag).is(304)
	d.do("PUT"+key, "x", "If-None-Match: *").fails(412, "conflict", "")

	d.do("PUT"+key, "<script>", "If-Match: "+etag).is(200)
	lost := d.do("DELETE"+key, "", "If-Match: "+etag)
	lost.fails(412, "conflict", "")
	got := d.do("GET"+key+"?at_least="+lost.position(), "", "Accept: text/html").gives("<script>")
	if h := got.header; h.Get("Content-Type") != bytesType || h.Get("X-Content-Type-Options") != "nosniff" || !strings.Contains(h.Get("Content-Security-Policy"), "sandbox") {
		t.Errorf("a browser could render this: %v", h)
	}
	row := d.do("GET"+key+"?metadata=true", "")
	if page := d.do("GET /v1/tables/t/rows", ""); !strings.Contains(row.body, `"version":"0:1"`) || !strings.Contains(page.body, strings.TrimSpace(row.body)) {
		t.Errorf("the row is %s, and its page %s", row.body, page.body)
	}

	for _, bad := range [][]string{{"If-Match: "}, {"If-Match: *"}, {"If-Match: x"}, {"If-None-Match: " + etag}, {"If-Match: " + etag, "If-None-Match: *"}, {`If-Match: "0:1"`, "If-Match: " + etag}} {
		d.do("DELETE"+key, "", bad...).fails(400, "bad_request", "")
	}
	position := d.do("DELETE"+key, "", "If-Match: "+got.header.Get("ETag")).is(200).position()
	absent := d.do("GET"+key+"?at_least="+position, "")
	absent.fails(404, "absent", "42")
	absent.position()
}

func TestABoundReadWaitsOrFails(t *testing.T) {
	t.Parallel()
	d := start(t, Config{})
	d.do("PUT /v1/tables/t/keys/a", "1").is(200)
	d.do("GET /v1/tables/t/keys/a?fresh=true&wait=1m", "").gives("1")
	other := d.do("PUT /v1/tables/other/keys/a", "1").position()
	ahead := log.EventID{Offset: log.OffsetAt(99)}.Position().String()
	for _, read := range []string{"", "/keys/a", "/count", "/rows", "/export", "/watch"} {
		d.do("GET /v1/tables/t"+read+"?at_least="+other, "").fails(410, "stale", "another log")
		d.do("GET /v1/tables/t"+read+"?wait=1ms&at_least="+ahead, "").fails(503, "behind", "")
	}
}

func TestMalformedRequestsAreRefusedAndChangeNothing(t *testing.T) {
	t.Parallel()
	d := start(t, Config{})
	for _, c := range []struct{ line, body, words string }{
		{"GET /v1/tables/a%20b", "", "not a table name"},
		{"GET /v1/tables/t/rows?prefx=a", "", "prefx"},
		{"GET /v1/tables/t/rows?prefix=a;b", "", "percent-encode"},
		{"GET /v1/tables/t/rows?prefix=%zz", "", "percent-encode"},
		{"GET /v1/tables/t/rows?prefix=a&prefix=b", "", "twice"},
		{"GET /v1/tables/t/rows?prefix", "", "no value"},
		{"GET /v1/tables/t/rows?limit=1001", "", "1000"},
		{"GET /v1/tables/t/rows?limit=0", "", "limit"},
		{"GET /v1/tables/t/rows?cursor=aYQ&reverse=true", "", "cursor"},
		{"GET /v1/tables/t/rows?at_least=!", "", "at_least"},
		{"GET /v1/tables/t/rows?wait=1h", "", "wait"},
		{"GET /v1/tables/t/watch?from=!", "", "resume"},
		{"PUT /v1/tables/t", `{"partitions":-1}`, "partitions"},
		{"PUT /v1/tables/t", `{"partitions":5000}`, "partitions"},
		{"PUT /v1/tables/t", `{"tombstone_retention":"1 day"}`, "24h"},
		{"PATCH /v1/tables/t", "", "body"},
		{"PATCH /v1/tables/t", "{}", "no rows"},
		{"PATCH /v1/tables/t", `{"a":"1"}`, "unknown field"},
		{"PATCH /v1/tables/t", `{"rows":[]}{"rows":[]}`, "just one"},
		{"PATCH /v1/tables/t", `{"rows":[{"key":"a"}]}`, `"value":null`},
		{"PATCH /v1/tables/t", `{"rows":[{"value":"1"}]}`, "rows[0]"},
		{"PATCH /v1/tables/t", `{"rows":[{"key":"a","value":{}}]}`, "strings"},
		{"PATCH /v1/tables/t", `{"rows":[{"key":"a","value_base64":"!"}]}`, "base64"},
		{"PATCH /v1/tables/t", `{"rows":[{"key":"a","value":"\ud800"}]}`, "Unicode"},
		{"PATCH /v1/tables/t", "{\"rows\":[{\"key\":\"\xff\",\"value\":\"\"}]}", "Unicode"},
		{"PATCH /v1/tables/t", `{"rows":[{"key":"a","value":""},{"key_base64":"YQ==","value":null}]}`, "twice"},
		{"PATCH /v1/tables/t", `{"rows":[{"key":"a","value":""}],"conditions":[{"key":"a"}]}`, "no version"},
		{"POST /v1/tables/t/records", `{"records":[{"key":"a","value":""},{"key":"b","value":"","time":"noon"}]}`, "records[1]"},
		{"POST /v1/tables/t/records", `{"records":[` + strings.Repeat("{},", 1_000_000) + "{}]}", "list items"},
		{"PUT /v1/state/cluster/c", `{"a":null}`, "only a patch"},
		{"PATCH /v1/state/cluster/c", `[]`, "object"},
	} {
		d.do(c.line, c.body).fails(400, "bad_request", c.words)
	}
	d.do("PATCH /v1/tables/t", `{"rows":[]}`, `If-Match: "0:0"`).fails(400, "bad_request", "conditions")
	d.do("PUT /v1/tables/t/keys/a", "x", "Content-Encoding: gzip").fails(400, "bad_request", "gzip")
	d.do("GET /v2", "").fails(404, "no_route", "")
	d.do("POST /v1/tables/t/keys/a", "").fails(405, "method_not_allowed", "GET or PUT or DELETE")
	d.do("GET /v1/tables", "", "Accept: text/html").gives(`{"tables":[],"writable":true,"version":""}` + "\n")
}

func TestAGetWithNoQueryIsAnsweredAsOneWithAQuery(t *testing.T) {
	t.Parallel()
	d := start(t, Config{WriteTokens: []string{"secret"}})
	const token = "Authorization: Bearer secret"
	d.do("PUT /v1/tables/t/keys/a/../b", "1", token).is(200)
	etag := d.do("GET /v1/tables/t/keys/a/../b?fresh=true", "", token).gives("1").header.Get("ETag")
	for _, c := range []struct {
		line    string
		status  int
		headers []string
	}{
		{"GET /v1/tables/t/keys/a/../b", 200, []string{token}},
		{"HEAD /v1/tables/t/keys/a/../b", 200, []string{token}},
		{"GET /v1/tables/t/keys/a/../b", 304, []string{token, "If-None-Match: " + etag}},
		{"GET /v1/tables/t/keys/a/../b", 401, nil},
		{"GET /v1/tables/t/keys/a/../b", 403, []string{token, "Sec-Fetch-Site: cross-site"}},
		{"GET /v1/tables/t/keys/b", 404, []string{token, "Accept: text/html"}},
		{"GET /v1/tables/t/keys/", 400, []string{token}},
		{"GET /v1/tables/u/keys/a", 404, []string{token}},
		{"GET /v1/tables/a%20b/keys/a", 400, []string{token}},
	} {
		short, long := d.do(c.line, "", c.headers...).is(c.status), d.do(c.line+"?metadata=false", "", c.headers...).is(c.status)
		for _, a := range []answer{short, long} {
			a.header.Del("Date")
			if a.header.Get(api.PositionHeader) != "" { // an idle view renews its checkpoints
				position, err := log.ParsePosition(a.position())
				check(t, err)
				a.header.Set(api.PositionHeader, position.LogID()+position.Offset(0).String())
			}
		}
		if short.body != long.body || !maps.EqualFunc(short.header, long.header, slices.Equal) {
			t.Errorf("%s gives %v %q, and with a query %v %q", c.line, short.header, short.body, long.header, long.body)
		}
	}
}

// placed is a reader that has only a position.
type placed struct {
	catalog.Reader
	position log.Position
}

func (p placed) Position(context.Context) (log.Position, error) { return p.position, nil }

func TestTheStampFollowsEveryPartOfThePosition(t *testing.T) {
	t.Parallel()
	var load tableLoad
	first := log.Start("a").With(0, log.OffsetAt(1), "x")
	for _, position := range []log.Position{
		{}, first, first, first.With(0, log.OffsetAt(2), "x"), first, first.With(0, log.OffsetAt(1), "y"),
		first, first.With(1, log.OffsetAt(1), "x"), first, log.Start("b").Merge(first),
	} {
		c := &call{w: &pacedWriter{ResponseWriter: httptest.NewRecorder()}}
		check(t, load.stamp(context.WithValue(t.Context(), callKey{}, c), placed{position: position}))
		if got := c.w.Header().Get(api.PositionHeader); got != position.String() {
			t.Errorf("the stamp is %s, want %s", got, position)
		}
	}
}
