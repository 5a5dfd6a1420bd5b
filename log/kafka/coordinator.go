package kafka

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tabled/tabled/internal/logio/backoff"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/kafka/internal/wire"
)

// transactionTimeout is how long a transaction may stay open, and so hold up
// every reader of its partition.
const transactionTimeout = 10 * time.Second

var (
	// errAborted means that a transaction cannot commit, though a new one may.
	errAborted = errors.New("the transaction was aborted")
	// errBusy means that the coordinator is still recording the previous step.
	errBusy = errors.New("the transaction coordinator is busy")
)

// errTransactionAbortable is an error code that kafka-go has no name for.
const errTransactionAbortable kafkago.Error = 120

// endsTransaction reports that a broker no longer accepts a producer's epoch or
// its transaction, as after a timeout.
func endsTransaction(code kafkago.Error) bool {
	switch code {
	case kafkago.ProducerFenced, kafkago.InvalidProducerEpoch, kafkago.InvalidProducerIDMapping, kafkago.InvalidTransactionState,
		kafkago.UnknownProducerId, kafkago.OutOfOrderSequenceNumber, errTransactionAbortable:
		return true
	default:
		return false
	}
}

// coordinator speaks for one transactional ID to the broker that keeps its
// state. It is not for concurrent use.
type coordinator struct {
	log     *Log
	id      string
	address string // empty until it is found, and after a failure
}

// newEpoch aborts the ID's open transaction, if it has one, and returns an
// identity under which no request has been made. Every older one is refused
// from then on.
func (c *coordinator) newEpoch(ctx context.Context) (identity, error) {
	req, res := kmsg.NewPtrInitProducerIDRequest(), kmsg.NewPtrInitProducerIDResponse()
	req.TransactionalID, req.TransactionTimeoutMillis = &c.id, int32(transactionTimeout.Milliseconds())
	// A late repeat can only abort a transaction, so doubt does not matter.
	_, err := c.call(ctx, req, res, func() int16 { return res.ErrorCode })
	return identity{res.ProducerID, res.ProducerEpoch}, err
}

// begin opens a transaction on one partition.
func (c *coordinator) begin(ctx context.Context, who identity, partition int) (inDoubt bool, err error) {
	req, res := kmsg.NewPtrAddPartitionsToTxnRequest(), kmsg.NewPtrAddPartitionsToTxnResponse()
	req.TransactionalID, req.ProducerID, req.ProducerEpoch = c.id, who.id, who.epoch
	req.Topics = []kmsg.AddPartitionsToTxnRequestTopic{{Topic: c.log.cfg.Topic, Partitions: []int32{int32(partition)}}}
	return c.call(ctx, req, res, func() int16 {
		if len(res.Topics) != 1 || len(res.Topics[0].Partitions) != 1 {
			return int16(kafkago.Unknown)
		}
		return res.Topics[0].Partitions[0].ErrorCode
	})
}

// end commits or aborts. A repeat under the same epoch succeeds as the first did.
func (c *coordinator) end(ctx context.Context, who identity, commit bool) (inDoubt bool, err error) {
	req, res := kmsg.NewPtrEndTxnRequest(), kmsg.NewPtrEndTxnResponse()
	req.TransactionalID, req.ProducerID, req.ProducerEpoch, req.Commit = c.id, who.id, who.epoch, commit
	return c.call(ctx, req, res, func() int16 { return res.ErrorCode })
}

// call repeats a request until it is settled or the write timeout is over. code
// reads the response. inDoubt reports that an attempt which did not succeed may
// have taken effect, or may yet.
func (c *coordinator) call(ctx context.Context, req kmsg.Request, res kmsg.Response, code func() int16) (inDoubt bool, err error) {
	for start, wait := time.Now(), wire.NewBackoff(); ; {
		unsure, err := c.attempt(ctx, req, res, code)
		inDoubt = inDoubt || unsure
		t := wire.AsTransient(err)
		switch {
		case t == nil:
			return inDoubt, err
		case c.log.writeTimedOut(t, time.Since(start), inDoubt):
			return inDoubt, t.GiveUp()
		case errors.Is(t.Cause, errBusy):
			// This is the usual first answer, and other writers may be waiting.
			err = backoff.Sleep(ctx, min(time.Millisecond+time.Since(start)/8, wire.MaxPause))
		default:
			c.address = ""
			err = wait.Wait(ctx)
		}
		if err != nil {
			return inDoubt, err
		}
	}
}

func (c *coordinator) attempt(ctx context.Context, req kmsg.Request, res kmsg.Response, code func() int16) (inDoubt bool, err error) {
	if err := c.find(ctx); err != nil {
		return false, err
	}
	x := &wire.Exchange{Request: req, Response: res}
	if err := c.log.pool.Do(ctx, c.address, x); err != nil {
		return x.Sent, err
	}
	switch kind := kafkago.Error(code()); {
	case kind == 0:
		return false, nil
	case kind == kafkago.ConcurrentTransactions:
		return false, wire.Transient("%w", errBusy)
	case endsTransaction(kind):
		return false, fmt.Errorf("%w: %w", errAborted, c.explain(kind))
	case kind == kafkago.TransactionalIDAuthorizationFailed:
		return false, c.explain(kind)
	case kind == kafkago.UnknownTopicOrPartition:
		if _, err := c.log.loadLayout(ctx); err != nil {
			return false, err
		}
		return false, c.explain(kind)
	default:
		// Even "not the coordinator" can come after the step was recorded.
		return true, c.explain(kind)
	}
}

func (c *coordinator) find(ctx context.Context) error {
	if c.address != "" {
		return nil
	}
	const ofTransactions = 1
	req, res := kmsg.NewPtrFindCoordinatorRequest(), kmsg.NewPtrFindCoordinatorResponse()
	req.CoordinatorKey, req.CoordinatorType = c.id, ofTransactions
	if err := c.log.pool.AskAny(ctx, req, res); err != nil {
		return err
	}
	if res.ErrorCode != 0 {
		return c.explain(kafkago.Error(res.ErrorCode))
	}
	c.address = net.JoinHostPort(res.Host, strconv.Itoa(int(res.Port)))
	return nil
}

func (c *coordinator) explain(code kafkago.Error) error {
	cfg := &c.log.cfg
	switch code {
	case kafkago.TransactionalIDAuthorizationFailed:
		return errTransactionDenied(cfg.TransactionalIDPrefix)
	case kafkago.GroupCoordinatorNotAvailable:
		return &wire.TransientError{
			Cause: errors.New("the cluster has no transaction coordinator"),
			Cure:  "check the brokers' health, and that there are as many as transaction.state.log.replication.factor",
		}
	case kafkago.InvalidTransactionTimeout:
		return fmt.Errorf("%w: a conditional write needs transactions of %v; raise the brokers' transaction.max.timeout.ms", log.ErrRefused, transactionTimeout)
	default:
		return brokerError(int16(code), nil, "write", cfg.Topic)
	}
}

func errTransactionDenied(prefix string) error {
	return fmt.Errorf("%w: a conditional write is a transaction, which this principal may not run; grant it the Write permission on transactional IDs with the prefix %q, or set a prefix that it has",
		log.ErrDenied, prefix)
}
