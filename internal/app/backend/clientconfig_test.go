package backend

import (
	"crypto/tls"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/tabled/tabled/internal/app/credential"
)

func parsed(t *testing.T, text string) clientConfig {
	t.Helper()
	config, err := parseClientConfig([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func TestClientConfigHoweverSaved(t *testing.T) {
	const text = `security.protocol = sasl_ssl
# It's a comment \
bootstrap.servers=SASL_SSL://a:1, \
    b:2
sasl.mechanism: SCRAM-SHA-512
acks=all
ssl.truststore.location=C:\\certs\\ca.jks
sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \
    username='alice' /* not bob */ \
    password="é\u00e9 ${HOME};#//\\"\\\\";
`
	want := parsed(t, text)
	if s := want.security; want.brokers != "a:1,b:2" || !s.UseTLS || s.CA.File != `C:\certs\ca.jks` ||
		s.Mechanism != "SCRAM-SHA-512" || s.Username != "alice" || s.Password.Value != `éé ${HOME};#//"\` {
		t.Fatalf("got %+v, with the file %q and the password %q", want, s.CA.File, s.Password.Value)
	}
	must := func(text string, err error) string {
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	for name, variant := range map[string]string{
		"BOM":             "\ufeff" + text,
		"CRLF":            crlf,
		"CR":              strings.ReplaceAll(text, "\n", "\r"),
		"trailing spaces": strings.ReplaceAll(text, "\n", " \t\r\n"),
		"indented":        "  " + strings.ReplaceAll(text, "\n", "\n\t"),
		"no last newline": strings.TrimSpace(text),
		"last backslash":  strings.TrimSpace(text) + `\`,
		"Latin-1":         must(charmap.ISO8859_1.NewEncoder().String(text)),
		"UTF-16LE":        must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)),
		"UTF-16BE":        must(unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(text)),
	} {
		if got, err := parseClientConfig([]byte(variant)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v and %v", name, got, err)
		}
	}
	if printed := fmt.Sprintf("%v %+v %#v", want.security, &want.security, want.security); strings.Contains(printed, "HOME") {
		t.Errorf("the password is in %s", printed)
	}
}

func TestLibrdkafkaHasNoEscapes(t *testing.T) {
	s := parsed(t, `security.protocol=SASL_SSL
sasl.mechanisms=PLAIN
sasl.username=corp\nina
sasl.password=a\u=b\
ssl.ca.location=C:\users\ca.pem
ssl.key.password=\t
ssl.endpoint.identification.algorithm=none
ssl.enabled.protocols=TLSv1.3
`).security
	got := []any{s.Mechanism, s.Username, s.Password.Value, s.CA.File, s.KeyPassword.Value, s.anyHost, s.minTLS}
	if want := []any{"PLAIN", `corp\nina`, `a\u=b\`, `C:\users\ca.pem`, `\t`, true, uint16(tls.VersionTLS13)}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

const (
	oauthHead   = "security.protocol=SASL_SSL\nsasl.mechanism=OAUTHBEARER\n"
	oauthModule = "sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required "
)

func TestClientConfigOAuth(t *testing.T) {
	const endpoint = "sasl.oauthbearer.token.endpoint.url=https://issuer/token\n"
	for name, text := range map[string]string{
		"Java": endpoint + oauthModule + `clientId="id" clientSecret="s" scope="a b" extension_pool="p";` +
			"\nsasl.login.callback.handler.class=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler\nsasl.login.retry.backoff.ms=1",
		"Java 4.1": endpoint + oauthModule + "extension_pool=p;\nsasl.oauthbearer.client.credentials.client.id=id\n" +
			"sasl.oauthbearer.client.credentials.client.secret=s\nsasl.oauthbearer.scope=a b",
		"librdkafka": endpoint + "sasl.oauthbearer.method=oidc\nsasl.oauthbearer.client.id=id\nsasl.oauthbearer.client.secret=s\n" +
			"sasl.oauthbearer.scope=a b\nsasl.oauthbearer.extensions=pool=p",
		"Strimzi": oauthModule + `oauth.client.id="id" oauth.client.secret="s" oauth.scope="a b" oauth.token.endpoint.uri="https://issuer/token" extension_pool="p" ;`,
	} {
		s := Security{}.over(parsed(t, oauthHead+text).security)
		o := s.OAuth2
		if got := fmt.Sprintln(o.TokenURL, o.ClientID, o.ClientSecret.Value, o.Scopes, s.Extensions); got != "https://issuer/token id s [a b] map[pool:p]\n" {
			t.Errorf("%s: got %s", name, got)
		}
	}
	file := parsed(t, oauthHead+"sasl.oauthbearer.token.endpoint.url=file:///run/token").security
	if s := (Security{}).over(file); s.Token.File != "/run/token" || s.OAuth2.IsSet() {
		t.Errorf("a file: URL gave %+v", s)
	}
	file = parsed(t, oauthHead+endpoint).security
	if s := (Security{Token: credential.Source{Value: "flag"}}).over(file); s.Token.Value != "flag" || s.OAuth2.IsSet() {
		t.Errorf("a flag over the file gave %+v", s)
	}
}

func TestClientConfigNamesWhatItCannotHonour(t *testing.T) {
	const ssl, sasl = "security.protocol=SSL\n", "security.protocol=SASL_SSL\n"
	for text, want := range map[string]string{
		"":           "security.protocol is missing",
		"a\x00=\x00": "UTF-16 without a byte-order mark",
		"bootstrap.servers=a:1\nsasl.password=hunter2":       "security.protocol is missing",
		"security.protocol=hunter2":                          "security.protocol (other than",
		ssl + "ssl.crl.location=x\nssl.provider=y":           "honour ssl.crl.location, ssl.provider;",
		`security.protocol="SSL"`:                            "security.protocol (in quotes",
		ssl + "ssl.keystore.type=PKCS11":                     "ssl.keystore.type (",
		ssl + "ssl.enabled.protocols=TLSv1.1":                "ssl.enabled.protocols (",
		ssl + "enable.ssl.certificate.verification=false":    "enable.ssl.certificate.verification (",
		ssl + "config.providers=file":                        "config.providers",
		ssl + `ssl.key.password=hunter2\user`:                "bad syntax at line 2",
		sasl:                                                 "GSSAPI",
		sasl + "sasl.jaas.config=a.IAMLoginModule required;": "the module a.IAMLoginModule",
		oauthHead + "sasl.login.callback.handler.class=x":    "sasl.login.callback.handler.class",
		oauthHead + oauthModule + `other="hunter2";`:         "the option other",
		oauthHead + oauthModule + `clientSecret="hunter2;`:   "not one login module",
	} {
		if _, err := parseClientConfig([]byte(text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(strings.ToLower(err.Error()), "hunter2") {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
	// As in Kafka's clients, the protocol decides which settings count.
	if s := parsed(t, "security.protocol=PLAINTEXT\nssl.provider=x\nsasl.mechanism=GSSAPI").security; s.isSet() {
		t.Errorf("got %+v", s)
	}
}
