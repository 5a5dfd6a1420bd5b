package http

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/daemon/api"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

func startWithView(t *testing.T, opts table.Options) *daemon {
	tables := catalog.NewLocal(directory{root: t.TempDir()}, catalog.Options{Views: catalog.View{Options: opts}})
	t.Cleanup(func() { check(t, tables.Close()) })
	return start(t, Config{Catalog: tables})
}

func TestIndexPagesHaveEachMatchOnce(t *testing.T) {
	words := table.Index{Name: "words", Terms: func(_ string, value []byte) ([]string, error) { return strings.Split(string(value), " "), nil }}
	d := startWithView(t, table.Options{Indexes: []table.Index{words}})
	for key, value := range map[string]string{"": "a b", "1": "a ab", "2": "a \xff", "3": "", "4": "b"} {
		d.do("PUT /v1/tables/t/key?key="+key, value).is(http.StatusOK)
	}
	for query, want := range map[string][]string{
		"term=a":            {"a:", "a:1", "a:2"},
		"term=a&from_key=1": {"a:1", "a:2"},
		"term=":             {":3"},
		"term=%FF":          {"\xff:2"},
		"term=c":            nil,
		"prefix=a":          {"a:", "a:1", "a:2", "ab:1"},
		"from=ab&to=c":      {"ab:1", "b:", "b:4"},
		"":                  {":3", "a:", "a:1", "a:2", "ab:1", "b:", "b:4", "\xff:2"},
	} {
		for limit := 1; limit <= 3; limit++ {
			var got []string
			for cursor, more := "", true; more && len(got) < 20; more = cursor != "" {
				page := parse[api.Page](d.do(fmt.Sprintf("GET /v1/tables/t/indexes/words?limit=%d&cursor=%s&%s", limit, cursor, query), "").is(http.StatusOK))
				for _, row := range page.Rows {
					match, err := row.DecodeMatch()
					check(t, err)
					got = append(got, match.Term+":"+match.Key)
				}
				cursor = page.Next
			}
			if !slices.Equal(got, want) {
				t.Errorf("%s in pages of %d = %q, want %q", query, limit, got, want)
			}
		}
	}
	d.do("GET /v1/tables/t/indexes/words/export?term=ab", "").gives(`{"key":"1","value":"a ab","term":"ab"}` + "\n")
	d.do("GET /v1/tables/t/indexes/other?term=a", "").fails(http.StatusNotFound, "no_index", "other")
	d.do("GET /v1/tables/t/indexes/other/export", "").fails(http.StatusNotFound, "no_index", "other")
	d.do("GET /v1/tables/t/indexes/words?term=&prefix=a", "").fails(http.StatusBadRequest, "bad_request", "either term")
	d.do("GET /v1/tables/t/indexes/words?cursor=aMQ", "").fails(http.StatusBadRequest, "bad_request", "cursor")
	if metrics := d.do("GET /metrics", "").body; !strings.Contains(metrics, `tabled_table_index_entries{index="words",table="t"} 8`) {
		t.Errorf("the metrics lack the index:\n%s", metrics)
	}
}

func TestAnUnreadableRowKeepsItsPlace(t *testing.T) {
	d := startWithView(t, table.Options{Mapping: table.Mapping{Name: "m", Map: func(_ context.Context, r log.Record) (table.Mapped, error) {
		row := table.Mapped{Key: []byte(strings.ToLower(string(r.Key))), Value: r.Value}
		if string(r.Value) == "bad" {
			row.Err = errors.New("torn")
		}
		return row, nil
	}}})
	d.do("PATCH /v1/tables/t", `{"rows":[{"key":"A","value":"1"},{"key":"b","value":"bad"},{"key":"c","value":"3"}]}`).is(http.StatusOK)

	const bad = `{"key":"b","unreadable":"torn","version":"0:1"`
	d.do("GET /v1/tables/t/keys/b", "").fails(http.StatusUnprocessableEntity, "unreadable", "torn")
	d.do("GET /v1/tables/t/export", "").withoutTimes().gives(`{"key":"a","value":"1",TIME}` + "\n" + bad + "}\n" + `{"key":"c","value":"3",TIME}` + "\n")
	for _, got := range []answer{d.do("GET /v1/tables/t/rows", ""), d.do("POST /v1/tables/t/get", `{"keys":["a","b","c","d"]}`)} {
		if len(parse[api.Page](got).Rows) != 3 || !strings.Contains(got.body, bad) || !strings.Contains(got.body, `"log_key":"A"`) {
			t.Errorf("%s = %s", got.line, got.body)
		}
	}
	if metrics := d.do("GET /metrics", "").body; !strings.Contains(metrics, `tabled_table_unreadable_rows{table="t"} 1`) {
		t.Errorf("the metrics lack the row:\n%s", metrics)
	}

	w := d.watch("/v1/tables/t/watch?from=&prefix=b")
	w.expect(api.EventRow, bad)
	w.expect(api.EventCaughtUp, "")
	d.do("PUT /v1/tables/t/keys/b", "bad").is(http.StatusOK)
	w.expect(api.EventChange, `{"key":"b","unreadable":"torn","version":"0:3","position":`)
	d.do("PUT /v1/tables/t/keys/b", "2").is(http.StatusOK)
	w.expect(api.EventChange, `{"key":"b","value":"2"`)
}

func TestAKeyOutsideTheSubsetIsMisdirected(t *testing.T) {
	d := startWithView(t, table.Options{Subset: []int{1}})
	d.do("PUT /v1/tables/t", `{"partitions":2}`).is(http.StatusCreated)
	d.do("PATCH /v1/tables/t", `{"rows":[{"key":"a","value":"1"},{"key":"d","value":"2"}]}`).is(http.StatusOK)
	d.do("GET /v1/tables/t/keys/d", "").gives("2")
	for _, got := range []answer{d.do("GET /v1/tables/t/keys/a", ""), d.do("POST /v1/tables/t/get", `{"keys":["d","a"]}`)} {
		if problem := got.fails(http.StatusMisdirectedRequest, "outside_subset", `"a"`); problem.Partition == nil || *problem.Partition != 0 {
			t.Errorf("%s names no partition 0: %s", got.line, got.body)
		}
	}
}
