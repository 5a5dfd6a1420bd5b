package kafka

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/tabled/tabled/internal/logio"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tabled/tabled/internal/logio/batch"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/kafka/internal/wire"
)

// Append stores records as one batch, and returns the ID of the last. It
// retries through lost connections and leader changes, and a retry is never
// stored twice. Appends to one partition take turns.
//
// A check needs [Config.Transactions]. It runs while the batch is in an open
// transaction, which no reader passes, so it must not wait for anything beyond
// the position that it is given. It has 10 seconds, and runs again if the
// transaction is lost.
func (l *Log) Append(ctx context.Context, partition int, records []log.Record, check log.Check) (log.EventID, error) {
	return l.append(ctx, partition, records, check, l.cfg.Transactions || logio.IsTransactional(ctx))
}

func (l *Log) append(ctx context.Context, partition int, records []log.Record, check log.Check, transactions bool) (log.EventID, error) {
	ctx, done := l.begin(ctx)
	defer done()
	if check != nil && !transactions {
		return log.EventID{}, l.explain(ctx, errNoTransactions(l.cfg.Topic))
	}
	if err := l.admit(ctx, partition, records); err != nil {
		return log.EventID{}, l.explain(ctx, err)
	}
	var (
		base    int64
		inDoubt bool
		err     error
	)
	if check == nil {
		base, inDoubt, err = l.appendPlain(ctx, partition, records)
	} else {
		base, inDoubt, err = l.appendIf(ctx, partition, records, check)
	}
	if err == nil {
		return log.EventID{Partition: partition, Offset: log.OffsetAt(base + int64(len(records)) - 1)}, nil
	}
	if err = l.explain(ctx, err); !inDoubt {
		return log.EventID{}, err
	}
	if ctx.Err() == nil && !errors.Is(err, log.ErrClosed) {
		// Unwrapped, lest the last attempt's refusal be taken for the outcome.
		err = errors.New(err.Error())
	}
	return log.EventID{}, fmt.Errorf("%w, so read the key before writing it again: %w", log.ErrUnknownOutcome, err)
}

// appendPlain returns the batch's base offset. inDoubt reports that it failed,
// and may be stored all the same.
func (l *Log) appendPlain(ctx context.Context, partition int, records []log.Record) (base int64, inDoubt bool, err error) {
	s := l.producer.stream(partition)
	if err := s.lock(ctx); err != nil {
		return 0, false, err
	}
	defer s.unlock()
	w := write{log: l, stream: s, partition: partition, records: records}
	base, err = w.run(ctx)
	if inDoubt = err != nil && w.inDoubt; inDoubt {
		s.fence()
	}
	return base, inDoubt, err
}

// admit returns why a write is refused without being tried.
func (l *Log) admit(ctx context.Context, partition int, records []log.Record) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := l.loadOnce(ctx); err != nil {
		return err
	}
	if l.lastInfo().Validate(partition, records) == nil {
		return nil
	}
	// The topic may have gained partitions, or a higher limit.
	if err := l.pool.Retry(ctx, l.refresh); err != nil {
		return err
	}
	info := l.lastInfo()
	err := info.Validate(partition, records)
	info.MaxBatchBytes = math.MaxInt
	if err != nil && info.Validate(partition, records) == nil {
		return fmt.Errorf("%w (the topic's %s)", err, l.settings.Load().limitedBy)
	}
	return err
}

// write is one append, through all its attempts.
type write struct {
	log         *Log
	stream      *stream
	transaction *string // the transactional ID, or nil
	partition   int
	records     []log.Record
	encoded     *[]byte
	encodedFor  *place // nil until encoded holds the batch
	inDoubt     bool   // some attempt may have been stored, or may yet be
}

// run returns the batch's base offset, and moves the stream past the batch.
func (w *write) run(ctx context.Context) (base int64, err error) {
	w.encoded = wire.Scratch.Get().(*[]byte)
	defer wire.Scratch.Put(w.encoded)
	again := false
	err = wire.RetryUntil(ctx, func(last *wire.TransientError, elapsed time.Duration) bool {
		again = true
		return w.log.writeTimedOut(last, elapsed, w.inDoubt)
	}, func(ctx context.Context) (err error) {
		base, err = w.attempt(ctx, again)
		return err
	})
	if err == nil {
		w.stream.place = w.stream.after(len(w.records))
	}
	return base, err
}

// writeTimedOut gives up sooner on a cluster that is down, unless that leaves the outcome in doubt.
func (l *Log) writeTimedOut(last *wire.TransientError, elapsed time.Duration, inDoubt bool) bool {
	return elapsed >= l.cfg.WriteTimeout || last.Unreachable && !inDoubt && elapsed >= l.cfg.Timeout
}

