package main

import (
	"github.com/spf13/cobra"
)

// rerunWhenMoved makes cmd, and each command under it, start again if a daemon
// takes its directory or leaves it before the command has had any effect.
func (a *app) rerunWhenMoved(cmd *cobra.Command) {
	for _, sub := range cmd.Commands() {
		a.rerunWhenMoved(sub)
	}
	run := cmd.RunE
	if run == nil {
		return
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		err := run(cmd, args)
		for a.tables.Connection != nil && !a.irrevocable && a.tables.Moved(cmd.Context(), err) {
			if err := a.tables.Reconnect(cmd.Context()); err != nil {
				return err
			}
			err = run(cmd, args)
		}
		return err
	}
}
