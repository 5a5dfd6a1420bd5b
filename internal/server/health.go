package server

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/tabled/tabled/internal/api"
	"github.com/tabled/tabled/table"
)

const (
	healthPath = "/healthz"
	readyPath  = "/readyz"

	firstRetry = 250 * time.Millisecond
	lastRetry  = 8 * time.Second
)

func (s *Server) routeHealth(metrics http.Handler) {
	text := content("text/plain", textSchema(""))
	handle(s, route{id: "health", method: http.MethodGet, path: healthPath, summary: "Tell that the daemon runs", access: public, gives: text},
		func(context.Context, *struct{}) (*huma.StreamResponse, error) {
			return written(textType, []byte("ok\n")), nil
		})
	handle(s, route{id: "ready", method: http.MethodGet, path: readyPath, summary: "Tell that the named tables are caught up", access: public, gives: text}, s.ready)
	handle(s, route{id: "metrics", method: http.MethodGet, path: "/metrics", summary: "Give metrics to Prometheus", gives: text},
		func(ctx context.Context, _ *struct{}) (*huma.StreamResponse, error) {
			metrics.ServeHTTP(callOf(ctx).w, callOf(ctx).r)
			return streamed(), nil
		})
	document := sync.OnceValues(s.api.OpenAPI().MarshalJSON)
	handle(s, route{id: "openapi", method: http.MethodGet, path: "/openapi.json", summary: "Describe this API", access: public, gives: content(jsonType, &huma.Schema{Type: huma.TypeObject})},
		func(context.Context, *struct{}) (*huma.StreamResponse, error) {
			text, err := document()
			return written(jsonType, text), err
		})
}

func (s *Server) ready(ctx context.Context, _ *struct{}) (*huma.StreamResponse, error) {
	if err := context.Cause(s.life); err != nil {
		return nil, err
	}
	statuses, err := s.cfg.Catalog.Statuses(ctx)
	if err != nil {
		return nil, err
	}
	var waiting []string
	for _, name := range s.cfg.Tables {
		if statuses[name].State != table.StateReady {
			waiting = append(waiting, name)
		}
	}
	if len(waiting) == 0 {
		return written(textType, []byte("ready\n")), nil
	}
	problem := api.ProblemOf(table.ErrNotReady)
	problem.Detail = fmt.Sprintf("%d of %d tables are not caught up", len(waiting), len(s.cfg.Tables))
	if r := callOf(ctx).r; s.checkHost(r.Host) == nil && s.authorize(r, reads) == nil {
		problem.Detail += ": " + strings.Join(waiting, ", ") + "; /v1/tables tells why"
	}
	return nil, problem
}

// keepLoaded asks for a named table until the server closes, since the catalog
// tries a broken one afresh only when it is asked.
func (s *Server) keepLoaded(name string) {
	told := ""
	for pause := firstRetry; ; pause = min(2*pause, lastRetry) {
		reader, err := s.cfg.Catalog.Reader(s.life, name)
		if err == nil {
			err = reader.Ready(s.life)
		}
		if s.life.Err() != nil {
			return
		}
		if err == nil {
			told = ""
		} else if err.Error() != told {
			told = err.Error()
			s.logger.Warn("cannot load the table; trying again", "table", name, "error", err)
		}
		select {
		case <-time.After(pause):
		case <-s.life.Done():
			return
		}
	}
}
