// Package client is a [catalog.Catalog] whose tables are in a daemon.
//
// The daemon's errors keep their text, and match the same sentinels as in its
// own process. Nothing is sent twice: a write that may have reached the daemon,
// and got no answer, fails with [log.ErrUnknownOutcome].
package client

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/daemon/api"
	"github.com/tabled/tabled/internal/app/doctor"
	"github.com/tabled/tabled/table"
)

const connectTimeout = 10 * time.Second

// Options configure a [Catalog].
type Options struct {
	// Token, unless nil, gives the bearer token of each request.
	Token func(context.Context) (string, error)
	// TLS is for an https daemon. Nil trusts the system's authorities.
	TLS *tls.Config
	// Direct is for a daemon on this machine. It ignores the proxy that the
	// environment names, and spends a round trip to make unknown outcomes rarer.
	Direct bool
	// StartOffline lets a table be ready with what the daemon has, if the daemon
	// cannot reach the log. MaxStaleness, unless zero, bounds how old that is.
	StartOffline bool
	MaxStaleness time.Duration
}

// Catalog is the tables of one daemon.
type Catalog struct {
	base   string // has no slash at its end
	opts   Options
	client *http.Client
}

// New returns the catalog of the daemon at an http or https URL, without
// touching it. The URL has a path if a proxy serves the daemon under one.
func New(address string, opts Options) (*Catalog, error) {
	// The errors of url.Parse repeat the URL, which may hold a secret.
	base, err := url.Parse(address)
	switch {
	case strings.Contains(address, "@"):
		return nil, errors.New("the URL cannot carry credentials; give a token with --token")
	case err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Hostname() == "" || strings.ContainsAny(address, "?#"):
		return nil, errors.New("a daemon's URL is http://host:port or https://host:port, with no parameters")
	case opts.TLS != nil && base.Scheme != "https":
		return nil, errors.New("TLS is asked for, and http:// is not encrypted; write https://")
	}
	transport := &http.Transport{
		DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig:     opts.TLS,
		TLSHandshakeTimeout: connectTimeout,
		// A write on a connection that the daemon is closing has an unknown
		// outcome, so give an idle one up first.
		IdleConnTimeout:       5 * time.Second,
		ExpectContinueTimeout: noTimeout, // each request has its own idleTimeout
	}
	if !opts.Direct {
		transport.Proxy = http.ProxyFromEnvironment
	}
	// A redirect would turn a write into a GET, which would then succeed.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Catalog{
		base:   strings.TrimRight(base.String(), "/"),
		opts:   opts,
		client: &http.Client{Transport: transport, CheckRedirect: stay},
	}, nil
}

// Tables implements [catalog.Catalog].
func (c *Catalog) Tables(ctx context.Context) ([]string, error) {
	answer, err := call[api.Tables](ctx, c, request{method: http.MethodGet, path: "/v1/tables"})
	var names []string
	for _, t := range answer.Tables {
		names = append(names, t.Name)
	}
	return names, err
}

// Statuses implements [catalog.Catalog].
func (c *Catalog) Statuses(ctx context.Context) (map[string]table.Status, error) {
	answer, err := call[api.Tables](ctx, c, request{method: http.MethodGet, path: "/v1/tables"})
	statuses := map[string]table.Status{}
	for _, t := range answer.Tables {
		if t.Status != nil {
			statuses[t.Name] = *t.Status
		}
	}
	return statuses, err
}

// Shape implements [catalog.Catalog].
func (c *Catalog) Shape(ctx context.Context, name string) (catalog.Shape, error) {
	path, err := tablePath(name)
	if err != nil {
		return nil, err
	}
	answer, err := call[api.Shape](ctx, c, request{method: http.MethodGet, path: path + "/shape"})
	return answer.Shape, err
}

// Create implements [catalog.Catalog].
func (c *Catalog) Create(ctx context.Context, name string, opts catalog.CreateOptions) error {
	path, err := tablePath(name)
	if err != nil {
		return err
	}
	return c.do(ctx, withBody(request{method: http.MethodPut, path: path, writes: true}, api.CreateOf(opts)))
}

// Compact implements [catalog.Catalog].
func (c *Catalog) Compact(ctx context.Context, name string) error {
	path, err := tablePath(name)
	if err != nil {
		return err
	}
	return c.do(ctx, request{method: http.MethodPost, path: path + "/compact", idleTimeout: noTimeout})
}

// Doctor implements [catalog.Catalog].
func (c *Catalog) Doctor(ctx context.Context, name string, opts doctor.Options) (doctor.Report, error) {
	path, err := tablePath(name)
	if err != nil {
		return doctor.Report{}, err
	}
	req := request{method: http.MethodGet, path: path + "/doctor"}
	if opts != (doctor.Options{}) {
		req = withBody(request{method: http.MethodPost, path: req.path, writes: true}, opts)
	}
	req.idleTimeout = noTimeout
	return call[doctor.Report](ctx, c, req)
}

// Close implements [catalog.Catalog]. The daemon keeps its tables open.
func (c *Catalog) Close() error {
	c.client.CloseIdleConnections()
	return nil
}

func tablePath(name string) (string, error) {
	return "/v1/tables/" + url.PathEscape(name), catalog.CheckName(name)
}
