package main

import (
	"github.com/spf13/cobra"

	"github.com/tabled/tabled/table"
)

func (a *app) deleteCommand() *cobra.Command {
	var (
		keys      keyFlag
		condition conditionFlag
	)
	cmd := &cobra.Command{
		Use:     "delete TABLE KEY",
		Short:   "Delete a key, and print the position",
		Example: "  tabled delete users 42",
		Args:    argsOfUse,
		RunE: func(cmd *cobra.Command, args []string) error {
			key, err := keys.decode(args[1])
			if err != nil {
				return err
			}
			return a.write(cmd.Context(), args[0], table.Patch[[]byte]{Delete: []string{key}}, condition.on(key))
		},
	}
	keys.register(cmd)
	condition.register(cmd)
	return cmd
}
