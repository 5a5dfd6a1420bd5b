package pulsar

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/tabled/tabled/log"
)

var _ log.Inspector = (*Log)(nil)

const abortAdvice = "find it with pulsar-admin transactions slow-transactions, and end it with pulsar-admin transactions abort-transaction"

// Inspect finds the open transactions. That takes the admin API: where that is
// out of reach it may find none, and [Log.Info] has [log.WarnSettingsUnknown].
func (l *Log) Inspect(ctx context.Context) (log.Inspection, error) {
	ctx, done, err := l.enter(ctx)
	if err != nil {
		return log.Inspection{}, err
	}
	defer done()
	var found log.Inspection
	if l.admin == nil {
		return found, nil
	}
	open, err := l.openTransactions(ctx)
	if err != nil {
		if _, unknown := l.loadPolicies(ctx); unknown != nil && ctx.Err() == nil {
			return found, nil // Info warns of it
		}
		return found, l.explain(ctx, err)
	}
	var end log.Position
	for partition, count := range open {
		if count == 0 {
			continue
		}
		// The broker gives the place before the oldest open transaction as the end.
		if end.IsZero() {
			if end, err = l.End(ctx); err != nil {
				return log.Inspection{}, err
			}
		}
		found.Holds = append(found.Holds, log.Hold{At: log.EventID{Partition: partition, Offset: end.Offset(partition)}, Cure: abortAdvice})
	}
	return found, nil
}

// openTransactions counts those of each partition.
func (l *Log) openTransactions(ctx context.Context) ([]int64, error) {
	top, err := l.describe(ctx)
	if err != nil {
		return nil, err
	}
	open := make([]int64, len(top.topics))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxAdminCalls)
	for partition, topic := range top.topics {
		group.Go(func() error {
			var stats struct{ OngoingTxnCount int64 }
			err := l.getWithRetry(ctx, topic, "stats", &stats)
			open[partition] = stats.OngoingTxnCount
			return err
		})
	}
	return open, group.Wait()
}
