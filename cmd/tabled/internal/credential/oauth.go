package credential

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
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/tabled/tabled/log"
)

// OAuth2 is a client that gets tokens by the client credentials grant.
type OAuth2 struct {
	// TokenURL is the token endpoint. Without it, IssuerURL's OpenID
	// configuration names one.
	TokenURL, IssuerURL string
	ClientID            string
	ClientSecret        Source
	Audience            string
	Scopes              []string
}

// IsSet reports whether any of it is.
func (o OAuth2) IsSet() bool {
	return o.TokenURL+o.IssuerURL+o.ClientID+o.Audience != "" || o.ClientSecret.IsSet() || len(o.Scopes) > 0
}

// Tokens returns a source of tokens, which keeps each for half its life. It
// trusts the given authorities beside the system's. A refusal is [log.ErrDenied].
func (o OAuth2) Tokens(authorities []*x509.Certificate) (func(context.Context) (string, error), error) {
	if o.TokenURL+o.IssuerURL == "" || o.ClientID == "" || !o.ClientSecret.IsSet() {
		return nil, errors.New("OAuth 2 needs a token or issuer URL, a client ID and a client secret; give all three")
	}
	for _, text := range []string{o.TokenURL, o.IssuerURL} {
		if u, err := url.Parse(text); text != "" && (err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http") {
			return nil, errors.New("the OAuth 2 URL is not one; write https://host/path")
		}
	}
	secret, err := o.ClientSecret.Secret()
	if err != nil {
		return nil, err
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	for _, c := range authorities {
		roots.AddCert(c)
	}
	s := &tokens{
		issuer: o.IssuerURL,
		grant:  clientcredentials.Config{ClientID: o.ClientID, ClientSecret: secret, TokenURL: o.TokenURL, Scopes: o.Scopes},
		client: &http.Client{
			Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true},
			// A redirect could take the secret elsewhere.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		turn: make(chan struct{}, 1),
	}
	if o.Audience != "" {
		s.grant.EndpointParams = url.Values{"audience": {o.Audience}}
	}
	return s.get, nil
}

// unstatedLife is taken for the life of a token that comes without one.
const unstatedLife = time.Minute

type tokens struct {
	issuer string
	client *http.Client

	turn  chan struct{} // holding it guards the rest
	grant clientcredentials.Config
	token string
	renew time.Time
}

func (s *tokens) get(ctx context.Context) (string, error) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	now := time.Now().Round(0) // the wall clock, which goes on while a machine sleeps
	if now.Before(s.renew) {
		return s.token, nil
	}
	if s.grant.TokenURL == "" {
		if err := s.discover(ctx); err != nil {
			return "", err
		}
	}
	token, err := s.grant.Token(context.WithValue(ctx, oauth2.HTTPClient, s.client))
	if err != nil {
		return "", s.explain(err)
	}
	life := unstatedLife
	if !token.Expiry.IsZero() {
		life = token.Expiry.Sub(now)
	}
	s.token, s.renew = token.AccessToken, now.Add(life/2)
	return s.token, nil
}

func (s *tokens) discover(ctx context.Context) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(s.issuer, "/")+"/.well-known/openid-configuration", nil)
	if err != nil {
		return s.explain(err)
	}
	res, err := s.client.Do(req)
	if err != nil {
		return s.explain(err)
	}
	defer res.Body.Close()
	var found struct {
		TokenEndpoint string `json:"token_endpoint"`
	}
	if json.NewDecoder(io.LimitReader(res.Body, maxFileBytes)).Decode(&found) != nil || found.TokenEndpoint == "" {
		return fmt.Errorf("the OAuth 2 issuer names no token endpoint (HTTP %d); check its URL, or give the token URL", res.StatusCode)
	}
	if req.URL.Scheme == "https" && !strings.HasPrefix(found.TokenEndpoint, "https://") {
		return fmt.Errorf("%w: the OAuth 2 issuer names a token endpoint without TLS, which would expose the secret; give the token URL", log.ErrDenied)
	}
	s.grant.TokenURL = found.TokenEndpoint
	return nil
}

var errorCodePattern = regexp.MustCompile(`^(invalid|unauthorized|unsupported|access)_[a-z_]{1,20}$`)

// explain drops the URL and the server's own words, which may hold the secret.
func (s *tokens) explain(err error) error {
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		status := refusal.Response.StatusCode
		answer := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", status, errorCodePattern.FindString(refusal.ErrorCode)))
		if status == http.StatusBadRequest || status == http.StatusUnauthorized || status == http.StatusForbidden {
			return fmt.Errorf("%w: the OAuth 2 server refused client %q (%s); check the client ID, secret and scopes", log.ErrDenied, s.grant.ClientID, answer)
		}
		return fmt.Errorf("the OAuth 2 server answered %s; check its URL", answer)
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%w: the OAuth 2 server's certificate is not trusted: %w; give its authority's certificate too", log.ErrDenied, err)
	}
	return fmt.Errorf("no token from the OAuth 2 server: %w", err)
}
