package integration

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/tabled/tabled/integration/internal/jvm"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// save returns the path of a new file.
func (securedKafka) save(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return filepath.ToSlash(path)
}

// filledTopic returns a topic whose key k is "v".
func (k securedKafka) filledTopic(t *testing.T) string {
	t.Helper()
	cfg := createHeldTopic(t, k.Kafka, log.CreateOptions{})
	if _, err := table.NewWriter(k.open(t, cfg), table.String(), table.WriterOptions{}).Put(t.Context(), "k", "v"); err != nil {
		t.Fatal(err)
	}
	return cfg.Topic
}

// issuer returns the URL of an OAuth 2 endpoint that gives the reader's tokens.
func (securedKafka) issuer(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, secret, _ := r.BasicAuth(); secret != "hunter2-right" {
			http.Error(w, "not "+secret, http.StatusUnauthorized)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"access_token":%q,"expires_in":3600}`, unsignedKafkaToken("reader", time.Hour))
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func (securedKafka) refuses(t *testing.T, flags []string, says string, args ...string) {
	t.Helper()
	if _, stderr := (cli{t: t, flags: flags}).run(2, args...); !strings.Contains(stderr, says) || strings.Contains(stderr, "hunter2") {
		t.Errorf("got %q, want %q and no secret", stderr, says)
	}
}

func (k securedKafka) testFlags(t *testing.T) {
	topic, issuer := k.filledTopic(t), k.issuer(t)
	at := func(address string, flags ...string) []string {
		return append([]string{"--log", "kafka://" + address, "--tls-ca", k.Authority.CAFile}, flags...)
	}
	reader := at(k.SASLOverTLS, "--sasl-mechanism", "scram-sha-256", "--username", "reader", "--password-file", k.save(t, kafkaPassword+"\r\n"))
	for _, flags := range [][]string{
		reader,
		at(k.MutualTLS, "--tls-cert", k.owner.CertFile, "--tls-key", k.owner.KeyFile),
		at(k.SASLOverTLS, "--token-file", k.save(t, unsignedKafkaToken("reader", time.Hour)+"\n")),
		at(k.SASLOverTLS, "--oauth-token-url", issuer, "--oauth-client-id", "id", "--oauth-client-secret", "hunter2-right"),
	} {
		cli{t: t, flags: flags}.prints("v\n", "get", topic, "k")
	}
	if status, _ := (cli{t: t, flags: reader}).run(0, "status", topic, "--json"); !strings.Contains(status, `"settings-unknown"`) || strings.Contains(status, "hunter2") {
		t.Errorf("the reader's status is %s", status)
	}
	k.refuses(t, reader, "the Write permission", "put", topic, "k", "w")
	k.refuses(t, at(k.SASLOverTLS, "--oauth-token-url", issuer, "--oauth-client-id", "id", "--oauth-client-secret", "hunter2"), "refused client", "count", topic)
	k.refuses(t, at(k.MutualTLS, "--tls-cert", k.Authority.CAFile, "--tls-key", k.owner.KeyFile), "no certificate matches", "count", topic)
	k.refuses(t, at(k.MutualTLS, "--tls-cert", k.owner.CertFile), "no private key", "count", topic)

	cmd := cli{t: t}.command("get", topic, "k")
	cmd.Env = append(cmd.Env, "TABLED_LOG=kafka://"+k.SASLOverTLS, "TABLED_TLS_CA="+k.Authority.CAFile,
		"TABLED_SASL_MECHANISM=PLAIN", "TABLED_USERNAME=reader", "TABLED_PASSWORD="+kafkaPassword)
	if out, err := cmd.CombinedOutput(); string(out) != "v\n" {
		t.Errorf("from the environment: %v: %s", err, out)
	}
}

func (k securedKafka) testProperties(t *testing.T) {
	topic, dir := k.filledTopic(t), filepath.ToSlash(t.TempDir())
	text := func(data []byte, err error) string {
		t.Helper()
		if err != nil {
			t.Fatalf("%v\n%s", err, data)
		}
		return string(data)
	}
	// Java's own tool writes the stores.
	keytool := func(args string, more ...string) {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), "keytool", append(strings.Fields("-noprompt -J"+strings.Join(jvm.Quick, " -J")+" "+args), more...)...)
		cmd.Dir = dir
		text(cmd.CombinedOutput())
	}
	p12 := k.save(t, text(pkcs12.Modern.Encode(k.owner.TLS.PrivateKey, k.owner.TLS.Leaf, []*x509.Certificate{}, "hunter2-store")))
	keytool("-importcert -keystore trust.jks -storetype JKS -storepass hunter2-trust -file", k.Authority.CAFile)
	keytool("-importcert -keystore trust.p12 -storetype PKCS12 -storepass hunter2-trust -file", k.Authority.CAFile)
	keytool("-importkeystore -srcstorepass hunter2-store -srcalias 1 -destkeystore key.jks -deststoretype JKS -deststorepass hunter2-store -destkeypass hunter2-key -srckeystore", p12)
	keytool("-importkeystore -srcstorepass hunter2-store -destkeystore key.p12 -deststoretype PKCS12 -deststorepass hunter2-store -srckeystore", p12)
	lockedKey := string(pem.EncodeToMemory(&pem.Block{
		Type: "ENCRYPTED PRIVATE KEY", Bytes: []byte(text(pkcs8.MarshalPrivateKey(k.owner.TLS.PrivateKey, []byte("hunter2-key"), nil))),
	}))
	inline := func(pem string) string { return strings.ReplaceAll(strings.TrimSpace(pem), "\n", " \\\r\n  ") + "\n" }

	mutual := "security.protocol=SSL\nbootstrap.servers=" + k.MutualTLS + "\n"
	sasl := "security.protocol=SASL_SSL\nbootstrap.servers=" + k.SASLOverTLS + "\n"
	trust := "ssl.ca.location=" + k.Authority.CAFile + "\n"
	plain := "sasl.mechanisms=PLAIN\nsasl.username=reader\nsasl.password=" + kafkaPassword + "\n"
	stores := func(kind string) string {
		return mutual + "ssl.truststore.location=" + dir + "/trust." + kind + "\nssl.truststore.password=hunter2-trust\n" +
			"ssl.keystore.location=" + dir + "/key." + kind + "\nssl.keystore.password=hunter2-store\n"
	}
	// The broker's certificate does not bear this name.
	byName := "bootstrap.servers=" + strings.Replace(k.SASLOverTLS, "127.0.0.1", "localhost", 1) + "\n"
	const anyHost = "ssl.endpoint.identification.algorithm=\n"

	for name, test := range map[string]struct{ file, refusal string }{
		"JKS":                {file: stores("jks") + "ssl.key.password=hunter2-key"},
		"JKS, bare trust":    {file: stores("jks") + "ssl.key.password=hunter2-key\nssl.truststore.password="},
		"JKS key password":   {stores("jks"), "key's password is wrong"},
		"JKS store password": {stores("jks") + "ssl.truststore.password=hunter2", "ssl.truststore.location: the JKS store's password is wrong"},
		"PKCS12":             {file: stores("p12")},
		"PKCS12 password":    {stores("p12") + "ssl.keystore.password=hunter2", "ssl.keystore.location: the PKCS #12 store's password is wrong"},
		"inline PEM": {file: mutual + "ssl.keystore.type=PEM\nssl.key.password=hunter2-key\nssl.keystore.key=" + inline(lockedKey) +
			"ssl.keystore.certificate.chain=" + inline(text(os.ReadFile(k.owner.CertFile))) +
			"ssl.truststore.certificates=" + inline(text(os.ReadFile(k.Authority.CAFile)))},
		"PEM files":        {file: mutual + trust + "ssl.certificate.location=" + k.owner.CertFile + "\nssl.key.location=" + k.owner.KeyFile},
		"PEM key password": {mutual + trust + "ssl.key.password=hunter2\nssl.keystore.location=" + k.save(t, lockedKey), "key's password is wrong"},
		"librdkafka":       {file: sasl + trust + plain},
		"JAAS": {file: sasl + trust + "sasl.mechanism=SCRAM-SHA-512\nsasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \\\n" +
			` username="reader" password="` + kafkaPassword + `";`},
		"OAuth": {file: sasl + trust + "sasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.token.endpoint.url=" + k.issuer(t) +
			"\nsasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required clientId='id' clientSecret='hunter2-right';"},
		"host name":           {sasl + trust + plain + byName, "another host name"},
		"any host":            {file: sasl + trust + plain + byName + anyHost},
		"any host, untrusted": {sasl + plain + anyHost + "ssl.ca.location=" + k.stranger.CAFile, "is not trusted"},
	} {
		t.Run(name, func(t *testing.T) {
			if flags := []string{"--kafka-config", k.save(t, test.file)}; test.refusal != "" {
				k.refuses(t, flags, test.refusal, "get", topic, "k")
			} else {
				cli{t: t, flags: flags}.prints("v\n", "get", topic, "k")
			}
		})
	}
}
