package daemon

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"slices"

	"github.com/spf13/pflag"

	"github.com/tabled/tabled/internal/app/credential"
	"github.com/tabled/tabled/internal/app/daemon/fleet"

	server "github.com/tabled/tabled/internal/app/daemon/http"
)

// fleetFlags make a daemon one host of a fleet.
type fleetFlags struct {
	hosts            []string
	advertise        string
	replicas, shards int
	token            credential.Source
}

func (f *fleetFlags) register(flags *pflag.FlagSet) {
	flags.StringSliceVar(&f.hosts, "fleet", nil, "spread the tables over the daemons at these `URLS`, this one among them, with commas between")
	flags.StringVar(&f.advertise, "advertise", "", "this daemon's `URL` in --fleet")
	flags.IntVar(&f.replicas, "replicas", 2, "keep each shard on `N` of a fleet's hosts")
	flags.IntVar(&f.shards, "shards", 16, "split a fleet's tables into `N` shards, or as many as a table has partitions if that is less")
	f.token.Name = "--peer-token-file"
	flags.StringVar(&f.token.File, "peer-token-file", "", "the `FILE` of the tokens that a fleet's hosts take from each other; the first is sent")
}

// membership is fleetFlags, checked and with their file read. It has no hosts outside a fleet.
type membership struct {
	fleet.Config
	tokens []string
}

func (f fleetFlags) resolve(flags *pflag.FlagSet, a access) (m membership, err error) {
	if len(f.hosts) == 0 {
		for _, name := range []string{"fleet", "advertise", "replicas", "shards", "peer-token-file"} {
			if flags.Changed(name) {
				return m, fmt.Errorf("--%s is given, and --fleet lists no hosts; list them, or drop it", name)
			}
		}
		return m, nil
	}
	for i, text := range f.hosts {
		host, err := fleet.ParseHost(text)
		if err != nil {
			return m, fmt.Errorf("--fleet, host %d: %w", i+1, err)
		} else if slices.Contains(m.Hosts, host) {
			return m, fmt.Errorf("--fleet has %s twice; keep one", host)
		}
		m.Hosts = append(m.Hosts, host)
	}
	if m.Self, err = fleet.ParseHost(f.advertise); err != nil || !slices.Contains(m.Hosts, m.Self) {
		return m, errors.New("--advertise must be this daemon's URL, as --fleet has it")
	}
	if m.Replicas, m.Shards = f.replicas, f.shards; m.Replicas < 1 || m.Shards < 1 {
		return m, errors.New("--replicas and --shards must be at least 1")
	}
	if m.tokens, err = readTokens(f.token); err != nil {
		return m, err
	}
	switch {
	case len(m.tokens) == 0 && (a.hasTokens() || flags.Changed("peer-token-file")):
		return m, errors.New("the hosts of a fleet with tokens need one for each other; give every host the same --peer-token-file")
	case slices.ContainsFunc(slices.Concat(a.readTokens, a.writeTokens), func(token string) bool { return slices.Contains(m.tokens, token) }):
		return m, errors.New("a peer token is also a read or write token; give the hosts one of their own")
	case len(m.tokens) > 0:
		m.Token = m.tokens[0]
	}
	m.TLS, err = peerTLS(a)
	return m, err
}

// peerTLS trusts the system's authorities, and this daemon's own chain, which a fleet usually shares.
func peerTLS(a access) (*tls.Config, error) {
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, fmt.Errorf("read the system's authorities: %w", err)
	}
	if a.tls != nil {
		for _, der := range a.tls.Certificates[0].Certificate {
			certificate, err := x509.ParseCertificate(der)
			if err != nil {
				return nil, fmt.Errorf("--https-cert: %w", err)
			}
			roots.AddCert(certificate)
		}
	}
	return &tls.Config{RootCAs: roots}, nil
}

// join puts a fleet between the server and the local tables, which the fleet then owns.
func (m membership) join(s served, cfg *server.Config) (*fleet.Fleet, error) {
	if !s.onBroker || len(s.embedded) > 0 {
		return nil, errors.New("the hosts of a fleet share a broker, and a directory belongs to one process; give --log kafka://host:port or pulsar://host:port")
	}
	for name, view := range s.views {
		if view.Subset != nil || view.StartOffline {
			return nil, fmt.Errorf("a fleet asks the log for the partitions of %q, and chooses each host's; drop --subset and --start-offline", name)
		}
	}
	m.ReadOnly, m.Logger = cfg.ReadOnly, cfg.Logger
	f, err := fleet.New(s.Routed, s.names, m.Config)
	if err != nil {
		return nil, err
	}
	cfg.Catalog, cfg.Fleet, cfg.PeerTokens = f, f, m.tokens
	// With tokens and no names, every name is answered, and this one must not narrow that.
	if self, err := url.Parse(m.Self); err == nil && (len(cfg.Hosts) > 0 || len(cfg.ReadTokens)+len(cfg.WriteTokens) == 0) {
		cfg.Hosts = append(cfg.Hosts, self.Hostname())
	}
	return f, nil
}
