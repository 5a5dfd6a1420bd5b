package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/rowio/jsonl"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

func (a *app) watchCommand() *cobra.Command {
	var opts table.WatchOptions
	cmd := &cobra.Command{
		Use:   "watch TABLE",
		Short: "Print the rows, then each change, until interrupted",
		Long: `Print the rows as JSON Lines, then {"caught_up":true,"position":"..."}, then each
change with its position, until interrupted. A null value is a delete.`,
		Example: "  tabled --log kafka://localhost:9092 watch users --prefix 4",
		Args:    argsOfUse,
		RunE: func(cmd *cobra.Command, args []string) error {
			err := a.watch(cmd.Context(), args[0], opts)
			select {
			case <-cmd.Context().Done(): // a signal is the way to end a watch
				return nil
			default:
				return err
			}
		},
	}
	cmd.Flags().StringVar(&opts.Prefix, "prefix", "", "only the keys that start with `P`")
	cmd.Flags().Func("from", "resume at `POSITION`: print what has changed since, in place of the rows", func(token string) error {
		return opts.From.UnmarshalText([]byte(token))
	})
	return cmd
}

// watch goes on from where it was when a daemon takes its directory or leaves it.
func (a *app) watch(ctx context.Context, name string, opts table.WatchOptions) error {
	reader, err := a.load(ctx, name)
	if err != nil {
		return err
	}
	shape, err := a.tables.Shape(ctx, name)
	if err != nil {
		return err
	}
	w := &watcher{app: a, opts: opts, out: a.bufferedOutput()}
	err = w.follow(ctx, reader)
	moved := false
	for !w.opts.From.IsZero() && a.tables.Moved(ctx, err) {
		moved = true
		if reader, err = a.reload(ctx, name, shape); err == nil {
			err = w.follow(ctx, reader)
		}
	}
	switch {
	case err == nil || w.opts.From.IsZero():
	case errors.Is(err, log.ErrStale):
		return fmt.Errorf("%w; watch again without --from", err)
	case moved || errors.Is(err, log.ErrUnavailable) || errors.Is(err, log.ErrClosed):
		return fmt.Errorf("%w\nto go on, watch again with --from=%s", err, w.opts.From)
	}
	return err
}

// reload returns a table where it is now, if it has the shape that a watch began
// with. Its indexes may differ, since a watch uses none.
func (a *app) reload(ctx context.Context, name string, began catalog.Shape) (catalog.Reader, error) {
	if err := a.tables.Reconnect(ctx); err != nil {
		return nil, err
	}
	now, err := a.tables.Shape(ctx, name)
	if err != nil {
		return nil, err
	}
	for _, shape := range []catalog.Shape{began, now} {
		maps.DeleteFunc(shape, func(setting, _ string) bool { return strings.HasPrefix(setting, catalog.ShapeIndex) })
	}
	if !maps.Equal(began, now) {
		return nil, fmt.Errorf("a daemon has started or stopped, and %q now has another format or subset; give the watch and `tabled serve` the same", name)
	}
	reader, err := a.tables.Reader(ctx, name)
	if err != nil {
		return nil, err
	}
	return reader, a.awaitReady(ctx, reader)
}

// watcher prints the events of one watch after another as those of one.
type watcher struct {
	app              *app
	opts             table.WatchOptions // From is where to resume
	out              *bufio.Writer
	caughtUp, warned bool
}

func (w *watcher) follow(ctx context.Context, reader catalog.Reader) error {
	connection := w.app.tables.Connection
	ctx, stop := catalog.WatchStalls(ctx, reader, 0, w.app.warn)
	defer stop()
	var lookout sync.WaitGroup
	defer lookout.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	var line []byte
	for change, err := range reader.Watch(ctx, w.opts) {
		entry, err := jsonl.EntryOf(change.Row, err)
		if err != nil {
			_ = w.out.Flush() // to end on a whole line
			return cmp.Or(context.Cause(ctx), err)
		}
		if change.Kind != table.Existing {
			w.opts.From = change.Position
		}
		if entry.Unreadable != nil && !w.warned {
			w.warned = true
			w.app.warn(`unreadable rows are printed with "unreadable" in place of "value"; the first is %.200q: %v`, entry.Key, entry.Unreadable)
		}
		line = entry.AppendChange(line[:0], change)
		if change.Kind == table.CaughtUp {
			connection.Yield()
			lookout.Go(func() { cancel(connection.AwaitDaemon(ctx)) })
			if w.caughtUp {
				line = line[:0]
			}
			w.caughtUp = true
		}
		if _, err := w.out.Write(line); err != nil {
			return err
		}
		if change.Kind != table.Existing && !change.More {
			if err := w.out.Flush(); err != nil {
				return err
			}
		}
	}
	return w.out.Flush()
}
