package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"regexp"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/tabled/tabled/internal/logio/batch"
)

// Config names a topic and says how to reach it. Only Topic, and either
// Brokers or Client, are required. It prints and logs without its secrets.
type Config struct {
	// Client, unless nil, shares its connections with the log. It has its own
	// Brokers, TLS, SASL, ClientID, Rack, Timeout and Dial, so leave those unset.
	Client *Client
	// Brokers are some of the cluster's brokers, each as host:port.
	Brokers []string
	// Topic is the topic's name. [Topics] ignores it.
	Topic string
	// TLS, unless nil, encrypts every connection. An empty one trusts the
	// system's authorities, and one with a certificate gives mutual TLS. Without
	// a ServerName, each broker's certificate must bear that broker's host.
	TLS *tls.Config
	// SASL, unless nil, authenticates every connection.
	SASL *SASL
	// Lazy makes [Open] return without asking a broker, so that a view can start
	// while the cluster is down. Open's errors then come from the first use.
	Lazy bool
	// ClientID names this client in the brokers' logs and quotas. Empty means
	// "tabled".
	ClientID string
	// Rack, unless empty, is the broker.rack to read from. A partition with an
	// in-sync replica there is fetched from it, and any other from its leader.
	Rack string
	// Compression is the codec of the batches that are written. Empty means
	// none. Every codec is read.
	Compression Compression
	// TombstoneRetention stands in for the topic's delete.retention.ms when
	// that cannot be read. It must not be more than the real setting.
	TombstoneRetention time.Duration
	// Compacted stands in for the topic's cleanup.policy when that cannot be read.
	// Without it, such a topic counts as uncompacted, and a new view refuses it once
	// it has lost its start.
	Compacted bool

	// SkipEmptyTail lets a read pass over the end of a partition where the broker
	// has given nothing for Timeout. Brokers before Kafka 4.0 can leave such an end
	// after compaction. But a slow storage tier looks the same, and its records
	// are then lost to the reader.
	SkipEmptyTail bool

	// Timeout is how long a broker may be silent, and how long a call keeps
	// trying, before [log.ErrUnavailable]. Zero means 5 seconds.
	Timeout time.Duration
	// WriteTimeout is how long an append keeps trying while its partition has
	// no leader or its outcome is unknown. Zero means 30 seconds.
	WriteTimeout time.Duration
	// Transactions allows conditional appends, each a Kafka transaction that is
	// aborted if its check fails. Set it only if every consumer of the topic has
	// isolation.level=read_committed: the others, Java's default among them, see
	// rejected writes as if they were stored.
	Transactions bool
	// TransactionalIDPrefix starts every transactional ID, so that one prefixed
	// ACL can allow them all. The rest of an ID is random. Empty means "tabled-".
	TransactionalIDPrefix string
	// TopicSettings are topic configs that [Create] sets in addition to its
	// own, or in their place. An empty value leaves the broker's default.
	TopicSettings map[string]string
	// Dial opens a connection to a broker. Nil means plain TCP.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// Compression is a codec, under Kafka's name for it.
type Compression string

// The codecs.
const (
	Uncompressed Compression = "none"
	Gzip         Compression = "gzip"
	Snappy       Compression = "snappy"
	LZ4          Compression = "lz4"
	Zstd         Compression = "zstd"
)

var codecs = map[Compression]batch.Compression{
	Uncompressed: batch.None, Gzip: batch.Gzip, Snappy: batch.Snappy, LZ4: batch.LZ4, Zstd: batch.Zstd,
}

var topicPattern = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

// complete checks c, apart from its topic, and fills in the defaults.
func (c Config) complete() (Config, error) {
	if c.Client != nil {
		if len(c.Brokers) > 0 || c.TLS != nil || c.SASL != nil || c.ClientID != "" || c.Rack != "" || c.Timeout != 0 || c.Dial != nil {
			return c, errors.New("a Kafka Config with a Client cannot set Brokers, TLS, SASL, ClientID, Rack, Timeout or Dial; give those to NewClient")
		}
		shared := &c.Client.cfg
		c.Brokers, c.Rack, c.Timeout = shared.Brokers, shared.Rack, shared.Timeout
	}
	if len(c.Brokers) == 0 {
		return c, errors.New("no Kafka broker is given; name at least one, as host:port")
	}
	for i, address := range c.Brokers {
		if !isHostPort(address) {
			// The address is left out: a mistaken one may be a URL with a password.
			return c, fmt.Errorf("the address of Kafka broker %d of %d is not host:port, such as localhost:9092", i+1, len(c.Brokers))
		}
	}
	c.Compression = cmp.Or(c.Compression, Uncompressed)
	if _, ok := codecs[c.Compression]; !ok {
		return c, fmt.Errorf("%.40q is not a compression; use none, gzip, snappy, lz4 or zstd", c.Compression)
	}
	if c.Timeout < 0 || c.WriteTimeout < 0 || c.TombstoneRetention < 0 {
		return c, errors.New("a Kafka timeout or tombstone retention is negative; use zero for the default")
	}
	if len(c.ClientID) > maxClientID {
		return c, fmt.Errorf("the Kafka client ID has %d bytes; use at most %d", len(c.ClientID), maxClientID)
	}
	if len(c.TransactionalIDPrefix) > maxIDPrefix || !utf8.ValidString(c.TransactionalIDPrefix) {
		return c, fmt.Errorf("%.40q is not a transactional ID prefix; use at most %d bytes of UTF-8", c.TransactionalIDPrefix, maxIDPrefix)
	}
	if c.SASL != nil {
		if err := c.SASL.check(); err != nil {
			return c, err
		}
		c.SASL = new(*c.SASL)
		c.SASL.Extensions = maps.Clone(c.SASL.Extensions)
	}
	c.TLS = c.TLS.Clone()
	c.Brokers = slices.Clone(c.Brokers)
	c.ClientID = cmp.Or(c.ClientID, "tabled")
	c.TransactionalIDPrefix = cmp.Or(c.TransactionalIDPrefix, "tabled-")
	c.Timeout = cmp.Or(c.Timeout, 5*time.Second)
	c.WriteTimeout = cmp.Or(c.WriteTimeout, 30*time.Second)
	if c.Dial == nil {
		c.Dial = new(net.Dialer).DialContext
	}
	return c, nil
}

const (
	maxClientID = 255
	maxIDPrefix = 200
)

var hostPattern = regexp.MustCompile(`^[^@/\s]+$`)

func isHostPort(address string) bool {
	host, port, splitErr := net.SplitHostPort(address)
	n, portErr := strconv.ParseUint(port, 10, 16)
	return splitErr == nil && portErr == nil && n != 0 && hostPattern.MatchString(host)
}
