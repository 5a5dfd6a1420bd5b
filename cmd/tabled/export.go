package main

import (
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/tabled/tabled/internal/jsonl"
	"github.com/tabled/tabled/table"
)

func (a *app) exportCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "export TABLE",
		Short:   "Print one snapshot of a table, as the JSON Lines that import reads",
		Example: "  tabled export users > users.jsonl",
		Args:    argsOfUse,
		RunE: func(cmd *cobra.Command, args []string) error {
			reader, err := a.load(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			total, err := reader.Len(cmd.Context())
			if err != nil {
				return err
			}
			var rows atomic.Int64
			// Rows that go to a terminal or a pipe may end up on the bar's line.
			if _, ok := regularSize(a.stdout); ok {
				defer a.showProgress("exporting "+args[0], func() float64 { return float64(rows.Load()) / float64(max(total, 1)) })()
			}
			return a.printEntries(jsonl.Rows(reader.Scan(cmd.Context(), table.Range{})), func() { rows.Add(1) })
		},
	}
}
