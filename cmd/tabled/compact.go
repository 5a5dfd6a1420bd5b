package main

import (
	"github.com/spf13/cobra"

	"github.com/tabled/tabled/internal/app/terminal"
)

func (a *app) compactCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "compact TABLE",
		Short: "Remove superseded records and expired tombstones from the log",
		Long: `Remove superseded records, and tombstones that are past their retention, from all
that is written. Kafka's cleaner cannot be called, so there this command fails,
and names the settings that make it run. On Pulsar it also compares the result with
the raw log, and repairs it.`,
		Example: "  tabled compact users",
		Args:    argsOfUse,
		RunE: func(cmd *cobra.Command, args []string) error {
			defer terminal.ShowProgress(a.stderr, "compacting "+args[0], nil)()
			return a.tables.Compact(cmd.Context(), args[0])
		},
	}
}
