package pulsar

import (
	"fmt"
	"strings"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	clientlog "github.com/apache/pulsar-client-go/pulsar/log"
)

// readClient returns the client that subscriptions use. It is not the writers':
// a load would hold their receipts up on its connections.
func (l *Log) readClient() (pulsar.Client, error) {
	r := &l.readers
	r.connecting.Lock()
	defer r.connecting.Unlock()
	if r.client != nil {
		return r.client, nil
	}
	client, err := l.newClient(clientTap{clientlog.DefaultNopLogger(), r})
	if err != nil {
		return nil, err
	}
	r.client = client
	return client, nil
}

// close must follow every other call. It gives the subscriptions up to patience
// to end first, since a request that is under way makes a closed client connect
// again, and nothing would close that connection.
func (r *readerSet) close(patience time.Duration) {
	if r.client == nil {
		return
	}
	ended := make(chan struct{})
	go func() { r.unreleased.Wait(); close(ended) }()
	select {
	case <-ended:
	case <-time.After(patience):
	}
	r.client.Close()
}

// clientTap is the client's logger. The client tells nothing else of an entry
// that it drops, so each subscription listens here.
type clientTap struct {
	clientlog.Logger
	readers *readerSet
}

func (t clientTap) SubLogger(fields clientlog.Fields) clientlog.Logger {
	logger := t.Logger.SubLogger(fields)
	name, _ := fields["subscription"].(string)
	if s := t.readers.subscription(name); s != nil {
		s.tapped.Store(true)
		return consumerTap{logger, s}
	}
	return logger
}

// consumerTap is the logger of one consumer. The calls that it heeds are made
// in order with the consumer's messages.
type consumerTap struct {
	clientlog.Logger
	subscription *subscription
}

func (t consumerTap) WithFields(fields clientlog.Fields) clientlog.Entry {
	id, named := fields["msgID"].(interface {
		GetLedgerId() uint64
		GetEntryId() uint64
	})
	if cause, dropped := fields["validationError"].(fmt.Stringer); named && dropped {
		why := damaged
		switch cause.String() {
		case "BatchDeSerializeError":
			why = unparsed
		case "DecryptionError":
			why = encrypted
		}
		t.subscription.dropped(entryID{int64(id.GetLedgerId()), int64(id.GetEntryId())}, why)
	}
	return t.Logger.WithFields(fields)
}

func (t consumerTap) Warnf(format string, args ...any) {
	// A chunk without its fellows, which is all that compaction leaves.
	if strings.Contains(format, "unexpected chunk") {
		t.subscription.lose(errChunked("a message"))
	}
	t.Logger.Warnf(format, args...)
}
