// Package kafka is a [log.Log] on one Kafka topic.
//
//	lg, err := kafka.Open(ctx, kafka.Config{Brokers: brokers, Topic: "users"})
//	users, err := table.Open(ctx, lg, table.JSON[User](), table.Options{Dir: dir})
//
// Reads are read-committed, join no consumer group, and end with
// [log.ErrStale] rather than pass a tombstone that the cleaner may have
// purged. Writes are idempotent and acknowledged by all in-sync replicas.
// Conditional writes are transactions, and off without [Config.Transactions].
// Nothing but [Create] makes a topic. Many logs can share one [Client].
package kafka

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tabled/tabled/internal/logio"

	"github.com/tabled/tabled/internal/logio/batch"
	"github.com/tabled/tabled/internal/logio/partitioner"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/kafka/internal/wire"
)

// Log is one Kafka topic. It follows the name: if the topic is deleted and
// made again, it is the new topic, under a new [log.Info.ID].
type Log struct {
	cfg    Config
	client *Client
	pool   *wire.Pool // the client's
	// nonce marks the checkpoints that only this Log may trust. It is not zero.
	nonce int64

	life context.Context // ends at Close
	end  context.CancelFunc

	// The last that were seen. Each is nil until a broker has answered.
	layout   atomic.Pointer[layout]
	settings atomic.Pointer[settings]

	followerFailed atomic.Pointer[time.Time] // when a read from followers last did, or nil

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
	l, err := connect(cfg)
	if err == nil && (!topicPattern.MatchString(cfg.Topic) || cfg.Topic == "." || cfg.Topic == "..") {
		l.release()
		return nil, fmt.Errorf("%.60q is not a Kafka topic name; use 1 to 249 letters, digits, dots, dashes and underscores", cfg.Topic)
	}
	return l, err
}

// connect returns a Log on the client that cfg names or describes, whatever its topic.
func connect(cfg Config) (*Log, error) {
	cfg, err := cfg.complete()
	if err != nil {
		return nil, err
	}
	client := cfg.Client
	if client == nil {
		client = newClient(cfg)
	}
	l := &Log{cfg: cfg, client: client, pool: client.pool, nonce: rand.Int64() | 1}
	l.life, l.end = context.WithCancel(client.life)
	return l, nil
}

// Info describes the topic as it is now.
func (l *Log) Info(ctx context.Context) (log.Info, error) {
	ctx, done := l.begin(ctx)
	defer done()
	var info log.Info
	err := l.pool.Retry(ctx, func(ctx context.Context) (err error) {
		if err := l.refresh(ctx); err != nil {
			return err
		}
		if info = l.lastInfo(); l.settings.Load().mayTrim {
			info.Start, err = l.start(ctx, l.layout.Load())
		}
		return err
	})
	if err != nil {
		return log.Info{}, l.explain(ctx, err)
	}
	info.Conditional = info.Conditional || logio.IsTransactional(ctx)
	return info, nil
}

func (l *Log) start(ctx context.Context, lay *layout) (log.Position, error) {
	offsets, err := l.listOffsets(ctx, lay, lay.all(), logStart)
	start := log.Start(lay.id)
	for p := range lay.leaders {
		start = start.With(p, log.OffsetAt(offsets[p]), "")
	}
	return start, err
}

func (l *Log) refresh(ctx context.Context) error {
	if _, err := l.loadLayout(ctx); err != nil {
		return err
	}
	_, err := l.loadSettings(ctx)
	return err
}

// loadOnce makes sure that the layout and the settings have been seen once.
func (l *Log) loadOnce(ctx context.Context) error {
	if l.layout.Load() != nil && l.settings.Load() != nil {
		return nil
	}
	return l.pool.Retry(ctx, l.refresh)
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
		Uncompacted:    !set.compacted,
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
func (l *Log) Route(key string, partitions int) int { return partitioner.Murmur2(key, partitions) }

// Close ends the calls in progress and closes the connections unless they are a shared [Client]'s.
func (l *Log) Close() error {
	l.release()
	return nil
}

func (l *Log) release() {
	l.end()
	if l.cfg.Client == nil {
		_ = l.client.Close() // it cannot fail
	}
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
	if l.life.Err() != nil || l.client.life.Err() != nil {
		return fmt.Errorf("topic %q: %w", l.cfg.Topic, log.ErrClosed)
	}
	return cmp.Or(ctx.Err(), err)
}
