package integration

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tabled/tabled/integration/internal/broker"
	"github.com/tabled/tabled/integration/internal/certs"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar"
	"github.com/tabled/tabled/table"
)

// securedPulsar is a broker with TLS, where "writer" may produce and consume,
// "reader" may consume, and "feeder" may produce.
type securedPulsar struct {
	*broker.Pulsar
	authority *certs.Authority
	server    certs.Pair
	topic     string // holds a=1
}

func (s securedPulsar) config(token string) pulsar.Config {
	cfg := pulsar.Config{URL: s.TLSURL(), AdminURL: s.TLSAdminURL(), Topic: s.topic, TLS: &tls.Config{RootCAs: s.authority.Pool()}}
	cfg.Timeout = 20 * time.Second // the machine may be busy
	if token != "" {
		cfg.Token = func(context.Context) (string, error) { return token, nil }
	}
	return cfg
}

func (s securedPulsar) open(t *testing.T, cfg pulsar.Config) writtenTopic {
	t.Helper()
	return writtenTopic{t: t, broker: s.Pulsar, cfg: cfg}.open(nil)
}

func (s securedPulsar) reads(t *testing.T, w writtenTopic) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	view, err := table.Open(ctx, w.Log, table.String(), table.Options{})
	w.check(err)
	defer view.Close()
	if value, ok, err := view.Get("a"); value != "1" || !ok || err != nil {
		t.Errorf("Get = %q, %v, %v", value, ok, err)
	}
}

// isDenied leaves the client so long a timeout that waiting it out would fail.
func (s securedPulsar) isDenied(t *testing.T, cfg pulsar.Config, words string, secrets ...string) {
	t.Helper()
	cfg.Timeout = time.Hour
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, openErr := pulsar.Open(ctx, cfg)
	_, listErr := pulsar.Topics(ctx, cfg)
	cfg.Topic = topicName(t)
	for _, err := range []error{openErr, listErr, pulsar.Create(ctx, cfg, log.CreateOptions{})} {
		wantPulsarError(t, err, log.ErrDenied, words)
		for _, secret := range secrets {
			if strings.Contains(fmt.Sprintf("%+v", err), secret) {
				t.Errorf("the error has a secret: %v", err)
			}
		}
	}
}

func issuePulsarPair(t *testing.T, authority *certs.Authority, name string, hosts ...string) certs.Pair {
	t.Helper()
	pair, err := authority.Issue(name, hosts...)
	if err != nil {
		t.Fatal(err)
	}
	return pair
}

