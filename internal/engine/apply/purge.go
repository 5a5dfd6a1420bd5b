package apply

import (
	"cmp"
	"context"
	"time"

	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/internal/engine/store"
)

// A view keeps tombstones, since one may yet have to beat an older record from
// another partition. They are purged when they are many, and as old as the log
// itself keeps them.
const (
	minPurgedTombstones = 10_000
	defaultTombstoneAge = 24 * time.Hour
	purgeEvery          = 5 * time.Minute
	// purgeCells bounds one step, since changes wait meanwhile.
	purgeCells = 250_000
)

// Purge returns the stage that removes old tombstones. It always commits, which saves
// the checkpoints of an idle view. retention gives the log's, or zero.
func Purge(retention func() time.Duration) Stage {
	due, from := time.Now().Add(purgeEvery), ""
	return Stage{
		Due: func() time.Time { return due },
		Run: func(ctx context.Context, c *Commit) (err error) {
			if due, c.Save = time.Now().Add(purgeEvery), true; c.After.Tombstones >= max(minPurgedTombstones, c.After.Rows/4) {
				from, err = c.purge(ctx, from, c.After.AsOf.Add(-cmp.Or(retention(), defaultTombstoneAge)))
			}
			return err
		},
	}
}

// purge does one step from a key on, and returns where the next starts.
func (c *Commit) purge(ctx context.Context, from string, horizon time.Time) (string, error) {
	snapshot, err := c.Generation.Snapshot()
	if err != nil {
		return "", err
	}
	defer snapshot.Close()
	seen := 0
	for entry, err := range snapshot.Scan(ctx, store.Tombstones, store.Bounds{From: from}) {
		if seen++; err != nil || seen > purgeCells {
			return string(entry.Key), err
		}
		if tombstone := cell.Cell(entry.Value); !tombstone.Contested() && tombstone.Source().Time.Before(horizon) {
			c.Txn.Set(store.Tombstones, string(entry.Key), nil)
			c.After.Add(tombstone, -1)
		}
	}
	return "", nil
}
