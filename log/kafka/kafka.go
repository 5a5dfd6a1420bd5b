// Package kafka is a [log.Log] on one Kafka topic.
//
//	lg, err := kafka.Open(ctx, kafka.Config{Brokers: brokers, Topic: "users"})
//	users, err := table.Open(ctx, lg, table.JSON[User](), table.Options{Dir: dir})
//
// Reads are read-committed, join no consumer group, and end with
// [log.ErrStale] rather than pass a tombstone that the cleaner may have
// purged. Writes are idempotent and acknowledged by all in-sync replicas.
// Conditional writes are transactions, and off without [Config.Transactions].
// Nothing but [Create] makes a topic.
package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"regexp"
	"slices"
	"strconv"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/tabled/tabled/internal/batch"
	"github.com/tabled/tabled/internal/murmur2"
	"github.com/tabled/tabled/log"
)

// Config names a topic and says how to reach it. Only Brokers and Topic are
// required. It prints and logs without its secrets.
type Config struct {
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
	// Compression is the codec of the batches that are written. Empty means
	// none. Every codec is read.
	Compression Compression
	// TombstoneRetention stands in for the topic's delete.retention.ms when
	// that cannot be read. It must not be more than the real setting.
	TombstoneRetention time.Duration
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

// Log is one Kafka topic. It follows the name: if the topic is deleted and
// made again, it is the new topic, under a new [log.Info.ID].
type Log struct {
	cfg  Config
	pool *pool
	// nonce marks the checkpoints that only this Log may trust. It is not zero.
	nonce int64

	life context.Context // ends at Close
	end  context.CancelFunc

	// The last that were seen. Each is nil until a broker has answered.
	layout   atomic.Pointer[layout]
	settings atomic.Pointer[settings]

	producer producer
}

var _ log.Log = (*Log)(nil)

// Open connects to an existing topic. It returns [log.ErrNotFound] if there is
// none, [log.ErrDenied] if a certificate, a credential or a permission fails,
// and [log.ErrUnavailable] if no broker answers. ctx bounds only the call.
func Open(ctx context.Context, cfg Config) (*Log, error) {
	l, err := newLog(cfg)
	if err != nil {
		return nil, err
	}
	if cfg.Lazy {
		return l, nil
	}
	if _, err := l.Info(ctx); err != nil {
		l.release()
		return nil, err
	}
	return l, nil
}

func newLog(cfg Config) (*Log, error) {
	cfg, err := cfg.complete()
	if err != nil {
		return nil, err
	}
	if !topicPattern.MatchString(cfg.Topic) || cfg.Topic == "." || cfg.Topic == ".." {
		return nil, fmt.Errorf("%.60q is not a Kafka topic name; use 1 to 249 letters, digits, dots, dashes and underscores", cfg.Topic)
	}
	l := &Log{cfg: cfg, pool: newPool(cfg), nonce: rand.Int64() | 1}
	l.life, l.end = context.WithCancel(context.Background())
	return l, nil
}

// Info describes the topic as it is now.
func (l *Log) Info(ctx context.Context) (log.Info, error) {
	ctx, done := l.begin(ctx)
	defer done()
	if err := l.pool.retry(ctx, l.refresh); err != nil {
		return log.Info{}, l.explain(ctx, err)
	}
	return l.lastInfo(), nil
}

func (l *Log) refresh(ctx context.Context) error {
	if _, err := l.loadLayout(ctx); err != nil {
		return err
	}
	_, err := l.loadSettings(ctx)
	return err
}

// acquaint makes sure that the layout and the settings have been seen once.
func (l *Log) acquaint(ctx context.Context) error {
	if l.layout.Load() != nil && l.settings.Load() != nil {
		return nil
	}
	return l.pool.retry(ctx, l.refresh)
}

func (l *Log) lastInfo() log.Info {
	lay, set := l.layout.Load(), l.settings.Load()
	info := log.Info{
		ID:             lay.id,
		Name:           l.cfg.Topic,
		Partitions:     len(lay.leaders),
		MaxBatchBytes:  set.maxMessageBytes - batch.HeaderSize,
		RecordOverhead: recordOverhead,
		Conditional:    l.cfg.Transactions,
		Warnings:       slices.Clone(set.warnings),
	}
	if set.retention.assumedBy == 0 {
		info.TombstoneRetention = set.retention.period
	}
	return info
}

// recordOverhead is a record's attributes, its time, and five 32-bit varints.
const recordOverhead = 1 + 10 + 5*5

// Route returns the partition that Java's default partitioner gives key.
func (l *Log) Route(key string, partitions int) int { return murmur2.Partition(key, partitions) }

// Close ends the calls in progress and closes the connections.
func (l *Log) Close() error {
	l.release()
	return nil
}

func (l *Log) release() {
	l.end()
	l.pool.close()
}

// begin returns the context of one call, which Close ends too.
func (l *Log) begin(parent context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancel(parent)
	if l.life.Err() != nil {
		cancel()
	}
	stop := context.AfterFunc(l.life, cancel)
	return ctx, func() { stop(); cancel() }
}

// explain returns why a call was cut short, if it was, or else err.
func (l *Log) explain(ctx context.Context, err error) error {
	if l.life.Err() != nil {
		return fmt.Errorf("topic %q: %w", l.cfg.Topic, log.ErrClosed)
	}
	return cmp.Or(ctx.Err(), err)
}