func TestPulsarSecurity(t *testing.T) {
	authority, err := certs.New(t.TempDir())
	stranger, strangerErr := certs.New(t.TempDir())
	if err := errors.Join(err, strangerErr); err != nil {
		t.Fatal(err)
	}
	s := securedPulsar{authority: authority, server: issuePulsarPair(t, authority, "broker", "127.0.0.1"), topic: "users"}
	s.Pulsar = ownPulsar(t, broker.PulsarOptions{Security: &broker.PulsarSecurity{CAFile: authority.CAFile, CertFile: s.server.CertFile, KeyFile: s.server.KeyFile}})
	superuser := s.config(s.Token(broker.PulsarSuperuser, 0) + "\n")
	if err := errors.Join(
		s.Grant(t.Context(), "public/default", "writer", "produce", "consume"),
		s.Grant(t.Context(), "public/default", "reader", "consume"),
		s.Grant(t.Context(), "public/default", "feeder", "produce"),
		pulsar.Create(t.Context(), superuser, log.CreateOptions{}),
	); err != nil {
		t.Fatal(err)
	}
	root := s.open(t, superuser)
	root.check(root.try(0, "a=1"))
	root.check(root.Compact(t.Context()))

	t.Run("a consume-only token reads and no more", func(t *testing.T) {
		reader := s.open(t, s.config(s.Token("reader", 0)))
		for _, w := range []writtenTopic{reader, reader.open(withoutAdmin)} {
			s.reads(t, w)
			if got := w.warnings(); !slices.Equal(got, []log.WarningCode{log.WarnSettingsUnknown}) {
				t.Errorf("the warnings are %v", got)
			}
			wantPulsarError(t, w.try(0, "a=2"), log.ErrDenied, "permission to write")
			if names, err := pulsar.Topics(t.Context(), w.cfg); err != nil || !slices.Equal(names, []string{"users"}) {
				t.Errorf("Topics = %q, %v", names, err)
			}
			w.cfg.Topic = "usres"
			_, err := pulsar.Open(t.Context(), w.cfg)
			wantPulsarError(t, err, log.ErrNotFound, "usres")
		}
		wantPulsarError(t, reader.Compact(t.Context()), log.ErrDenied, "permission")
	})
	t.Run("a produce-only token writes and no more", func(t *testing.T) {
		w := s.open(t, s.config(s.Token("feeder", 0)))
		w.check(w.try(0, "b=1"))
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		wantPulsarError(t, w.Read(ctx, log.Position{}, nil, func(*log.Batch) error { return nil }), log.ErrDenied, "permission")
	})
	t.Run("a tenant's administrator creates and compacts", func(t *testing.T) {
		_, err := s.Admin(t.Context(), http.MethodPut, "tenants/acme", []byte(`{"allowedClusters":["standalone"],"adminRoles":["owner"]}`))
		_, namespaceErr := s.Admin(t.Context(), http.MethodPut, "namespaces/acme/eu", nil)
		cfg := s.config(s.Token("owner", 0))
		cfg.Namespace = "acme/eu"
		if err := errors.Join(err, namespaceErr, pulsar.Create(t.Context(), cfg, log.CreateOptions{})); err != nil {
			t.Fatal(err)
		}
		w := s.open(t, cfg)
		w.check(w.try(0, "a=1"))
		w.check(w.Compact(t.Context()))
		if got := w.info().Warnings; got != nil {
			t.Errorf("the warnings are %v", got)
		}
	})
	t.Run("a role without permissions", func(t *testing.T) {
		token := s.Token("nobody", 0)
		s.isDenied(t, s.config(token), "lacks the permission", token)
	})
	t.Run("wrong tokens", func(t *testing.T) {
		s.isDenied(t, s.config(""), "needs credentials")
		mistyped := s.Token("writer", 0) + "x"
		for _, token := range []string{"hunter2", mistyped, s.Token("writer", -time.Hour)} {
			s.isDenied(t, s.config(token), "rejected the token", strings.Split(token, ".")...)
		}
	})
	t.Run("the broker's certificate", func(t *testing.T) {
		cfg := s.config(s.Token("writer", 0))
		cfg.TLS.ServerName = "other.invalid"
		s.isDenied(t, cfg, "another host name")
		cfg.TLS = &tls.Config{RootCAs: stranger.Pool()}
		s.isDenied(t, cfg, "not trusted")
		cfg.URL = s.URL()
		_, err := pulsar.Open(t.Context(), cfg)
		wantPulsarError(t, err, log.ErrDenied, "admin API")
	})
	t.Run("the wrong scheme for the port", func(t *testing.T) {
		cfg := s.config(s.Token("writer", 0))
		cfg.URL, cfg.Timeout = strings.Replace(cfg.URL, "+ssl", "", 1), 500*time.Millisecond
		_, err := pulsar.Open(t.Context(), cfg)
		wantPulsarError(t, err, log.ErrUnavailable, "check the address")
	})
	t.Run("mutual TLS", func(t *testing.T) {
		cfg := s.config("")
		cfg.TLS.Certificates = []tls.Certificate{issuePulsarPair(t, authority, broker.PulsarSuperuser).TLS}
		w := s.open(t, cfg)
		w.check(w.try(0, "b=2"))
		w.check(w.Compact(t.Context()))
		s.reads(t, w)
		cfg.TLS.Certificates = []tls.Certificate{issuePulsarPair(t, stranger, "writer").TLS}
		s.isDenied(t, cfg, "client certificate")
	})
	t.Run("a token that goes bad, and is mended", func(t *testing.T) {
		var lifetime atomic.Int64
		lifetime.Store(int64(2 * time.Second))
		cfg := s.config("")
		cfg.Token = func(context.Context) (string, error) { return s.Token("writer", time.Duration(lifetime.Load())), nil }
		cfg.Lazy = true
		w := s.open(t, cfg)
		w.insist(log.ErrDenied, "b=3") // a token may run out on its way
		lifetime.Store(int64(-time.Hour))
		w.await("the write to be denied", func() bool { return errors.Is(w.try(0, "b=4"), log.ErrDenied) })
		wantPulsarError(t, w.try(0, "b=4"), log.ErrDenied, "rejected the token")
		lifetime.Store(int64(time.Hour))
		w.check(w.try(0, "b=5"))
	})
	t.Run("OAuth2", s.testOAuth2)
	t.Run("the command line", s.testCLI)
	// Last, since it adds a topic.
	t.Run("schemas need only consume", s.testSchemas)
}

