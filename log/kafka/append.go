package kafka

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tabled/tabled/internal/batch"
	"github.com/tabled/tabled/internal/overlap"
	"github.com/tabled/tabled/log"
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
	w := write{log: l, partition: partition, records: records, turn: overlap.Of(ctx, l)}
	return w.append(ctx, check, l.cfg.Transactions)
}

func (w *write) append(ctx context.Context, check log.Check, transactions bool) (log.EventID, error) {
	l, partition, records := w.log, w.partition, w.records
	ctx, done := l.begin(ctx)
	defer done()
	if check != nil && !transactions {
		return log.EventID{}, l.explain(ctx, errNoTransactions(l.cfg.Topic))
	}
	if err := w.admit(ctx); err != nil {
		return log.EventID{}, l.explain(ctx, err)
	}
	var (
		base    int64
		inDoubt bool
		err     error
	)
	if check == nil {
		base, inDoubt, err = w.appendPlain(ctx)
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
func (w *write) appendPlain(ctx context.Context) (base int64, inDoubt bool, err error) {
	n := w.log.producer.lane(w.partition)
	w.lane, w.encoded = n, scratch.Get().(*[]byte)
	defer scratch.Put(w.encoded)
	if w.turn.Wait != nil {
		w.sendAhead(ctx)
		defer w.dropHeadStart()
		if err := w.turn.Wait(); err != nil {
			return 0, false, err
		}
	}
	if err := n.take(ctx); err != nil {
		return 0, false, err
	}
	defer n.give()
	base, err = w.run(ctx)
	if inDoubt = err != nil && w.inDoubt; inDoubt {
		n.fence()
	}
	return base, inDoubt, err
}

// admit returns why a write is refused without being tried.
func (w *write) admit(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	l, partition, records := w.log, w.partition, w.records
	if err := l.acquaint(ctx); err != nil {
		return err
	}
	if l.lastInfo().Validate(partition, records) == nil {
		return nil
	}
	// The topic may have gained partitions, or a higher limit.
	if err := l.pool.retry(ctx, l.refresh); err != nil {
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
	lane        *lane
	transaction *string // the transactional ID, or nil
	partition   int
	records     []log.Record
	turn        overlap.Turn
	encoded     *[]byte
	encodedFor  *place // nil until encoded holds the batch
	ahead       *headStart
	inDoubt     bool // some attempt may have been stored, or may yet be
}

// run returns the batch's base offset, and moves the lane past the batch.
func (w *write) run(ctx context.Context) (int64, error) {
	cfg := &w.log.cfg
	for wait, again := newBackoff(), false; ; again = true {
		base, err := w.attempt(ctx, again)
		if err == nil {
			w.lane.place = w.lane.after(len(w.records))
		}
		t := asTransient(err)
		if t == nil {
			return base, err
		}
		if wait.elapsed() >= cfg.WriteTimeout || t.unreachable && !w.inDoubt && wait.elapsed() >= cfg.Timeout {
			return 0, t.giveUp()
		}
		if err := wait.sleep(ctx); err != nil {
			return 0, err
		}
	}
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
	x, err := w.send(ctx, address)
	if err != nil {
		w.inDoubt = w.inDoubt || x.sent
		return 0, err
	}
	res := x.response.(*kmsg.ProduceResponse)
	w.lane.quietUntil = time.Now().Add(pauseAfter(res))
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

func (w *write) request() *exchange {
	cfg, req := &w.log.cfg, kmsg.NewPtrProduceRequest()
	req.Acks, req.TransactionID = -1, w.transaction
	wait := min(cfg.Timeout, cfg.WriteTimeout)
	req.TimeoutMillis = int32(min(wait.Milliseconds(), math.MaxInt32))
	req.Topics = []kmsg.ProduceRequestTopic{{
		Topic:      cfg.Topic,
		Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: int32(w.partition), Records: *w.encoded}},
	}}
	return &exchange{request: req, response: kmsg.NewPtrProduceResponse(), wait: wait, onSent: w.turn.Sent}
}

// encode builds the batch once for each place, so that a retry sends the same bytes.
func (w *write) encode(ctx context.Context) error {
	n := w.lane
	if w.transaction == nil {
		if err := w.log.identify(ctx, n); err != nil {
			return err
		}
	}
	n.next.Store(new(n.after(len(w.records))))
	if w.encodedFor != nil && *w.encodedFor == n.place {
		return nil
	}
	return w.build(n.place)
}

func (w *write) build(at place) error {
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
		return transient("%w", err)
	case kafkago.OutOfOrderSequenceNumber, kafkago.UnknownProducerId, kafkago.InvalidProducerEpoch:
		// The broker has lost track of this producer, and so of its duplicates.
		if w.inDoubt {
			return err
		}
		w.lane.fence()
		w.lane.identified = w.lane.identified && code != kafkago.InvalidProducerEpoch
		return transient("%w", err)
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
