package main

import "github.com/spf13/cobra"

func (a *app) compactCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "compact TABLE",
		Short: "Remove superseded records and expired tombstones from the log",
		Long: `Remove superseded records, and tombstones that are past their retention, from all
that is written. Kafka's cleaner cannot be called, so there this command fails,
and names the settings that make it run.`,
		Example: "  tabled compact users",
		Args:    argsOfUse,
		RunE: func(cmd *cobra.Command, args []string) error {
			defer a.showProgress("compacting "+printable(args[0]), nil)()
			return a.catalog.Compact(cmd.Context(), args[0])
		},
	}
}
