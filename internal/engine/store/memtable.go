package store

import (
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
)

// Pebble doubles a memtable whenever one is flushed more than half full, never
// shrinks it, and keeps a spare. Left alone, even a tiny table would in time hold
// two of the largest size. So a generation flushes early, at an allowance.
const (
	// minAllowance is just under half of a 512 KiB memtable.
	minAllowance = 240 << 10
	// allowancePerCell keeps the work of flushes in proportion to that of commits.
	allowancePerCell = 200
	// nodeBytes is what an entry takes in a memtable beyond its size in a batch.
	nodeBytes = 48
)

// openGenerations counts those of the whole process, which share one memtable's
// worth of allowance: a view that is alone has no need to save.
var openGenerations atomic.Int64

func (g *Generation) allowance() int64 {
	state := g.state.Load()
	return max(minAllowance, allowancePerCell*(state.Rows+state.Tombstones), memTableBytes/openGenerations.Load())
}

// commit commits a batch, in a new memtable if it would pass the allowance.
func (g *Generation) commit(batch *pebble.Batch, seq uint64) error {
	size := int64(batch.Len()) + nodeBytes*int64(batch.Count())
	if total, allowance := g.unflushed.Add(size), g.allowance(); total > max(size, allowance) && allowance < memTableBytes/2 {
		g.unflushed.Store(size)
		if _, err := g.db.AsyncFlush(); err != nil {
			return err
		}
	}
	return g.direct.commit(batch, seq, g.hot.commit)
}
