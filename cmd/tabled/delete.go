package main

import "github.com/spf13/cobra"

func (a *app) deleteCommand() *cobra.Command {
	var keys keyFlag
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
			writer, err := a.catalog.Writer(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			position, err := writer.Delete(cmd.Context(), key)
			if err != nil {
				return err
			}
			return a.printLine(position.String())
		},
	}
	keys.register(cmd)
	return cmd
}
