package kafka

import (
	"context"
	"fmt"

	"github.com/tabled/tabled/log"
)

var _ log.Inspector = (*Log)(nil)

// Inspect finds the open transactions, and whether the topic keeps the times
// that producers give. It needs no permission beyond those of [Log.Info].
func (l *Log) Inspect(ctx context.Context) (log.Inspection, error) {
	ctx, done := l.begin(ctx)
	defer done()
	var found log.Inspection
	err := l.pool.Retry(ctx, func(ctx context.Context) error {
		if err := l.refresh(ctx); err != nil {
			return err
		}
		// In this order, a plain write between the two does not pass for a transaction.
		lay := l.layout.Load()
		ends, err := l.listOffsets(ctx, lay, lay.all(), highWatermark)
		if err != nil {
			return err
		}
		stable, err := l.listOffsets(ctx, lay, lay.all(), lastStable)
		if err != nil {
			return err
		}
		found.MayReplaceTimes = !l.settings.Load().keepsTimes
		for _, p := range lay.all() {
			if stable[p] < ends[p] {
				found.Holds = append(found.Holds, l.hold(p, stable[p]))
			}
		}
		return nil
	})
	if err != nil {
		return log.Inspection{}, l.explain(ctx, err)
	}
	return found, nil
}

func (l *Log) hold(partition int, offset int64) log.Hold {
	return log.Hold{
		At: log.EventID{Partition: partition, Offset: log.OffsetAt(offset)},
		Cure: fmt.Sprintf("abort it once the broker's transaction.max.timeout.ms (15 minutes by default) has passed:\n"+
			"kafka-transactions.sh --bootstrap-server %s abort --topic %s --partition %d --start-offset %d", l.cfg.Brokers[0], l.cfg.Topic, partition, offset),
	}
}
