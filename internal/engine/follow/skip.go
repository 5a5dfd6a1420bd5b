package follow

import (
	"context"
	"errors"
	"slices"

	"github.com/tabled/tabled/internal/engine/apply"
	"github.com/tabled/tabled/internal/engine/process"
	"github.com/tabled/tabled/internal/logio"
	"github.com/tabled/tabled/log"
)

// search is how far the log was read for a record that replaces a failing one.
type search struct {
	at       log.EventID
	position log.Position
}

// findSkip reports whether a fault is a processor's at a record that the log has since
// replaced, and if so has the next tail skip it. A ready view first retries.
func (f *follower) findSkip(ctx context.Context, fault error) bool {
	failure, ok := errors.AsType[*process.Error](fault)
	if !ok || failure.Record == nil {
		return false
	}
	at, applied := failure.Record.ID, f.state.Generation.State().Position
	if applied.Covers(at.Position()) {
		return false // it is a trimmed row's
	}
	if f.search.at != at || f.search.position.IsZero() {
		if f.search = (search{at, applied}); f.state.Ready {
			return false
		}
	}
	end, err := f.Log.End(ctx)
	if err != nil {
		return false
	}
	found := apply.Skip{Key: failure.Record.Key, From: at, To: at.Offset}
	// A failure here is one for the next tail to report.
	f.search.position, _ = logio.ReadTo(ctx, f.Log, f.search.position, end, []int{at.Partition}, func(b *log.Batch) error {
		for i := range b.Records {
			key, err := f.Applier.Mapping.Key(ctx, b.Partition, &b.Records[i])
			if err != nil {
				return err
			}
			if key != nil && string(key) == found.Key && b.Records[i].Offset.Compare(found.To) > 0 {
				found.To = b.Records[i].Offset
			}
		}
		return nil
	})
	if found.To == at.Offset {
		return false
	}
	f.skips, f.search = append(f.skips, found), search{}
	return true
}

// pendingSkips returns the skips that a view at a position has yet to pass.
func (f *follower) pendingSkips(from log.Position) []apply.Skip {
	f.skips = slices.DeleteFunc(f.skips, func(s apply.Skip) bool { return from.Offset(s.From.Partition).Compare(s.To) > 0 })
	return slices.Clone(f.skips)
}
