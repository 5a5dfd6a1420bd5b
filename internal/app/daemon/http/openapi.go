package http

import (
	"cmp"
	"net/http"
	"reflect"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/tabled/tabled/internal/app/daemon/api"
)

const (
	jsonType   = "application/json"
	bytesType  = "application/octet-stream"
	linesType  = "application/jsonl"
	eventsType = "text/event-stream"
	textType   = "text/plain; charset=utf-8"
)

// newDocument returns an OpenAPI document with no routes. huma only describes the
// API: its handlers cannot bound all bodies together, nor tell a client that is
// gone from a fault.
func newDocument(version string) *huma.OpenAPI {
	schemas := huma.NewMapRegistry("#/components/schemas/", schemaName)
	schemas.RegisterTypeAlias(reflect.TypeFor[api.Nullable](), reflect.TypeFor[*string]())
	return &huma.OpenAPI{
		OpenAPI: "3.1.0",
		Info: &huma.Info{
			Title: "tabled", Version: cmp.Or(version, "unknown"),
			Description: "Compacted topics as tables. Reads and writes of a table answer with the header " + api.PositionHeader + ", which at_least takes.",
		},
		Components: &huma.Components{
			Schemas:         schemas,
			SecuritySchemes: map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}},
		},
	}
}

// schemaName adds the package to the names that say too little without it.
func schemaName(t reflect.Type, hint string) string {
	name := huma.DefaultSchemaNamer(t, hint)
	if strings.HasPrefix(strings.TrimPrefix(t.String(), "*"), "doctor.") {
		return "Doctor" + name
	}
	return name
}

// describe adds a route to the document.
func describe[Out any](s *Server, rt route, in input) {
	if rt.gives == nil && rt.status == 0 {
		rt.gives = content(jsonType, schemaOf[Out](s))
	}
	status := cmp.Or(rt.status, http.StatusOK)
	op := &huma.Operation{
		OperationID: rt.id, Method: rt.method, Path: rt.path, Summary: rt.summary, RequestBody: rt.takes,
		Responses: map[string]*huma.Response{
			strconv.Itoa(status): {Description: http.StatusText(status), Content: rt.gives},
			"default":            {Description: "Error", Content: content(api.ProblemType, schemaOf[api.Problem](s))},
		},
	}
	for _, p := range in.params {
		op.Parameters = append(op.Parameters, p.Param)
	}
	if in.body != nil {
		schema := in.schemas.Schema(in.body.Type, true, "")
		op.RequestBody = &huma.RequestBody{Required: in.needsBody(), Content: content(jsonType, schema)}
	}
	if rt.access != public {
		op.Security = []map[string][]string{{"token": {}}, {}}
	}
	s.document.AddOperation(op)
}

// schemaOf returns the schema of a body.
func schemaOf[T any](s *Server) *huma.Schema {
	return s.document.Components.Schemas.Schema(reflect.TypeFor[T](), true, "")
}

func content(contentType string, schema *huma.Schema) map[string]*huma.MediaType {
	return map[string]*huma.MediaType{contentType: {Schema: schema}}
}

func textSchema(description string) *huma.Schema {
	return &huma.Schema{Type: huma.TypeString, Description: description}
}
