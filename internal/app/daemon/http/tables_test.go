package http

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/daemon/api"
	"github.com/tabled/tabled/internal/app/doctor"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

func TestCreateListCompactAndExamine(t *testing.T) {
	t.Parallel()
	d := start(t, Config{Version: "v1"})
	d.do("PUT /v1/tables/a", "").is(201)
	d.do("PUT /v1/tables/b", "\ufeff{\"partitions\":3,\r\n\"tombstone_retention\":\"48h\"}\r\n").is(201)
	d.do("PUT /v1/tables/b", "").fails(409, "exists", "")
	if status := parse[table.Status](d.do("GET /v1/tables/b?fresh=true&wait=1m", "")); status.State != table.StateReady || len(status.Partitions) != 3 {
		t.Errorf("status = %+v", status)
	}
	if list := parse[api.Tables](d.do("GET /v1/tables", "")); len(list.Tables) != 2 || list.Tables[0].Status != nil || list.Tables[1].Status == nil || list.Version != "v1" {
		t.Errorf("tables = %+v", list)
	}
	d.do("PUT /v1/tables/a/keys/k", "1").is(200)
	d.do("PUT /v1/tables/a/keys/k", "2").is(200)
	before := parse[doctor.Report](d.do("GET /v1/tables/a/doctor", "").is(200))
	d.do("POST /v1/tables/a/compact", "").is(204)
	after := parse[doctor.Report](d.do("POST /v1/tables/a/doctor", `{"delete_older_sources":true}`).is(200))
	if before.Records != 2 || after.Records != 1 {
		t.Errorf("%d records, and %d after compaction", before.Records, after.Records)
	}
}

// patch sets rows of the table t, and waits until reads see them.
func (d *daemon) patch(rows map[string][]byte) {
	d.t.Helper()
	body, err := api.Marshal(api.PatchOf(table.Patch[[]byte]{Set: rows}, nil))
	check(d.t, err)
	position := d.do("PATCH /v1/tables/t", string(body)).is(200).position()
	d.do("GET /v1/tables/t?wait=1m&at_least="+position, "").is(200)
}

func keysOf(t *testing.T, page api.Page) (keys []string) {
	for _, wire := range page.Rows {
		row, err := wire.Decode()
		check(t, err)
		keys = append(keys, row.Key)
	}
	return keys
}

func TestPagesGiveEachKeyOnce(t *testing.T) {
	t.Parallel()
	d := start(t, Config{}, func(l *limits) { l.pageBytes = 30 })
	all := []string{"", "\x00", "a", "a\x00", "a\x00\x00", "ab", "b", "\xff", "\xff\xff"}
	rows := map[string][]byte{}
	for _, key := range all {
		rows[key] = []byte("0123456789")
	}
	d.patch(rows)
	for query, want := range map[string][]string{"": all, "prefix=a": all[2:6], "prefix=%FF": all[7:], "from=a%00&to=b": all[3:6], "prefix=c": nil} {
		for _, limit := range []int{1, 2, 1000} {
			for _, reverse := range []bool{false, true} {
				var got []string
				for cursor, more := "", true; more; more = cursor != "" {
					page := parse[api.Page](d.do(fmt.Sprintf("GET /v1/tables/t/rows?%s&limit=%d&reverse=%v&cursor=%s", query, limit, reverse, cursor), "").is(200))
					if len(page.Rows) > min(limit, 3) || len(got) > len(all) {
						t.Fatalf("%s: a page of %d rows after %q", query, len(page.Rows), got)
					}
					got, cursor = append(got, keysOf(t, page)...), page.Next
				}
				if reverse {
					slices.Reverse(got)
				}
				if !slices.Equal(got, want) {
					t.Errorf("%s, limit %d, reverse %v: %q, want %q", query, limit, reverse, got, want)
				}
			}
		}
	}
}

