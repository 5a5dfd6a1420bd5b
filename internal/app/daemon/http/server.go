// Package http answers the HTTP API for a catalog, beside the console, the
// health checks and the metrics. docs/http.md is its manual.
//
// A request first passes the guard, which turns away other origins and host
// names. Its route then admits it by token and by limits, and reads its body.
// The OpenAPI document is generated from the handlers' types.
package http

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tabled/tabled/table"

	"github.com/danielgtaylor/huma/v2"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/daemon/api"
	"github.com/tabled/tabled/internal/app/daemon/http/console"
	"github.com/tabled/tabled/log"
)

// Config says what a [Server] serves, and to whom.
type Config struct {
	// Catalog has the tables. The server does not own it.
	Catalog catalog.Catalog
	// Tables are loaded at the start, and /readyz waits for them.
	Tables []string
	// Loaded, unless nil, is called once, when all of them have been loaded.
	Loaded func()
	// TableName, unless nil, turns a name that has slashes into the catalog's for that table.
	TableName func(written string) string
	// OnlyNamed hides every table that is not in Tables.
	OnlyNamed bool

	// ReadTokens may read, and WriteTokens may also write. If there is any of
	// either, all data needs a token.
	ReadTokens, WriteTokens []string
	// ReadOnly refuses every write, whatever the token.
	ReadOnly bool
	// Hosts are the names that the server answers to, beside localhost and IP
	// addresses. "*" is any name, which is the default if there are tokens.
	Hosts []string

	// Snapshots, unless nil, is the store whose snapshots are listed.
	Snapshots table.SnapshotStore
	// Fleet, unless nil, answers the hosts that have one of PeerTokens.
	Fleet      Fleet
	PeerTokens []string

	// Version is the daemon's, for clients.
	Version string
	// Logger gets changes of state and the server's own failures, never keys,
	// values or tokens. Nil discards them.
	Logger *slog.Logger
}

// Server is the daemon's [http.Handler].
type Server struct {
	cfg      Config
	logger   *slog.Logger
	limits   limits
	load     *load
	metrics  *serverMetrics
	routes   router
	document *huma.OpenAPI

	life    context.Context // ends at Close
	end     context.CancelCauseFunc
	loaders sync.WaitGroup
}

var errShutdown = fmt.Errorf("the daemon is shutting down, and its tables are being %w", log.ErrClosed)

// New returns a server, and starts to load the named tables. Close it before
// its catalog.
func New(cfg Config) *Server { return newServer(cfg, defaultLimits) }

func newServer(cfg Config, l limits) *Server {
	cfg.Tables = slices.Compact(slices.Sorted(slices.Values(cfg.Tables)))
	s := &Server{cfg: cfg, logger: cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)), limits: l, load: newLoad(l), routes: router{http.NewServeMux()}}
	s.life, s.end = context.WithCancelCause(context.Background())
	s.document = newDocument(cfg.Version)
	s.metrics = newMetrics(cfg.Catalog)

	s.routeHealth(s.metrics.handler())
	s.routeTables()
	s.routeKeys()
	s.routeRows()
	s.routeIndexes()
	s.routeWrites()
	s.routeWatch()
	s.routeState()
	s.routeSnapshots()
	if cfg.Fleet != nil {
		s.load.turns *= fleetTurns
		s.routePeers()
	}
	pages := console.Handler()
	s.routes.HandleFunc(consolePage, pages.ServeHTTP)
	s.routes.HandleFunc(consoleFiles, pages.ServeHTTP)

	var loaded atomic.Int64
	for _, name := range cfg.Tables {
		s.loaders.Go(func() {
			s.keepLoaded(name, sync.OnceFunc(func() {
				if loaded.Add(1) == int64(len(cfg.Tables)) && cfg.Loaded != nil {
					cfg.Loaded()
				}
			}))
		})
	}
	if maintained, ok := cfg.Catalog.(catalog.Maintained); ok && !cfg.ReadOnly {
		s.loaders.Go(func() { s.keepCompacted(maintained) })
	}
	return s
}

// ServeHTTP implements [http.Handler].
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if u := withVerbatimName(r.URL); u != r.URL || r.ContentLength != 0 {
		r = new(*r) // net/http needs its own URL and body as they were
		r.URL = u
	}
	route := s.routes.find(r)
	if name := r.PathValue("table"); s.cfg.TableName != nil && strings.Contains(name, "/") {
		r.SetPathValue("table", s.cfg.TableName(name))
	}
	timed := s.metrics.begin(w, r.Method, route.pattern)
	defer timed.end()
	paced := pace(timed, r, s.limits)
	defer paced.finish()
	if err := s.guard(paced, r, route); err != nil {
		writeProblem(paced, api.ProblemOf(err))
		return
	}
	route.handler(paced, r)
}

// Close ends the watches and turns /readyz false. Other requests run to their
// end. It may be called more than once.
func (s *Server) Close() error {
	s.end(errShutdown)
	s.loaders.Wait()
	return nil
}

// Serve answers on a listener, with TLS unless tlsConfig is nil, until ctx ends.
// It then closes the server and drains: requests in progress get 15 seconds to
// finish, and are cut off after that. It returns nil unless the listener failed.
func (s *Server) Serve(ctx context.Context, listener net.Listener, tlsConfig *tls.Config) error {
	requests, cutOff := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cutOff(nil)
	web := &http.Server{
		Handler:           s,
		TLSConfig:         tlsConfig,
		ReadHeaderTimeout: s.limits.header,
		IdleTimeout:       s.limits.idle,
		BaseContext:       func(net.Listener) context.Context { return requests },
		ErrorLog:          slog.NewLogLogger(s.logger.Handler(), slog.LevelWarn),
	}
	stopped := make(chan error, 1)
	go func() {
		if tlsConfig != nil {
			stopped <- web.ServeTLS(listener, "", "")
		} else {
			stopped <- web.Serve(listener)
		}
	}()
	select {
	case <-ctx.Done():
	case err := <-stopped:
		stopped <- err
	}

	_ = s.Close()
	drain, cancel := context.WithTimeout(requests, s.limits.drain)
	defer cancel()
	if web.Shutdown(drain) != nil {
		s.logger.Warn("cutting off the requests that outlasted the drain", "after", s.limits.drain.Round(time.Millisecond))
		cutOff(errShutdown)
		_ = web.Close()
	}
	if err := <-stopped; !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve on %s: %w", listener.Addr(), err)
	}
	return nil
}
