// Package oauth gets tokens by OAuth 2's client credentials grant.
//
// Its errors hold neither a URL nor a server's own words, since either may
// repeat the secret. A refusal is [log.ErrDenied], and a server that is down is
// [log.ErrUnavailable].
package oauth

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/tabled/tabled/log"
)

const (
	// unstatedLife is taken for the life of a token that comes without one.
	unstatedLife  = time.Minute
	maxReplyBytes = 1 << 20
	// renewTimeout bounds a renewal while the old token is valid, and
	// renewBackoff is the pause after one that failed.
	renewTimeout = 5 * time.Second
	renewBackoff = 5 * time.Second
)

// Config describes a client and its server.
type Config struct {
	// TokenURL is the token endpoint. Without it, IssuerURL's OpenID
	// configuration names one.
	TokenURL, IssuerURL    string
	ClientID, ClientSecret string
	Audience               string
	Scopes                 []string
	// Roots, unless nil, are trusted beside the system's.
	Roots *x509.CertPool
}

// Source renews each token after half its life, and keeps it until it expires
// if the server is down, where oauth2.ReuseTokenSource would fail with a valid
// token in hand. It is safe for concurrent use.
type Source struct {
	issuer string
	roots  *x509.CertPool
	now    func() time.Time

	turn  chan struct{} // holding it guards the rest
	grant clientcredentials.Config
	token string
	// renew is never after expiry.
	renew, expiry time.Time
}

// NewSource returns a source, without asking the server anything.
func NewSource(cfg Config) *Source {
	s := &Source{
		issuer: strings.TrimSuffix(cfg.IssuerURL, "/"),
		roots:  cfg.Roots,
		now:    func() time.Time { return time.Now().Round(0) }, // the wall clock, which goes on while a machine sleeps
		grant:  clientcredentials.Config{ClientID: cfg.ClientID, ClientSecret: cfg.ClientSecret, TokenURL: cfg.TokenURL, Scopes: slices.Clone(cfg.Scopes)},
		turn:   make(chan struct{}, 1),
	}
	if cfg.Audience != "" {
		s.grant.EndpointParams = url.Values{"audience": {cfg.Audience}}
	}
	return s
}

// Token returns a token that has not expired.
func (s *Source) Token(ctx context.Context) (string, error) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	if s.now().Before(s.renew) {
		return s.token, nil
	}
	if s.now().Before(s.expiry) {
		// A server that hangs must leave the caller time to use the old token.
		timeout := renewTimeout
		if deadline, ok := ctx.Deadline(); ok {
			timeout = min(timeout, time.Until(deadline)/2)
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	err := s.replace(ctx)
	if left := s.expiry.Sub(s.now()); errors.Is(err, log.ErrUnavailable) && left > 0 {
		s.renew = s.expiry.Add(min(renewBackoff-left, 0))
	} else if err != nil {
		return "", err
	}
	return s.token, nil
}

// replace gets a new token, and keeps the old one if it cannot.
func (s *Source) replace(ctx context.Context) error {
	asked := s.now()
	// Two pools cannot be joined, so they are tried in turn.
	token, err := s.fetch(ctx, nil)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted && s.roots != nil {
		token, err = s.fetch(ctx, s.roots)
	}
	if err != nil {
		return err
	}
	life := unstatedLife
	if !token.Expiry.IsZero() {
		life = time.Until(token.Expiry)
	}
	s.token, s.renew, s.expiry = token.AccessToken, asked.Add(life/2), asked.Add(life)
	return nil
}

func (s *Source) fetch(ctx context.Context, roots *x509.CertPool) (*oauth2.Token, error) {
	client := &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true},
		// A redirect could take the secret elsewhere.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	if s.grant.TokenURL == "" {
		if err := s.discover(ctx, client); err != nil {
			return nil, err
		}
	}
	token, err := s.grant.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
	if err != nil {
		return nil, s.explain(err)
	}
	return token, nil
}

// discover finds the issuer's token endpoint.
func (s *Source) discover(ctx context.Context, client *http.Client) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.issuer+"/.well-known/openid-configuration", nil)
	if err != nil {
		return s.explain(err)
	}
	res, err := client.Do(req)
	if err != nil {
		return s.explain(err)
	}
	defer res.Body.Close()
	if isTransient(res.StatusCode) {
		return fmt.Errorf("%w: the OAuth 2 issuer answered HTTP %d", log.ErrUnavailable, res.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(res.Body, maxReplyBytes))
	if err != nil {
		return fmt.Errorf("%w: the OAuth 2 issuer's answer broke off: %w", log.ErrUnavailable, err)
	}
	var found struct {
		TokenEndpoint string `json:"token_endpoint"`
	}
	if json.Unmarshal(body, &found) != nil || found.TokenEndpoint == "" {
		return fmt.Errorf("%w: the OAuth 2 issuer names no token endpoint (HTTP %d); check the issuer URL", log.ErrDenied, res.StatusCode)
	}
	if req.URL.Scheme == "https" && !strings.HasPrefix(found.TokenEndpoint, "https://") {
		return fmt.Errorf("%w: the OAuth 2 issuer names a token endpoint without TLS, which would expose the secret; correct the issuer's settings", log.ErrDenied)
	}
	s.grant.TokenURL = found.TokenEndpoint
	return nil
}

var errorCodePattern = regexp.MustCompile(`^(invalid|unauthorized|unsupported|access)_[a-z_]{1,20}$`)

func (s *Source) explain(err error) error {
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		status := refusal.Response.StatusCode
		answer := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", status, errorCodePattern.FindString(refusal.ErrorCode)))
		if isTransient(status) {
			return fmt.Errorf("%w: the OAuth 2 server answered %s", log.ErrUnavailable, answer)
		}
		return fmt.Errorf("%w: the OAuth 2 server refused client %q (%s); check its URL, the client ID and secret, the audience and the scopes",
			log.ErrDenied, s.grant.ClientID, answer)
	}
	failure, ok := errors.AsType[*url.Error](err)
	if !ok {
		return fmt.Errorf("%w: the OAuth 2 server answered without a token", log.ErrUnavailable)
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%w: the OAuth 2 server's certificate is not trusted: %w; give its authority's certificate too", log.ErrDenied, failure.Err)
	}
	return fmt.Errorf("%w: no token from the OAuth 2 server: %w", log.ErrUnavailable, failure.Err)
}

func isTransient(status int) bool {
	return status >= http.StatusInternalServerError || status == http.StatusTooManyRequests
}
