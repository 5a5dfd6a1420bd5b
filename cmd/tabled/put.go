package main

import "github.com/spf13/cobra"

func (a *app) putCommand() *cobra.Command {
	var keys keyFlag
	cmd := &cobra.Command{
		Use:     "put TABLE KEY VALUE",
		Short:   "Set a key, and print the position",
		Example: "  tabled put users 42 alice\n  tabled put balances 42 -- -10",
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
			position, err := writer.Put(cmd.Context(), key, []byte(args[2]))
			if err != nil {
				return err
			}
			return a.printLine(position.String())
		},
	}
	keys.register(cmd)
	return cmd
}
