package pulsar

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
)

// Config names a topic and says how to reach it. Only Topic, and either URL
// or Client, are required.
type Config struct {
	// Client, unless nil, shares its connections with the log. It has its own
	// URL, AdminURL, TLS, Token, OAuth2 and Timeout, so leave those unset.
	Client *Client
	// URL is pulsar://host:port, or pulsar+ssl://host:port for TLS. More
	// brokers may follow, after commas.
	URL string
	// AdminURL is the http:// or https:// address of the admin API. [Create]
	// and [Log.Compact] need it, and [Log.Info] reads the topic's settings there.
	// With a pulsar+ssl:// URL and a token, it must be https://.
	AdminURL string
	// Topic is a short name such as users, tenant/namespace/users, or
	// persistent://tenant/namespace/users. [Topics] ignores it.
	Topic string
	// Namespace is the tenant/namespace of a short name, and the one that
	// [Topics] lists. Empty means public/default.
	Namespace string

	// TLS holds the roots and the client certificate for a pulsar+ssl:// URL
	// and an https:// AdminURL. Nil means the system's roots. The host name is
	// always checked, so InsecureSkipVerify is an error. Without a token, the
	// client certificate is the credential.
	TLS *tls.Config
	// Token returns a token. It is called, maybe concurrently, for each new
	// connection and admin request, and when a broker asks for a fresh one.
	Token func(ctx context.Context) (string, error)
	// OAuth2 gets tokens from an issuer, in place of Token.
	OAuth2 *OAuth2
	// Lazy makes [Open] return without asking a broker, so that a view can start
	// while the cluster is down. Open's errors then come from the first use.
	Lazy bool

	// TrustEncoding vouches that values are encoded as the topic's schema
	// demands. Without it, values are refused under any schema but a string or
	// an integer. Those two are checked either way.
	TrustEncoding bool
	// Compression is the codec of the batches that are written. Empty means
	// none. Every codec is read.
	Compression Compression
	// Timeout is how long a broker may be silent, and how long a call keeps
	// trying, before [log.ErrUnavailable]. Zero means 5 seconds.
	Timeout time.Duration
	// WriteTimeout is how long an append waits for each of these: a broker to
	// take on its partition and other producers to give way, its check, and the
	// receipt. It also bounds [Create]. Zero means 30 seconds.
	WriteTimeout time.Duration

	// CompactionThreshold is how many uncompacted bytes in a partition make the broker
	// compact it by itself, with no verification. [Create] sets it. Zero means never,
	// or 64 MiB with RetentionBytes.
	CompactionThreshold int64
	// RetentionBytes is how much of its raw log a partition keeps once that is
	// compacted, rounded up to whole MiB. [Create] sets it. Zero means all of it.
	// Otherwise a row that Pulsar's compactor drops is lost for good once the raw log
	// is trimmed, and a view that falls further behind rebuilds.
	RetentionBytes int64
}

// OAuth2 is a client of the client-credentials grant.
type OAuth2 struct {
	// IssuerURL is the issuer, whose /.well-known/openid-configuration names
	// the token endpoint. Its certificate may come from the system's roots or
	// from those of [Config.TLS].
	IssuerURL string
	// ClientID and ClientSecret identify the client to the issuer.
	ClientID, ClientSecret string
	// Audience, unless empty, is the audience to ask for.
	Audience string
	// Scopes are the scopes to ask for.
	Scopes []string
}

// Compression is a codec, under Pulsar's name for it.
type Compression string

// The codecs.
const (
	Uncompressed Compression = "none"
	LZ4          Compression = "lz4"
	Zlib         Compression = "zlib"
	Zstd         Compression = "zstd"
	Snappy       Compression = "snappy"
)

var codecs = map[Compression]pulsar.CompressionType{
	Uncompressed: pulsar.NoCompression, LZ4: pulsar.LZ4, Zlib: pulsar.ZLib, Zstd: pulsar.ZSTD, Snappy: pulsar.SNAPPY,
}

const (
	plainScheme = "pulsar://"
	tlsScheme   = "pulsar+ssl://"
	mib         = 1 << 20
)

