package client

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/daemon/api"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/statestore"
)

// States implements [catalog.Catalog]. The local scope is the daemon's.
func (c *Catalog) States(scope statestore.Scope) catalog.States { return states{c, scope} }

type states struct {
	catalog *Catalog
	scope   statestore.Scope
}

// request is for the scope, or for one component of it.
func (s states) request(method string, component ...string) request {
	req := request{method: method, path: "/v1/state/" + string(s.scope), writes: method != http.MethodGet}
	for _, name := range component {
		if name == "" {
			req.err = fmt.Errorf("%w: a component's name cannot be empty", log.ErrRefused)
		}
		// Servers fold the segments "." and "..".
		req.path += "/" + strings.ReplaceAll(url.PathEscape(name), ".", "%2E")
	}
	if s.scope != statestore.Local && s.scope != statestore.Cluster {
		req.err = fmt.Errorf("%w: %.40q; use local or cluster", statestore.ErrNoScope, s.scope)
	}
	return req
}

func (s states) Components(ctx context.Context) ([]string, error) {
	answer, err := call[api.Components](ctx, s.catalog, s.request(http.MethodGet))
	return answer.Decode(), err
}

func (s states) Get(ctx context.Context, component string) (statestore.State, error) {
	answer, err := call[api.State](ctx, s.catalog, s.request(http.MethodGet, component))
	if err != nil {
		return statestore.State{}, err
	}
	return answer.Decode()
}

func (s states) Write(ctx context.Context, component string, w catalog.StateWrite) (int64, error) {
	var req request
	switch w.Op {
	case statestore.OpSet:
		entries := statestore.Patch{}
		for key, value := range w.Values {
			entries[key] = &value
		}
		req = withEntries(s.request(http.MethodPut, component), entries)
	case statestore.OpPatch:
		req = withEntries(s.request(http.MethodPatch, component), w.Patch)
	case statestore.OpRemove:
		req = s.request(http.MethodDelete, component)
	default:
		req.err = fmt.Errorf("%w: %.40q is no kind of write", log.ErrRefused, w.Op)
	}
	if w.IfVersion != nil {
		req.ifMatch = fmt.Sprintf(`"%d"`, *w.IfVersion)
	}
	answer, err := call[api.StateVersion](ctx, s.catalog, req)
	if err != nil {
		return statestore.Unset, err
	}
	return answer.Version, nil
}

// withEntries refuses the bytes that JSON would silently replace.
func withEntries(req request, entries statestore.Patch) request {
	if req.err != nil {
		return req
	}
	for key, value := range entries {
		if !utf8.ValidString(key) || value != nil && !utf8.ValidString(*value) {
			req.err = fmt.Errorf("%w: the entry %.80q is not UTF-8, and a daemon takes state only as text", log.ErrRefused, key)
			return req
		}
	}
	if entries == nil {
		entries = statestore.Patch{}
	}
	return withBody(req, entries)
}
