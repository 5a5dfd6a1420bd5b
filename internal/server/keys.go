package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/tabled/tabled/internal/api"
	"github.com/tabled/tabled/internal/catalog"
	"github.com/tabled/tabled/internal/jsonl"
	"github.com/tabled/tabled/table"
)

// KeyInPath is a key that ends the path. It may not be empty, so that an unset
// shell variable touches no row.
type KeyInPath struct {
	Key string `path:"key" doc:"Percent-encoded. It may hold slashes."`
}

// KeyInQuery is a key in the query, where no client folds its dots.
type KeyInQuery struct {
	Key       string `query:"key" doc:"Any key, percent-encoded. It may be empty."`
	KeyBase64 string `query:"key_base64" doc:"In place of key."`
}

// keyOf returns the key of either route. It asks the request, since huma does
// not tell an empty parameter from a missing one.
func keyOf(r *http.Request) (string, error) {
	if key := r.PathValue("key"); key != "" {
		return key, nil
	}
	query := r.URL.Query()
	if query.Has("key") == query.Has("key_base64") {
		return "", badRequest(errors.New("give either key or key_base64 in the query"))
	} else if query.Has("key") {
		return query.Get("key"), nil
	}
	// A query turns the plus of standard base64 into a space.
	key, err := jsonl.DecodeBase64([]byte(strings.ReplaceAll(query.Get("key_base64"), " ", "+")))
	if err != nil {
		return "", badRequest(fmt.Errorf("key_base64 %w", err))
	}
	return string(key), nil
}

// GetParams are those of a read of one key.
type GetParams struct {
	ReadParams
	Metadata    bool   `query:"metadata" doc:"Give the row as JSON, with its version, time and headers."`
	IfNoneMatch string `header:"If-None-Match" doc:"An ETag. If the row still has it, the answer is 304."`
}

// ConditionParams make a write conditional.
type ConditionParams struct {
	IfMatch     string `header:"If-Match" doc:"Write only if the version is still this ETag."`
	IfNoneMatch string `header:"If-None-Match" enum:"*" doc:"Write only if there is nothing yet."`
}

// WriteParams are those of a write of one key.
type WriteParams struct {
	TableParam
	ConditionParams
}

func (s *Server) routeKeys() {
	binary := &huma.Schema{Type: huma.TypeString, Format: "binary"}
	gives := content(bytesType, binary)
	gives[jsonType] = &huma.MediaType{Schema: schemaOf[api.Row](s)}
	get := route{id: "get-key", method: http.MethodGet, summary: "Read a key; the ETag is its version", gives: gives}
	put := route{id: "put-key", method: http.MethodPut, summary: "Set a key to the body", access: writes, conditional: true, takes: &huma.RequestBody{Content: content(bytesType, binary)}}
	remove := route{id: "delete-key", method: http.MethodDelete, summary: "Delete a key, present or not", access: writes, conditional: true}

	type (
		getInPath struct {
			GetParams
			KeyInPath
		}
		getInQuery struct {
			GetParams
			KeyInQuery
		}
		writeInPath struct {
			WriteParams
			KeyInPath
		}
		writeInQuery struct {
			WriteParams
			KeyInQuery
		}
	)
	inPath := func(rt route) route { rt.path = tablePath + "/keys/{key}"; return rt }
	inQuery := func(rt route) route { rt.id, rt.path = rt.id+"-by-query", tablePath+"/key"; return rt }
	getPath := inPath(get)
	getPath.shortcut = func(ctx context.Context) (*huma.StreamResponse, error) {
		r := callOf(ctx).r
		if r.PathValue("key") == "" {
			return nil, badRequest(errors.New("path.key: required path parameter is missing"))
		}
		return s.getKey(ctx, GetParams{ReadParams: ReadParams{TableParam: TableParam{r.PathValue("table")}}, IfNoneMatch: r.Header.Get("If-None-Match")})
	}
	handle(s, getPath, func(ctx context.Context, in *getInPath) (*huma.StreamResponse, error) {
		return s.getKey(ctx, in.GetParams)
	})
	handle(s, inQuery(get), func(ctx context.Context, in *getInQuery) (*huma.StreamResponse, error) {
		return s.getKey(ctx, in.GetParams)
	})
	for _, rt := range []route{put, remove} {
		handle(s, inPath(rt), func(ctx context.Context, in *writeInPath) (*reply[api.Written], error) {
			return s.writeKey(ctx, in.WriteParams)
		})
		handle(s, inQuery(rt), func(ctx context.Context, in *writeInQuery) (*reply[api.Written], error) {
			return s.writeKey(ctx, in.WriteParams)
		})
	}
}

