package kafka

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tabled/tabled/log"
)

const secret = "hunter2"

func fixedToken(token string, err error) func(context.Context) (string, error) {
	return func(context.Context) (string, error) { return token, err }
}

func TestConfigPrintsNoSecret(t *testing.T) {
	cfg := Config{
		Brokers: []string{"broker:9092", "me:" + secret + "@broker:9092"}, Topic: "users", Lazy: true,
		TLS:  &tls.Config{Certificates: []tls.Certificate{{PrivateKey: ed25519.PrivateKey(secret)}}},
		SASL: &SASL{Mechanism: Plain, Username: "alice", Password: secret},
	}
	for _, value := range []any{cfg, &cfg, cfg.SASL, *cfg.SASL, []Config{cfg}, struct{ C Config }{cfg}} {
		var out bytes.Buffer
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q"} {
			fmt.Fprintf(&out, verb, value)
		}
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "config", value)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "config", value)
		if text := out.String(); strings.Contains(text, secret) || !strings.Contains(text, "alice") {
			t.Errorf("a %T printed %s", value, text)
		}
	}
	cfg.Brokers = cfg.Brokers[:1]
	l, err := Open(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	if text := fmt.Sprintf("%+v %#v", l, l); strings.Contains(text, secret) {
		t.Errorf("a Log printed %s", text)
	}
}

func TestBadSASL(t *testing.T) {
	token := fixedToken(secret, nil)
	for want, sasl := range map[string]SASL{
		"missing or unknown": {Mechanism: "GSSAPI", Username: "u", Password: secret},
		"needs a user name":  {Mechanism: ScramSHA256, Password: secret},
		"takes no token":     {Mechanism: Plain, Username: "u", Password: secret, Token: token},
		"zero byte":          {Mechanism: Plain, Username: "u", Password: secret + "\x00"},
		"needs a token":      {Mechanism: OAuthBearer},
		"extension":          {Mechanism: OAuthBearer, Token: token, Extensions: map[string]string{"a": secret + "\x01"}},
	} {
		cfg := served(silent)
		cfg.SASL, cfg.Lazy = &sasl, true
		if _, err := Open(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
			t.Errorf("got %v, want an error about %q", err, want)
		}
	}
}

// parrot is a broker that refuses every credential, and quotes it.
func parrot(c net.Conn) {
	for {
		var size [4]byte
		if _, err := io.ReadFull(c, size[:]); err != nil {
			return
		}
		req := make([]byte, binary.BigEndian.Uint32(size[:]))
		if _, err := io.ReadFull(c, req); err != nil {
			return
		}
		var res kmsg.Response
		switch kmsg.Key(binary.BigEndian.Uint16(req)) {
		case kmsg.ApiVersions:
			res = &kmsg.ApiVersionsResponse{ApiKeys: []kmsg.ApiVersionsResponseApiKey{
				{ApiKey: kmsg.SASLHandshake.Int16(), MaxVersion: 1}, {ApiKey: kmsg.SASLAuthenticate.Int16()},
			}}
		case kmsg.SASLHandshake:
			res = new(kmsg.SASLHandshakeResponse)
		default:
			res = &kmsg.SASLAuthenticateResponse{ErrorCode: 58, ErrorMessage: new(string(req))}
		}
		body := res.AppendTo(req[4:8:8])
		_, _ = c.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...))
	}
}

func TestFailedAuthentication(t *testing.T) {
	for _, test := range []struct {
		sasl SASL
		kind error
		says string
	}{
		{SASL{Mechanism: Plain, Username: "u", Password: secret}, log.ErrDenied, "user name and password"},
		{SASL{Mechanism: OAuthBearer, Token: fixedToken(secret, nil)}, log.ErrDenied, "refused the token"},
		{SASL{Mechanism: OAuthBearer, Token: fixedToken("Bearer "+secret, nil)}, log.ErrDenied, "the token alone"},
		{SASL{Mechanism: OAuthBearer, Token: fixedToken("", fmt.Errorf("revoked: %w", log.ErrDenied))}, log.ErrDenied, "revoked"},
		{SASL{Mechanism: OAuthBearer, Token: fixedToken("", errors.New("issuer down"))}, log.ErrUnavailable, "issuer down; check the source"},
	} {
		cfg := served(parrot)
		cfg.SASL = &test.sasl
		if _, err := Open(t.Context(), cfg); !errors.Is(err, test.kind) || !strings.Contains(err.Error(), test.says) || strings.Contains(err.Error(), secret) {
			t.Errorf("got %v, want %v and %q", err, test.kind, test.says)
		}
	}
}
