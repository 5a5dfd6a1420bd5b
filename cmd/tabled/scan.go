package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/tabled/tabled/internal/catalog"
	"github.com/tabled/tabled/internal/jsonl"
	"github.com/tabled/tabled/table"
)

func (a *app) scanCommand() *cobra.Command {
	var keys table.Range
	cmd := &cobra.Command{
		Use:     "scan TABLE",
		Short:   "Print rows as JSON Lines, in key order",
		Example: "  tabled scan users --prefix 4",
		Args:    argsOfUse,
		RunE: func(cmd *cobra.Command, args []string) error {
			reader, err := a.load(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return a.printRows(cmd.Context(), reader, keys, func() {})
		},
	}
	cmd.Flags().StringVar(&keys.Prefix, "prefix", "", "only the keys that start with `P`")
	return cmd
}

// printRows prints the rows of a range, and calls printed after each.
func (a *app) printRows(ctx context.Context, reader catalog.Reader, keys table.Range, printed func()) error {
	out := a.bufferedOutput()
	var line []byte
	for row, err := range reader.Scan(ctx, keys) {
		if err != nil {
			_ = out.Flush() // to end on a whole line
			return err
		}
		line = jsonl.Entry{Row: row}.Append(line[:0])
		if _, err := out.Write(line); err != nil {
			return err
		}
		printed()
	}
	return out.Flush()
}
