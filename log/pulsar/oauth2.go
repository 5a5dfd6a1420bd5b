package pulsar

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
	"slices"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/tabled/tabled/log"
)

// issuer gets and keeps OAuth2 tokens. The client has a flow of its own, which
// takes no context, serves no other connection, and quotes the issuer's replies
// in its errors.
type issuer struct {
	cfg   OAuth2
	roots *x509.CertPool // tried after the system's

	turn    chan struct{} // guards the rest
	current string
	renew   time.Time
}

func newIssuer(cfg OAuth2, roots *x509.CertPool) *issuer {
	cfg.Scopes = slices.Clone(cfg.Scopes)
	return &issuer{cfg: cfg, roots: roots, turn: make(chan struct{}, 1)}
}

func (i *issuer) token(ctx context.Context) (string, error) {
	select {
	case i.turn <- struct{}{}:
		defer func() { <-i.turn }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	if time.Now().Before(i.renew) {
		return i.current, nil
	}
	token, err := i.fetch(ctx, nil)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted && i.roots != nil {
		token, err = i.fetch(ctx, i.roots)
	}
	if err != nil {
		return "", err
	}
	keep := time.Minute
	if !token.Expiry.IsZero() {
		keep = time.Until(token.Expiry) / 2
	}
	i.current, i.renew = token.AccessToken, time.Now().Add(keep)
	return i.current, nil
}

func (i *issuer) fetch(ctx context.Context, roots *x509.CertPool) (*oauth2.Token, error) {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}
	defer transport.CloseIdleConnections()
	client := &http.Client{Transport: transport, CheckRedirect: checkRedirect}
	endpoint, err := i.discover(ctx, client)
	if err != nil {
		return nil, err
	}
	grant := clientcredentials.Config{ClientID: i.cfg.ClientID, ClientSecret: i.cfg.ClientSecret, TokenURL: endpoint, Scopes: i.cfg.Scopes}
	if i.cfg.Audience != "" {
		grant.EndpointParams = url.Values{"audience": {i.cfg.Audience}}
	}
	token, err := grant.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
	if err == nil {
		return token, nil
	}
	if _, ok := errors.AsType[*url.Error](err); ok {
		return nil, transportError(i.peer(), err)
	}
	// The issuer's own words are left out: they may repeat the secret.
	refusal, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return nil, fmt.Errorf("%w: %s answered without a token", log.ErrUnavailable, i.peer())
	}
	if isPassing(refusal.Response.StatusCode) {
		return nil, fmt.Errorf("%w: %s answered with status %d", log.ErrUnavailable, i.peer(), refusal.Response.StatusCode)
	}
	reason := fmt.Sprint("status ", refusal.Response.StatusCode)
	if slices.Contains(grantErrors, refusal.ErrorCode) {
		reason = refusal.ErrorCode
	}
	return nil, fmt.Errorf("%w: %s refused a token (%s); check the client ID and secret, the audience and the scopes", log.ErrDenied, i.peer(), reason)
}

var grantErrors = []string{
	"invalid_request", "invalid_client", "invalid_grant", "unauthorized_client", "unsupported_grant_type", "invalid_scope", "access_denied",
}

func (i *issuer) peer() string { return "the OAuth2 issuer at " + i.cfg.IssuerURL }

// discover returns the token endpoint.
func (i *issuer) discover(ctx context.Context, client *http.Client) (string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, i.cfg.IssuerURL+"/.well-known/openid-configuration", nil)
	if err != nil {
		return "", err
	}
	res, err := client.Do(req)
	if err != nil {
		return "", transportError(i.peer(), err)
	}
	defer res.Body.Close()
	body, err := io.ReadAll(io.LimitReader(res.Body, mib))
	if err != nil {
		return "", transportError(i.peer(), err)
	}
	if isPassing(res.StatusCode) {
		return "", fmt.Errorf("%w: %s answered with status %d", log.ErrUnavailable, i.peer(), res.StatusCode)
	}
	var found struct {
		Endpoint string `json:"token_endpoint"`
	}
	if json.Unmarshal(body, &found) != nil || found.Endpoint == "" {
		return "", fmt.Errorf("%w: %s names no token endpoint in /.well-known/openid-configuration; check the issuer URL", log.ErrDenied, i.peer())
	}
	if req.URL.Scheme == "https" && !strings.HasPrefix(found.Endpoint, "https://") {
		return "", fmt.Errorf("%w: %s names a token endpoint without TLS, which would expose the secret; correct the issuer's settings", log.ErrDenied, i.peer())
	}
	return found.Endpoint, nil
}