func TestPatchAndGetMany(t *testing.T) {
	t.Parallel()
	d := start(t, Config{}, func(l *limits) { l.getManyBytes = 100 })
	d.patch(map[string][]byte{"a": {}, "b": {1}, "\xff": {0xfe}, "large": make([]byte, 101)})
	const patch = `{"rows":[{"key":"b","value":null},{"key":"c","value":"\ud83d\ude00 \\ud800"}],"conditions":[{"key":"c","version":"absent"}]}`
	d.do("PATCH /v1/tables/t", patch).is(200)
	d.do("PATCH /v1/tables/t", patch).fails(412, "conflict", `"c"`)
	page := parse[api.Page](d.do("POST /v1/tables/t/get?fresh=true", `{"keys":["c","b","a","c"],"keys_base64":["_w"]}`).is(200))
	if keys := keysOf(t, page); !slices.Equal(keys, []string{"c", "a", "\xff"}) {
		t.Errorf("keys = %q", keys)
	}
	d.do("POST /v1/tables/t/get", `{"keys":["large"]}`).fails(413, "too_large", "fewer keys")
	d.do("POST /v1/tables/t/get", `{"keys":[`+strings.Repeat(`"a",`, api.MaxPageRows)+`"a"]}`).fails(413, "too_large", "1001 keys")
	d.do("GET /v1/tables/t/export?to=d", "").withoutTimes().gives(`{"key":"a","value":"",TIME}` + "\n" + `{"key":"c","value":"😀 \\ud800",TIME}` + "\n")
	d.do("GET /v1/tables/t/export?prefix=z", "").gives("").position()
}

func TestRecordsKeepTheirMetadataAndAFailureSaysWhatIsStored(t *testing.T) {
	t.Parallel()
	d := start(t, Config{})
	const metadata = `"time":"2020-01-02T03:04:05.678Z","headers":[{"key":"h","value":null},{"key":"h","value_base64":"/w=="}]}`
	if stored := parse[api.Stored](d.do("POST /v1/tables/t/records", `{"records":[{"key":"a","value":"1",`+metadata+`]}`).is(200)); stored.Stored != 1 {
		t.Errorf("stored = %+v", stored)
	}
	d.do("GET /v1/tables/t/export?fresh=true&metadata=true", "").gives(`{"key":"a","value":"1","version":"0:0",` + metadata + "\n")
	d.do("GET /v1/tables/t/export", "").gives(`{"key":"a","value":"1",` + metadata + "\n")
	d.do("POST /v1/tables/t/records", `{"records":[{"key":"b","value":"1","time":"2026-13-45T99:99:99.5Z"}]}`).fails(400, "bad_request", "2026-13-45")

	long := strings.Repeat("k", log.MaxKeyBytes+1)
	problem := d.do("POST /v1/tables/t/records", `{"records":[{"key":"a","value":null},{"key":"`+long+`","value":""},{"key":"c","value":""}]}`).fails(413, "too_large", "")
	if problem.Stored != 1 || problem.Record == nil || *problem.Record != 1 || problem.Position.IsZero() {
		t.Errorf("problem = %+v", problem)
	}
	d.do("GET /v1/tables/t/export?fresh=true", "").gives("")
}

// damaged is a catalog whose scans fail after their first row.
type damaged struct{ catalog.Catalog }

type damagedReader struct{ catalog.Reader }

func (c damaged) Reader(ctx context.Context, name string) (catalog.Reader, error) {
	reader, err := c.Catalog.Reader(ctx, name)
	return damagedReader{reader}, err
}

func (damagedReader) Scan(context.Context, table.Range) iter.Seq2[table.Row[[]byte], error] {
	return func(yield func(table.Row[[]byte], error) bool) {
		_ = yield(table.Row[[]byte]{Key: "a"}, nil) && yield(table.Row[[]byte]{}, log.ErrCorrupt)
	}
}

