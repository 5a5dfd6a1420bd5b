package http

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tabled/tabled/internal/app/daemon/api"
)

// dataRoutes returns a request line for each operation under /v1 that the
// OpenAPI document has, so that no new route escapes these tests.
func (d *daemon) dataRoutes() (reading, writing []string) {
	document := parse[struct {
		Paths map[string]map[string]struct{}
	}](d.do("GET /openapi.json", "").is(200))
	fill := strings.NewReplacer("{table}", "t", "{key}", "k", "{scope}", "cluster", "{component}", "c")
	for path, methods := range document.Paths {
		for method := range methods {
			line := strings.ToUpper(method) + " " + fill.Replace(path)
			switch {
			case !strings.HasPrefix(path, "/v1/"):
			case method == "get" || strings.HasSuffix(path, "/get"):
				reading = append(reading, line)
			default:
				writing = append(writing, line)
			}
		}
	}
	if len(reading) < 12 || len(writing) < 12 {
		d.t.Fatalf("the document has only %q and %q", reading, writing)
	}
	return reading, writing
}

func TestEveryRouteAsksForItsToken(t *testing.T) {
	t.Parallel()
	d := start(t, Config{ReadTokens: []string{"r1", "r2"}, WriteTokens: []string{"w", ""}, Tables: []string{"hidden"}})
	const reader, writer = "Authorization: Bearer r2", "Authorization: bearer w"
	reading, writing := d.dataRoutes()
	for _, line := range slices.Concat(reading, writing, []string{"GET /metrics"}) {
		for _, header := range []string{"Accept: */*", "Authorization: Bearer ", "Authorization: Bearer r", "Authorization: Basic w"} {
			refused := d.do(line, "{}", header)
			if refused.fails(401, "unauthorized", "token"); refused.header.Get("WWW-Authenticate") == "" {
				t.Errorf("%s has no challenge", line)
			}
		}
	}
	for _, line := range writing {
		d.do(line, "{}", reader).fails(403, "read_only", "write token")
	}
	for _, line := range reading {
		if got := d.do(line, "{}", reader); got.status == 401 || got.status == 403 {
			t.Errorf("%s: %s", line, got.body)
		}
	}
	if parse[api.Tables](d.do("GET /v1/tables", "", reader)).Writable || !parse[api.Tables](d.do("GET /v1/tables", "", writer)).Writable {
		t.Error("writable does not follow the token")
	}
	d.do("PUT /v1/tables/t/keys/k", "v", writer, "Host: tabled.example").is(200)
	d.do("GET /metrics", "", reader).is(200)
	d.do("GET /", "").is(200)
	if problem := d.do("GET /readyz", "").fails(503, "not_ready", "1 of 1"); strings.Contains(problem.Detail, "hidden") {
		t.Errorf("a stranger learns a table's name: %s", problem.Detail)
	}
}

func TestReadOnlyRefusesEveryWrite(t *testing.T) {
	t.Parallel()
	d := start(t, Config{ReadOnly: true, WriteTokens: []string{"w"}})
	_, writing := d.dataRoutes()
	for _, line := range writing {
		d.do(line, "{}", "Authorization: Bearer w").fails(403, "read_only", "no writes")
	}
	d.do("GET /v1/tables", "", "Authorization: Bearer w").gives(`{"tables":[],"writable":false,"version":""}` + "\n")
}

func TestOnlyNamedTablesAreServed(t *testing.T) {
	t.Parallel()
	tables := newCatalog(t, nil)
	start(t, Config{Catalog: tables}).patch(map[string][]byte{"k": nil})
	d := start(t, Config{Catalog: tables, Tables: []string{"named"}, OnlyNamed: true})
	reading, writing := d.dataRoutes()
	bodies := map[string]string{"PATCH /v1/tables/t": `{"rows":[]}`, "POST /v1/tables/t/records": `{"records":[]}`}
	for _, line := range slices.Concat(reading, writing) {
		if body, special := bodies[line]; special {
			d.do(line, body).fails(404, "not_served", "")
		} else if strings.Contains(line, "/tables/t") {
			d.do(regexp.MustCompile("/key$").ReplaceAllString(line, "/key?key=k"), "{}").fails(404, "not_served", "")
		}
	}
	if list := parse[api.Tables](d.do("GET /v1/tables", "")).Tables; len(list) != 1 || list[0].Name != "named" {
		t.Errorf("tables = %+v", list)
	}
}

