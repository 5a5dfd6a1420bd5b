package http

import (
	"context"
	"fmt"
	"net/http"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/daemon/api"
	"github.com/tabled/tabled/internal/app/rowio/jsonl"
	"github.com/tabled/tabled/statestore"
)

func (s *Server) routeState() {
	const scope, component = "/v1/state/{scope}", "/v1/state/{scope}/{component}"
	object := func(nullable bool) *huma.RequestBody {
		values := &huma.Schema{Type: huma.TypeString, Nullable: nullable}
		return &huma.RequestBody{Required: true, Content: content(jsonType, &huma.Schema{Type: huma.TypeObject, AdditionalProperties: values})}
	}
	handle(s, route{id: "list-components", method: http.MethodGet, path: scope, summary: "List the components that have state"}, s.listComponents)
	handle(s, route{id: "get-state", method: http.MethodGet, path: component, summary: "Read a component's state; the ETag is its version", gives: content(jsonType, schemaOf[api.State](s))}, s.getState)
	handle(s, route{id: "set-state", method: http.MethodPut, path: component, summary: "Set the whole state", access: writes, conditional: true, takes: object(false)}, s.writeState)
	handle(s, route{id: "patch-state", method: http.MethodPatch, path: component, summary: "Set some keys, and remove those that are null", access: writes, conditional: true, takes: object(true)}, s.writeState)
	handle(s, route{id: "remove-state", method: http.MethodDelete, path: component, summary: "Remove a component", access: writes, conditional: true}, s.writeState)
}

// scopeParam names a scope of component state.
type scopeParam struct {
	Scope statestore.Scope `path:"scope" doc:"cluster, or local to the daemon."`
}

// componentParams name a component's state.
type componentParams struct {
	scopeParam
	Component string `path:"component" doc:"Percent-encoded. It may hold slashes."`
}

func (s *Server) states(ctx context.Context, scope statestore.Scope) catalog.States {
	await(ctx, "the table of component state")
	return s.cfg.Catalog.States(scope)
}

func setStateVersion(ctx context.Context, version int64) {
	callOf(ctx).w.Header().Set("ETag", fmt.Sprintf(`"%d"`, version))
}

func (s *Server) listComponents(ctx context.Context, in *scopeParam) (*api.Components, error) {
	names, err := s.states(ctx, in.Scope).Components(ctx)
	return new(api.ComponentsOf(names)), err
}

func (s *Server) getState(ctx context.Context, in *componentParams) (*rawBody, error) {
	state, err := s.states(ctx, in.Scope).Get(ctx, in.Component)
	if err != nil {
		return nil, err
	}
	setStateVersion(ctx, state.Version)
	return &rawBody{jsonType, jsonl.AppendState(nil, state)}, nil
}

type stateWriteInput struct {
	componentParams
	conditionParams
}

func (s *Server) writeState(ctx context.Context, in *stateWriteInput) (*api.StateVersion, error) {
	c := callOf(ctx)
	write := catalog.StateWrite{Op: statestore.OpRemove}
	text, conditional, err := in.version(c.r, strconv.FormatInt(statestore.Unset, 10))
	if err != nil {
		return nil, err
	}
	if conditional {
		version, err := strconv.ParseInt(text, 10, 64)
		if err != nil || version < statestore.Unset {
			return nil, badRequest(fmt.Errorf("the If-Match is %.40q, and a version is a whole number from -1 up", text))
		}
		write.IfVersion = &version
	}
	body, err := api.Screen(c.body)
	switch {
	case err != nil:
	case c.r.Method == http.MethodPut:
		write.Op = statestore.OpSet
		write.Values, err = jsonl.ParseStateValues(body)
	case c.r.Method == http.MethodPatch:
		write.Op = statestore.OpPatch
		write.Patch, err = jsonl.ParseStatePatch(body)
	}
	if err != nil {
		return nil, badRequest(fmt.Errorf(`%w; a state looks like {"a":"1"}`, err))
	}
	version, err := s.states(ctx, in.Scope).Write(ctx, in.Component, write)
	if err != nil {
		return nil, err
	}
	setStateVersion(ctx, version)
	return &api.StateVersion{Version: version}, nil
}
