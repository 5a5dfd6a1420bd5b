package shape

import (
	"cmp"
	"errors"

	"github.com/spf13/pflag"

	"github.com/tabled/tabled/format/registry"
	"github.com/tabled/tabled/internal/app/backend"
	"github.com/tabled/tabled/internal/app/credential"
)

// Credentials say how to trust a schema registry, and whom to be there. They are
// apart from the broker's, so that neither is sent the other's.
type Credentials struct {
	Username                   string
	Headers                    map[string]string
	Password, Token            credential.Source
	CA, Cert, Key, KeyPassword credential.Source
}

// Register adds the flags that fill c.
func (c *Credentials) Register(flags *pflag.FlagSet) {
	flags.StringVar(&c.Username, "registry-username", "", "the schema registry user's `NAME`, or API key")
	c.Password.RegisterSecret(flags, "registry-password", "the schema registry user's `PASSWORD`")
	c.Token.RegisterSecret(flags, "registry-token", "a bearer `TOKEN` for the schema registry")
	flags.StringToStringVar(&c.Headers, "registry-header", nil, "`NAME=VALUE` pairs that go with each request to the schema registry, with commas between")
	c.CA.RegisterFile(flags, "registry-tls-ca", "for the schema registry, trust the authorities in `FILE`")
	c.Cert.RegisterFile(flags, "registry-tls-cert", "the client's certificate `FILE` for the schema registry")
	c.Key.RegisterFile(flags, "registry-tls-key", "its key `FILE`, unless the certificate's holds the key")
	c.KeyPassword.RegisterSecret(flags, "registry-tls-key-password", "the `PASSWORD` of that key")
}

// IsSet reports whether any of them is given.
func (c Credentials) IsSet() bool {
	return c.Username != "" || len(c.Headers) > 0 || c.Password.IsSet() || c.Token.IsSet() || c.CA.IsSet() || c.Cert.IsSet() || c.Key.IsSet() || c.KeyPassword.IsSet()
}

func (c Credentials) fill(config *registry.Config) (err error) {
	if err := cmp.Or(c.Password.Check(), c.Token.Check(), c.KeyPassword.Check()); err != nil {
		return err
	}
	switch {
	case c.Token.IsSet() && (c.Username != "" || c.Password.IsSet()):
		return errors.New("the schema registry is given both a token and a user; drop one")
	case c.Password.IsSet() && c.Username == "":
		return errors.New("the schema registry is given a password and no user; give --registry-username")
	}
	config.Username, config.Headers = c.Username, c.Headers
	if config.Password, err = c.Password.Secret(); err != nil {
		return err
	}
	security := backend.Security{CA: c.CA, Cert: c.Cert, Key: c.Key, KeyPassword: c.KeyPassword, Token: c.Token}
	if config.TLS, err = security.TLS(); err != nil {
		return err
	}
	config.Token, err = security.TokenSource()
	return err
}
