package catalog

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// View says how a table's view is made.
type View struct {
	table.Options
	// Format, unless nil, gives the view its mapping. The table then refuses writes.
	Format Format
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
)

// Shape implements [Catalog].
func (l *Local) Shape(_ context.Context, name string) (Shape, error) {
	return maps.Clone(l.viewOf(name).Shape), CheckName(name)
}

func (l *Local) viewOf(name string) View {
	if view, own := l.opts.Tables[name]; own {
		return view
	}
	view := l.opts.Views
	view.Dir = "" // it is the root of all views
	return view
}

// checkWritable refuses a table that has a format, which decodes and cannot encode.
func (l *Local) checkWritable(name string) error {
	if view := l.viewOf(name); view.Format != nil {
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
	if view.Dir == "" {
		root, err := l.stateRoot()
		if err != nil {
			return nil, err
		}
		if view.Dir, err = claimViewDir(root, name, view.Shape); err != nil {
			return nil, err
		}
	}
	return table.Start(ctx, held.log, table.Bytes(), view.Options)
}
