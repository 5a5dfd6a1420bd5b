package backend

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"regexp"

	"github.com/tabled/tabled/internal/catalog"
	"github.com/tabled/tabled/internal/daemonfile"
	"github.com/tabled/tabled/internal/dirlock"
	"github.com/tabled/tabled/internal/remote"
	"github.com/tabled/tabled/log"
)

// DefaultStateTable holds the cluster's component state when nothing says otherwise.
const DefaultStateTable = "tabled-state"

var daemonPattern = regexp.MustCompile(`^(?i:https?)://`)

// Connect is [Open], but goes through a daemon if where is its URL or a
// directory that it owns.
func Connect(where, localState string, opts catalog.Options, security Security) (catalog.Catalog, error) {
	if err := security.check(); err != nil {
		return nil, err
	}
	client := remote.Options{StartOffline: opts.Views.StartOffline, MaxStaleness: opts.Views.MaxStaleness}
	if daemonPattern.MatchString(where) {
		if err := security.secure(&client); err != nil {
			return nil, err
		}
	} else {
		daemon, owned, err := ownerOf(where)
		if err != nil {
			return nil, err
		}
		if !owned {
			return Open(where, localState, opts, security)
		}
		where = daemon.URL
		introduce(&client, daemon)
	}
	// To ignore these would be to read and write other state than was asked for.
	if localState != "" || opts.StateTable != "" && opts.StateTable != DefaultStateTable {
		return nil, errors.New("a daemon chooses where its component state is; give --state-table and --local-state to `tabled serve` alone")
	}
	tables, err := remote.New(where, client)
	if err != nil {
		return nil, fmt.Errorf("--log: %w", err)
	}
	return tables, nil
}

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

// ownerOf returns the daemon that owns where, if that is a directory and one
// does. It removes the note of a daemon that was killed, whose port may since
// have gone to another.
func ownerOf(where string) (daemon daemonfile.Daemon, owned bool, err error) {
	if where == "" || urlPattern.MatchString(where) {
		return daemon, false, nil
	}
	if _, err := daemonfile.Read(where); errors.Is(err, fs.ErrNotExist) {
		return daemon, false, nil
	} else if errors.Is(err, log.ErrFormat) {
		return daemon, false, err
	}
	lock, err := dirlock.Acquire(where)
	if err == nil {
		return daemon, false, errors.Join(daemonfile.Remove(where), lock.Release())
	}
	if !errors.Is(err, log.ErrLocked) {
		return daemon, false, err
	}
	if daemon, err = daemonfile.Read(where); errors.Is(err, fs.ErrNotExist) {
		return daemon, false, nil
	}
	return daemon, err == nil, err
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
