package store

import (
	"context"
	"sync"
)

const (
	minReclaimedBytes = 1 << 20
	// A generation is compacted once its deleted cells come to this share of its files.
	reclaimedShare = 3
)

// Reclaim compacts the generation if much of it was deleted. Pebble would wait for
// further writes, and meanwhile keep the space and make scans step over the deletes.
func (g *Generation) Reclaim(ctx context.Context) error {
	deleted := g.deleted.Load()
	if deleted < minReclaimedBytes || g.Err() != nil {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer cancel()
	watcher.Go(func() { // a failed disk would never finish
		select {
		case <-g.Failed():
			cancel()
		case <-ctx.Done():
		}
	})
	return g.using(func() error {
		first, last := []byte{0}, []byte{byte(stateSpace)}
		size, err := g.db.EstimateDiskUsage(first, last)
		if err != nil || deleted < int64(size/reclaimedShare) {
			return g.translate(err)
		}
		if err := g.db.Compact(ctx, first, last, false); err != nil {
			return g.translate(err)
		}
		g.deleted.Add(-deleted)
		return nil
	})
}