// complete checks c, apart from its topic, and fills in the defaults. Its errors
// quote no URL, since a mistaken one may hold a password.
func (c Config) complete() (Config, error) {
	if c.Client != nil {
		if c.URL != "" || c.AdminURL != "" || c.TLS != nil || c.Token != nil || c.OAuth2 != nil || c.Timeout != 0 {
			return c, errors.New("a Pulsar Config with a Client cannot set URL, AdminURL, TLS, Token, OAuth2 or Timeout; give those to NewClient")
		}
		shared := &c.Client.cluster.cfg
		c.URL, c.AdminURL, c.TLS, c.Token, c.OAuth2, c.Timeout = shared.URL, shared.AdminURL, shared.TLS, shared.Token, shared.OAuth2, shared.Timeout
	}
	scheme, addresses, err := parseServiceURL(c.URL)
	if err != nil {
		return c, err
	}
	c.URL = scheme + strings.Join(addresses, ",")
	if c.AdminURL != "" {
		if c.AdminURL, err = cleanHTTPURL(c.AdminURL, "Pulsar admin URL"); err != nil {
			return c, err
		}
	}
	c.Namespace = cmp.Or(c.Namespace, "public/default")
	if err := checkNamespace(c.Namespace); err != nil {
		return c, err
	}
	c.Compression = cmp.Or(c.Compression, Uncompressed)
	if _, ok := codecs[c.Compression]; !ok {
		return c, fmt.Errorf("%.40q is not a Pulsar compression; use none, lz4, zlib, zstd or snappy", c.Compression)
	}
	if c.Timeout < 0 || c.WriteTimeout < 0 || c.CompactionThreshold < 0 || c.RetentionBytes < 0 {
		return c, errors.New("a Pulsar timeout, compaction threshold or retention is negative; use zero for the default")
	}
	c.Timeout = cmp.Or(c.Timeout, 5*time.Second)
	c.WriteTimeout = cmp.Or(c.WriteTimeout, 30*time.Second)
	if c.Client != nil {
		return c, nil
	}
	return c.completeSecurity()
}

func (c Config) completeSecurity() (Config, error) {
	switch {
	case c.TLS == nil:
		c.TLS = new(tls.Config)
	case c.TLS.InsecureSkipVerify:
		return c, errors.New("the certificate of a Pulsar broker is always checked; give its authority's certificate as a root instead of skipping the check")
	case !c.usesTLS() && !strings.HasPrefix(c.AdminURL, "https:") && c.OAuth2 == nil:
		return c, errors.New("TLS is configured, but a pulsar:// URL is not encrypted; use pulsar+ssl://")
	default:
		c.TLS = c.TLS.Clone()
	}
	if c.usesTLS() && strings.HasPrefix(c.AdminURL, "http:") && (c.Token != nil || c.OAuth2 != nil) {
		return c, errors.New("the Pulsar URL uses TLS, but an http:// admin URL would send the token unencrypted; use https:// with the admin API's TLS port")
	}
	if c.OAuth2 == nil {
		return c, nil
	}
	if c.Token != nil {
		return c, errors.New("both a token and OAuth2 are configured for Pulsar; choose one")
	}
	if c.OAuth2.ClientID == "" || c.OAuth2.ClientSecret == "" {
		return c, errors.New("OAuth2 needs a client ID and a client secret")
	}
	oauth := *c.OAuth2
	c.OAuth2 = &oauth
	var err error
	oauth.IssuerURL, err = cleanHTTPURL(oauth.IssuerURL, "OAuth2 issuer URL")
	return c, err
}

func (c Config) usesTLS() bool { return strings.HasPrefix(c.URL, tlsScheme) }

var hostPattern = regexp.MustCompile(`^[\w.:-]+$`)

// parseServiceURL returns the scheme, and each broker as host:port.
func parseServiceURL(text string) (scheme string, addresses []string, err error) {
	scheme, defaultPort := plainScheme, ":6650"
	if strings.HasPrefix(text, tlsScheme) {
		scheme, defaultPort = tlsScheme, ":6651"
	}
	hosts, ok := strings.CutPrefix(strings.TrimSuffix(text, "/"), scheme)
	for address := range strings.SplitSeq(hosts, ",") {
		if !strings.Contains(address, ":") || strings.HasSuffix(address, "]") {
			address += defaultPort
		}
		host, port, err := net.SplitHostPort(address)
		if n, portErr := strconv.ParseUint(port, 10, 16); !ok || err != nil || portErr != nil || n == 0 || !hostPattern.MatchString(host) {
			return "", nil, errors.New("the Pulsar URL is not pulsar://host:port or pulsar+ssl://host:port, such as pulsar://localhost:6650")
		}
		addresses = append(addresses, address)
	}
	return scheme, addresses, nil
}

func cleanHTTPURL(text, what string) (string, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.User != nil || strings.ContainsAny(text, "?#") {
		return "", fmt.Errorf("the %s is not http://host:port or https://host:port, with no credentials or query", what)
	}
	return strings.TrimRight(u.String(), "/"), nil
}
