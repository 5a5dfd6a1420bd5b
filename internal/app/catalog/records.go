package catalog

import (
	"context"

	"github.com/tabled/tabled/table"
)

// recordView returns a view of a table's records as the log has them, which conditions and
// the sweeper need. For a table with a format that is a second view.
func (l *Local) recordView(ctx context.Context, name string) (*table.View[[]byte], error) {
	view := l.viewOf(name)
	if view.Format == nil {
		return l.view(ctx, name)
	}
	held, err := l.change(ctx, name, func(ctx context.Context, held *opened) error {
		if (&opened{view: held.records}).hasView() {
			return nil
		} else if held.records != nil {
			_ = held.records.Close() // the next one reports what is wrong
			held.records = nil
		}
		root, err := l.stateRoot()
		if err == nil {
			err = l.openLog(ctx, name, false, held)
		}
		if err != nil {
			return err
		}
		view.Indexes = nil
		return l.openStored(ctx, storedViewOf(root, name, nil), func(dir string) (err error) {
			view.Dir = dir
			if held.records, err = table.Start(ctx, held.log, table.Bytes(), view.Options); err == nil {
				l.sweep(held.writer, held.records)
			}
			return err
		})
	})
	return held.records, err
}

// sweep ends with the view. Where it is refused, the status shows the overdue rows.
func (l *Local) sweep(writer *table.Writer[[]byte], records *table.View[[]byte]) {
	if l.opts.Sweep {
		l.calls.Go(func() { _ = writer.Sweep(l.life, records, table.SweepOptions{}) })
	}
}

// startSweeper gives a table whose view has just started its sweeper. One with a format gets
// that when it turns out to have deadlines.
func (l *Local) startSweeper(name string, held *opened) {
	switch view := held.view; {
	case !l.opts.Sweep || l.checkWritable(tableOf(name)) != nil:
	case l.viewOf(name).Format == nil:
		l.sweep(held.writer, view)
	default:
		l.calls.Go(func() {
			if view.Ready(l.life) == nil && view.Status().Expiring > 0 {
				_, _ = l.recordView(l.life, name) // a write with a TTL tries again
			}
		})
	}
}
