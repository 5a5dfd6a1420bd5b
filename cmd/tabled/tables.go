package main

import (
	"strings"

	"github.com/tabled/tabled/internal/app/terminal"

	"github.com/spf13/cobra"
)

func (a *app) tablesCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "tables",
		Short:   "List the tables",
		Example: "  tabled tables\n  tabled --log kafka://localhost:9092 tables",
		Args:    argsOfUse,
		RunE: func(cmd *cobra.Command, _ []string) error {
			names, err := a.tables.Tables(cmd.Context())
			if err != nil || len(names) == 0 {
				return err
			}
			return a.printLine(terminal.Printable(strings.Join(names, "\n")))
		},
	}
}
