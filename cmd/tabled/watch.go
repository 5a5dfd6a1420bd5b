package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tabled/tabled/internal/jsonl"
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

func (a *app) watch(ctx context.Context, name string, opts table.WatchOptions) error {
	reader, err := a.load(ctx, name)
	if err != nil {
		return err
	}
	ctx, stop := watchStalls(ctx, reader, 0, a.warn)
	defer stop()
	out := a.bufferedOutput()
	var line []byte
	resume, warned := opts.From, false
	for change, err := range reader.Watch(ctx, opts) {
		entry, err := jsonl.EntryOf(change.Row, err)
		if err != nil {
			_ = out.Flush() // to end on a whole line
			if errors.Is(err, log.ErrStale) && !opts.From.IsZero() {
				return fmt.Errorf("%w; watch again without --from", err)
			}
			if !resume.IsZero() && (errors.Is(err, log.ErrUnavailable) || errors.Is(err, log.ErrClosed)) {
				return fmt.Errorf("%w\nto go on, watch again with --from=%s", err, resume)
			}
			return err
		}
		if change.Kind != table.Existing {
			resume = change.Position
		}
		if entry.Unreadable != nil && !warned {
			warned = true
			a.warn(`unreadable rows are printed with "unreadable" in place of "value"; the first is %.200q: %v`, entry.Key, entry.Unreadable)
		}
		line = entry.AppendChange(line[:0], change)
		if _, err := out.Write(line); err != nil {
			return err
		}
		if change.Kind != table.Existing && !change.More {
			if err := out.Flush(); err != nil {
				return err
			}
		}
	}
	return out.Flush()
}
