package catalog

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/tabled/tabled/internal/logio/partitioner"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// View says how a table's view is made.
type View struct {
	table.Options
	// Format, unless nil, gives the view its mapping. The table then refuses writes,
	// unless Encoder returns the way back for a table's name, without touching the network.
	Format  Format
	Encoder func(name string) (Encoder, error)
	// SpellKey, unless nil, returns a key as the format spells it.
	SpellKey func(key string) (string, error)
	// AnyEncoding is that of [table.WriterOptions].
	AnyEncoding bool
	// Writing stands for Encoder and AnyEncoding, which leave the view as it is.
	Writing Shape
	// Shape stands for Format, Indexes and Subset. Views of different shapes
	// persist side by side.
	Shape Shape
}

// Format returns the mapping of a log's records, without touching the network.
// It may keep schemas under dir, which other tables share. The closer is nil if nothing is to be closed.
type Format func(lg log.Log, dir string) (table.Mapping, io.Closer, error)

// Shape is the settings that decide what a view holds, each as text by its
// name. It has no secrets. That of a plain view is empty.
type Shape map[string]string

// The names in a [Shape] that more than the command line knows.
const (
	ShapeFormat = "format"
	ShapeSubset = "subset"
	// ShapePartitioner is only in what [Catalog.Shape] returns, since one stored view
	// serves every partitioner.
	ShapePartitioner = "partitioner"
	// ShapeIndex is followed by an index's name.
	ShapeIndex = "index "
)

// Shape implements [Catalog].
func (l *Local) Shape(_ context.Context, name string) (Shape, error) {
	view, shape := l.viewOf(name), Shape{}
	maps.Copy(shape, view.Writing)
	if maps.Copy(shape, view.Shape); !partitioner.IsAuto(view.Partitioner) {
		shape[ShapePartitioner] = view.Partitioner.Name
	}
	return shape, CheckName(name)
}

func (l *Local) viewOf(name string) View {
	if shard, ok := l.shards.Load(name); ok {
		return l.shardView(name, shard.(seededShard))
	}
	view, own := l.opts.Tables[name]
	if !own {
		view = l.opts.Views
		view.Dir = "" // it is the root of all views
	}
	if view.Format != nil && IsStateTable(name, l.opts.StateTable) {
		view.Format, view.Encoder, view.SpellKey, view.Shape = nil, nil, nil, maps.Clone(view.Shape)
		maps.DeleteFunc(view.Shape, func(setting, _ string) bool {
			return setting != ShapeSubset && !isIndex(setting)
		})
	}
	return view
}

// checkWritable refuses the table of component state, and one whose format
// decodes and cannot encode.
func (l *Local) checkWritable(name string) error {
	if err := l.refuseStateTable(name); err != nil {
		return err
	}
	if view := l.viewOf(name); view.Format != nil && view.Encoder == nil {
		return fmt.Errorf("%w: %q has the format %s, which tabled reads and cannot write; change the data where it comes from", log.ErrRefused, name, view.Shape[ShapeFormat])
	}
	return nil
}

// stateRoot puts even temporary views on disk, since a table may be larger than
// memory.
func (l *Local) stateRoot() (string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.opts.Views.Dir == "" && l.tempDir == "" {
		dir, err := os.MkdirTemp("", "tabled-")
		if err != nil {
			return "", fmt.Errorf("make temporary state: %w; name a directory with --state", err)
		}
		l.tempDir = dir
	}
	return cmp.Or(l.opts.Views.Dir, l.tempDir), nil
}

// openFormat gives a table whose log is open its mapping, once.
func (l *Local) openFormat(name string, held *opened) error {
	view := l.viewOf(name)
	if view.Format == nil || held.mapping.Map != nil {
		return nil
	}
	dir := filepath.Join(view.Dir, schemasDir)
	if view.Dir == "" {
		root, err := l.stateRoot()
		if err != nil {
			return err
		}
		dir = filepath.Join(root, schemasDir)
	}
	mapping, closer, err := view.Format(held.log, dir)
	if err == nil {
		held.mapping, held.format = mapping, closer
	}
	return err
}

func (l *Local) startView(ctx context.Context, name string, held *opened) (*table.View[[]byte], error) {
	if err := l.openFormat(name, held); err != nil {
		return nil, err
	}
	view := l.viewOf(name)
	view.Mapping = view.Mapping.Then(held.mapping)
	if l.opts.Seeds != nil {
		view.Seeds = slices.Concat(view.Seeds, l.opts.Seeds(tableOf(name)))
	}
	if view.Dir != "" {
		return table.Start(ctx, held.log, table.Bytes(), view.Options)
	}
	root, err := l.stateRoot()
	if err != nil {
		return nil, err
	}
	var started *table.View[[]byte]
	stored, shaped := l.storedView(root, name, view.Shape)
	err = l.openStored(ctx, stored, func(dir string) (err error) {
		if view.Dir = dir; shaped && dir == stored.dir() {
			if l.opts.Brief { // a daemon's one view changes its indexes in place
				inheritRows(ctx, root, name, view.Shape)
			}
			if err := claimShape(stored); err != nil {
				return err
			}
		}
		started, err = table.Start(ctx, held.log, table.Bytes(), view.Options)
		return err
	})
	return started, err
}
