package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tabled/tabled/internal/app/options"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/shape"
	"github.com/tabled/tabled/internal/logio/partitioner"
)

// reading gives a command the flags of a view's shape.
func (a *app) reading(cmd *cobra.Command) *cobra.Command {
	options.Settings(cmd.Flags(), func(flags *pflag.FlagSet) {
		a.Shape.Register(flags)
		flags.DurationVar(&a.stallTimeout, "stall-timeout", 30*time.Second, "fail a load that has been stuck for `D`, as when a schema registry is down; 0 waits for ever")
	})
	return a.sparingState(cmd)
}

// writing gives a command the flags that say how rows become records.
func (a *app) writing(cmd *cobra.Command) *cobra.Command {
	options.Settings(cmd.Flags(), func(flags *pflag.FlagSet) {
		a.Shape.Format.Register(flags)
		a.Shape.Format.Writing.Register(flags)
		// These only name the format that refuses a write, or that a daemon is to have.
		for _, name := range []string{"null-keys", "registry-ids", "toast-placeholder", "unwrapped"} {
			flags.Lookup(name).Hidden = true
		}
	})
	if cmd.Name() != "delete" {
		a.registration.Register(cmd.Flags())
	}
	return a.sparingState(cmd)
}

// sparingState tells a command which table holds component state.
func (a *app) sparingState(cmd *cobra.Command) *cobra.Command {
	options.Settings(cmd.Flags(), hidden(a.RegisterState, "state-table"))
	return cmd
}

// hidden adds some of the flags that register adds, and keeps them out of the help.
func hidden(register func(*pflag.FlagSet), names ...string) func(*pflag.FlagSet) {
	return func(flags *pflag.FlagSet) {
		all := pflag.NewFlagSet("hidden", pflag.ContinueOnError)
		register(all)
		for _, name := range names {
			all.Lookup(name).Hidden = true
			flags.AddFlag(all.Lookup(name))
		}
	}
}

// checkShape fails if a daemon has the table in another shape than was asked for.
func (a *app) checkShape(ctx context.Context, name string) error {
	asked := a.Shape
	if catalog.IsStateTable(name, a.StateTable) {
		if asked.Format.IsSet() && slices.Contains(a.typed, "format") || slices.Contains(a.typed, "key-format") {
			return catalog.ErrFormatOfState(name)
		}
		asked.Format = shape.Format{} // a variable's is meant for other tables
	}
	ownRouting := a.Partitioner != partitioner.Auto
	if asked.IsZero() && !ownRouting {
		return nil
	}
	has, err := a.tables.Shape(ctx, name)
	if err != nil {
		return err
	}
	if theirs := cmp.Or(has[catalog.ShapePartitioner], partitioner.Auto); ownRouting && theirs != a.Partitioner {
		return fmt.Errorf("a daemon serves %q with the partitioner %.40q; drop --partitioner, or give it to `tabled serve`", name, theirs)
	}
	return asked.Check(name, has)
}

func (a *app) writer(ctx context.Context, name string) (catalog.Writer, error) {
	if err := a.checkShape(ctx, name); err != nil {
		return nil, err
	}
	if err := a.registration.Do(ctx, name, a.Shape.Format); err != nil {
		return nil, err
	}
	return a.tables.Writer(ctx, name)
}
