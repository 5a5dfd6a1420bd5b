// Package certs is a certificate authority for tests. It writes PEM files that
// Go, Java and OpenSSL all read.
package certs

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"time"
)

// Authority signs certificates. It is safe for concurrent use.
type Authority struct {
	// CAFile holds the authority's own certificate.
	CAFile string

	dir  string
	root tls.Certificate
}

// Pair is a certificate and its key, for a server or a client.
type Pair struct {
	// CertFile holds the certificate, and KeyFile the key as unencrypted PKCS #8.
	CertFile, KeyFile string
	// TLS is the same pair, parsed.
	TLS tls.Certificate
}

// New returns a new authority, whose files go into the existing folder dir.
// Several may share one.
func New(dir string) (*Authority, error) {
	a := &Authority{dir: dir}
	root, err := a.sign(&x509.Certificate{
		Subject:  pkix.Name{CommonName: "test authority " + rand.Text()[:8]},
		KeyUsage: x509.KeyUsageCertSign,
		IsCA:     true,
	})
	if err != nil {
		return nil, err
	}
	a.CAFile, a.root = root.CertFile, root.TLS
	return a, nil
}

// Pool returns a new pool that trusts this authority alone.
func (a *Authority) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(a.root.Leaf)
	return pool
}

// Issue returns a new pair for the given host names and IP addresses. A
// client's needs none.
func (a *Authority) Issue(commonName string, hosts ...string) (Pair, error) {
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: commonName},
		KeyUsage:    x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return a.sign(template)
}

// sign makes a key and its certificate, which signs itself if it is an authority's.
func (a *Authority) sign(template *x509.Certificate) (Pair, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return Pair{}, err
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(7*24*time.Hour)
	template.BasicConstraintsValid = true
	parent, signer := a.root.Leaf, a.root.PrivateKey
	if template.IsCA {
		parent, signer = template, key
	}
	certDER, certErr := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(certErr, keyErr); err != nil {
		return Pair{}, err
	}
	var pair Pair
	if pair.CertFile, err = a.write("cert-*.pem", "CERTIFICATE", certDER); err != nil {
		return Pair{}, err
	}
	if pair.KeyFile, err = a.write("key-*.pem", "PRIVATE KEY", keyDER); err != nil {
		return Pair{}, err
	}
	pair.TLS, err = tls.LoadX509KeyPair(pair.CertFile, pair.KeyFile)
	return pair, err
}

func (a *Authority) write(pattern, kind string, der []byte) (string, error) {
	file, err := os.CreateTemp(a.dir, pattern)
	if err != nil {
		return "", err
	}
	return file.Name(), errors.Join(pem.Encode(file, &pem.Block{Type: kind, Bytes: der}), file.Close())
}
