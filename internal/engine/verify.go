package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"

	"github.com/tabled/tabled/internal/engine/apply"
	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/internal/engine/extsort"
	"github.com/tabled/tabled/internal/engine/follow"
	"github.com/tabled/tabled/internal/engine/store"
	"github.com/tabled/tabled/internal/logio"
	"github.com/tabled/tabled/log"
)

// Verification and Difference are the types of those names in package table.
type (
	// Verification is what [View.Verify] found.
	Verification struct {
		Position        log.Position
		Rows, Differing int64
		Differences     []Difference
	}
	// Difference is a key whose row in a view is not the log's.
	Difference struct {
		Key       string
		View, Log *log.EventID
	}
)

// Verify folds the log afresh, and compares it with the view. It lists up to limit keys.
func (v *View) Verify(ctx context.Context, allowPartial bool, limit int) (Verification, error) {
	ctx, release := v.Bound(ctx)
	defer release()
	select {
	case v.verifying <- struct{}{}:
		defer func() { <-v.verifying }()
	case <-ctx.Done():
		return Verification{}, context.Cause(ctx)
	}
	for tries := 1; ; tries++ {
		result, err := v.verify(ctx, allowPartial, limit)
		if ctx.Err() != nil {
			return Verification{}, context.Cause(ctx)
		}
		if tries == follow.MaxStaleLoads || !errors.Is(err, log.ErrStale) {
			return result, err
		}
	}
}

func (v *View) verify(ctx context.Context, allowPartial bool, limit int) (Verification, error) {
	if err := v.Refresh(ctx); err != nil {
		return Verification{}, err
	}
	info, err := v.Log.Info(ctx)
	if err != nil {
		return Verification{}, err
	}
	f := &fold{view: v, info: info}
	if f.Load, err = v.applier.NewLoad(v.store, info, apply.Goal{}, allowPartial); err != nil {
		return Verification{}, err
	}
	defer f.Close()
	snapshot, err := f.meet(ctx)
	if err != nil {
		return Verification{}, err
	}
	defer snapshot.Close()
	ranges, err := f.Sorted(ctx)
	if err != nil {
		return Verification{}, err
	}
	return compare(ctx, snapshot, ranges, f.start(snapshot.State), limit)
}

// fold is a load that ends at a position of the view's.
type fold struct {
	*apply.Load
	view *View
	info log.Info

	mu     sync.Mutex
	starts log.Position // of the partitions, as last seen
}

// meet reads the log until it has the same position as some snapshot of the view,
// and returns that. It takes a snapshot at or past the fold, and reads up to there.
// If that is inside a compacted region, it reads on and takes another.
func (f *fold) meet(ctx context.Context) (*store.Snapshot, error) {
	partitions := f.view.Routing.Subset.Of(f.info)
	for {
		snapshot, err := f.view.SnapshotAt(ctx, f.Position())
		if err != nil {
			return nil, err
		}
		to := snapshot.State.Position
		if to.LogID() != f.info.ID || logio.Partitions(to) > f.info.Partitions {
			err = fmt.Errorf("%w: %q changed during the verification; try again", log.ErrStale, f.info.Name)
		} else {
			_, err = logio.ReadTo(ctx, f.view.Log, f.Position(), to, partitions, func(b *log.Batch) error {
				f.mu.Lock()
				f.starts = f.starts.Merge(log.Position{}.With(b.Partition, b.Start, ""))
				f.mu.Unlock()
				return f.AddUpTo(ctx, b, to.Offset(b.Partition))
			})
		}
		if err == nil && !slices.ContainsFunc(partitions, func(i int) bool { return f.Next(i) != to.Offset(i) }) {
			return snapshot, nil
		}
		if snapshot.Close(); err != nil {
			return nil, err
		}
	}
}

// foldStarts are where the cells of a fold, and of a view, are cut off.
type foldStarts struct{ log, view log.Position }

// start returns where the fold's rows and the view's must start to be comparable. A
// compacted log may have dropped records since either read them.
func (f *fold) start(view *store.State) (start foldStarts) {
	if f.info.Uncompacted {
		return start
	}
	start.log = f.starts.Merge(view.Start)
	for partition, offset := range f.starts.Offsets() {
		if offset.Compare(view.Start.Offset(partition)) > 0 {
			start.view = start.view.With(partition, offset, "")
		}
	}
	return start
}

// compare walks a snapshot's rows beside the sorted cells of a fold.
func compare(ctx context.Context, snapshot *store.Snapshot, ranges []extsort.Range, start foldStarts, limit int) (Verification, error) {
	result := Verification{Position: snapshot.State.Position}
	check := func(key []byte, inView, inLog cell.Cell) (err error) {
		if inLog, _ = inLog.From(start.log); inLog.Live() {
			result.Rows++
		}
		if inView == nil && inLog.Live() && !start.view.IsZero() { // its tombstone may be among the dropped
			inView, err = snapshot.Cell(string(key))
		}
		if inView, _ = inView.From(start.view); !cell.SameRow(inView, inLog) {
			if result.Differing++; len(result.Differences) < limit {
				result.Differences = append(result.Differences, Difference{string(key), versionOf(inView), versionOf(inLog)})
			}
		}
		return err
	}
	next, stop := iter.Pull2(snapshot.Scan(ctx, store.Rows, store.Bounds{}))
	defer stop()
	row, err, more := next()
	// passView checks the view's rows before a key, or with nil all that are left.
	passView := func(key []byte) error {
		for ; more && err == nil && (key == nil || bytes.Compare(row.Key, key) < 0); row, err, more = next() {
			if err := check(row.Key, row.Value, nil); err != nil {
				return err
			}
		}
		return err
	}
	for _, r := range ranges {
		err := r.Each(ctx, func(key, inLog []byte) error {
			if key == nil {
				key = []byte{}
			}
			if err := passView(key); err != nil {
				return err
			}
			if !more || !bytes.Equal(row.Key, key) {
				return check(key, nil, inLog)
			}
			defer func() { row, err, more = next() }()
			return check(key, row.Value, inLog)
		})
		if err != nil {
			return Verification{}, err
		}
	}
	if err := passView(nil); err != nil {
		return Verification{}, err
	}
	return result, nil
}

func versionOf(c cell.Cell) *log.EventID {
	if !c.Live() {
		return nil
	}
	return new(c.ID())
}
