package server

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/tabled/tabled/internal/api"
)

const (
	jsonType   = "application/json"
	bytesType  = "application/octet-stream"
	linesType  = "application/jsonl"
	eventsType = "text/event-stream"
	textType   = "text/plain; charset=utf-8"
)

// This variable is huma's only way to give its own refusals another form. All
// of them are of malformed requests, since bodies are read before it sees them.
func init() {
	huma.NewError = func(_ int, message string, causes ...error) huma.StatusError {
		var texts []string
		for _, cause := range causes {
			if detail, ok := errors.AsType[*huma.ErrorDetail](cause); ok {
				texts = append(texts, fmt.Sprintf("%.80s: %.300s", detail.Location, detail.Message))
			} else if cause != nil {
				texts = append(texts, fmt.Sprintf("%.300s", cause))
			}
		}
		return api.ProblemOf(badRequest(errors.New(cmp.Or(strings.Join(texts, "; "), message))))
	}
}

func newAPI(routes router, version string) huma.API {
	schemas := huma.NewMapRegistry("#/components/schemas/", schemaName)
	schemas.RegisterTypeAlias(reflect.TypeFor[api.Nullable](), reflect.TypeFor[*string]())
	return humago.New(routes, huma.Config{
		OpenAPI: &huma.OpenAPI{
			OpenAPI: "3.1.0",
			Info: &huma.Info{
				Title: "tabled", Version: cmp.Or(version, "unknown"),
				Description: "Compacted topics as tables. Reads and writes of a table answer with the header " + api.PositionHeader + ", which at_least takes.",
			},
			Components: &huma.Components{
				Schemas:         schemas,
				SecuritySchemes: map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}},
			},
		},
		Formats: map[string]huma.Format{jsonType: {
			Marshal:   writeJSON[any],
			Unmarshal: api.Unmarshal[any],
		}, "json": { // for application/problem+json
			Marshal: writeJSON[any],
		}},
		DefaultFormat: jsonType,
	})
}

// schemaName adds the package to the names that say too little without it.
func schemaName(t reflect.Type, hint string) string {
	name := huma.DefaultSchemaNamer(t, hint)
	if strings.HasPrefix(strings.TrimPrefix(t.String(), "*"), "doctor.") {
		return "Doctor" + name
	}
	return name
}

func (rt route) operation() huma.Operation {
	op := huma.Operation{
		OperationID: rt.id, Method: rt.method, Path: rt.path, Summary: rt.summary,
		DefaultStatus: cmp.Or(rt.status, http.StatusOK),
		RequestBody:   rt.takes,
		// Server.admit bounds the body, and package api checks it, in one pass.
		MaxBodyBytes: -1, BodyReadTimeout: -1, SkipValidateBody: true,
	}
	if rt.gives != nil {
		op.Responses = map[string]*huma.Response{strconv.Itoa(op.DefaultStatus): {Content: rt.gives}}
	}
	if rt.access != public {
		op.Security = []map[string][]string{{"token": {}}, {}}
		op.RejectUnknownQueryParameters = true
	}
	return op
}

// schemaOf returns the schema of a body that a handler reads or writes itself.
func schemaOf[T any](s *Server) *huma.Schema {
	return s.api.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[T](), true, "")
}

func content(contentType string, schema *huma.Schema) map[string]*huma.MediaType {
	return map[string]*huma.MediaType{contentType: {Schema: schema}}
}

func textSchema(description string) *huma.Schema {
	return &huma.Schema{Type: huma.TypeString, Description: description}
}

const shortBodyBytes = 1 << 10

// written is the answer of a handler that writes it itself, once nothing that
// deserves an error status can go wrong.
func written(contentType string, body []byte) *huma.StreamResponse {
	return &huma.StreamResponse{Body: func(ctx huma.Context) {
		w := ctx.BodyWriter().(*pacedWriter)
		header := w.Header()
		header["Content-Type"] = []string{contentType}
		// net/http adds the length of a short body itself, and more cheaply.
		if len(body) == 0 || len(body) > shortBodyBytes {
			header["Content-Length"] = []string{strconv.Itoa(len(body))}
		}
		ctx.SetStatus(http.StatusOK)
		w.writeLast(body)
	}}
}

// streamed is the answer of a handler that has written it already.
func streamed() *huma.StreamResponse { return &huma.StreamResponse{Body: func(huma.Context) {}} }