func (s securedPulsar) testCLI(t *testing.T) {
	as := func(token, adminURL string) cli {
		file := filepath.Join(t.TempDir(), "token.jwt")
		if err := os.WriteFile(file, []byte(token+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		return cli{t: t, flags: []string{"--log", s.TLSURL() + "?admin=" + adminURL, "--tls-ca", s.authority.CAFile, "--token-file", file}}
	}
	topic := topicName(t)
	root, reader := as(s.Token(broker.PulsarSuperuser, 0), s.TLSAdminURL()), as(s.Token("reader", 0), s.TLSAdminURL())
	root.run(0, "create", topic)
	root.write("put", topic, "a", "1")
	root.run(0, "compact", topic)
	reader.prints("1\n", "get", topic, "a")
	reader.fails([]string{"permission"}, "put", topic, "a", "2")
	as("hunter2", s.TLSAdminURL()).fails([]string{"rejected the token"}, "get", topic, "a")
	as(s.Token("reader", 0), s.AdminURL()).fails([]string{"unencrypted", "https://"}, "get", topic, "a")
}

func (s securedPulsar) testOAuth2(t *testing.T) {
	var issued atomic.Int64
	routes := http.NewServeMux()
	issuer := httptest.NewUnstartedServer(routes)
	issuer.TLS = &tls.Config{Certificates: []tls.Certificate{s.server.TLS}}
	routes.HandleFunc("GET /realm/.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `{"token_endpoint":%q}`, issuer.URL+"/token")
	})
	routes.HandleFunc("POST /token", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		secret := r.FormValue("client_secret")
		if secret != "open sesame" || r.FormValue("audience") != "pulsar" || r.FormValue("scope") != "read write" {
			w.WriteHeader(http.StatusUnauthorized)
			_, _ = fmt.Fprintf(w, `{"error":"invalid_client","error_description":%q}`, "not "+secret)
			return
		}
		issued.Add(1)
		_, _ = fmt.Fprintf(w, `{"access_token":%q,"token_type":"Bearer","expires_in":1}`, s.Token(r.FormValue("client_id"), 4*time.Second))
	})
	// The system's roots are tried first, and each such handshake fails.
	issuer.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	issuer.StartTLS()
	defer issuer.Close()

	cfg := s.config("")
	cfg.OAuth2 = &pulsar.OAuth2{IssuerURL: issuer.URL + "/realm/", ClientID: "writer", ClientSecret: "open sesame", Audience: "pulsar", Scopes: []string{"read", "write"}}
	w := s.open(t, cfg)
	for firstExpired := time.Now().Add(5500 * time.Millisecond); time.Now().Before(firstExpired); time.Sleep(100 * time.Millisecond) {
		w.check(w.try(0, "b=6"))
	}
	s.reads(t, w)
	if n := issued.Load(); n < 2 {
		t.Errorf("%d tokens were issued, want a renewal", n)
	}

	cfg.OAuth2.ClientSecret = "hunter2"
	s.isDenied(t, cfg, "invalid_client", "hunter2")
	cfg.OAuth2.IssuerURL = issuer.URL
	s.isDenied(t, cfg, "issuer URL", "hunter2")
}
