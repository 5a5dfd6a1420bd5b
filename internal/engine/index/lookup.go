package index

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/internal/engine/errs"
	"github.com/tabled/tabled/internal/engine/store"
	"github.com/tabled/tabled/log"
)

// Find returns an index that is to be searched for a term.
func (s Set) Find(name, term string) (*Index, error) {
	i := slices.IndexFunc(s, func(x Index) bool { return x.Name == name })
	if i < 0 {
		names := []string{}
		for _, x := range s {
			names = append(names, x.Name)
		}
		return nil, fmt.Errorf("%w: %.200q; the view's indexes are %q", errs.ErrNoIndex, name, names)
	}
	// Finding nothing would be wrong: a row with this term is skipped, not absent.
	if len(term) > MaxTermBytes {
		return nil, fmt.Errorf("the term has %d bytes, and an index holds none over %d; index a hash of it", len(term), MaxTermBytes)
	}
	return &s[i], nil
}

// NumberIn returns the index's number in a state, or an error if it is not whole there.
func (x *Index) NumberIn(state *store.State) (byte, error) {
	if x.Stored(state).Building {
		return 0, notReadyError{x.Name}
	}
	return byte(x.number(state)), nil
}

type notReadyError struct{ index string }

func (e notReadyError) Error() string {
	return fmt.Sprintf("the index %q is not ready; it is being built from the stored rows", e.index)
}

func (notReadyError) Unwrap() error { return errs.ErrNotReady }

// EachMatch calls fn with the rows of the entries within bounds, but for overdue ones, until
// it returns false.
func EachMatch(ctx context.Context, snapshot *store.Snapshot, b store.Bounds, now func() time.Time, fn func(term, key string, c cell.Cell) bool) error {
	for entry, err := range snapshot.Scan(ctx, store.Entries, b) {
		if err != nil {
			return err
		}
		term, key := store.SplitEntry(entry.Key)
		c, err := snapshot.Get(store.Rows, key)
		switch {
		case err != nil:
			return err
		case !cell.Cell(c).Live():
			return fmt.Errorf("%w: an index names a row that the view lacks; delete the view's directory to load it afresh", log.ErrCorrupt)
		case !cell.Cell(c).OverdueAt(now) && !fn(term, key, c):
			return nil
		}
	}
	return nil
}

// Count returns how many rows [EachMatch] would give. It reads them only if some row has a deadline.
func Count(ctx context.Context, snapshot *store.Snapshot, b store.Bounds, now func() time.Time) (n int, _ error) {
	if snapshot.State.Expiring > 0 {
		err := EachMatch(ctx, snapshot, b, now, func(_, _ string, _ cell.Cell) bool { n++; return true })
		return n, err
	}
	for _, err := range snapshot.Scan(ctx, store.Entries, b) {
		if n++; err != nil {
			return 0, err
		}
	}
	return n, nil
}
