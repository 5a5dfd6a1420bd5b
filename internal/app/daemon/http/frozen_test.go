package http

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/daemon/api"
	"github.com/tabled/tabled/internal/testkit/compat"
	"github.com/tabled/tabled/table"
)

func TestFrozenRoutes(t *testing.T) {
	d := start(t, Config{})
	r := routeFacts{schemas: d.server.document.Components.Schemas, inRequests: map[*huma.Schema]bool{}}
	for _, item := range d.server.document.Paths {
		for _, op := range []*huma.Operation{item.Get, item.Head, item.Put, item.Post, item.Patch, item.Delete, item.Options} {
			if op != nil {
				r.operation(op)
			}
		}
	}
	r.observe(d)
	r.schema("event data", schemaOf[api.Change](d.server))
	for name, schema := range r.schemas.Map() {
		r.schema("schema "+name, schema)
	}
	compat.Check(t, "routes.txt", r.facts)
}

// routeFacts flattens the OpenAPI document. What a client must send shares one
// line, so that asking for more is a break.
type routeFacts struct {
	schemas    huma.Registry
	inRequests map[*huma.Schema]bool
	facts      []string
}

func (r *routeFacts) add(subject, format string, args ...any) {
	r.facts = append(r.facts, subject+": "+fmt.Sprintf(format, args...))
}

func (r *routeFacts) operation(op *huma.Operation) {
	name := op.Path + " " + op.Method
	var required []string
	for _, p := range op.Parameters {
		if r.schema(name+" "+p.In+" "+p.Name, p.Schema); p.Required {
			required = append(required, p.Name)
		}
	}
	if body := op.RequestBody; body != nil {
		for contentType, media := range body.Content {
			r.schema(name+" takes "+contentType, media.Schema)
			r.request(name+" takes "+contentType, media.Schema)
		}
		if body.Required {
			required = append(required, "body")
		}
	}
	slices.Sort(required)
	r.add(name, "is %s, guarded %t, requires %v", op.OperationID, op.Security != nil, required)
	for status, response := range op.Responses {
		if len(response.Content) == 0 {
			r.add(name+" gives "+status, "no body")
		}
		for contentType, media := range response.Content {
			r.schema(name+" gives "+status+" "+contentType, media.Schema)
		}
		for header, p := range response.Headers {
			r.schema(name+" gives "+status+" header "+header, p.Schema)
		}
	}
}

func schemaNameOf(s *huma.Schema) string { return s.Ref[strings.LastIndex(s.Ref, "/")+1:] }

// parts returns the schemas inside one, by what to add to its name.
func parts(s *huma.Schema) map[string]*huma.Schema {
	inner := map[string]*huma.Schema{"[]": s.Items}
	inner["{}"], _ = s.AdditionalProperties.(*huma.Schema)
	for name, property := range s.Properties {
		inner["."+name] = property
	}
	for i, choice := range slices.Concat(s.OneOf, s.AnyOf, s.AllOf) {
		inner[fmt.Sprint("|", i)] = choice
	}
	maps.DeleteFunc(inner, func(_ string, s *huma.Schema) bool { return s == nil })
	return inner
}

func (r *routeFacts) schema(name string, s *huma.Schema) {
	if s == nil {
		r.add(name, "anything")
		return
	}
	words := []string{schemaNameOf(s), s.Type, s.Format, s.ContentEncoding}
	if s.Nullable {
		words = append(words, "or null")
	}
	if s.Default != nil {
		words = append(words, fmt.Sprint("default ", s.Default))
	}
	r.add(name, "%s", strings.Join(strings.Fields(strings.Join(words, " ")), " "))
	for _, value := range s.Enum {
		r.add(name, "may be %v", value)
	}
	for _, field := range s.Required {
		r.add(name+"."+field, "always present")
	}
	for suffix, part := range parts(s) {
		r.schema(name+suffix, part)
	}
}

