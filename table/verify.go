package table

import (
	"cmp"
	"context"

	"github.com/tabled/tabled/log"
)

const defaultListedDifferences = 1000

// VerifyOptions configure [View.Verify]. The zero value works.
type VerifyOptions struct {
	// AllowPartial compares the view with what remains of a log that is not compacted
	// and has lost its start. The view's older rows are then differences.
	AllowPartial bool
	// Limit is how many differences to list. Zero means 1,000.
	Limit int
}

// Verification is what [View.Verify] found.
type Verification struct {
	// Position is where the view and the log were compared.
	Position log.Position
	// Rows is how many the log has there.
	Rows int64
	// Differing counts the keys that differ. Zero means that the view is right.
	Differing int64
	// Differences are the first of them, in key order.
	Differences []Difference
}

// Difference is a key whose row in a view is not the log's.
type Difference struct {
	Key string
	// View and Log are the row's version in each, or nil where it is absent. If they
	// are the same, the value, the time or the headers differ.
	View, Log *log.EventID
}

// Verify folds the log afresh, through the view's mapping, and compares every row
// with the view's at one position. Writes, reads and tailing go on meanwhile. It
// takes about as long as a load, and as much memory, and one runs at a time.
//
// Differences are no error. A log that is not compacted and has lost its start
// gives [ErrPartial].
func (v *View[V]) Verify(ctx context.Context, opts VerifyOptions) (Verification, error) {
	found, err := v.engine.Verify(ctx, opts.AllowPartial, cmp.Or(opts.Limit, defaultListedDifferences))
	result := Verification{Position: found.Position, Rows: found.Rows, Differing: found.Differing}
	for _, d := range found.Differences {
		result.Differences = append(result.Differences, Difference(d))
	}
	return result, err
}
