// Package pulsar is a [log.Log] on one persistent Pulsar topic, partitioned or
// plain.
//
//	lg, err := pulsar.Open(ctx, pulsar.Config{URL: "pulsar://localhost:6650", Topic: "users"})
//	users, err := table.Open(ctx, lg, table.JSON[User](), table.Options{Dir: dir})
//
// Reads start from the compacted view, tail the raw log, and leave no
// subscription behind. A write is one entry, and is never sent twice. What
// Pulsar's compactor would destroy, or its typed readers could not decode, is
// refused with [log.ErrRefused]. Nothing but [Create] makes a topic.
package pulsar

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"sync"
	"sync/atomic"
	"unicode/utf16"

	"github.com/apache/pulsar-client-go/pulsar"
	clientlog "github.com/apache/pulsar-client-go/pulsar/log"

	"github.com/tabled/tabled/log"
)

// Log is one Pulsar topic.
//
// Pulsar tells a plain client nothing that sets a topic apart from an earlier
// one of the same name, so [log.Info.ID] follows from the name. A topic that
// was deleted and made again shows in [Log.Read], as [log.ErrStale].
type Log struct {
	*cluster
	topic  topicName
	client pulsar.Client

	life    context.Context // ends at Close
	end     context.CancelFunc
	gate    sync.RWMutex // orders calls.Add before the end of life
	calls   sync.WaitGroup
	closing sync.Once

	limits atomic.Pointer[log.Info] // the last Info, or nil

	readers  readerSet
	lanes    laneSet
	versions versionNames
}

var (
	_ log.Log          = (*Log)(nil)
	_ log.Compactor    = (*Log)(nil)
	_ log.SchemaSource = (*Log)(nil)
)

// Open connects to an existing topic. It returns [log.ErrNotFound] if there is
// none, [log.ErrDenied] if a certificate, the credentials or a permission
// fails, and [log.ErrUnavailable] if no broker answers. ctx bounds only the call.
//
// It refuses to run in a program whose build has selected a version of
// pulsar-client-go other than v0.20.0 or v0.21.0, and says how to pin one.
func Open(ctx context.Context, cfg Config) (*Log, error) {
	if err := checkLinkedClient(); err != nil {
		return nil, err
	}
	c, err := newCluster(cfg)
	if err != nil {
		return nil, err
	}
	l := &Log{cluster: c}
	if l.topic, err = parseTopic(c.cfg.Topic, c.cfg.Namespace); err != nil {
		return nil, err
	}
	l.lanes.producerName = "tabled-" + rand.Text()
	l.life, l.end = context.WithCancel(context.Background())
	if !cfg.Lazy {
		_, err = l.Info(ctx)
	}
	if err == nil {
		l.client, err = l.newClient(clientlog.DefaultNopLogger())
	}
	if err != nil {
		l.end()
		c.close()
		return nil, err
	}
	return l, nil
}

// Route returns the partition that the Java client's default hashing scheme,
// JavaStringHash, gives key. The Go client's scheme of that name differs.
func (l *Log) Route(key string, partitions int) int {
	var hash uint32
	for _, r := range key {
		if utf16.RuneLen(r) == 2 {
			var high rune
			high, r = utf16.EncodeRune(r)
			hash = 31*hash + uint32(high)
		}
		hash = 31*hash + uint32(r)
	}
	return int(hash&(1<<31-1)) % max(partitions, 1)
}

// Close ends the calls in progress and closes the connections. While a broker
// is silent, that can take a few times [Config.Timeout].
func (l *Log) Close() error {
	l.closing.Do(func() {
		l.gate.Lock()
		l.end()
		l.gate.Unlock()
		l.calls.Wait()
		l.readers.close(l.cfg.Timeout, l.clientPatience())
		l.lanes.close()
		within(l.clientPatience(), l.client.Close)
		l.close()
	})
	return nil
}

// enter registers a call, which Close ends and then waits for. done must be
// called unless there is an error.
func (l *Log) enter(parent context.Context) (ctx context.Context, done func(), err error) {
	l.gate.RLock()
	defer l.gate.RUnlock()
	if l.life.Err() != nil {
		return nil, nil, l.errClosed()
	}
	l.calls.Add(1)
	ctx, cancel := context.WithCancel(parent)
	stop := context.AfterFunc(l.life, cancel)
	return ctx, func() { stop(); cancel(); l.calls.Done() }, nil
}

func (l *Log) errClosed() error { return fmt.Errorf("topic %q: %w", l.cfg.Topic, log.ErrClosed) }

// topology is a topic's identity and partitions.
type topology struct {
	id     string
	topics []string // the full name of each partition
}

// describe asks for the topic's partitions, without creating it.
func (l *Log) describe(ctx context.Context) (topology, error) {
	meta, err := l.metadata(ctx, l.topic)
	if err != nil {
		return topology{}, l.explain(ctx, err)
	}
	return l.topic.topology(meta.partitions), nil
}

// topology takes Pulsar's count of partitions, which is 0 for a plain topic.
func (t topicName) topology(partitions int) topology {
	topics := []string{t.String()}
	if partitions > 0 {
		topics = make([]string, partitions)
		for i := range topics {
			topics[i] = fmt.Sprint(t, partitionInfix, i)
		}
	}
	sum := sha256.Sum256([]byte(topics[0]))
	return topology{id: fmt.Sprintf("pulsar-%x", sum[:8]), topics: topics}
}
