package pulsar

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/tabled/tabled/internal/logio"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar/internal/wire"
)

// recordOverhead is the length of a message's metadata, and in it the tags and
// varints of the key's length, the value's length, the time, the sequence
// number and the null flag.
const recordOverhead = 4 + 4 + 6 + 8 + 11 + 2

// Info describes the topic as it is now. Settings that cannot be read are a
// warning, not an error.
func (l *Log) Info(ctx context.Context) (log.Info, error) {
	ctx, done, err := l.enter(ctx)
	if err != nil {
		return log.Info{}, err
	}
	defer done()
	meta, err := l.metadata(ctx, l.topic)
	if err != nil {
		return log.Info{}, l.explain(ctx, err)
	}
	layout := l.topic.topology(meta.partitions)
	if logio.WantsOrigin(ctx) {
		origin, err := l.origin(ctx, layout)
		return log.Info{ID: origin}, l.explain(ctx, err)
	}
	info := log.Info{ID: layout.id, Name: l.cfg.Topic, Partitions: len(layout.topics), RecordOverhead: recordOverhead, Conditional: true, ForgetsEnd: true}

	set, err := l.loadPolicies(ctx)
	switch {
	case err == nil:
		info.Warnings = set.warnings(l.cfg.Topic)
	case ctx.Err() != nil, errors.Is(err, log.ErrFormat), errors.Is(err, log.ErrDenied) && statusOf(err) == 0:
		return log.Info{}, l.explain(ctx, err)
	default:
		info.Warnings = []log.Warning{{Code: log.WarnSettingsUnknown, Message: fmt.Sprintf(
			"topic %q must keep its raw log for ever, or else be compacted, or Pulsar deletes live keys, and that cannot be checked: %v", l.cfg.Topic, err)}}
	}
	// Readers go by the policies that were last read, so a failure of the admin API changes no table.
	known := l.policies.Load()
	info.Uncompacted = known == nil || known.dropsUncompacted() || len(known.losses) > 0
	if l.admin == nil && !meta.looksWithoutCreating {
		info.Warnings = append(info.Warnings, log.Warning{Code: log.WarnMayCreate, Message: fmt.Sprintf(
			"this broker may create a topic when asked about it, so a mistyped name gives an empty table; check that %q is meant, and give the admin URL", l.cfg.Topic)})
	}
	info.MaxBatchBytes = batchRoom(min(meta.maxMessageBytes, cmp.Or(max(set.maxMessageBytes, 0), meta.maxMessageBytes)))
	limits := info
	limits.Warnings = nil
	l.limits.Store(&limits)
	return info, nil
}

// origin tells the topic from others of its name, in another cluster or before it was made
// again, by the oldest raw entry of its first partition that has any.
func (l *Log) origin(ctx context.Context, top topology) (string, error) {
	for n, name := range top.topics {
		var first header
		err := l.retryRead(ctx, func(bool) (served bool, err error) {
			first, err = partition{l, name}.peek(ctx, wholeRawLog)
			return false, err
		})
		if err != nil {
			return "", err
		}
		if first.id != wire.Latest {
			return fmt.Sprintf("%s-%d.%d.%d-%08x", top.id, n, first.id.Ledger, first.id.Entry, first.stamp), nil
		}
	}
	return "", nil
}

// batchRoom returns what an entry has left for records. Compression can add a
// little, and the entry's own metadata repeats the first record's key and headers.
func batchRoom(maxMessageBytes int) int {
	room := maxMessageBytes - maxMessageBytes/128 - 512
	return max(room-log.MaxKeyBytes-log.MaxHeaderBytes, room/2, 1)
}
