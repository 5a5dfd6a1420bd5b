package http

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/daemon/api"
	"github.com/tabled/tabled/internal/app/rowio/jsonl"
	"github.com/tabled/tabled/table"
)

// keyInPath is a key that ends the path. It may not be empty, so that an unset
// shell variable touches no row.
type keyInPath struct {
	Key string `path:"key" doc:"Percent-encoded. It may hold slashes."`
}

// keyInQuery is a key in the query, where no client folds its dots.
type keyInQuery struct {
	Key       string `query:"key" doc:"Any key, percent-encoded. It may be empty."`
	KeyBase64 string `query:"key_base64" doc:"In place of key."`
}

// key returns the key of either route.
func (c *call) key() (string, error) {
	if key := c.r.PathValue("key"); key != "" {
		return key, nil
	}
	query := c.query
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

// getParams are those of a read of one key.
type getParams struct {
	readParams
	Metadata    bool   `query:"metadata" doc:"Give the row as JSON, with its version, time and headers."`
	IfNoneMatch string `header:"If-None-Match" doc:"An ETag. If the row still has it, the answer is 304."`
}

// conditionParams make a write conditional.
type conditionParams struct {
	IfMatch     string `header:"If-Match" doc:"Write only if the version is still this ETag."`
	IfNoneMatch string `header:"If-None-Match" enum:"*" doc:"Write only if there is nothing yet."`
}

// writeParams are those of a write of one key.
type writeParams struct {
	tableParam
	conditionParams
	TTL     string `query:"ttl" example:"30s" doc:"How long the row lives."`
	Expires string `query:"expires" format:"date-time" doc:"In place of ttl: its deadline."`
	Time    string `query:"time" format:"date-time" doc:"The record's time. The default is now."`
	Header  string `header:"Tabled-Header" doc:"A header for the record, as NAME=VALUE with both percent-encoded. Repeat it for more."`
}

// metadata refuses an empty parameter, as an unset shell variable leaves.
func (p writeParams) metadata(c *call) (catalog.Metadata, error) {
	m := api.Metadata{TTL: p.TTL, Expires: p.Expires, Time: p.Time}
	for _, name := range []string{"ttl", "expires", "time"} {
		if c.query.Has(name) && c.query.Get(name) == "" {
			return catalog.Metadata{}, fmt.Errorf("%s is empty; give it a value, or drop it", name)
		}
	}
	for _, line := range c.r.Header.Values(api.RecordHeader) {
		for pair := range strings.SplitSeq(line, ",") { // a proxy may have joined them
			name, value, paired := strings.Cut(strings.TrimSpace(pair), "=")
			name, nameErr := url.PathUnescape(name)
			value, valueErr := url.PathUnescape(value)
			if !paired || name == "" || nameErr != nil || valueErr != nil {
				return catalog.Metadata{}, errors.New(api.RecordHeader + " is not NAME=VALUE; percent-encode both, commas too")
			}
			m.Headers = append(m.Headers, api.PairOf(name, append([]byte{}, value...)))
		}
	}
	return m.Decode()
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
			getParams
			keyInPath
		}
		getInQuery struct {
			getParams
			keyInQuery
		}
		writeInPath struct {
			writeParams
			keyInPath
		}
		writeInQuery struct {
			writeParams
			keyInQuery
		}
	)
	inPath := func(rt route) route { rt.path = tablePath + "/keys/{key}"; return rt }
	inQuery := func(rt route) route { rt.id, rt.path = rt.id+"-by-query", tablePath+"/key"; return rt }
	handle(s, inPath(get), func(ctx context.Context, in *getInPath) (*rawBody, error) {
		return s.getKey(ctx, in.getParams)
	})
	handle(s, inQuery(get), func(ctx context.Context, in *getInQuery) (*rawBody, error) {
		return s.getKey(ctx, in.getParams)
	})
	for _, rt := range []route{put, remove} {
		handle(s, inPath(rt), func(ctx context.Context, in *writeInPath) (*api.Written, error) {
			return s.writeKey(ctx, in.writeParams)
		})
		handle(s, inQuery(rt), func(ctx context.Context, in *writeInQuery) (*api.Written, error) {
			return s.writeKey(ctx, in.writeParams)
		})
	}
}

func (s *Server) getKey(ctx context.Context, p getParams) (*rawBody, error) {
	c := callOf(ctx)
	key, err := c.key()
	if err != nil {
		return nil, err
	}
	reader, err := s.reader(ctx, p.readParams)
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
		return nil, catalog.Explained(s.absent(ctx, p.Table, key), reader.ExplainMiss(ctx, key))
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
	if c.w.Header()["Etag"] = []string{etag}; !row.Deadline.IsZero() {
		c.w.Header().Set(api.ExpiresHeader, string(jsonl.AppendTime(nil, row.Deadline)))
	}
	switch {
	case unchanged:
		c.w.WriteHeader(http.StatusNotModified)
		return nil, nil
	case p.Metadata:
		return &rawBody{jsonType, entry.AppendWithMetadata(make([]byte, 0, encodedBytes(entry)+frameBytes))}, nil
	}
	return &rawBody{bytesType, row.Value}, nil
}

// absent names the partitions of a subset, since the key may be in another.
func (s *Server) absent(ctx context.Context, name, key string) error {
	if shape, _ := s.cfg.Catalog.Shape(ctx, name); shape[catalog.ShapeSubset] != "" {
		return fmt.Errorf("%w in the partitions %s: %.200q", api.ErrAbsent, shape[catalog.ShapeSubset], key)
	}
	return fmt.Errorf("%w: %.200q", api.ErrAbsent, key)
}

func (s *Server) writeKey(ctx context.Context, p writeParams) (*api.Written, error) {
	c := callOf(ctx)
	key, err := c.key()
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
	meta, err := p.metadata(c)
	if err != nil {
		return nil, badRequest(err)
	}
	return s.write(ctx, p.Table, patch, conditions, meta)
}

// version returns the version that a write expects, where absent stands for
// If-None-Match. A header that is empty or repeated is an error, since ignoring
// it would write without the condition.
func (p conditionParams) version(r *http.Request, absent string) (version string, conditional bool, err error) {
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
