package backend

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"

	remote "github.com/tabled/tabled/internal/app/daemon/client"
	"github.com/tabled/tabled/internal/app/daemon/daemonfile"
)

func (s Security) secure(client *remote.Options) (err error) {
	if err := s.KafkaOnly(); err != nil {
		return err
	}
	if client.TLS, err = s.TLS(); err != nil {
		return err
	}
	client.Token, err = s.TokenSource()
	return err
}

// introduce gives a client what a daemon's note says it needs to be let in.
func introduce(client *remote.Options, daemon daemonfile.Daemon) {
	client.Direct = true
	if daemon.Token != "" {
		client.Token = func(context.Context) (string, error) { return daemon.Token, nil }
	}
	if daemon.Certificate == nil {
		return
	}
	pinned := func(state tls.ConnectionState) error {
		if !bytes.Equal(state.PeerCertificates[0].Raw, daemon.Certificate) {
			return errors.New("the certificate is not that of the directory's daemon")
		}
		return nil
	}
	// The one certificate to trust is known, so its chain and names add nothing.
	client.TLS = new(tls.Config)
	client.TLS.InsecureSkipVerify, client.TLS.VerifyConnection = true, pinned
}
