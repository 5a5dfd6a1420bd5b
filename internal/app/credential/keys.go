package credential

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"
)

// Authorities returns the certificates in PEM, DER, or a JKS or PKCS #12 store.
func Authorities(from, password Source) ([]*x509.Certificate, error) {
	found, err := load(from, password, Source{}, false)
	if err == nil && len(found.certificates) == 0 {
		err = fmt.Errorf("%s holds no certificate; give the certificate of the authority that signed the broker's", from)
	}
	return found.certificates, err
}

// KeyPair returns a client's certificate and key. Either source may hold both,
// and the other then need not be set. Each password stands in for the other.
func KeyPair(certificate, key, storePassword, keyPassword Source) (tls.Certificate, error) {
	var all material
	for _, from := range []Source{certificate, key} {
		if !from.IsSet() || from.File != "" && from.File == certificate.File && all.key != nil {
			continue
		}
		found, err := load(from, storePassword.Or(keyPassword), keyPassword.Or(storePassword), true)
		if err != nil {
			return tls.Certificate{}, err
		}
		all.certificates = append(all.certificates, found.certificates...)
		if found.key != nil {
			all.key = found.key
		}
	}
	signer, ok := all.key.(crypto.Signer)
	if !ok {
		return tls.Certificate{}, fmt.Errorf("%s comes with no private key; give the client's key too", key.Or(certificate))
	}
	leaf := slices.IndexFunc(all.certificates, func(c *x509.Certificate) bool {
		public, ok := c.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
		return ok && public.Equal(signer.Public())
	})
	if leaf < 0 {
		return tls.Certificate{}, fmt.Errorf("no certificate matches the key in %s; give the client's certificate and its own key", key.Or(certificate))
	}
	pair := tls.Certificate{PrivateKey: signer, Leaf: all.certificates[leaf]}
	for _, c := range slices.Concat(all.certificates[leaf:leaf+1], all.certificates) {
		if !slices.ContainsFunc(pair.Certificate, func(der []byte) bool { return bytes.Equal(der, c.Raw) }) {
			pair.Certificate = append(pair.Certificate, c.Raw)
		}
	}
	return pair, nil
}

// material is what one file holds.
type material struct {
	certificates []*x509.Certificate
	key          crypto.PrivateKey
}

func (m *material) addCertificate(der []byte) error {
	c, err := x509.ParseCertificate(der)
	if err != nil {
		return fmt.Errorf("a certificate is damaged: %w", err)
	}
	m.certificates = append(m.certificates, c)
	return nil
}

// load knows a format by its content, as Java does for its two kinds of store.
func load(from, storePassword, keyPassword Source, withKey bool) (material, error) {
	data, dataErr := from.Bytes()
	forStore, storeErr := storePassword.Secret()
	forKey, keyErr := keyPassword.Secret()
	if err := cmp.Or(dataErr, storeErr, keyErr); err != nil {
		return material{}, err
	}
	var m material
	var err error
	switch text := Text(data); {
	case bytes.HasPrefix(data, []byte("\xfe\xed\xfe\xed")):
		err = m.readJKS(data, forStore, forKey, withKey)
	case strings.Contains(text, "-----BEGIN "):
		err = m.readPEM(text, forKey, withKey)
	case !bytes.HasPrefix(data, []byte{0x30}): // all DER starts so
		err = errors.New("it is not PEM, DER, JKS or PKCS #12; convert it to PEM")
	case m.addCertificate(data) != nil:
		if m.key, err = parseKey(data); err != nil {
			err = m.readPKCS12(data, forStore, withKey)
		}
	}
	if err != nil {
		return material{}, fmt.Errorf("%s: %w", from, err)
	}
	return m, nil
}

// pemPattern is laxer than encoding/pem, which needs the line ends that a
// properties file's continuation lines remove.
var pemPattern = regexp.MustCompile(`(?s)-----BEGIN ([A-Z0-9 ]+)-----(.*?)-----END [A-Z0-9 ]+-----`)

var errKeyPassword = errors.New("the key's password is wrong or missing")

func (m *material) readPEM(text, password string, withKey bool) error {
	for _, block := range pemPattern.FindAllStringSubmatch(text, -1) {
		kind := block[1]
		if kind != "CERTIFICATE" && (!withKey || !strings.HasSuffix(kind, "PRIVATE KEY")) {
			continue
		}
		if strings.Contains(block[2], "DEK-Info") {
			return errors.New("the key has OpenSSL's old encryption; convert it with `openssl pkcs8 -topk8`")
		}
		der, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(block[2]), ""))
		switch {
		case err != nil:
			err = errors.New("a PEM block is damaged; copy it again")
		case kind == "CERTIFICATE":
			err = m.addCertificate(der)
		case kind != "ENCRYPTED PRIVATE KEY":
			m.key, err = parseKey(der)
		case password == "":
			err = errKeyPassword
		default:
			if m.key, err = pkcs8.ParsePKCS8PrivateKey(der, []byte(password)); err != nil {
				err = fmt.Errorf("%w, or its encryption is not PBES2, which `openssl pkcs8 -topk8 -v2 aes256` gives", errKeyPassword)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func parseKey(der []byte) (crypto.PrivateKey, error) {
	if key, err := x509.ParsePKCS8PrivateKey(der); err == nil {
		return key, nil
	}
	if key, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		return key, nil
	}
	if key, err := x509.ParseECPrivateKey(der); err == nil {
		return key, nil
	}
	return nil, errors.New("the key is damaged, or is not RSA, ECDSA or Ed25519")
}

func (m *material) readPKCS12(data []byte, password string, withKey bool) error {
	var err error
	if !withKey {
		if m.certificates, err = pkcs12.DecodeTrustStore(data, password); err == nil {
			return nil
		}
	}
	// People also use one store for both purposes.
	key, leaf, chain, err := pkcs12.DecodeChain(data, password)
	switch {
	case errors.Is(err, pkcs12.ErrIncorrectPassword):
		return errors.New("the PKCS #12 store's password is wrong or missing")
	case err != nil:
		return fmt.Errorf("cannot read it as a PKCS #12 store: %w; convert it to PEM with `openssl pkcs12`", err)
	}
	m.key, m.certificates = key, append([]*x509.Certificate{leaf}, chain...)
	return nil
}

func (m *material) readJKS(data []byte, storePassword, keyPassword string, withKey bool) error {
	store := keystore.New(keystore.WithOrderedAliases(), keystore.WithCaseExactAliases())
	// Java reads a trust store without its password, which guards only a checksum.
	err := store.Load(bytes.NewReader(data), []byte(storePassword))
	if err != nil && (withKey || storePassword != "" || !strings.Contains(err.Error(), "invalid digest")) {
		return errors.New("the JKS store's password is wrong or missing, or the store is damaged")
	}
	for _, alias := range store.Aliases() {
		var chain []keystore.Certificate
		if trusted, err := store.GetTrustedCertificateEntry(alias); err == nil && !withKey {
			chain = append(chain, trusted.Certificate)
		}
		if withKey && store.IsPrivateKeyEntry(alias) {
			if m.key != nil {
				return errors.New("the JKS store has several keys; export the client's to a store of its own")
			}
			entry, err := store.GetPrivateKeyEntry(alias, []byte(keyPassword))
			if err != nil {
				return errKeyPassword
			}
			if m.key, err = parseKey(entry.PrivateKey); err != nil {
				return err
			}
			chain = entry.CertificateChain
		}
		for _, c := range chain {
			if err := m.addCertificate(c.Content); err != nil {
				return err
			}
		}
	}
	return nil
}
