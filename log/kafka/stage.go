package kafka

import (
	"context"

	"github.com/tabled/tabled/internal/batch"
	"github.com/tabled/tabled/log"
)

var _ log.Stager = (*Log)(nil)

// Stages implements [log.Stager].
func (l *Log) Stages(lg log.Log) bool { return lg == log.Log(l) || lg == log.Log(transactional{l}) }

// Stage implements [log.Stager]. The batch gets its sequence only when its turn
// comes, so a partition still has one request on its way at most.
func (l *Log) Stage(partition int, records []log.Record) func(context.Context) (log.EventID, error) {
	w := &write{log: l, partition: partition, records: records}
	// A batch that cannot be staged is left to the append, which tells why.
	if l.layout.Load() != nil && l.settings.Load() != nil && l.lastInfo().Validate(partition, records) == nil {
		w.encoded = scratch.Get().(*[]byte)
		w.staged = w.build(batch.Options{}) == nil
	}
	return func(ctx context.Context) (log.EventID, error) {
		once := *w
		*w = write{log: l, partition: partition, records: records} // the buffer goes back to the pool
		return once.append(ctx, nil, false)
	}
}
