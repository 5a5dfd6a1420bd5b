package main

import (
	"strconv"

	"github.com/spf13/cobra"
)

func (a *app) countCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "count TABLE",
		Short:   "Print the number of rows",
		Example: "  tabled count users",
		Args:    argsOfUse,
		RunE: func(cmd *cobra.Command, args []string) error {
			reader, err := a.load(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			rows, err := reader.Len(cmd.Context())
			if err != nil {
				return err
			}
			return a.printLine(strconv.Itoa(rows))
		},
	}
}
