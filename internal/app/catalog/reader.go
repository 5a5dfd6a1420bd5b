package catalog

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// reader is a view in this process. A read that finds the view's files damaged
// waits for the rebuild that this starts, and tries once more.
type reader struct {
	*table.View[[]byte]
	failure string // of the table's previous view, if it had one
}

// status tells, during a retry, why the last load failed.
func (r reader) status() table.Status {
	status := r.View.Status()
	if status.State == table.StateLoading && status.Error == "" {
		status.Error = r.failure
	}
	return status
}

func (r reader) Status(context.Context) (table.Status, error) { return r.status(), nil }
func (r reader) Len(context.Context) (int, error)             { return r.View.Len() }

func (r reader) Row(ctx context.Context, key string) (table.Row[[]byte], bool, error) {
	row, found, err := r.View.Row(key)
	if r.healed(ctx, err) {
		return r.View.Row(key)
	}
	return row, found, err
}

func (r reader) Position(context.Context) (log.Position, error) { return r.View.Position(), nil }

func (r reader) GetMany(ctx context.Context, keys ...string) (map[string]table.Row[[]byte], error) {
	rows, err := r.View.GetMany(keys...)
	if r.healed(ctx, err) {
		return r.View.GetMany(keys...)
	}
	return rows, err
}

func (r reader) Scan(ctx context.Context, keys table.Range) iter.Seq2[table.Row[[]byte], error] {
	return healing(ctx, r, r.View.Scan(ctx, keys))
}

func (r reader) ScanIndex(ctx context.Context, index string, terms table.Range, fromKey string) iter.Seq2[table.Match[[]byte], error] {
	first := terms.From
	if fromKey == "" || !strings.HasPrefix(first, terms.Prefix) || terms.To != "" && first >= terms.To {
		return healing(ctx, r, r.View.ScanIndex(ctx, index, terms))
	}
	terms.From += "\x00"
	return healing(ctx, r, func(yield func(table.Match[[]byte], error) bool) {
		for row, err := range r.Lookup(ctx, index, first, table.Range{From: fromKey}) {
			if !yield(table.Match[[]byte]{Term: first, Row: row}, err) || err != nil && !errors.As(err, new(*table.KeyError)) {
				return
			}
		}
		r.View.ScanIndex(ctx, index, terms)(yield)
	})
}

func (r reader) First(ctx context.Context, count int) (rows []table.Row[[]byte], _ error) {
	for row, err := range r.Scan(ctx, table.Range{}) {
		if err == nil {
			rows = append(rows, row)
		} else if !errors.As(err, new(*table.KeyError)) {
			return nil, err
		}
		if count--; count <= 0 {
			break
		}
	}
	return rows, nil
}

func (r reader) Watch(ctx context.Context, opts table.WatchOptions) iter.Seq2[table.Change[[]byte], error] {
	return healing(ctx, r, r.View.Watch(ctx, opts))
}

// healed reports whether err is damage that the view has since got over.
func (r reader) healed(ctx context.Context, err error) bool {
	return errors.Is(err, log.ErrCorrupt) && r.Refresh(ctx) == nil
}

// healing starts items again after damage, unless some were yielded: the rest
// would be of another moment.
func healing[T any](ctx context.Context, r reader, items iter.Seq2[T, error]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		begun := false
		for item, err := range items {
			if !begun && r.healed(ctx, err) {
				items(yield)
				return
			}
			if errors.Is(err, log.ErrCorrupt) {
				err = fmt.Errorf("the output is incomplete, so read again: %w", err)
			}
			if begun = true; !yield(item, err) {
				return
			}
		}
	}
}
