package broker

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"time"
)

// PulsarSuperuser is the role that may do everything on a secured broker.
const PulsarSuperuser = "admin"

// PulsarSecurity names PEM files. A client's role is its token's subject, or
// the common name of its certificate.
type PulsarSecurity struct {
	// CAFile holds the authority of clients' certificates.
	CAFile string
	// CertFile and KeyFile hold the broker's certificate and its PKCS #8 key.
	CertFile, KeyFile string
}

func (p *Pulsar) secure(s *PulsarSecurity, properties map[string]string) error {
	p.secret = []byte(rand.Text() + rand.Text())
	secretFile := filepath.Join(p.dir, "secret")
	const providers = "org.apache.pulsar.broker.authentication.AuthenticationProvider"
	maps.Copy(properties, map[string]string{
		"brokerServicePortTls":                 portOf(p.serviceTLS),
		"webServicePortTls":                    portOf(p.adminTLS),
		"advertisedListeners":                  properties["advertisedListeners"] + ",direct:" + p.TLSURL(),
		"tlsCertificateFilePath":               filepath.ToSlash(s.CertFile),
		"tlsKeyFilePath":                       filepath.ToSlash(s.KeyFile),
		"tlsTrustCertsFilePath":                filepath.ToSlash(s.CAFile),
		"authenticationEnabled":                "true",
		"authorizationEnabled":                 "true",
		"authenticationProviders":              providers + "Token," + providers + "Tls",
		"authenticationRefreshCheckSeconds":    "1",
		"tokenSecretKey":                       "file://" + filepath.ToSlash(secretFile),
		"superUserRoles":                       PulsarSuperuser,
		"brokerClientAuthenticationPlugin":     "org.apache.pulsar.client.impl.auth.AuthenticationToken",
		"brokerClientAuthenticationParameters": "token:" + p.Token(PulsarSuperuser, 0),
	})
	return os.WriteFile(secretFile, p.secret, 0o600)
}

// TLSURL returns the pulsar+ssl:// URL of a secured broker.
func (p *Pulsar) TLSURL() string { return "pulsar+ssl://" + p.serviceTLS }

// TLSAdminURL returns the https:// URL of a secured broker.
func (p *Pulsar) TLSAdminURL() string { return "https://" + p.adminTLS }

// Token returns a token that a secured broker takes for the role. It expires
// after lifetime, to the second, unless that is zero.
func (p *Pulsar) Token(role string, lifetime time.Duration) string {
	claims := struct {
		Subject string `json:"sub"`
		Expires int64  `json:"exp,omitempty"`
	}{Subject: role}
	if lifetime != 0 {
		claims.Expires = time.Now().Add(lifetime).Unix()
	}
	payload, _ := json.Marshal(claims) // a string and a number
	encode := base64.RawURLEncoding.EncodeToString
	signed := encode([]byte(`{"alg":"HS256"}`)) + "." + encode(payload)
	mac := hmac.New(sha256.New, p.secret)
	mac.Write([]byte(signed))
	return signed + "." + encode(mac.Sum(nil))
}

// Grant lets a role take actions, such as "consume" and "produce", in a
// namespace, such as public/default.
func (p *Pulsar) Grant(ctx context.Context, namespace, role string, actions ...string) error {
	body, err := json.Marshal(actions)
	if err == nil {
		_, err = p.Admin(ctx, http.MethodPost, "namespaces/"+namespace+"/permissions/"+role, body)
	}
	return err
}
