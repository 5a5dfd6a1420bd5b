package main

import (
	"errors"

	"github.com/tabled/tabled/internal/app/daemon"
	"github.com/tabled/tabled/internal/app/options"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func (a *app) serveCommand() *cobra.Command {
	var f daemon.Flags
	cmd := &cobra.Command{
		Use:   "serve [TABLE ...]",
		Short: "Serve tables over HTTP, with a console, and to Redis clients",
		Long: `Serve tables over HTTP, with a console at /, until interrupted.

The tables that are named are loaded at the start, and /readyz waits for them.
On a broker no others are served. In a directory all are, and a named one that
is missing is made.

--redis also serves Redis clients, for whom a key is TABLE:KEY. --fleet spreads
each table over several daemons, and --snapshot-to writes snapshots as it serves.`,
		Example: `  tabled serve
  tabled --log kafka://localhost:9092 --state ./views serve users orders
  tabled serve --redis 127.0.0.1:6379
  tabled serve --config tabled.toml`,
		// The config file has a say in where the tables are, so serve opens them itself.
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return options.FromEnvironment(cmd.Flags(), a.warn) },
		RunE: func(cmd *cobra.Command, names []string) error {
			return daemon.Run(cmd.Context(), daemon.Config{
				Flags: &f, Common: &a.Common, FlagSet: cmd.Flags(), Tables: names, Version: version(), Messages: a.stderr,
				Announce: func(url string) error {
					if err := a.printLine("serving on " + url); !errors.Is(err, errOutputClosed) {
						return err
					}
					return nil
				},
			})
		},
	}
	options.Settings(cmd.Flags(), func(flags *pflag.FlagSet) {
		f.Register(flags)
		a.RegisterState(flags)
		a.Shape.Register(flags)
		a.Shape.Format.Writing.Register(flags)
	})
	return cmd
}
