// Package pulsar is a [log.Log] on one persistent Pulsar topic, partitioned or
// plain.
//
//	lg, err := pulsar.Open(ctx, pulsar.Config{URL: "pulsar://localhost:6650", Topic: "users"})
//	users, err := table.Open(ctx, lg, table.JSON[User](), table.Options{Dir: dir})
//
// Reads trust the raw log. They take from the compacted view only what the raw log
// no longer has, unless [Log.Compact] has verified it, and they leave no
// subscription behind. A write is one entry, and is never sent twice. What
// Pulsar's compactor would destroy, or its typed readers could not decode, is
// refused with [log.ErrRefused]. Nothing but [Create] makes a topic. Many logs
// can share one [Client].
package pulsar

import (
	"context"
	"crypto/sha256"
	"fmt"
	"sync"
	"sync/atomic"
	"unicode/utf16"

	"github.com/tabled/tabled/log"
)

// Log is one Pulsar topic.
//
// Pulsar tells a plain client nothing that sets a topic apart from an earlier
// one of the same name, so [log.Info.ID] follows from the name. A topic that
// was deleted and made again shows in [Log.Read], as [log.ErrStale].
type Log struct {
	*cluster
	topic topicName
	owner *Client

	life    context.Context // ends at Close
	end     context.CancelFunc
	gate    sync.RWMutex // orders calls.Add before the end of life
	calls   sync.WaitGroup
	closing sync.Once

	limits atomic.Pointer[log.Info] // the last Info, or nil

	policies   atomic.Pointer[policies] // the last that were read, or nil
	distrusted sync.Map                 // the checksums of verifications that a load has found untrue

	compacting chan struct{} // holds one at a time, so that none releases the hold of another

	probes   probeSet
	readers  readerSet
	writers  writerSet
	versions versionNames
}

var (
	_ log.Log          = (*Log)(nil)
	_ log.Compactor    = (*Log)(nil)
	_ log.Sampler      = (*Log)(nil)
	_ log.Maintainer   = (*Log)(nil)
	_ log.Keeper       = (*Log)(nil)
	_ log.SchemaSource = (*Log)(nil)
)

// Open connects to an existing topic. It returns [log.ErrNotFound] if there is
// none, [log.ErrDenied] if a certificate, the credentials or a permission
// fails, and [log.ErrUnavailable] if no broker answers. ctx bounds only the call.
func Open(ctx context.Context, cfg Config) (*Log, error) {
	complete, err := cfg.complete()
	if err != nil {
		return nil, err
	}
	topic, err := parseTopic(complete.Topic, complete.Namespace)
	if err != nil {
		return nil, err
	}
	client := cfg.Client
	if client == nil {
		if client, err = NewClient(cfg); err != nil {
			return nil, err
		}
	}
	l, err := client.newLog(complete, topic)
	if err != nil || cfg.Lazy {
		return l, err
	}
	if _, err := l.Info(ctx); err != nil {
		_ = l.Close() // it cannot fail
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

// Close ends the calls in progress, and closes the connections unless they are a shared
// [Client]'s. While a broker is silent, that can take a few times [Config.Timeout].
func (l *Log) Close() error {
	if l.cfg.Client == nil {
		return l.owner.Close()
	}
	l.stop()
	l.owner.forget(l)
	return nil
}

// stop ends all that the log has on its client's connections.
func (l *Log) stop() {
	l.closing.Do(func() {
		l.gate.Lock()
		l.end()
		l.gate.Unlock()
		l.calls.Wait()
		l.probes.close()
		l.writers.close()
	})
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
