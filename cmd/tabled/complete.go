package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/tabled/tabled/internal/app/terminal"

	"github.com/spf13/cobra"

	"github.com/tabled/tabled/internal/app/shape"
	"github.com/tabled/tabled/statestore"
)

// completionWait keeps a broker that is down from freezing the shell.
const completionWait = 3 * time.Second

// completeArguments lets the shell complete the arguments of cmd and of all
// under it, by the names that their Use gives them.
func (a *app) completeArguments(cmd *cobra.Command) {
	for _, sub := range cmd.Commands() {
		a.completeArguments(sub)
	}
	if cmd.ValidArgsFunction == nil && !cmd.HasSubCommands() {
		cmd.ValidArgsFunction = a.completeArgument
	}
	if cmd.Flags().Lookup("format") != nil {
		_ = cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(shape.FormatNames, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	}
	if cmd.PersistentFlags().Lookup("scope") != nil {
		scopes := []string{string(statestore.Cluster), string(statestore.Local)}
		_ = cmd.RegisterFlagCompletionFunc("scope", cobra.FixedCompletions(scopes, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	}
}

func (a *app) completeArgument(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	wanted, names := "", strings.Fields(cmd.Use)[1:]
	if len(args) < len(names) {
		wanted = strings.Trim(names[len(args)], "[].")
	}
	if strings.HasPrefix(wanted, "FILE") {
		return nil, cobra.ShellCompDirectiveDefault
	}
	if wanted != "TABLE" && wanted != "COMPONENT" || cmd.Name() == "create" || a.connect(cmd) != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), completionWait)
	defer cancel()
	list := a.tables.Tables
	if wanted == "COMPONENT" {
		states, err := a.states()
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		list = states.Components
	}
	found, _ := list(ctx) // the command itself will tell what is wrong
	return slices.DeleteFunc(found, func(name string) bool {
		return !strings.HasPrefix(name, prefix) || terminal.Printable(name) != name || strings.ContainsAny(name, "\t\n")
	}), cobra.ShellCompDirectiveNoFileComp
}
