package pulsar

import (
	"fmt"
	"strings"

	clientlog "github.com/apache/pulsar-client-go/pulsar/log"
)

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
