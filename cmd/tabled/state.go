package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/tabled/tabled/internal/app/options"
	"github.com/tabled/tabled/internal/app/terminal"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/rowio/jsonl"
	"github.com/tabled/tabled/statestore"
)

// states fails if a daemon would give other state than was asked for.
func (a *app) states() (catalog.States, error) {
	if a.tables.ThroughDaemon() && (a.LocalState != "" || a.StateTable != catalog.DefaultStateTable) {
		return nil, errors.New("a daemon chooses where its component state is; give --state-table and --local-state to `tabled serve` alone")
	}
	return a.tables.States(statestore.Scope(a.scope)), nil
}

func (a *app) stateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "state",
		Short: "Read and write the state of components",
		Long: `Read and write the state of components: for each, a map of strings with a version.
Versions count from 0, and -1 means never set. A write prints its version.`,
		Example: `  tabled state patch orders-cdc '{"cursor":"17","old":null}'
  tabled state get orders-cdc
  tabled state replace orders-cdc '{"cursor":"0"}' --if-version 0`,
		// Without these two, a mistyped command would print the help and succeed.
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return fmt.Errorf("missing a command\n%s", strings.TrimSpace(cmd.UsageString()))
		},
	}
	options.Settings(cmd.PersistentFlags(), func(flags *pflag.FlagSet) {
		flags.StringVar(&a.scope, "scope", string(statestore.Cluster), "the `SCOPE`: cluster, or local to this machine")
		a.RegisterState(flags)
	})
	cmd.AddCommand(
		a.stateGetCommand(), a.stateListCommand(),
		a.stateWriteCommand("set COMPONENT JSON", "Set the whole state", `set orders-cdc '{"cursor":"17"}'`, statestore.OpSet),
		a.stateWriteCommand("patch COMPONENT JSON", "Set some keys, and remove those that are null", `patch orders-cdc '{"cursor":"18","old":null}'`, statestore.OpPatch),
		a.stateWriteCommand("replace COMPONENT JSON", "Set the whole state if it has --if-version", `replace orders-cdc '{"cursor":"0"}' --if-version 1`, statestore.OpSet),
		a.stateWriteCommand("clear COMPONENT", "Make the state empty", "clear orders-cdc", statestore.OpSet),
		a.stateWriteCommand("remove COMPONENT", "Remove the component, whose version is then -1", "remove orders-cdc", statestore.OpRemove),
	)
	return cmd
}

func (a *app) stateGetCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "get COMPONENT",
		Short:   "Print the state and its version",
		Example: "  tabled state get orders-cdc",
		Args:    argsOfUse,
		RunE: func(cmd *cobra.Command, args []string) error {
			states, err := a.states()
			if err != nil {
				return err
			}
			state, err := states.Get(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			_, err = a.output().Write(jsonl.AppendState(nil, state))
			return err
		},
	}
}

func (a *app) stateListCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "List the components that have state",
		Example: "  tabled state list --scope local",
		Args:    argsOfUse,
		RunE: func(cmd *cobra.Command, _ []string) error {
			states, err := a.states()
			if err != nil {
				return err
			}
			names, err := states.Components(cmd.Context())
			for i := 0; err == nil && i < len(names); i++ {
				err = a.printLine(strings.ReplaceAll(terminal.Printable(names[i]), "\n", `\n`))
			}
			return err
		},
	}
}

func (a *app) stateWriteCommand(use, short, example string, op statestore.Op) *cobra.Command {
	write := catalog.StateWrite{Op: op}
	cmd := &cobra.Command{
		Use:     use,
		Short:   short,
		Example: "  tabled state " + example,
		Args:    argsOfUse,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			switch {
			case cmd.Name() == "replace" && write.IfVersion == nil:
				return errors.New("replace needs --if-version, the version that state get printed; set needs none")
			case op == statestore.OpPatch:
				write.Patch, err = jsonl.ParseStatePatch([]byte(args[1]))
			case len(args) > 1:
				write.Values, err = jsonl.ParseStateValues([]byte(args[1]))
			}
			if err != nil {
				return fmt.Errorf("bad state: %w\n"+`it looks like '{"a":"1"}'`, err)
			}
			states, err := a.states()
			if err != nil {
				return err
			}
			version, err := states.Write(cmd.Context(), args[0], write)
			if err != nil || op == statestore.OpRemove {
				return err
			}
			return a.printLine(strconv.FormatInt(version, 10))
		},
	}
	cmd.Flags().Func("if-version", "write only if the state has version `N`, which is -1 if it was never set", func(text string) error {
		version, err := strconv.ParseInt(text, 10, 64)
		if err != nil || version < statestore.Unset {
			return errors.New("a version is a whole number from -1 up")
		}
		write.IfVersion = &version
		return nil
	})
	return cmd
}