// request notes the required fields of each object that a client sends.
func (r *routeFacts) request(name string, s *huma.Schema) {
	if s != nil && s.Ref != "" {
		name, s = "schema "+schemaNameOf(s), r.schemas.SchemaFromRef(s.Ref)
	}
	if s == nil || r.inRequests[s] {
		return
	}
	if r.inRequests[s] = true; s.Properties != nil {
		r.add(name, "requires %v", slices.Sorted(slices.Values(s.Required)))
	}
	for suffix, part := range parts(s) {
		r.request(name+suffix, part)
	}
}

// observe adds the events, statuses and headers that handlers write themselves,
// which the document does not have.
func (r *routeFacts) observe(d *daemon) {
	for _, name := range []string{api.EventRow, api.EventCaughtUp, api.EventChange, api.EventError} {
		r.add("event name", "%s", name)
	}
	r.add("event line", "%s", api.MoreField)
	for _, c := range []struct{ request, body, header string }{
		{"GET /", "", ""},
		{"PUT /v1/tables/t/keys/a", "1", "If-None-Match: *"},
		{"GET /v1/tables/t/keys/a?fresh=true", "", ""},
		{"HEAD /v1/tables/t/keys/a", "", ""},
		{"GET /v1/tables/t/keys/a", "", `If-None-Match: "0:0"`},
		{"PUT /v1/tables/t/keys/a", "2", `If-Match: "0:7"`},
		{"GET /v1/tables/t/keys/absent", "", ""},
		{"DELETE /v1/tables/t/keys/a", "", `If-Match: "0:0"`},
		{"PUT /v1/state/local/c", `{"a":"1"}`, ""},
		{"GET /v1/state/local/c", "", ""},
	} {
		var headers []string
		if c.header != "" {
			headers = []string{c.header}
		}
		answer, name := d.do(c.request, c.body, headers...), strings.TrimSpace("seen "+c.request+" "+c.header)
		r.add(name, "status %d", answer.status)
		for header := range answer.header {
			if strings.HasPrefix(header, "Tabled-") {
				r.add(name, "header %s", header)
			}
		}
		if tag := answer.header.Get("ETag"); tag != "" && answer.status < http.StatusBadRequest && strings.Contains(c.request, "/v1/") {
			r.add(name, "header ETag: %s", tag)
		}
	}
}

// fullCatalog has a table for which every metric is given.
type fullCatalog struct{ catalog.Catalog }

func (fullCatalog) Statuses(context.Context) (map[string]table.Status, error) {
	return map[string]table.Status{"t": {AsOf: time.Now(), Partitions: []table.PartitionStatus{{}}, Indexes: []table.IndexStatus{{Name: "i"}}}}, nil
}

func (fullCatalog) LogStats() map[string]catalog.LogStats {
	return map[string]catalog.LogStats{"t": {Bytes: 1}}
}

func TestFrozenMetrics(t *testing.T) {
	m := newMetrics(fullCatalog{})
	m.begin(nil, http.MethodGet, "GET /").observe(http.StatusOK)
	families, err := m.registry.Gather()
	check(t, err)
	var facts []string
	for _, family := range families {
		if !strings.HasPrefix(family.GetName(), "tabled_") {
			continue
		}
		for _, metric := range family.GetMetric() {
			var labels []string
			for _, label := range metric.GetLabel() {
				if labels = append(labels, label.GetName()); label.GetName() == "state" || label.GetName() == "outcome" {
					facts = append(facts, fmt.Sprintf("%s has %s=%q", family.GetName(), label.GetName(), label.GetValue()))
				}
			}
			facts = append(facts, fmt.Sprintf("%s %s %v", family.GetName(), strings.ToLower(family.GetType().String()), labels))
		}
	}
	compat.Check(t, "metrics.txt", facts)
}

func (fullCatalog) Writers() map[string]*table.Writer[[]byte] {
	return map[string]*table.Writer[[]byte]{"t": table.NewWriter(nil, table.Bytes(), table.WriterOptions{})}
}
