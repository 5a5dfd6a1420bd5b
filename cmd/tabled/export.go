package main

import (
	"sync/atomic"

	"github.com/tabled/tabled/internal/app/terminal"

	"github.com/spf13/cobra"

	"github.com/tabled/tabled/internal/app/rowio/jsonl"
	"github.com/tabled/tabled/table"
)

func (a *app) exportCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "export TABLE",
		Short:   "Print every row with its time and headers, as the JSON Lines that import reads",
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
				defer terminal.ShowProgress(a.stderr, "exporting "+args[0], func() float64 { return float64(rows.Load()) / float64(max(total, 1)) })()
			}
			return a.printEntries(jsonl.Rows(reader.Scan(cmd.Context(), table.Range{})), func(row jsonl.Entry, line []byte) []byte {
				rows.Add(1)
				return row.AppendRecord(line)
			})
		},
	}
}
