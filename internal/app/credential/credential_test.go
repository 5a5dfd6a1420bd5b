package credential

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tabled/tabled/log"
)

func TestSecretFile(t *testing.T) {
	from := Source{Name: "--password-file", File: filepath.Join(t.TempDir(), "secret")}
	for saved, want := range map[string]string{
		"p w \n": "p w ", "pw\n": "pw", " \npw\n \t\n": "pw", "pw\r\n\r\n": "pw", "\ufeffpw": "pw", "\xff\xfep\x00w\x00\r\x00\n\x00": "pw",
		"": "", "\n": "", "a\nb": "", "p\x00w\x00": "", strings.Repeat("x", maxFileBytes+1): "",
	} {
		if err := os.WriteFile(from.File, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := from.Secret(); got != want || (err != nil) != (want == "") {
			t.Errorf("%.20q gave %.20q and %v, want %q", saved, got, err, want)
		}
	}
}

func TestTokenFileRotates(t *testing.T) {
	from := Source{File: filepath.Join(t.TempDir(), "token")}
	if err := os.WriteFile(from.File, []byte("first"), 0o600); err != nil {
		t.Fatal(err)
	}
	tokens, err := from.Tokens()
	if err := errors.Join(err, os.WriteFile(from.File, []byte("second \n"), 0o600)); err != nil {
		t.Fatal(err)
	}
	if got, err := tokens(t.Context()); got != "second" {
		t.Errorf("got %q and %v", got, err)
	}
}

func TestOAuth2(t *testing.T) {
	var issued, life atomic.Int64
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch _, secret, _ := r.BasicAuth(); {
		case r.URL.Path == "/.well-known/openid-configuration":
			_, _ = fmt.Fprintf(w, `{"token_endpoint":"https://%s/token"}`, r.Host)
		case r.URL.Path == "/plain/.well-known/openid-configuration":
			_, _ = fmt.Fprintf(w, `{"token_endpoint":"http://%s/token"}`, r.Host)
		case r.URL.Path != "/token":
			http.Error(w, secret, http.StatusServiceUnavailable)
		case secret != "right":
			w.WriteHeader(http.StatusUnauthorized)
			_, _ = fmt.Fprintf(w, `{"error":"invalid_client","error_description":"not %s"}`, secret)
		default:
			_, _ = fmt.Fprintf(w, `{"access_token":"%s/%s/%d","expires_in":%d}`, r.FormValue("audience"), r.FormValue("scope"), issued.Add(1), life.Load())
		}
	}))
	defer server.Close()
	trusted := []*x509.Certificate{server.Certificate()}

	tokens, err := OAuth2{IssuerURL: server.URL + "/", ClientID: "id", ClientSecret: Source{Value: "right"}, Audience: "aud", Scopes: []string{"a", "b"}}.Tokens(trusted)
	if err != nil {
		t.Fatal(err)
	}
	life.Store(-1) // the first is spent at once, and the second is kept
	for _, want := range []string{"aud/a b/1", "aud/a b/2", "aud/a b/2"} {
		if got, err := tokens(t.Context()); got != want {
			t.Errorf("got %q and %v, want %q", got, err, want)
		}
		life.Store(3600)
	}

	if tokens, err = (OAuth2{IssuerURL: server.URL + "/plain", ClientID: "id", ClientSecret: Source{Value: "right"}}).Tokens(trusted); err != nil {
		t.Fatal(err)
	}
	if _, err := tokens(t.Context()); !errors.Is(err, log.ErrDenied) {
		t.Errorf("an endpoint without TLS gave %v", err)
	}

	for _, test := range []struct {
		path, says string
		trust      []*x509.Certificate
		denied     bool
	}{
		{"/token", "HTTP 401 invalid_client", trusted, true},
		{"/down", "HTTP 503", trusted, false},
		{"/token?key=hunter2", "not trusted", nil, true},
	} {
		tokens, err := OAuth2{TokenURL: server.URL + test.path, ClientID: "id", ClientSecret: Source{Value: "hunter2"}}.Tokens(test.trust)
		if err != nil {
			t.Fatal(err)
		}
		_, err = tokens(t.Context())
		if text := fmt.Sprint(err); errors.Is(err, log.ErrDenied) != test.denied || !strings.Contains(text, test.says) || strings.Contains(text, "hunter2") {
			t.Errorf("%s gave %v, want %q", test.path, err, test.says)
		}
	}
}
