package catalog

import (
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/tabled/tabled/internal/engine/store"
)

// inheritRows makes a view that is not yet stored as a copy of one with one index fewer, or
// with none, so that it builds its indexes from those rows. If there is none to copy, the view
// loads from the log. The caller has the new view's turn.
func inheritRows(ctx context.Context, root, name string, shape Shape) {
	to := storedViewOf(root, name, shape)
	if _, err := os.Stat(to.dir()); err == nil {
		return
	}
	var sources []storedView
	for _, setting := range slices.Sorted(maps.Keys(shape)) {
		if fewer := maps.Clone(shape); isIndex(setting) {
			delete(fewer, setting)
			sources = append(sources, storedViewOf(root, name, fewer))
		}
	}
	if len(sources) > 1 {
		sources = append(sources, storedViewOf(root, name, shape.withoutIndexes()))
	}
	for _, from := range sources {
		if from.copyTo(ctx, to) == nil {
			return
		}
	}
}

var errNothingToCopy = errors.New("the view is in use, or has no rows")

// copyTo copies a view that is not in use. The copy appears whole or not at all.
func (v storedView) copyTo(ctx context.Context, other storedView) error {
	if _, err := os.Stat(v.dir()); err != nil {
		return err
	}
	turn, _ := v.queue().Try()
	if turn == nil {
		return errNothingToCopy
	}
	defer turn.End()
	const cacheBytes = 8 << 20
	from, err := store.Open(ctx, store.Options{Dir: v.dir(), CacheBytes: cacheBytes})
	if err != nil {
		return err
	}
	defer from.Close() // with its generation and its checkpoint
	g, err := from.Current()
	if g == nil {
		return errors.Join(errNothingToCopy, err)
	}
	rows, err := g.Snapshot()
	if err != nil {
		return err
	}
	checkpoint, err := rows.Checkpoint()
	if rows.Close(); err != nil {
		return err
	}
	to, err := store.Open(ctx, store.Options{Dir: other.dir(), CacheBytes: cacheBytes})
	if err != nil {
		return err
	}
	_, err = to.Restore(checkpoint.Files, func(f store.File, w io.Writer) error {
		file, err := checkpoint.Open(f.Name)
		if err != nil {
			return err
		}
		_, err = io.Copy(w, file)
		return errors.Join(err, file.Close(), context.Cause(ctx))
	}, func(*store.Generation) error { return nil })
	return errors.Join(err, to.Close())
}
