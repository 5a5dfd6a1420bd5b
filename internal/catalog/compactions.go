package catalog

import (
	"maps"
	"time"
)

// Compactions sums up the calls of [Catalog.Compact] that reached one log.
type Compactions struct {
	Done, Failed int
	// Took is the time of them all.
	Took time.Duration
}

// CompactionCounter is a [Catalog] that keeps such sums, by table.
type CompactionCounter interface {
	Compactions() map[string]Compactions
}

// Compactions implements [CompactionCounter].
func (l *Local) Compactions() map[string]Compactions {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.compactions)
}

func (l *Local) countCompaction(name string, took time.Duration, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.compactions[name]
	if c.Took += took; err == nil {
		c.Done++
	} else {
		c.Failed++
	}
	l.compactions[name] = c
}

// Compactions implements [CompactionCounter].
func (r Routed) Compactions() map[string]Compactions {
	all := map[string]Compactions{}
	for _, c := range r.catalogs() {
		if counter, ok := c.(CompactionCounter); ok {
			maps.Copy(all, counter.Compactions())
		}
	}
	return all
}
