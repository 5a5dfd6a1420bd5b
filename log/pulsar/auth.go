package pulsar

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/apache/pulsar-client-go/pulsar/auth"

	"github.com/tabled/tabled/internal/logio/oauth"
	"github.com/tabled/tabled/log"
)

// Pulsar's names for the ways to authenticate.
const (
	methodNone  = "none"
	methodToken = "token"
	methodTLS   = "tls"
)

// credentials are shared by the client, our own connections and the admin API.
type credentials struct {
	method  string
	source  func(context.Context) (string, error) // nil unless method is methodToken
	timeout time.Duration
	last    atomic.Pointer[string] // the token, to keep it out of errors
}

func newCredentials(cfg Config) *credentials {
	c := &credentials{method: methodNone, source: cfg.Token, timeout: cfg.Timeout}
	if o := cfg.OAuth2; o != nil {
		// The client's own flow takes no context, and quotes the issuer in its errors.
		c.source = oauth.NewSource(oauth.Config{
			IssuerURL: o.IssuerURL, ClientID: o.ClientID, ClientSecret: o.ClientSecret, Audience: o.Audience, Scopes: o.Scopes, Roots: cfg.TLS.RootCAs,
		}).Token
	}
	switch {
	case c.source != nil:
		c.method = methodToken
	case len(cfg.TLS.Certificates) > 0 || cfg.TLS.GetClientCertificate != nil:
		c.method = methodTLS
	}
	return c
}

// token returns "" if the method needs none.
func (c *credentials) token(ctx context.Context) (string, error) {
	if c.source == nil {
		return "", nil
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	token, err := c.source(ctx)
	token = strings.TrimSpace(token)
	switch {
	case isTranslated(err):
		return "", err
	case errors.Is(err, context.DeadlineExceeded):
		return "", transportError("the source of the Pulsar token", err)
	case err != nil:
		return "", fmt.Errorf("%w: cannot get the Pulsar token: %w", log.ErrDenied, err)
	case token == "" || strings.ContainsFunc(token, func(r rune) bool { return r < ' ' || r > '~' }):
		return "", fmt.Errorf("%w: the Pulsar token is empty, or is not one line of ASCII; check where it comes from", log.ErrDenied)
	}
	c.last.Store(&token)
	return token, nil
}

// provider returns the credentials as the client takes them.
func (c *credentials) provider(life context.Context) auth.Provider {
	switch c.method {
	case methodToken:
		return lazyProvider{auth.NewAuthenticationTokenFromSupplier(func() (string, error) { return c.token(life) })}
	case methodTLS:
		// This only names the method. The certificate is in the TLS configuration.
		return lazyProvider{auth.NewAuthenticationTLS("", "")}
	}
	return auth.NewAuthDisabled()
}

// lazyProvider skips the client's trial of the credentials, which takes no
// context. Our own connection tries them first.
type lazyProvider struct{ auth.Provider }

func (lazyProvider) Init() error { return nil }

// redact takes the token out of a server's words.
func (c *credentials) redact(text string) string {
	if token := c.last.Load(); token != nil {
		return strings.ReplaceAll(text, *token, "[token]")
	}
	return text
}

// errRejected leaves out the server's own words, which can quote parts of a
// token.
func (c *credentials) errRejected(peer string) error {
	switch c.method {
	case methodToken:
		return fmt.Errorf("%w: %s rejected the token; check that it is for this cluster and has not expired", log.ErrDenied, peer)
	case methodTLS:
		return fmt.Errorf("%w: %s rejected the client certificate; use one from an authority that it trusts, or a token", log.ErrDenied, peer)
	}
	return fmt.Errorf("%w: %s needs credentials; give a token, OAuth2 settings or a client certificate", log.ErrDenied, peer)
}
