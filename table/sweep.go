package table

import (
	"cmp"
	"context"
	"time"

	"github.com/tabled/tabled/internal/cell"
	"github.com/tabled/tabled/internal/store"
	"github.com/tabled/tabled/log"
)

// A view keeps tombstones, since one may yet have to beat an older record from
// another partition. They are swept when they are many, and as old as the log
// itself keeps them.
const (
	minSweptTombstones  = 10_000
	defaultTombstoneAge = 24 * time.Hour
	// sweepCells bounds one step, since changes wait meanwhile.
	sweepCells = 250_000
)

// sweep is where the next step of sweeping starts.
type sweep struct{ from string }

// sweepTombstones does one step of sweeping. It always commits, which saves the
// checkpoints of an idle view.
func (f *follower) sweepTombstones(ctx context.Context, info log.Info) error {
	state := *f.generation.State()
	txn := f.generation.Begin()
	if f.caughtUp && state.Tombstones >= max(minSweptTombstones, state.Rows/4) {
		snapshot, err := f.generation.Snapshot()
		if err != nil {
			return err
		}
		defer snapshot.Close()
		horizon := state.AsOf.Add(-cmp.Or(info.TombstoneRetention, defaultTombstoneAge))
		bounds, seen := store.Bounds{From: f.sweep.from}, 0
		f.sweep.from = ""
		for entry, err := range snapshot.Scan(ctx, store.Rows, bounds) {
			if err != nil {
				return err
			}
			if seen++; seen > sweepCells {
				f.sweep.from = string(entry.Key)
				break
			}
			if c := cell.Cell(entry.Value); !c.Live() && !c.Contested() && c.Source().Time.Before(horizon) {
				txn.Set(store.Rows, string(entry.Key), nil)
				state.Add(c, -1)
			}
		}
	}
	return txn.Commit(&state)
}
