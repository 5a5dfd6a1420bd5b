package write

import (
	"errors"
	"sync"
	"time"

	"github.com/tabled/tabled/internal/engine/errs"
	"github.com/tabled/tabled/log"
)

// Stats are the WriterStats of package table.
type Stats struct {
	Records, Batches, FailedBatches, UnknownBatches, Conflicts int64
	AppendTime                                                 time.Duration
}

type counts struct {
	mu sync.Mutex
	Stats
}

// Stats returns the writer's totals so far.
func (w *Writer) Stats() Stats {
	w.counts.mu.Lock()
	defer w.counts.mu.Unlock()
	return w.counts.Stats
}

func (c *counts) addBatch(records int, took time.Duration, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch c.AppendTime += took; {
	case err == nil:
		c.Batches, c.Records = c.Batches+1, c.Records+int64(records)
	case errors.Is(err, log.ErrUnknownOutcome):
		c.UnknownBatches++
	case !errors.Is(err, errs.ErrConflict):
		c.FailedBatches++
	}
}

func (c *counts) addIfConflict(err error) {
	if errors.Is(err, errs.ErrConflict) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.Conflicts++
	}
}
