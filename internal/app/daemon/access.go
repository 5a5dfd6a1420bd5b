package daemon

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/tabled/tabled/internal/app/credential"
)

// accessFlags say where a daemon listens, and whom it lets in.
type accessFlags struct {
	listen, redis          string
	read, write            credential.Source
	cert, key              credential.Source
	hosts                  []string
	readOnly, allowAnybody bool
}

func (f *accessFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.listen, "listen", "127.0.0.1:7070", "the `ADDRESS` to listen on; any but loopback needs a token or --allow-anonymous")
	flags.StringVar(&f.redis, "redis", "", "also serve the Redis protocol on `ADDRESS`, under the rules of --listen")
	tokens := func(to *credential.Source, name, usage string) {
		to.Name = "--" + name + "[-file]"
		flags.StringVar(&to.Value, name, "", usage)
		flags.StringVar(&to.File, name+"-file", "", "read each --"+name+" from a line of `FILE`")
	}
	tokens(&f.read, "read-token", "a bearer `TOKEN` that may read")
	tokens(&f.write, "write-token", "a bearer `TOKEN` that may read and write")
	flags.BoolVar(&f.allowAnybody, "allow-anonymous", false, "listen beyond loopback without a token")
	flags.BoolVar(&f.readOnly, "read-only", false, "refuse every write")
	flags.StringSliceVar(&f.hosts, "allow-host", nil, "the host `NAMES` by which clients reach the daemon, with commas between")
	f.cert.Name, f.key.Name = "--https-cert", "--https-key"
	flags.StringVar(&f.cert.File, "https-cert", "", "serve HTTPS with the certificate in `FILE`")
	flags.StringVar(&f.key.File, "https-key", "", "the `FILE` of its key, unless --https-cert holds the key")
}

// refuseEmptyAccess keeps a shell variable that is not set, as in
// --write-token "$TOKEN", from turning a protection off.
func refuseEmptyAccess(flags *pflag.FlagSet) error {
	for _, name := range []string{"config", "read-token", "read-token-file", "write-token", "write-token-file", "https-cert", "https-key"} {
		if flag := flags.Lookup(name); flag.Changed && flag.Value.String() == "" {
			return fmt.Errorf("--%s is empty; give it a value, or drop it", name)
		}
	}
	return nil
}

// access is accessFlags, checked and with their files read.
type access struct {
	address                 *net.TCPAddr
	readTokens, writeTokens []string
	hosts                   []string
	tls                     *tls.Config
}

// resolve does not listen.
func (f accessFlags) resolve() (a access, err error) {
	if a.readTokens, err = readTokens(f.read); err != nil {
		return access{}, err
	}
	if a.writeTokens, err = readTokens(f.write); err != nil {
		return access{}, err
	}
	if slices.ContainsFunc(a.readTokens, func(token string) bool { return slices.Contains(a.writeTokens, token) }) {
		return access{}, errors.New("one token is both a read token and a write token; a write token may read, so give it once")
	}
	host, _, err := net.SplitHostPort(f.listen)
	if err != nil {
		return access{}, fmt.Errorf("--listen is %.80q; write host:port, such as 127.0.0.1:7070", f.listen)
	}
	// The rule is applied to the very address that is then listened on.
	if a.address, err = net.ResolveTCPAddr("tcp", f.listen); err != nil {
		return access{}, fmt.Errorf("--listen: %w", err)
	}
	switch {
	case f.allowAnybody && a.hasTokens():
		return access{}, errors.New("both a token and --allow-anonymous are given; drop one")
	case !a.address.IP.IsLoopback() && !a.hasTokens() && !f.allowAnybody:
		return access{}, fmt.Errorf("--listen %s would let other machines read and write; give --write-token-file or --read-token-file, or else --allow-anonymous", f.listen)
	}
	// With tokens and no names, every name is answered, and this one must not narrow that.
	if a.hosts = slices.Clone(f.hosts); host != "" && (len(a.hosts) > 0 || !a.hasTokens()) {
		a.hosts = append(a.hosts, host)
	}
	if f.cert.IsSet() || f.key.IsSet() {
		pair, err := credential.KeyPair(f.cert, f.key, credential.Source{}, credential.Source{})
		if err != nil {
			return access{}, err
		}
		a.tls = &tls.Config{Certificates: []tls.Certificate{pair}}
	}
	return a, nil
}

var tokenPattern = regexp.MustCompile(`^[!-~]+$`)

// readTokens takes several from a file, so that one can replace another with
// no moment at which clients are refused.
func readTokens(from credential.Source) ([]string, error) {
	if !from.IsSet() {
		return nil, nil
	}
	if from.Value != "" && from.File != "" {
		return nil, fmt.Errorf("%s is given both outright and as a file; drop one", from)
	}
	text, err := from.Text()
	if err != nil {
		return nil, err
	}
	var tokens []string
	for line := range strings.Lines(text) {
		switch token := strings.TrimSpace(line); {
		case token == "" || from.File != "" && token[0] == '#':
		case !tokenPattern.MatchString(token):
			return nil, fmt.Errorf("%s: a token has a space or a character outside ASCII; give one to a line, such as the output of `openssl rand -hex 32`", from)
		default:
			tokens = append(tokens, token)
		}
	}
	if len(tokens) == 0 {
		return nil, fmt.Errorf("%s holds no token", from)
	}
	return tokens, nil
}

func (a access) hasTokens() bool { return len(a.readTokens)+len(a.writeTokens) > 0 }

// url returns where this machine reaches a daemon that listens on an address.
func (a access) url(bound *net.TCPAddr) string {
	scheme, ip := "http", bound.IP
	if a.tls != nil {
		scheme = "https"
	}
	if ip.IsUnspecified() {
		ip = net.IPv4(127, 0, 0, 1)
	}
	return scheme + "://" + net.JoinHostPort(ip.String(), strconv.Itoa(bound.Port))
}

func (a access) warn(logger *slog.Logger) {
	switch {
	case a.address.IP.IsLoopback():
	case !a.hasTokens():
		logger.Warn("whoever can reach this address is let in", "listen", a.address.String())
	case a.tls == nil:
		logger.Warn("tokens cross the network unencrypted, unless a proxy adds TLS; see --https-cert", "listen", a.address.String())
	}
}
