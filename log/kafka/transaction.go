package kafka

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/kafka/internal/wire"
)

var _ log.Transactor = (*Log)(nil)

// Transactional returns the same log as if [Config.Transactions] were set, and
// with the same caveat. Closing either closes both.
func (l *Log) Transactional() log.Log { return transactional{l} }

type transactional struct{ *Log }

func (t transactional) Info(ctx context.Context) (log.Info, error) {
	info, err := t.Log.Info(ctx)
	info.Conditional = err == nil
	return info, err
}

func (t transactional) Append(ctx context.Context, partition int, records []log.Record, check log.Check) (log.EventID, error) {
	return t.append(ctx, partition, records, check, true)
}

func errNoTransactions(topic string) error {
	return fmt.Errorf("%w: conditional writes to Kafka topic %q are off, since a consumer without isolation.level=read_committed, as by Java's default, "+
		"would take rejected writes for stored ones; if the topic has no such consumer, set Config.Transactions, or add ?transactions=on to the log's URL",
		log.ErrRefused, topic)
}

// transactor makes one partition's conditional appends, one at a time, under a
// transactional ID that nothing else uses.
//
// A request names its epoch but not its transaction. One that is still on its
// way would act on the next transaction: a commit would store a batch that was
// never checked, and a batch would be committed in place of the checked one. So
// an epoch is kept only while every request under it has had a clear answer.
type transactor struct {
	stream
	coordinator coordinator
	partition   int
}

func (l *Log) transactor(partition int) *transactor {
	p := &l.producer
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.transactors[partition] == nil {
		if p.transactors == nil {
			p.transactors = map[int]*transactor{}
		}
		p.transactors[partition] = &transactor{
			stream:      stream{turn: make(chan struct{}, 1)},
			coordinator: coordinator{log: l, id: l.cfg.TransactionalIDPrefix + rand.Text()},
			partition:   partition,
		}
	}
	return p.transactors[partition]
}

// appendIf returns the base offset of a batch that passed its check. It starts
// again if the transaction is lost, as one that waits behind a killed writer's is.
func (l *Log) appendIf(ctx context.Context, partition int, records []log.Record, check log.Check) (base int64, inDoubt bool, err error) {
	t := l.transactor(partition)
	if err := t.lock(ctx); err != nil {
		return 0, false, err
	}
	defer t.unlock()
	for start, wait := time.Now(), wire.NewBackoff(); ; {
		base, inDoubt, err = t.run(ctx, records, check)
		if inDoubt || !errors.Is(err, errAborted) {
			return base, inDoubt, err
		}
		if time.Since(start) >= l.cfg.WriteTimeout {
			// Not wrapped, so that no caller's transaction takes it for its own.
			return 0, false, fmt.Errorf("%w: %s; look for an open transaction on topic %q or a view that lags, and try again",
				log.ErrUnavailable, err.Error(), l.cfg.Topic)
		}
		if err := wait.Wait(ctx); err != nil {
			return 0, false, err
		}
	}
}

// run is one transaction. inDoubt reports that it failed, and may be committed
// all the same.
func (t *transactor) run(ctx context.Context, records []log.Record, check log.Check) (base int64, inDoubt bool, err error) {
	if err := t.identify(ctx); err != nil {
		return 0, false, err
	}
	unsure, err := t.coordinator.begin(ctx, t.identity, t.partition)
	t.retireEpochIf(unsure || err != nil)
	if err != nil {
		return 0, false, err // with no batch, it holds up no reader
	}
	committed := false
	defer func() { // also if the check panics
		if !committed {
			t.abort(ctx)
		}
	}()
	if base, err = t.produce(ctx, records); err != nil {
		return 0, false, err
	}
	if err := t.check(ctx, base, check); err != nil {
		return 0, false, err
	}
	unsure, err = t.coordinator.end(ctx, t.identity, true)
	t.retireEpochIf(unsure || err != nil)
	committed = err == nil
	return base, unsure && !committed, err
}

// retireEpochIf makes the present transaction the last of its epoch.
func (t *transactor) retireEpochIf(so bool) { t.identified = t.identified && !so }

func (t *transactor) identify(ctx context.Context) error {
	if t.identified {
		return nil
	}
	who, err := t.coordinator.newEpoch(ctx)
	if err == nil {
		t.identity, t.sequence, t.identified = who, 0, true
	}
	return err
}

func (t *transactor) produce(ctx context.Context, records []log.Record) (int64, error) {
	w := write{log: t.coordinator.log, stream: &t.stream, transaction: &t.coordinator.id, partition: t.partition, records: records}
	base, err := w.run(ctx)
	t.retireEpochIf(w.inDoubt || err != nil)
	return base, err
}

// check runs a check at the place of a batch, for as long as a transaction lasts.
func (t *transactor) check(ctx context.Context, base int64, check log.Check) error {
	// A batch goes to a topic by name, which may have been made again just now.
	l := t.coordinator.log
	var lay *layout
	err := l.pool.Retry(ctx, func(ctx context.Context) (err error) {
		lay, err = l.loadLayout(ctx)
		return err
	})
	if err != nil {
		return err
	}
	limit, cancel := context.WithTimeout(ctx, transactionTimeout)
	defer cancel()
	err = check(limit, log.Start(lay.id).With(t.partition, log.OffsetAt(base), ""))
	if errors.Is(err, context.DeadlineExceeded) && limit.Err() != nil && ctx.Err() == nil {
		return fmt.Errorf("%w: its condition could not be checked within %v", errAborted, transactionTimeout)
	}
	return err
}

// abort frees the partition's readers, even if ctx has ended. If it fails, the
// next transaction's new epoch does so, or else the timeout.
func (t *transactor) abort(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), t.coordinator.log.cfg.Timeout)
	defer cancel()
	if t.identified {
		unsure, err := t.coordinator.end(ctx, t.identity, false)
		if t.retireEpochIf(unsure || err != nil); err == nil {
			return
		}
	}
	// This abort's marker bears a new epoch, so the partition itself refuses a
	// late batch, also on brokers that do not ask the coordinator about each.
	_ = t.identify(ctx)
}
