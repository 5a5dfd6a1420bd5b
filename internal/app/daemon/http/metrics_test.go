package http

import (
	"strings"
	"testing"
)

func TestEachRequestIsCountedOnceUnderItsRoute(t *testing.T) {
	t.Parallel()
	d := start(t, Config{})
	d.do("PUT /v1/tables/t/keys/a", "1").is(200)
	d.do("GET /v1/tables/t/keys/a?fresh=true", "").gives("1")
	d.do("GET /v1/tables/t/keys/a", "").gives("1")
	d.do("GET /v1/tables/t/keys/b", "").is(404)
	d.do("GET /v1/tables/t/keys/a", "", "Sec-Fetch-Site: cross-site").is(403)
	d.do("GET /v1//tables", "").is(404)
	d.do("BREW /v1/tables", "").is(405)
	defer d.watch("/v1/tables/t/watch").Close()

	const count = "tabled_http_request_duration_seconds_count"
	want := count + `{code="200",method="get",route="/v1/tables/{table}/keys/{key...}"} 2
` + count + `{code="200",method="get",route="/v1/tables/{table}/watch"} 1
` + count + `{code="200",method="put",route="/v1/tables/{table}/keys/{key...}"} 1
` + count + `{code="403",method="get",route="/v1/tables/{table}/keys/{key...}"} 1
` + count + `{code="404",method="get",route=""} 1
` + count + `{code="404",method="get",route="/v1/tables/{table}/keys/{key...}"} 1
` + count + `{code="405",method="unknown",route=""} 1
`
	var got strings.Builder
	for line := range strings.Lines(d.do("GET /metrics", "").is(200).body) {
		if strings.HasPrefix(line, count) {
			got.WriteString(line)
		}
	}
	if got.String() != want {
		t.Errorf("the counts are\n%swant\n%s", &got, want)
	}
	eventually(t, "only the watch and the scrape are in flight", func() bool {
		return strings.Contains(d.do("GET /metrics", "").body, "\ntabled_http_requests_in_flight 2\n")
	})
}