func (s *Server) getKey(ctx context.Context, p GetParams) (*huma.StreamResponse, error) {
	c := callOf(ctx)
	key, err := keyOf(c.r)
	if err != nil {
		return nil, err
	}
	reader, err := s.reader(ctx, p.ReadParams)
	if err != nil {
		return nil, err
	}
	done, err := s.takeTurn(ctx, p.Table)
	if err != nil {
		return nil, err
	}
	defer done()
	row, found, err := reader.Row(ctx, key)
	entry, failure := jsonl.EntryOf(row, err)
	if failure == nil {
		failure = s.load.of(p.Table).stamp(ctx, reader)
	}
	switch {
	case failure != nil:
		return nil, failure
	case entry.Unreadable != nil:
		return nil, fmt.Errorf("%w: %w", api.ErrUnreadable, err)
	case !found:
		return nil, s.absent(ctx, p.Table, key)
	}
	etag := `"` + row.Version.String() + `"`
	unchanged := strings.Contains(p.IfNoneMatch, etag)
	switch {
	case unchanged:
	case p.Metadata:
		err = s.hold(ctx, encodedBytes(entry))
	default:
		err = s.hold(ctx, len(row.Value))
	}
	if err != nil {
		return nil, err
	}
	c.w.Header()["Etag"] = []string{etag}
	switch {
	case unchanged:
		c.w.WriteHeader(http.StatusNotModified)
		return streamed(), nil
	case p.Metadata:
		return written(jsonType, entry.AppendWithMetadata(make([]byte, 0, encodedBytes(entry)+frameBytes))), nil
	}
	return written(bytesType, row.Value), nil
}

// absent names the partitions of a subset, since the key may be in another.
func (s *Server) absent(ctx context.Context, name, key string) error {
	if shape, _ := s.cfg.Catalog.Shape(ctx, name); shape[catalog.ShapeSubset] != "" {
		return fmt.Errorf("%w in the partitions %s: %.200q", api.ErrAbsent, shape[catalog.ShapeSubset], key)
	}
	return fmt.Errorf("%w: %.200q", api.ErrAbsent, key)
}

func (s *Server) writeKey(ctx context.Context, p WriteParams) (*reply[api.Written], error) {
	c := callOf(ctx)
	key, err := keyOf(c.r)
	if err != nil {
		return nil, err
	}
	version, conditional, err := p.version(c.r, table.IfAbsent().String())
	if err != nil {
		return nil, err
	}
	conditions := map[string]table.Condition{}
	if conditional {
		var condition table.Condition
		if err := condition.UnmarshalText([]byte(version)); err != nil {
			return nil, badRequest(fmt.Errorf("If-Match takes one ETag: %w", err))
		}
		conditions[key] = condition
	}
	patch := table.Patch[[]byte]{Set: map[string][]byte{key: c.body}}
	if c.r.Method == http.MethodDelete {
		patch = table.Patch[[]byte]{Delete: []string{key}}
	}
	return s.write(ctx, p.Table, patch, conditions)
}

// version returns the version that a write expects, where absent stands for
// If-None-Match. A header that is empty or repeated is an error, since ignoring
// it would write without the condition.
func (p ConditionParams) version(r *http.Request, absent string) (version string, conditional bool, err error) {
	switch given := len(r.Header.Values("If-Match")) + len(r.Header.Values("If-None-Match")); {
	case given == 0:
		return "", false, nil
	case given > 1 || p.IfMatch+p.IfNoneMatch == "":
		return "", false, badRequest(errors.New(`give one condition: If-Match with an ETag, or "If-None-Match: *"`))
	case p.IfMatch == "":
		return absent, true, nil
	}
	// A proxy that compresses marks an ETag as weak.
	return strings.Trim(strings.TrimPrefix(p.IfMatch, "W/"), `"`), true, nil
}