func (w *write) attempt(ctx context.Context, again bool) (int64, error) {
	l := w.log
	if again {
		if _, err := l.loadLayout(ctx); err != nil {
			return 0, err
		}
	}
	address, err := l.layout.Load().address(w.partition)
	if err != nil {
		return 0, err
	}
	if err := w.encode(ctx); err != nil {
		return 0, err
	}
	x := w.request()
	if err := l.pool.Do(ctx, address, x); err != nil {
		w.inDoubt = w.inDoubt || x.Sent
		return 0, err
	}
	res := x.Response.(*kmsg.ProduceResponse)
	w.stream.throttledUntil = time.Now().Add(wire.Throttle(res))
	if len(res.Topics) != 1 || len(res.Topics[0].Partitions) != 1 {
		w.inDoubt = true
		return 0, errIncomplete(l.cfg.Topic)
	}
	answer := &res.Topics[0].Partitions[0]
	if answer.ErrorCode == 0 {
		return answer.BaseOffset, nil
	}
	return 0, w.rejected(answer)
}

func (w *write) request() *wire.Exchange {
	cfg, req := &w.log.cfg, kmsg.NewPtrProduceRequest()
	req.Acks, req.TransactionID = -1, w.transaction
	wait := min(cfg.Timeout, cfg.WriteTimeout)
	req.TimeoutMillis = int32(min(wait.Milliseconds(), math.MaxInt32))
	req.Topics = []kmsg.ProduceRequestTopic{{
		Topic:      cfg.Topic,
		Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: int32(w.partition), Records: *w.encoded}},
	}}
	return &wire.Exchange{Request: req, Response: kmsg.NewPtrProduceResponse(), Wait: wait}
}

// encode builds the batch once for each place, so that a retry sends the same bytes.
func (w *write) encode(ctx context.Context) error {
	s := w.stream
	if w.transaction == nil {
		if err := w.log.identify(ctx, s); err != nil {
			return err
		}
	}
	if w.encodedFor != nil && *w.encodedFor == s.place {
		return nil
	}
	at := s.place
	opts := batch.Options{
		Idempotent: true, ProducerID: at.id, ProducerEpoch: at.epoch, BaseSequence: at.sequence,
		Transactional: w.transaction != nil, Compression: codecs[w.log.cfg.Compression],
	}
	data, err := batch.Append((*w.encoded)[:0], w.records, opts)
	if err == nil && opts.Compression != batch.None && len(data) > w.log.settings.Load().maxMessageBytes {
		// Random bytes grow under compression, and the limit was promised.
		opts.Compression = batch.None
		data, err = batch.Append(data[:0], w.records, opts)
	}
	if *w.encoded, w.encodedFor = data, nil; err == nil {
		w.encodedFor = &at
	}
	return err
}

// rejected returns the error for a broker's refusal, and notes what it says
// about the outcome.
func (w *write) rejected(answer *kmsg.ProduceResponseTopicPartition) error {
	topic := w.log.cfg.Topic
	message := answer.ErrorMessage
	if len(answer.ErrorRecords) > 0 {
		message = answer.ErrorRecords[0].ErrorMessage
	}
	err := brokerError(answer.ErrorCode, message, "write", topic)
	code := kafkago.Error(answer.ErrorCode)
	if w.transaction != nil && endsTransaction(code) {
		return fmt.Errorf("%w: %w", errAborted, err)
	}
	switch code {
	case kafkago.TransactionalIDAuthorizationFailed:
		return errTransactionDenied(w.log.cfg.TransactionalIDPrefix)
	case kafkago.ConcurrentTransactions:
		return wire.Transient("%w", err)
	case kafkago.OutOfOrderSequenceNumber, kafkago.UnknownProducerId, kafkago.InvalidProducerEpoch:
		// The broker has lost track of this producer, and so of its duplicates.
		if w.inDoubt {
			return err
		}
		w.stream.fence()
		w.stream.identified = w.stream.identified && code != kafkago.InvalidProducerEpoch
		return wire.Transient("%w", err)
	case kafkago.MessageSizeTooLarge:
		return w.tooLarge(err, "max.message.bytes")
	case kafkago.RecordListTooLarge:
		return w.tooLarge(err, "segment.bytes")
	case kafkago.InvalidTimestamp:
		return fmt.Errorf("%w: %w; check the records' times and this host's clock, or raise the topic's "+
			"message.timestamp.after.max.ms or message.timestamp.before.max.ms", log.ErrRefused, err)
	case kafkago.InvalidRecord, kafkago.InvalidMessage, kafkago.InvalidTopic, kafkago.PolicyViolation:
		return fmt.Errorf("%w: %w; give every record a key, and a time that the topic allows", log.ErrRefused, err)
	case kafkago.NotEnoughReplicas, kafkago.UnknownTopicOrPartition, kafkago.LeaderNotAvailable,
		kafkago.TopicAuthorizationFailed, kafkago.ClusterAuthorizationFailed,
		kafkago.UnsupportedCompressionType, kafkago.UnsupportedForMessageFormat:
		return err
	default:
		// Even "not the leader" can come after the append, from a leader that
		// was deposed while it waited for its followers.
		w.inDoubt = true
		return err
	}
}

func (w *write) tooLarge(err error, setting string) error {
	return fmt.Errorf("%w: %w; the batch takes %d bytes, so write less at once, or raise the topic's %s", log.ErrTooLarge, err, len(*w.encoded), setting)
}
