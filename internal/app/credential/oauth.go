package credential

import (
	"context"
	"crypto/x509"
	"errors"
	"net/url"

	"github.com/tabled/tabled/internal/logio/oauth"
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

// Tokens returns a source of tokens, which renews each after half its life. It
// trusts the given authorities beside the system's.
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
	roots := x509.NewCertPool()
	for _, c := range authorities {
		roots.AddCert(c)
	}
	return oauth.NewSource(oauth.Config{
		TokenURL: o.TokenURL, IssuerURL: o.IssuerURL, ClientID: o.ClientID, ClientSecret: secret, Audience: o.Audience, Scopes: o.Scopes, Roots: roots,
	}).Token, nil
}
