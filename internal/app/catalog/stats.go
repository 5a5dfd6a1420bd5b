package catalog

import (
	"maps"
	"time"

	"github.com/tabled/tabled/table"
)

// LogStats are a log's size and compactions. Those of a log that is no
// [MeasuredLog] have only the calls of [Catalog.Compact].
type LogStats struct {
	// Bytes is zero if it is not known.
	Bytes                          int64
	Compactions, FailedCompactions int
	CompactionTime                 time.Duration
}

// MeasuredLog is a log that keeps its own stats.
type MeasuredLog interface {
	LogStats() LogStats
}

// Measured is a [Catalog] that has its logs' stats and its writers, by table.
type Measured interface {
	LogStats() map[string]LogStats
	Writers() map[string]*table.Writer[[]byte]
}

// LogStats implements [Measured].
func (l *Local) LogStats() map[string]LogStats {
	l.mu.Lock()
	defer l.mu.Unlock()
	stats := maps.Clone(l.compactions)
	for name, s := range l.slots {
		if lg, ok := s.held.Load().log.(MeasuredLog); ok && !isShard(name) {
			stats[name] = lg.LogStats()
		}
	}
	return stats
}

func (l *Local) countCompaction(name string, took time.Duration, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.compactions[name]
	if c.CompactionTime += took; err == nil {
		c.Compactions++
	} else {
		c.FailedCompactions++
	}
	l.compactions[name] = c
}

// LogStats implements [Measured].
func (r Routed) LogStats() map[string]LogStats {
	all := map[string]LogStats{}
	for _, c := range r.catalogs() {
		if measured, ok := c.(Measured); ok {
			maps.Copy(all, measured.LogStats())
		}
	}
	return all
}

// Writers implements [Measured].
func (l *Local) Writers() map[string]*table.Writer[[]byte] {
	l.mu.Lock()
	defer l.mu.Unlock()
	writers := map[string]*table.Writer[[]byte]{}
	for name, s := range l.slots {
		if w := s.held.Load().writer; w != nil && !isShard(name) {
			writers[name] = w
		}
	}
	return writers
}

// Writers implements [Measured].
func (r Routed) Writers() map[string]*table.Writer[[]byte] {
	all := map[string]*table.Writer[[]byte]{}
	for _, c := range r.catalogs() {
		if measured, ok := c.(Measured); ok {
			maps.Copy(all, measured.Writers())
		}
	}
	return all
}
