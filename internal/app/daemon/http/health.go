package http

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/tabled/tabled/internal/app/daemon/api"
	"github.com/tabled/tabled/internal/logio/backoff"
	"github.com/tabled/tabled/table"
)

const (
	healthPath = "/healthz"
	readyPath  = "/readyz"
)

func (s *Server) routeHealth(metrics http.Handler) {
	text := content("text/plain", textSchema(""))
	handle(s, route{id: "health", method: http.MethodGet, path: healthPath, summary: "Tell that the daemon runs", access: public, gives: text},
		func(context.Context, *struct{}) (*rawBody, error) {
			return &rawBody{textType, []byte("ok\n")}, nil
		})
	handle(s, route{id: "ready", method: http.MethodGet, path: readyPath, summary: "Tell that the named tables are caught up", access: public, gives: text}, s.ready)
	handle(s, route{id: "metrics", method: http.MethodGet, path: "/metrics", summary: "Give metrics to Prometheus", gives: text},
		func(ctx context.Context, _ *struct{}) (*rawBody, error) {
			metrics.ServeHTTP(callOf(ctx).w, callOf(ctx).r)
			return nil, nil
		})
	document := sync.OnceValues(s.document.MarshalJSON)
	handle(s, route{id: "openapi", method: http.MethodGet, path: "/openapi.json", summary: "Describe this API", access: public, gives: content(jsonType, &huma.Schema{Type: huma.TypeObject})},
		func(context.Context, *struct{}) (*rawBody, error) {
			text, err := document()
			return &rawBody{jsonType, text}, err
		})
}

func (s *Server) ready(ctx context.Context, _ *struct{}) (*rawBody, error) {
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
		return &rawBody{textType, []byte("ready\n")}, nil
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
func (s *Server) keepLoaded(name string, isReady func()) {
	told := ""
	retry := backoff.Backoff{Min: 250 * time.Millisecond, Max: 8 * time.Second}
	for {
		reader, err := s.cfg.Catalog.Reader(s.life, name)
		if err == nil {
			err = reader.Ready(s.life)
		}
		if s.life.Err() != nil {
			return
		}
		if err == nil {
			told = ""
			isReady()
		} else if err.Error() != told {
			told = err.Error()
			s.logger.Warn("cannot load the table; trying again", "table", name, "error", err)
		}
		if retry.Wait(s.life) != nil {
			return
		}
	}
}
