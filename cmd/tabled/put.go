package main

import (
	"github.com/spf13/cobra"

	"github.com/tabled/tabled/table"
)

func (a *app) putCommand() *cobra.Command {
	var (
		keys      keyFlag
		condition conditionFlag
	)
	cmd := &cobra.Command{
		Use:     "put TABLE KEY VALUE",
		Short:   "Set a key, and print the position",
		Example: "  tabled put users 42 alice\n  tabled put users 42 bob --if-version 0:17\n  tabled put logins cookie-1 ada --ttl 30m\n  tabled put balances 42 -- -10",
		Args:    argsOfUse,
		RunE: func(cmd *cobra.Command, args []string) error {
			key, err := keys.decode(args[1])
			if err != nil {
				return err
			}
			return a.write(cmd.Context(), args[0], table.Patch[[]byte]{Set: map[string][]byte{key: []byte(args[2])}}, condition.on(key))
		},
	}
	keys.register(cmd)
	condition.register(cmd)
	return cmd
}