func TestABrokenExportCannotPassForWhole(t *testing.T) {
	t.Parallel()
	d := start(t, Config{Catalog: damaged{newCatalog(t, nil)}})
	d.patch(map[string][]byte{"a": nil})
	d.do("GET /v1/tables/t/rows", "").fails(500, "corrupt", "")
	response, err := d.client.Do(d.request("GET /v1/tables/t/export", ""))
	check(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if !errors.Is(err, io.ErrUnexpectedEOF) || !regexp.MustCompile(`^{"key":"a","value":"","time":"[^"]+"}\n{"error":{.*"code":"corrupt".*}}\n$`).Match(text) {
		t.Errorf("export = %q, %v", text, err)
	}
}

func TestComponentState(t *testing.T) {
	t.Parallel()
	d := start(t, Config{})
	for _, scope := range []string{"cluster", "local"} {
		path := " /v1/state/" + scope + "/a//.."
		d.do("GET /v1/state/"+scope, "").gives(`{"components":[]}` + "\n")
		unset := d.do("GET"+path, "").gives(`{"version":-1,"state":{}}` + "\n").header.Get("ETag")
		first := d.do("PUT"+path, `{"a":"1","b":"2"}`, "If-Match: "+unset).gives(`{"version":0}` + "\n").header.Get("ETag")
		d.do("PUT"+path, `{}`, "If-None-Match: *").fails(412, "conflict", "version 0")
		d.do("PATCH"+path, `{"a":null,"c":""}`, "If-Match: "+first).gives(`{"version":1}` + "\n")
		d.do("DELETE"+path, "", "If-Match: "+first).fails(412, "conflict", "")
		d.do("DELETE"+path, "", "If-Match: one").fails(400, "bad_request", "whole number")
		d.do("GET /v1/state/"+scope+"/"+url.PathEscape("a//.."), "").gives(`{"version":1,"state":{"b":"2","c":""}}` + "\n")
		d.do("PUT /v1/state/"+scope+"/%FF", "{}").is(200)
		d.do("GET /v1/state/"+scope, "").gives(`{"components":["a//.."],"components_base64":["/w=="]}` + "\n")
		d.do("DELETE"+path, "").gives(`{"version":-1}` + "\n")
	}
	d.do("GET /v1/state/global", "").fails(404, "no_scope", "local or cluster")
}

// gated is a log that gives no records until its gate is closed.
type gated struct {
	log.Log
	gate chan struct{}
}

func (g gated) Read(ctx context.Context, from log.Position, partitions []int, fn func(*log.Batch) error) error {
	select {
	case <-g.gate:
		return g.Log.Read(ctx, from, partitions, fn)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func TestNotReadyNeverLooksAbsent(t *testing.T) {
	t.Parallel()
	gate := make(chan struct{})
	tables := newCatalog(t, func(name string, lg log.Log) log.Log {
		if name == "slow" {
			return gated{lg, gate}
		}
		return lg
	})
	d := start(t, Config{Catalog: tables, Tables: []string{"slow", "late"}})
	d.do("PUT /v1/tables/slow/keys/a", "1").is(200)
	for _, read := range []string{"keys/b", "count", "rows", "export", "watch"} {
		early := d.do("GET /v1/tables/slow/"+read+"?wait=0s", "")
		if early.fails(503, "not_ready", ""); early.header.Get("Retry-After") == "" {
			t.Errorf("%s has no Retry-After", read)
		}
	}
	if status := parse[table.Status](d.do("GET /v1/tables/slow", "").is(200)); status.State != table.StateLoading {
		t.Errorf("status = %+v", status)
	}
	d.do("POST /v1/tables/slow/compact", "").fails(501, "unsupported", "ask the broker")
	d.do("GET /healthz", "").gives("ok\n")
	d.do("GET /readyz", "").fails(503, "not_ready", "late, slow")

	close(gate)
	d.do("GET /v1/tables/slow/keys/a?wait=1m", "").gives("1")
	d.do("GET /readyz", "").fails(503, "not_ready", "1 of 2")
	d.do("PUT /v1/tables/late", "").is(201)
	eventually(t, "ready", func() bool { return d.do("GET /readyz", "").status == 200 })
	check(t, d.server.Close())
	d.do("GET /readyz", "").fails(503, "closed", "shutting down")
}