func TestOtherOriginsAndNamesAreTurnedAway(t *testing.T) {
	t.Parallel()
	d := start(t, Config{Hosts: []string{"Tabled.example:7070"}})
	reading, writing := d.dataRoutes()
	for _, headers := range [][]string{
		{"Host: other.example"},
		{"Host: localhost.other.example"},
		{"Host: other.example", "Origin: http://other.example", "Sec-Fetch-Site: same-origin"},
		{"Origin: http://other.example"},
		{"Origin: http://127.0.0.1:1"},
		{"Origin: null"},
		{"Sec-Fetch-Site: cross-site"},
		{"Sec-Fetch-Site: same-site"},
	} {
		for _, line := range slices.Concat(reading, writing, []string{"GET /metrics", "OPTIONS /v1/tables/t"}) {
			d.do(line, "{}", headers...).fails(403, "foreign", "")
		}
	}
	for _, header := range []string{"Host: localhost:1", "Host: [::1]:7070", "Host: tabled.EXAMPLE.", "Origin: " + d.url, "Sec-Fetch-Site: none", "Sec-Fetch-Site: same-origin"} {
		d.do("GET /v1/tables", "", header).gives(`{"tables":[],"writable":true,"version":""}` + "\n")
	}
	d.do("GET /", "", "Sec-Fetch-Site: cross-site").is(200)
	d.do("GET /", "", "Host: other.example").fails(403, "foreign", "other.example")
	d.do("GET /readyz", "", "Host: other.example").gives("ready\n")
}

func TestTheOpenAPIDocumentIsWhole(t *testing.T) {
	t.Parallel()
	got := start(t, Config{}).do("GET /openapi.json", "").is(200)
	document := parse[struct {
		Components struct {
			Schemas map[string]struct {
				Properties map[string]struct{}
				Required   []string
			}
		}
	}](got)
	schemas := document.Components.Schemas
	for _, ref := range regexp.MustCompile(`#/components/schemas/(\w+)`).FindAllStringSubmatch(got.body, -1) {
		if _, found := schemas[ref[1]]; !found {
			t.Errorf("nothing defines %s", ref[0])
		}
	}
	if fields := slices.Sorted(maps.Keys(schemas["Row"].Properties)); !slices.Equal(fields, strings.Fields("expires headers key key_base64 log_key log_key_base64 term term_base64 time unreadable value value_base64 version")) {
		t.Errorf("a row has %q", fields)
	}
	if slices.Contains(schemas["Status"].Required, "error") || !strings.Contains(got.body, api.ProblemType) {
		t.Errorf("a status needs %q, or errors are not described", schemas["Status"].Required)
	}
}

func TestNothingIsRedirected(t *testing.T) {
	t.Parallel()
	d := start(t, Config{})
	for _, line := range []string{
		"PUT //v1/tables/t/keys/a//b", "PUT /v1//tables/t/keys/a//b", "DELETE /v1/tables/t//keys/a/../b", "PUT /v1/tables/t/./keys/a",
		"PUT /v1/tables/t/keys", "PUT //v1/state/local/a//b", "PUT /v1/state/local", "GET //healthz", "GET /console", "GET //nothing",
		"POST /v1/tables/t/keys",
	} {
		d.do(line, "{}").fails(404, "no_route", "")
	}
	d.do("GET /v1/tables/t", "").fails(404, "no_table", "")
}

func TestNoWriteIgnoresACondition(t *testing.T) {
	t.Parallel()
	d := start(t, Config{})
	_, writing := d.dataRoutes()
	for _, line := range writing {
		refused := []string{"If-Unmodified-Since", "If-Modified-Since", "If-Range"}
		if !strings.Contains(line, "/key") && !strings.Contains(line, "/state/") {
			refused = append(refused, "If-Match", "If-None-Match")
		}
		for _, name := range refused {
			for _, value := range []string{"*", ""} {
				d.do(line, "{}", name+": "+value).fails(400, "bad_request", "does not take "+name)
			}
		}
	}
	d.do("GET /v1/tables/t", "").fails(404, "no_table", "")
}

func TestNoRouteDropsARepeatedField(t *testing.T) {
	t.Parallel()
	d := start(t, Config{})
	for line, body := range map[string]string{
		"PATCH /v1/tables/t":        `{"rows":[{"key":"e","value":""}],"rows":[]}`,
		"POST /v1/tables/t/records": `{"records":[{"key":"a","value":"keep","Value":null}]}`,
		"POST /v1/tables/t/get":     `{"keys":["a"],"keys":[]}`,
		"PUT /v1/tables/t":          `{"partitions":2,"partitions":1}`,
		"POST /v1/tables/t/doctor":  `{"delete_older_sources":false,"delete_older_sources":true}`,
		"PUT /v1/state/local/c":     `{"a":"1","a":"2"}`,
	} {
		d.do(line, body).fails(400, "bad_request", "twice")
	}
	d.do("PUT /v1/state/local/c", `{"a":"1","A":"2"}`).is(200) // these are keys, not fields
}
