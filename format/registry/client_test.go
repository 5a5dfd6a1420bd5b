package registry_test

import (
	"io"
	"net/http"
	"testing"

	"github.com/tabled/tabled/format/registry"
)

func TestAReferenceIsInItsReferrersContext(t *testing.T) {
	answers := map[string]string{
		"/schemas/ids/1": `{"subject":":.a:order", "references":[{"name":"Line","subject":"line","version":1}],
			"schema":"{\"type\":\"record\",\"name\":\"Order\",\"fields\":[{\"name\":\"line\",\"type\":\"Line\"}]}"}`,
		"/subjects/:.a:line/versions/1": `{"subject":":.a:line", "references":[{"name":"Item","subject":":.b:item","version":1}],
			"schema":"{\"type\":\"record\",\"name\":\"Line\",\"fields\":[{\"name\":\"item\",\"type\":\"Item\"}]}"}`,
		"/subjects/:.b:item/versions/1": `{"references":[{"name":"Unit","subject":"unit","version":1}],
			"schema":"{\"type\":\"record\",\"name\":\"Item\",\"fields\":[{\"name\":\"unit\",\"type\":\"Unit\"}]}"}`,
		"/subjects/:.b:unit/versions/1": `{"schema":"{\"type\":\"enum\",\"name\":\"Unit\",\"symbols\":[\"KG\"]}"}`,
		"/subjects/unit/versions/1":     `{"schema":"{\"type\":\"enum\",\"name\":\"Unit\",\"symbols\":[\"LB\"]}"}`,
	}
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if answers[r.URL.Path] == "" {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = io.WriteString(w, answers[r.URL.Path])
	})
	wantValue(t, open(t, registry.Config{URL: url}), framed(1, long(0)), `{"line":{"item":{"unit":"KG"}}}`)
}
