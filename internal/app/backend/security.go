package backend

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"strings"

	"github.com/spf13/pflag"

	"github.com/tabled/tabled/internal/app/credential"
)

// Security says how to trust a broker and whom to be there. The zero value is
// plaintext and anonymous. It prints no secret.
type Security struct {
	// UseTLS asks for TLS even if nothing else here implies it.
	UseTLS     bool
	ServerName string
	// CA holds the authorities to trust in place of the system's.
	CA, CAPassword credential.Source
	// Cert and Key are the client's. Either may hold both.
	Cert, Key, StorePassword, KeyPassword credential.Source

	// Token and OAuth2 are two ways to a token; see [Security.TokenSource].
	Token  credential.Source
	OAuth2 credential.OAuth2

	// The rest is for Kafka alone; see [Security.KafkaOnly].
	Mechanism   string
	Username    string
	Password    credential.Source
	Extensions  map[string]string
	KafkaConfig string

	// Only that file sets these.
	anyHost        bool // a trusted certificate may bear any name
	minTLS, maxTLS uint16
}

// Register adds the flags that fill s.
func (s *Security) Register(flags *pflag.FlagSet) {
	flags.BoolVar(&s.UseTLS, "tls", false, "reach the broker over TLS; any --tls- flag implies it")
	s.CA.RegisterFile(flags, "tls-ca", "trust the authorities in `FILE`, not the system's")
	s.Cert.RegisterFile(flags, "tls-cert", "the client's certificate `FILE`, for mutual TLS")
	s.Key.RegisterFile(flags, "tls-key", "the client's key `FILE`, unless --tls-cert holds the key")
	s.KeyPassword.RegisterSecret(flags, "tls-key-password", "the `PASSWORD` of the client's key")
	flags.StringVar(&s.ServerName, "tls-server-name", "", "the `NAME` that a broker's certificate must bear (default: its host)")
	flags.StringVar(&s.Mechanism, "sasl-mechanism", "", "Kafka's `MECHANISM`: PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM")
	flags.StringToStringVar(&s.Extensions, "sasl-extension", nil, "`NAME=VALUE` pairs that go to Kafka with a token, with commas between")
	flags.StringVar(&s.Username, "username", "", "the Kafka user's `NAME`")
	s.Password.RegisterSecret(flags, "password", "the Kafka user's `PASSWORD`")
	s.Token.RegisterSecret(flags, "token", "a bearer `TOKEN`, for a broker or a daemon")
	flags.StringVar(&s.OAuth2.TokenURL, "oauth-token-url", "", "get tokens from the OAuth 2 endpoint at `URL`")
	flags.StringVar(&s.OAuth2.IssuerURL, "oauth-issuer-url", "", "get tokens from the OpenID issuer at `URL`")
	flags.StringVar(&s.OAuth2.ClientID, "oauth-client-id", "", "the OAuth 2 client's `ID`")
	s.OAuth2.ClientSecret.RegisterSecret(flags, "oauth-client-secret", "the OAuth 2 client's `SECRET`")
	flags.StringVar(&s.OAuth2.Audience, "oauth-audience", "", "the `AUDIENCE` to ask a token for")
	flags.StringSliceVar(&s.OAuth2.Scopes, "oauth-scope", nil, "the `SCOPES` to ask a token for, with commas between")
	flags.StringVar(&s.KafkaConfig, "kafka-config", "", "read Kafka's brokers and security from a Java or librdkafka properties `FILE`")
}

// check refuses a secret that is given twice.
func (s Security) check() error {
	return cmp.Or(s.KeyPassword.Check(), s.Password.Check(), s.Token.Check(), s.OAuth2.ClientSecret.Check())
}

// KafkaOnly returns an error if a setting is given that Pulsar has no use for.
func (s Security) KafkaOnly() error {
	if s.Mechanism+s.Username+s.KafkaConfig != "" || s.Password.IsSet() || len(s.Extensions) > 0 {
		return errors.New("--sasl-mechanism, --sasl-extension, --username, --password and --kafka-config are for Kafka alone; use a token, OAuth 2 or a client certificate")
	}
	return nil
}

func (s Security) wantsTLS() bool {
	return s.UseTLS || strings.EqualFold(s.Mechanism, mskIAM) || s.ServerName != "" || s.CA.IsSet() || s.Cert.IsSet() || s.Key.IsSet() || s.KeyPassword.IsSet()
}

func (s Security) isSet() bool {
	return s.wantsTLS() || s.Token.IsSet() || s.OAuth2.IsSet() || s.KafkaOnly() != nil
}

// TLS returns the client's TLS settings, or nil if nothing asks for TLS.
func (s Security) TLS() (*tls.Config, error) {
	if !s.wantsTLS() {
		return nil, nil
	}
	config := &tls.Config{ServerName: s.ServerName, MinVersion: s.minTLS, MaxVersion: s.maxTLS}
	authorities, err := s.authorities()
	if err != nil {
		return nil, err
	}
	if len(authorities) > 0 {
		config.RootCAs = x509.NewCertPool()
	}
	for _, c := range authorities {
		config.RootCAs.AddCert(c)
	}
	if s.Cert.IsSet() || s.Key.IsSet() {
		pair, err := credential.KeyPair(s.Cert, s.Key, s.StorePassword, s.KeyPassword)
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if s.anyHost {
		// crypto/tls checks the chain and the name together, or neither.
		config.InsecureSkipVerify, config.VerifyConnection = true, verifyChain(config.RootCAs)
	}
	return config, nil
}

func verifyChain(roots *x509.CertPool) func(tls.ConnectionState) error {
	return func(state tls.ConnectionState) error {
		opts := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
		for _, c := range state.PeerCertificates[1:] {
			opts.Intermediates.AddCert(c)
		}
		if _, err := state.PeerCertificates[0].Verify(opts); err != nil {
			return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
		}
		return nil
	}
}

func (s Security) authorities() ([]*x509.Certificate, error) {
	if !s.CA.IsSet() {
		return nil, nil
	}
	return credential.Authorities(s.CA, s.CAPassword)
}

// TokenSource returns the source of bearer tokens, or nil if there is none. It
// reads a token's file at each call, or gets tokens by OAuth 2.
func (s Security) TokenSource() (func(context.Context) (string, error), error) {
	switch {
	case s.Token.IsSet() && s.OAuth2.IsSet():
		return nil, errors.New("both a token and OAuth 2 are given; drop one")
	case s.OAuth2.IsSet():
		authorities, err := s.authorities()
		if err != nil {
			return nil, err
		}
		return s.OAuth2.Tokens(authorities)
	case !s.Token.IsSet():
		return nil, nil
	}
	return s.Token.Tokens()
}
