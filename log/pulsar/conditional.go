package pulsar

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar/internal/wire"
)

// errRejected ends the delivery of a write whose caller has the check's error.
var errRejected = fmt.Errorf("%w: the check failed", log.ErrRefused)

// pass returns nil if w's check passes at the end of the partition, which the
// writer holds exclusively.
func (l *Log) pass(ctx context.Context, writer *partitionWriter, w *write) error {
	p := writer.producer
	if p.end == (log.Offset{}) {
		if err := l.sendBarrier(p); err != nil {
			writer.retire()
			return l.explainWrite(ctx, err)
		}
		writer.turns.began = time.Now()
	}
	select {
	case w.checks <- log.Start(writer.logID).With(w.partition, p.end, ""):
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case passed := <-w.verdicts:
		if !passed {
			return errRejected
		}
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// sendBarrier finds the partition's end by writing there. Asking the broker
// would not do: an earlier producer's entries may be stored after its answer.
//
// A barrier has no key and a null value, so that tables and the compactor drop
// it, and no schema tries to decode it.
func (l *Log) sendBarrier(p *producer) error {
	staged, err := p.stage([]pulsar.ProducerMessage{{}})
	if err != nil {
		return err
	}
	if _, err = staged.send(l.cfg.WriteTimeout); errors.Is(err, log.ErrUnknownOutcome) {
		// It is only the barrier whose outcome is unknown.
		return fmt.Errorf("%w: the broker did not confirm the end of topic %q, and the write was not sent; check that it is running", log.ErrUnavailable, l.cfg.Topic)
	}
	return err
}

// runCheck limits the time for which a check keeps other processes out.
func (l *Log) runCheck(ctx context.Context, check log.Check, before log.Position) error {
	limited, cancel := context.WithTimeout(ctx, l.cfg.WriteTimeout)
	defer cancel()
	err := check(limited, before)
	switch {
	case err == nil || limited.Err() == nil:
		return err
	case l.life.Err() != nil:
		return l.errClosed()
	case ctx.Err() == nil:
		return fmt.Errorf("%w: the condition of a write to topic %q was not decided in %v; try again: %w", log.ErrUnavailable, l.cfg.Topic, l.cfg.WriteTimeout, err)
	}
	return err
}

// intruded reports whether an entry is known to lie between the end that was
// checked and the offset that was then written.
func intruded(checked, written log.Offset) bool {
	before, at := wire.IDBefore(checked), wire.IDBefore(written.Next())
	return at != before.Next() && (at.Ledger == before.Ledger || at.Entry > 0)
}
