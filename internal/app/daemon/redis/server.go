// Package redis answers the Redis protocol, RESP2 and RESP3, for a catalog. A key is
// TABLE:KEY. docs/redis.md is its manual.
//
// Each connection has one goroutine, which answers all the commands that a read of the
// socket brought, and then sends the replies together. A read goes straight to the table.
// A write runs against a draft, which notes what it read and what it would change, and
// is then stored as one patch with those reads as its conditions. A transaction, or the
// neighbouring writes of a pipeline, share one draft. Notifications and invalidations come
// from a feed, which is one watch of a table for all connections.
package redis

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/engine/quota"
	"github.com/tabled/tabled/internal/logio/backoff"
)

// Config says what a [Server] serves, and to whom.
type Config struct {
	// Catalog has the tables. The server does not own it.
	Catalog catalog.Catalog
	// Tables are those that the daemon was told to serve. OnlyNamed hides all others.
	Tables    []string
	OnlyNamed bool
	// TableName, unless nil, turns a name that has slashes into the catalog's for that table.
	TableName func(written string) string

	// ReadTokens may read, and WriteTokens may also write. If there is any of
	// either, a client must give one as its password.
	ReadTokens, WriteTokens []string
	// ReadOnly refuses every write, whatever the token.
	ReadOnly bool

	// Version is the daemon's, for INFO.
	Version string
	// Logger gets the server's own failures, never keys, values or tokens. Nil discards them.
	Logger *slog.Logger
}

// Server serves one listener.
type Server struct {
	cfg     Config
	limits  limits
	tables  *tables
	hub     *hub
	quota   *quota.Quota
	cursors cursors
	started time.Time

	stopping atomic.Bool
	mu       sync.Mutex
	conns    map[int64]*conn
	lastID   int64
}

// New returns a server that has not touched its catalog.
func New(cfg Config) *Server {
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	return &Server{cfg: cfg, limits: defaultLimits, tables: newTables(cfg), conns: map[int64]*conn{}, started: time.Now()}
}

// Serve answers on a listener, with TLS unless tlsConfig is nil, until ctx ends. Commands in
// progress then get 15 seconds to finish. It returns nil unless the listener failed, and may
// be called once.
func (s *Server) Serve(ctx context.Context, listener net.Listener, tlsConfig *tls.Config) error {
	life, cutOff := context.WithCancel(context.WithoutCancel(ctx))
	s.hub, s.quota = startHub(life, s.tables), quota.New(s.limits.held)
	defer s.hub.running.Wait()
	defer cutOff()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()

	var running sync.WaitGroup
	err := s.accept(ctx, listener, func(socket net.Conn) {
		c := newConn(life, s, socket, tlsConfig)
		if s.admit(c) {
			running.Go(func() { defer s.forget(c); c.serve() })
		} else {
			c.turnAway()
		}
	})

	s.stopping.Store(true)
	s.mu.Lock()
	for _, c := range s.conns {
		_ = c.socket.SetReadDeadline(time.Now()) // fails only if it is closed already
	}
	s.mu.Unlock()
	defer time.AfterFunc(s.limits.drain, cutOff).Stop()
	running.Wait()
	return err
}

func (s *Server) accept(ctx context.Context, listener net.Listener, handle func(net.Conn)) error {
	for retry := (backoff.Backoff{Min: 5 * time.Millisecond, Max: time.Second}); ; {
		socket, err := listener.Accept()
		switch {
		case err == nil:
			handle(socket)
		case ctx.Err() != nil:
			return nil //nolint:nilerr // the listener was closed in order to stop
		case errors.Is(err, net.ErrClosed):
			return fmt.Errorf("serve on %s: %w", listener.Addr(), err)
		default: // such as a lack of file descriptors
			s.cfg.Logger.Warn("could not accept a Redis connection", "error", err)
			_ = backoff.Sleep(ctx, retry.Next()) // the next Accept tells of a stop
		}
	}
}

func (s *Server) admit(c *conn) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.conns) >= s.limits.connections {
		return false
	}
	s.lastID++
	c.id, s.conns[s.lastID] = s.lastID, c
	return true
}

func (s *Server) forget(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, c.id)
}

func (s *Server) connByID(id int64) *conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.conns[id]
}
