package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	stdlog "log"
	"math/big"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// clientCertificate returns a self-signed certificate and its key, as PEM.
func clientCertificate(t *testing.T) (cert, key []byte) {
	t.Helper()
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	if cert, err = x509.CreateCertificate(rand.Reader, template, template, private.Public(), private); err != nil {
		t.Fatal(err)
	}
	if key, err = x509.MarshalPKCS8PrivateKey(private); err != nil {
		t.Fatal(err)
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})
}

func TestRegistryTokenAndTLS(t *testing.T) {
	t.Parallel()
	cert, key := clientCertificate(t)
	registry := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if given := r.Header.Get("Authorization"); given != "Bearer hunter2" {
			w.WriteHeader(http.StatusUnauthorized)
			_, _ = io.WriteString(w, `{"error_code":401,"message":"refused `+given+`"}`)
			return
		}
		_, _ = io.WriteString(w, `{"schema":"\"int\""}`)
	}))
	registry.Config.ErrorLog = stdlog.New(io.Discard, "", 0)
	registry.TLS = &tls.Config{ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool()}
	registry.TLS.ClientCAs.AppendCertsFromPEM(cert)
	registry.StartTLS()
	t.Cleanup(registry.Close)

	files := map[string][]byte{
		"ca": pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: registry.Certificate().Raw}), "cert": cert, "key": key,
		"token": []byte("hunter2\n"), "rows.jsonl": []byte(`{"key":"a","value":"\u0000\u0000\u0000\u0000\u0001T"}`), // in Avro, 42 is "T"
	}
	const (
		trust    = " --registry-tls-ca ca"
		identity = " --registry-tls-cert cert --registry-tls-key key"
		token    = " --registry-token-file token"
		giveUp   = " --stall-timeout 1ms"
	)
	for name, c := range map[string]struct{ flags, exit, want string }{
		"a token in a file":    {trust + identity + token, "exit 0", "stdout: 42\n"},
		"a token as it is":     {trust + identity + " --registry-token hunter2", "exit 0", "stdout: 42\n"},
		"a wrong token":        {trust + identity + " --registry-token hunter3" + giveUp, "exit 2", "401"},
		"an unknown authority": {identity + token + giveUp, "exit 2", "certificate"},
		"no certificate":       {trust + token + giveUp, "exit 2", "registry"},
		"a token and a user":   {token + " --registry-username app", "exit 2", "drop one"},
		"TLS on http":          {trust + " --registry http://" + registry.Listener.Addr().String(), "exit 2", "write https://"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			for file, data := range files {
				if err := os.WriteFile(filepath.Join(dir, file), data, 0o600); err != nil {
					t.Fatal(err)
				}
			}
			if got := transcript(t, dir, "import", "t", "rows.jsonl"); !strings.Contains(got, "exit 0") {
				t.Fatal(got)
			}
			got := transcript(t, dir, strings.Fields("get t a --format registry --registry "+registry.URL+c.flags)...)
			if !strings.Contains(got, c.exit) || !strings.Contains(got, c.want) || strings.Contains(got, "hunter") {
				t.Errorf("got %s\nwant %s, %q and no token", got, c.exit, c.want)
			}
		})
	}
}
