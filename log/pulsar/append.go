package pulsar

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/tabled/tabled/log"
)

// schemaLifetime is how long appends go by a schema that was read.
const schemaLifetime = time.Second

// Append stores records as one entry. Appends to one partition take turns.
//
// It returns [log.ErrRefused] for an empty value, a key that is missing, empty
// or not UTF-8, a header that is repeated, nil or not UTF-8, a time before 1970,
// and a value that may not fit the topic's schema.
//
// With a check it takes the partition as an exclusive producer, in turn with
// other processes, and leaves a message with no key and no value that Read
// skips. Any other producer that stays connected for [Config.WriteTimeout] makes
// it fail with [log.ErrUnavailable]. If the partition is lost before the entry
// is sent, it is taken again, and the check runs again.
//
// An entry is sent once. If the connection drops, the topic moves to another
// broker or ctx ends between that and the receipt, the error is
// [log.ErrUnknownOutcome]. Such an entry is never stored after a later one from
// this Log.
func (l *Log) Append(ctx context.Context, partition int, records []log.Record, check log.Check) (log.EventID, error) {
	ctx, done, err := l.enter(ctx)
	if err != nil {
		return log.EventID{}, err
	}
	defer done()
	if err := l.validate(ctx, partition, records); err != nil {
		return log.EventID{}, err
	}
	w := &write{partition: partition}
	if check != nil {
		w.checks, w.verdicts = make(chan log.Position), make(chan bool, 1)
	}
	for _, r := range records {
		w.size += log.Info{RecordOverhead: recordOverhead}.Size(r)
	}
	if w.messages, err = toMessages(records); err != nil {
		return log.EventID{}, err
	}
	writer := l.writers.get(partition)
	if err := writer.acquire(ctx); err != nil {
		return log.EventID{}, l.explain(ctx, err)
	}

	// The client's calls take no context, and an entry that is under way keeps
	// the writer until its fate is known, so the work may outlast this call.
	finished := make(chan struct{})
	l.calls.Go(func() {
		w.last, w.err = l.deliver(ctx, writer, w)
		close(finished)
		writer.release(l, w.err == nil)
	})
	if err := l.attend(ctx, w, check, finished); err != nil {
		return log.EventID{}, err
	}
	return log.EventID{Partition: partition, Offset: w.last}, nil
}

// attend returns the outcome of w. Meanwhile it runs the check when asked, so
// that the check never outlasts the caller's call.
func (l *Log) attend(ctx context.Context, w *write, check log.Check, finished <-chan struct{}) error {
	for ctx.Err() == nil {
		select {
		case before := <-w.checks:
			err := l.runCheck(ctx, check, before)
			if w.verdicts <- err == nil; err != nil {
				return err
			}
		case <-finished:
			if ctx.Err() == nil {
				return w.err
			}
		case <-ctx.Done():
		}
	}
	cause := l.explain(ctx, ctx.Err())
	if w.settle() {
		if obstacle := w.obstacle.Load(); obstacle != nil {
			return fmt.Errorf("%w: %s", cause, *obstacle)
		}
		return cause
	}
	select {
	case <-finished:
		return w.err
	default:
		return fmt.Errorf("%w: it was sent to topic %q, and the call ended before the receipt: %w", log.ErrUnknownOutcome, l.cfg.Topic, cause)
	}
}

// validate refuses nothing on old knowledge: partitions may have been added, or
// a limit raised.
func (l *Log) validate(ctx context.Context, partition int, records []log.Record) error {
	if known := l.limits.Load(); known != nil && known.Validate(partition, records) == nil {
		return nil
	}
	info, err := l.Info(ctx)
	if err != nil {
		return err
	}
	return info.Validate(partition, records)
}

// write is one append.
type write struct {
	partition int
	messages  []pulsar.ProducerMessage
	size      int
	settled   atomic.Bool
	obstacle  atomic.Pointer[string] // the other producers that it waits for, or nil

	// The caller answers each position with whether its check passed there.
	// Both are nil without a check.
	checks   chan log.Position
	verdicts chan bool

	last log.Offset
	err  error
}

func (w *write) conditional() bool { return w.checks != nil }

// settle is true for the first caller only, who thus decides whether the entry
// is sent or given up.
func (w *write) settle() bool { return w.settled.CompareAndSwap(false, true) }

// deliver retries all that comes before the send, and then sends once.
func (l *Log) deliver(ctx context.Context, writer *partitionWriter, w *write) (log.Offset, error) {
	var staged *stagedEntry
	deadline := time.Now().Add(l.cfg.WriteTimeout)
	if w.conditional() {
		writer.turns.contended = time.Now()
	}
	err := retry(ctx, l.cfg.WriteTimeout, func() (err error) {
		if err := l.takeTurn(ctx, writer, w, deadline); err != nil {
			return err
		}
		if w.conditional() {
			if err := l.pass(ctx, writer, w); err != nil {
				return err
			}
		}
		if staged, err = writer.producer.stage(w.messages); err != nil {
			writer.retire()
		}
		return l.explainWrite(ctx, err)
	})
	if err != nil {
		return log.Offset{}, l.explain(ctx, err)
	}
	if ctx.Err() != nil || !w.settle() {
		writer.retire()
		return log.Offset{}, l.explain(ctx, ctx.Err())
	}
	checked := writer.producer.end
	last, err := staged.send(l.cfg.WriteTimeout)
	if err == nil && w.conditional() && intruded(checked, last) {
		err = fmt.Errorf("%w: the broker let another entry in between the check and the write; read to find out what it replaced", log.ErrUnknownOutcome)
	}
	if err != nil {
		writer.producer.spoil(err)
		return log.Offset{}, fmt.Errorf("topic %q: %w", l.cfg.Topic, err)
	}
	return last, nil
}

// prepare checks w against the topic as it is, and leaves the writer with a
// producer that can take w, or with none.
func (l *Log) prepare(ctx context.Context, writer *partitionWriter, w *write) error {
	if p := writer.producer; p != nil && (p.spoiled() || p.origin.replaced.Load() || p.capacity < len(w.messages) || w.conditional() && !p.exclusive) {
		writer.retire()
	}
	if writer.producer == nil || time.Since(writer.schemaRead) > schemaLifetime {
		asked := time.Now()
		schema, err := l.askSchema(ctx, nil)
		if err != nil {
			return err
		}
		if schema.version != writer.schema.version || schema.kind != writer.schema.kind {
			writer.retire()
		}
		writer.schema, writer.schemaRead = schema, asked
	}
	if err := writer.schema.check(w.messages, l.cfg.TrustEncoding); err != nil || writer.producer != nil {
		return err
	}
	// A new producer would bring a deleted topic back.
	meta, err := l.metadata(ctx, l.topic)
	if err != nil {
		return err
	}
	layout := l.topic.topology(meta.partitions)
	if w.partition >= len(layout.topics) {
		return fmt.Errorf("%w: topic %q was made again, and has no partition %d", log.ErrRefused, l.cfg.Topic, w.partition)
	}
	// A restart may have lowered the limit, past which the client splits a batch.
	if room := batchRoom(meta.maxMessageBytes); w.size > room {
		return fmt.Errorf("%w: the write takes %d bytes and the broker now holds at most %d in one batch; write less at once", log.ErrTooLarge, w.size, room)
	}
	writer.logID, writer.topic = layout.id, layout.topics[w.partition]
	return nil
}
