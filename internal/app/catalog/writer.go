package catalog

import (
	"context"
	"os"
	"time"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// storedViewPatience bounds a command's wait for a stored view before a write. An
// open transaction can hold a view up, and must not hold up the write.
const storedViewPatience = 3 * time.Second

// Writer implements [Catalog].
func (l *Local) Writer(ctx context.Context, name string) (Writer, error) {
	if err := l.checkWritable(name); err != nil {
		return nil, err
	}
	held, err := l.withLog(ctx, name, true)
	if err != nil {
		return nil, err
	}
	l.consultStoredView(ctx, name, held)
	if l.viewOf(name).Encoder != nil {
		return l.encodedWriter(ctx, writer{held.writer, l, name})
	}
	return writer{held.writer, l, name}, nil
}

// consultStoredView opens the view that earlier commands left of a broker's topic.
// It has seen every key, which a writer alone would have to read.
func (l *Local) consultStoredView(ctx context.Context, name string, held *opened) {
	if !l.opts.Brief || l.opts.Views.Dir == "" || l.backend.MakesOnWrite() {
		return
	}
	if _, err := os.Stat(storedViewOf(l.opts.Views.Dir, name, nil).dir()); err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, storedViewPatience)
	defer cancel()
	// The write needs no view, and reports what is wrong with the log.
	if info, err := held.log.Info(ctx); err == nil && info.Partitions > 1 {
		if view, err := l.recordView(ctx, name); err == nil {
			_ = view.Ready(ctx)
		}
	}
}

type writer struct {
	*table.Writer[[]byte]
	catalog *Local
	name    string
}

func (w writer) Patch(ctx context.Context, patch table.Patch[[]byte], conditions map[string]table.Condition, meta Metadata) (log.Position, error) {
	if meta.Expires() && w.catalog.opts.Sweep && !w.catalog.opts.Sharded {
		_, _ = w.catalog.recordView(ctx, w.name) // for its sweeper; a read will tell what is wrong with it
	}
	if len(conditions) == 0 {
		return w.Writer.Patch(ctx, patch, meta.options()...)
	}
	view, err := w.catalog.recordView(ctx, w.name)
	if err != nil {
		return log.Position{}, err
	}
	return w.PatchIf(ctx, view, patch, conditions, meta.options()...)
}

func (w writer) Pipeline(ctx context.Context) Pipeline { return w.Writer.Pipeline(ctx) }
