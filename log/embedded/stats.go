package embedded

import (
	"sync/atomic"
	"time"
)

// Stats are a log's size, and its compactor's work since the log was opened.
type Stats struct {
	// Bytes is the size of the stored batches.
	Bytes int64
	// Compactions and FailedCompactions count one for each partition, in the
	// background or on demand. CompactionTime is the time of both.
	Compactions, FailedCompactions int
	CompactionTime                 time.Duration
}

// Stats describes the log, without touching the disk.
func (l *Log) Stats() Stats {
	s := Stats{
		Compactions:       int(l.compactions.done.Load()),
		FailedCompactions: int(l.compactions.failed.Load()),
		CompactionTime:    time.Duration(l.compactions.took.Load()),
	}
	for _, p := range l.partitions {
		m := p.snapshot()
		s.Bytes += m.size()
	}
	return s
}

type compactionCounts struct{ done, failed, took atomic.Int64 }

func (c *compactionCounts) add(start time.Time, err error) {
	if c.took.Add(int64(time.Since(start))); err == nil {
		c.done.Add(1)
	} else {
		c.failed.Add(1)
	}
}
